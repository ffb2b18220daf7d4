"""One output, flattened into named fields by an ordered list of readers.

A field's key is "kind|path". The kinds are `number` and `label` (one value), `numbers` and
`labels` (one per element), `length`, and for what a reader works out, `summary` and `count`. A
label is a hash that stands for a string or a type. NaN marks what an output lacks, so an actual
NaN is stored as `NAN`. A count that an output lacks is zero.
"""

from __future__ import annotations

import datetime
import enum
import functools
import numbers
import uuid
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from mia_audit._core._arrays import dense
from mia_audit._core._protocols import Raised
from mia_audit.errors import MechanismError
from mia_audit.scores._learned._target import Target

NAN = 1.2345e305
ROOT = "output"
NEW_KEYS = f"count|count of the target's new keys in {ROOT}"
KINDS = {"b": "a boolean", "i": "an integer", "u": "an integer", "f": "a float"}
NUMBER_TYPES: dict[type, str] = {bool: "b", int: "i", float: "f"}
NUMBER_TYPES |= {np.dtype(c).type: np.dtype(c).kind for c in "?bhilqBHILQefd"}
_CONTAINERS = frozenset({dict, list, tuple, np.ndarray})  # The usual ones, for a quick answer.
_LARGEST = 1e300
_MOST_DEPTH = 30

Atom = tuple[str, float]  # A label, and a number or NaN.
# A reader adds the fields of a value at a path, and returns whether that value needs no other.
Reader = Callable[["Row", Any, str], bool]


class Unreadable(MechanismError):
    """No reader takes a part of the output."""


def unreadable(path: str, problem: str) -> Unreadable:
    return Unreadable(
        f"Cannot read the mechanism's output: {path:.80} {problem}. Return what is released as "
        "numbers, strings, arrays, lists, dicts, dataclasses, tables or fitted estimators, or "
        "pass score= a function that turns an output into a number."
    )


def label_code(text: str) -> float:
    return float(zlib.crc32(text.encode(errors="backslashreplace")))


_cached_code = functools.lru_cache(maxsize=4096)(label_code)


def floats(values: Any) -> np.ndarray:
    try:
        array = np.array(values, dtype=np.float64)
    except OverflowError:
        array = np.array([min(max(v, -_LARGEST), _LARGEST) for v in values], dtype=np.float64)
    array[np.isnan(array)] = NAN
    return array


def array_label(kind: str, shape: tuple[int, ...]) -> str:
    return f"{kind} array" + (f" of shape {shape}" if len(shape) > 1 else "")


def key_text(key: Any) -> str:
    """A dict's key as it is written in a path, the same in every process."""
    if type(key) is str:
        return repr(key)
    if isinstance(key, frozenset):  # Its own order follows the process's hash seed.
        return f"frozenset({{{', '.join(sorted(map(key_text, key)))}}})"
    if type(key) is tuple:
        return f"({', '.join(map(key_text, key))}{',' * (len(key) == 1)})"
    return repr(key.item() if isinstance(key, np.generic) else key)


def atom(value: Any) -> Atom | None:
    """The label and the number of a value that has no parts."""
    if kind := NUMBER_TYPES.get(type(value)):
        if type(value) is int:
            value = min(max(value, -_LARGEST), _LARGEST)
        return KINDS[kind], float(value) if value == value else NAN
    if type(value) in _CONTAINERS:
        return None
    if isinstance(value, Raised):
        return f"the exception {value.name}", np.nan
    if isinstance(value, str | bytes):
        text = repr(str(value) if isinstance(value, str) else bytes(value))
        try:
            number = float(value)
        except ValueError:
            return text, np.nan
        return text, number if number == number else NAN
    named = type(value).__name__ in ("Interval", "Period")
    if value is None or named or isinstance(value, enum.Enum | uuid.UUID | PurePath):
        return str(value), np.nan
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return "missing", np.nan
    if isinstance(value, datetime.date | datetime.timedelta):
        value = (np.datetime64 if isinstance(value, datetime.date) else np.timedelta64)(
            value.replace(tzinfo=None) if isinstance(value, datetime.datetime) else value
        )
    if isinstance(value, np.datetime64 | np.timedelta64):
        unit = "M8[us]" if isinstance(value, np.datetime64) else "m8[us]"
        return "a time", float(value.astype(unit).astype(np.int64)) / 1e6
    if isinstance(value, numbers.Real) or type(value).__name__ == "Decimal":
        return f"a {type(value).__name__}", float(value) if value == value else NAN
    return None


@dataclass(frozen=True)
class Readers:
    """The readers in the order in which they are asked, and how they see a single value."""

    ordered: Sequence[Reader]
    atom: Callable[[Any], Atom | None]


class Row:
    """The fields of one output. They depend on that output and on the target alone."""

    def __init__(self, output: Any, readers: Readers, target: Target) -> None:
        self.fields: dict[str, Any] = {}
        self.texts: list[str] = []
        self.atom, self.target, self.depth = readers.atom, target, 0
        self._readers = readers.ordered
        self.add(output, ROOT)
        if target.new_keys:  # A key is in a field's path, or is a text itself.
            everything = "\n".join([*self.fields, *self.texts])
            self.fields[NEW_KEYS] = sum(repr(key) in everything for key in target.new_keys)

    def code(self, text: str) -> float:
        self.texts.append(text)
        return _cached_code(text)

    def add(self, value: Any, path: str) -> None:
        if self.depth > _MOST_DEPTH:
            raise unreadable(path, "is nested too deeply, or contains itself")
        if type(value) not in NUMBER_TYPES:
            value = dense(value)
            if type(value) is np.ndarray and value.ndim == 0:
                value = value[()]
        self.depth += 1
        try:
            for read in self._readers:
                if read(self, value, path):
                    return
        finally:
            self.depth -= 1
        raise unreadable(path, f"is of type {type(value).__name__}")

    def add_parts(self, label: str, path: str, parts: Iterable[tuple[str, Any]]) -> None:
        self.fields[f"label|{path}"] = self.code(label)
        for suffix, part in parts:
            self.add(part, path + suffix)

    def add_numbers(self, label: str, path: str, array: np.ndarray) -> None:
        self.fields[f"label|{path}"] = self.code(array_label(label, array.shape))
        self.fields[f"length|{path}"] = len(array)
        self.fields[f"numbers|{path}"] = floats(array).ravel()

    def add_items(self, label: str, path: str, items: Sequence[Any]) -> None:
        fields = self.fields
        fields[f"label|{path}"], fields[f"length|{path}"] = self.code(label), len(items)
        labels, values, texts = [], [], dict[str, tuple[float, float]]()
        for i, item in enumerate(items):
            is_text = type(item) is str  # A column of text repeats a few values.
            if not is_text or (read := texts.get(item)) is None:
                if (found := self.atom(item)) is None:
                    self.add(item, f"{path}[{i}]")
                    found = "a container", np.nan
                read = self.code(found[0]), found[1]
                if is_text:
                    texts[item] = read
            labels.append(read[0])
            values.append(read[1])
        fields[f"labels|{path}"], fields[f"numbers|{path}"] = labels, values
