"""Outputs of any ordinary type as arrays of numbers, with no schema agreed beforehand.

A payload key is "kind|path". The kinds are `number` and `label` (one column), `numbers` and
`labels` (one column per element) and `length`. A label is a hash that stands for a string or a
type. NaN marks what an output lacks, so an actual NaN is stored as `NAN`.
"""

import dataclasses
import datetime
import enum
import functools
import numbers
import re
import types
import uuid
import zlib
from collections import deque
from collections.abc import Iterable, Mapping, Set
from pathlib import PurePath
from typing import Any

import numpy as np

from mia_audit._core._arrays import dense, is_pandas
from mia_audit._core._payload import TEXTS, Payload
from mia_audit._core._protocols import Raised
from mia_audit.errors import MechanismError

NAN = 1.2345e305
_LARGEST = 1e300
_ROOT = "output"
_NUMBER = re.compile(r"-?\d+\.?\d*(?:[eE][-+]?\d+)?", re.ASCII)
_MOST_FIELDS, _MOST_TEXTS, _MOST_DEPTH = 20_000, 256, 30
_MOST_CHARACTERS, _LONG_LIST = 128, 256
_KINDS = {"b": "a boolean", "i": "an integer", "u": "an integer", "f": "a float"}
_NUMBER_TYPES: dict[type, str] = {bool: "b", int: "i", float: "f"}
_NUMBER_TYPES |= {np.dtype(c).type: np.dtype(c).kind for c in "?bhilqBHILQefd"}


def label_code(text: str) -> float:
    return float(zlib.crc32(text.encode(errors="backslashreplace")))


_cached_code = functools.lru_cache(maxsize=4096)(label_code)


def _floats(values: Any) -> np.ndarray:
    try:
        array = np.array(values, dtype=np.float64)
    except OverflowError:
        array = np.array([min(max(v, -_LARGEST), _LARGEST) for v in values], dtype=np.float64)
    array[np.isnan(array)] = NAN
    return array


def _array_label(kind: str, shape: tuple[int, ...]) -> str:
    return f"{kind} array" + (f" of shape {shape}" if len(shape) > 1 else "")


class _Row:
    """One output, flattened."""

    def __init__(self, output: Any) -> None:
        self.fields: dict[str, Any] = {}
        self.texts: list[str] = []
        self._add(output, _ROOT, 0)

    def _code(self, text: str) -> float:
        self.texts.append(text)
        return _cached_code(text)

    def _atom(self, value: Any) -> tuple[str, float] | None:
        """The label and the number (NaN if none) of a value that has no parts."""
        if kind := _NUMBER_TYPES.get(type(value)):
            if type(value) is int:
                value = min(max(value, -_LARGEST), _LARGEST)
            return _KINDS[kind], float(value) if value == value else NAN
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

    def _add(self, value: Any, path: str, depth: int) -> None:
        fields = self.fields
        if depth > _MOST_DEPTH:
            raise _unreadable(path, "is nested too deeply, or contains itself")
        value = dense(value)
        if type(value) is np.ndarray and value.ndim == 0:
            value = value[()]
        if (atom := self._atom(value)) is not None:
            fields[f"label|{path}"] = self._code(atom[0])
            if atom[1] == atom[1]:
                fields[f"number|{path}"] = atom[1]
            if isinstance(value, str | bytes):
                self._add_text(value, path)
            elif isinstance(value, numbers.Integral) and abs(int(value)) >= 2**53:
                fields[f"number|{path} mod 2"] = int(value) % 2  # A float would lose it.
        elif isinstance(value, np.ndarray):
            self._add_array(value, path, depth)
        elif is_pandas(value):
            self._add_pandas(value, path, depth)
        elif isinstance(value, Mapping):
            fields[f"length|{path}"] = len(value)
            self._add_parts("a dict", path, ((f"[{_key(k)}]", v) for k, v in value.items()), depth)
            self._add_unnamed(value.keys(), value.values(), path)
        elif isinstance(value, Set):
            fields[f"length|{path}"] = len(value)
            parts = sorted((f" has {_key(item)}", True) for item in value)
            self._add_parts("a set", path, parts, depth)
            self._add_unnamed(value, (), path)
        elif (names := _attributes(value)) is not None:
            named = ((f".{name}", getattr(value, name)) for name in names)
            self._add_parts(f"a {type(value).__name__}", path, named, depth)
        elif isinstance(value, list | tuple | deque | range | bytearray):
            self._add_sequence(value, f"a {type(value).__name__}", path, depth)
        elif hasattr(value, "__array__") and (array := np.asarray(value)).ndim:
            self._add(array, path, depth + 1)
        else:
            raise _unreadable(path, f"is of type {type(value).__name__}")

    def _add_text(self, text: str | bytes, path: str) -> None:
        text = text if isinstance(text, str) else text.decode("latin-1")
        self.fields[f"length|{path}"] = len(text)
        self.fields[f"numbers|code of {path}"] = [*map(ord, text[:_MOST_CHARACTERS])]
        if len(text) > _MOST_CHARACTERS:
            self.fields[f"numbers|code from the end of {path}"] = [*map(ord, text[:-33:-1])]
        if (found := _NUMBER.findall(text)) and found != [text]:
            self.fields[f"numbers|number in {path}"] = [*map(float, found)]

    def _add_unnamed(self, keys: Iterable[Any], values: Iterable[Any], path: str) -> None:
        """What can be read of a collection whose keys may differ from round to round."""
        for name, items in (("keys", keys), ("values", values)):
            found = [self._atom(item)[1] for item in items if type(item) in _NUMBER_TYPES]  # type: ignore[index]
            if found:
                self.fields[f"number|sum of the {name} of {path}"] = sum(sorted(found))

    def _add_parts(
        self, label: str, path: str, parts: Iterable[tuple[str, Any]], depth: int
    ) -> None:
        self.fields[f"label|{path}"] = self._code(label)
        for suffix, part in parts:
            self._add(part, path + suffix, depth + 1)

    def _add_array(self, array: np.ndarray, path: str, depth: int) -> None:
        if array.dtype.names:
            self._add_parts(
                "records", path, ((f"[{n!r}]", array[n]) for n in array.dtype.names), depth
            )
        elif array.dtype.kind == "c":
            self._add_parts("complex", path, ((".real", array.real), (".imag", array.imag)), depth)
        elif array.dtype.kind in _KINDS and not np.ma.is_masked(array):
            self.fields[f"label|{path}"] = self._code(
                _array_label(_KINDS[array.dtype.kind], array.shape)
            )
            self.fields[f"length|{path}"] = len(array)
            self.fields[f"numbers|{path}"] = _floats(array).ravel()
        else:
            self._add_sequence(array.ravel().tolist(), "an array", path, depth)

    def _add_pandas(self, value: Any, path: str, depth: int) -> None:
        index, parts = value.index, []
        labelled = type(index).__name__ != "RangeIndex" or (index.start, index.step) != (0, 1)
        self.fields[f"length|{path}"] = len(value)
        if value.ndim == 2:
            names = list(value.columns) if value.columns.is_unique else range(value.shape[1])
            parts += [
                (f"[{_key(k)}]", v.to_numpy())
                for k, (_, v) in zip(names, value.items(), strict=True)
            ]
        else:
            parts.append((".values", value.to_numpy()))
            if labelled and index.is_unique and len(value) <= _LONG_LIST:
                parts += [(f"[{_key(key)}]", cell) for key, cell in value.items()]
        if labelled:  # Its order is part of what is released.
            parts.append((".index", index.to_numpy()))
        self._add_parts(f"a {type(value).__name__}", path, parts, depth)

    def _add_sequence(self, items: Any, label: str, path: str, depth: int) -> None:
        fields = self.fields
        fields[f"label|{path}"], fields[f"length|{path}"] = self._code(label), len(items)
        if len(items) > _LONG_LIST:
            try:
                array = np.asarray(items)
            except (ValueError, TypeError, RuntimeError):  # Ragged or mixed: read item by item.
                pass
            else:
                if array.dtype.kind in _KINDS:
                    fields[f"numbers|{path}"] = _floats(array).ravel()
                    return
        labels, values = [], []
        for i, item in enumerate(items):
            if (atom := self._atom(item)) is None:
                self._add(item, f"{path}[{i}]", depth + 1)
                atom = "a container", np.nan
            labels.append(self._code(atom[0]))
            values.append(atom[1])
        fields[f"labels|{path}"], fields[f"numbers|{path}"] = labels, values


def _key(key: Any) -> str:
    return repr(key.item() if isinstance(key, np.generic) else key)


def _attributes(value: Any) -> Iterable[str] | None:
    """The fields of a plain record. Other objects may hold things that were never released."""
    if isinstance(value, numbers.Complex):
        return "real", "imag"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [field.name for field in dataclasses.fields(value)]
    if isinstance(value, types.SimpleNamespace):
        return list(vars(value))
    return getattr(value, "_fields", None) if isinstance(value, tuple) else None


def _unreadable(path: str, problem: str) -> MechanismError:
    return MechanismError(
        f"Cannot read the mechanism's output: {path:.80} {problem}. Return what is released as "
        "numbers, strings, arrays, lists, dicts, dataclasses or pandas objects, or pass "
        "score= a function that turns an output into a number."
    )


def _column(kind: str, cells: list[Any]) -> np.ndarray:
    if kind not in ("numbers", "labels"):
        return np.array([np.nan if cell is None else cell for cell in cells], dtype=float)[:, None]
    sizes = [0 if cell is None else len(cell) for cell in cells]
    if min(sizes) == max(sizes) > 0:
        return np.array(cells, dtype=float)
    array = np.full((len(cells), max(sizes)), np.nan)
    for row, cell, size in zip(array, cells, sizes, strict=True):
        if size:
            row[:size] = cell
    return array


class Encoder:
    """The adversary of the pilot, who only records."""

    def take(self, output: Any) -> Any:
        kind = _NUMBER_TYPES.get(type(output))
        exact = kind in ("f", "b") or (kind is not None and abs(int(output)) < 2**53)
        return output if exact else _Row(output)

    def cells(self, taken: Any) -> int:
        if type(taken) is not _Row:
            return 1
        return sum(len(cell) if hasattr(cell, "__len__") else 1 for cell in taken.fields.values())

    def finish(self, taken: list[Any]) -> Payload:
        kinds = {_NUMBER_TYPES.get(kind) for kind in set(map(type, taken))}
        if len(kinds) == 1 and (kind := kinds.pop()):
            return self._uniform("number", _ROOT, _floats(taken)[:, None], _KINDS[kind])
        rows = [item if type(item) is _Row else _Row(item) for item in taken]
        keys = dict.fromkeys(key for row in rows for key in row.fields)
        if len(keys) > _MOST_FIELDS:
            raise _unreadable(
                _ROOT, f"has over {_MOST_FIELDS // 2:,} different keys or nested parts"
            )
        payload = {
            key: _column(key.partition("|")[0], [row.fields.get(key) for row in rows])
            for key in keys
        }
        texts = dict.fromkeys(text for row in rows for text in row.texts if len(text) <= 200)
        return {**payload, TEXTS: np.array(list(texts)[:_MOST_TEXTS], dtype=str)}

    def batch(self, outputs: Any) -> Payload:
        if not isinstance(outputs, dict):
            return self._stack(outputs, _ROOT) or self.finish([self.take(item) for item in outputs])
        parts = [self._stack(column, f"{_ROOT}[{_key(key)}]") for key, column in outputs.items()]
        if not all(parts):
            rows = zip(*outputs.values(), strict=True)
            return self.finish([_Row(dict(zip(outputs, row, strict=True))) for row in rows])
        texts = np.concatenate([part[TEXTS] for part in parts])
        return {key: array for part in parts for key, array in part.items()} | {TEXTS: texts}

    def _stack(self, outputs: np.ndarray, path: str) -> Payload:
        """The quick way for a stack of plain numbers; empty for anything else.

        The stack's dtype is ignored: it belongs to the whole batch, not to one output.
        """
        if outputs.dtype.kind not in _KINDS or np.ma.is_masked(outputs) or not outputs.size:
            return {}
        values = _floats(outputs).reshape(len(outputs), -1)
        if outputs.ndim == 1:
            return self._uniform("number", path, values, "a number")
        payload = self._uniform(
            "numbers", path, values, _array_label("a numeric", outputs.shape[1:])
        )
        return {**payload, f"length|{path}": np.full((len(values), 1), float(outputs.shape[1]))}

    @staticmethod
    def _uniform(kind: str, path: str, values: np.ndarray, label: str) -> Payload:
        labels = np.full((len(values), 1), label_code(label))
        return {f"label|{path}": labels, f"{kind}|{path}": values, TEXTS: np.array([label])}
