"""The readers of ordinary Python, NumPy and pandas values, and the order of all readers."""

import dataclasses
import numbers
import re
import types
from collections import deque
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from mia_audit._core._arrays import is_pandas
from mia_audit.scores._learned._bags import add_pandas_bag, read_table
from mia_audit.scores._learned._estimators import read_estimator
from mia_audit.scores._learned._row import KINDS, NUMBER_TYPES, Readers, Row, atom, floats, key_text

_NUMBER = re.compile(r"-?\d+\.?\d*(?:[eE][-+]?\d+)?", re.ASCII)
_MOST_CHARACTERS, _LONG_LIST = 128, 256


def read_atom(row: Row, value: Any, path: str) -> bool:
    if (found := row.atom(value)) is None:
        return False
    row.fields[f"label|{path}"] = row.code(found[0])
    if found[1] == found[1]:
        row.fields[f"number|{path}"] = found[1]
    if isinstance(value, float):
        return True
    if isinstance(value, str | bytes):
        _add_text(row, value if isinstance(value, str) else value.decode("latin-1"), path)
    elif isinstance(value, numbers.Integral) and abs(int(value)) >= 2**53:
        row.fields[f"number|{path} mod 2"] = int(value) % 2  # A float would lose it.
    return True


def _add_text(row: Row, text: str, path: str) -> None:
    row.fields[f"length|{path}"] = len(text)
    row.fields[f"numbers|code of {path}"] = [*map(ord, text[:_MOST_CHARACTERS])]
    if len(text) > _MOST_CHARACTERS:
        row.fields[f"numbers|code from the end of {path}"] = [*map(ord, text[:-33:-1])]
    if (found := _NUMBER.findall(text)) and found != [text]:
        row.fields[f"numbers|number in {path}"] = [*map(float, found)]


def read_array(row: Row, array: Any, path: str) -> bool:
    if not isinstance(array, np.ndarray | np.void):
        return False
    if array.dtype.names:
        row.add_parts("records", path, ((f"[{n!r}]", array[n]) for n in array.dtype.names))
    elif isinstance(array, np.void):
        return False
    else:
        _add_array(row, array, path)
    return True


def _add_array(row: Row, array: np.ndarray, path: str) -> None:
    if array.dtype.kind == "c":
        row.add_parts("complex", path, ((".real", array.real), (".imag", array.imag)))
    elif array.dtype.kind in KINDS and not np.ma.is_masked(array):
        row.add_numbers(KINDS[array.dtype.kind], path, array)
    else:
        _add_sequence(row, array.ravel().tolist(), "an array", path)


def read_pandas(row: Row, value: Any, path: str) -> bool:
    if not is_pandas(value):
        return False
    index, parts = value.index, value.items() if value.ndim == 2 else [(None, value)]
    arrays = [column.to_numpy() for _, column in parts]
    add_pandas_bag(row, value, arrays, path)
    labelled = type(index).__name__ != "RangeIndex" or (index.start, index.step) != (0, 1)
    row.fields[f"length|{path}"] = len(value)
    row.fields[f"label|{path}"] = row.code(f"a {type(value).__name__}")
    if value.ndim == 2:
        names = value.columns.tolist() if value.columns.is_unique else range(len(arrays))
        for name, array in zip(names, arrays, strict=True):
            _add_array(row, array, f"{path}[{key_text(name)}]")
    else:
        _add_array(row, arrays[0], f"{path}.values")
        if labelled and index.is_unique and len(value) <= _LONG_LIST:
            for key, cell in value.items():
                row.add(cell, f"{path}[{key_text(key)}]")
    if labelled:  # Its order is part of what is released.
        _add_array(row, index.to_numpy(), f"{path}.index")
    return True


def add_keyed(row: Row, value: Mapping[Any, Any], path: str) -> None:
    row.fields[f"length|{path}"] = len(value)
    row.add_parts("a dict", path, ((f"[{key_text(k)}]", v) for k, v in value.items()))


def read_collection(row: Row, value: Any, path: str) -> bool:
    if isinstance(value, Mapping):
        add_keyed(row, value, path)
        _add_sums(row, value.keys(), value.values(), path)
    elif isinstance(value, Set):
        row.fields[f"length|{path}"] = len(value)
        row.add_parts("a set", path, sorted((f" has {key_text(item)}", True) for item in value))
        _add_sums(row, value, (), path)
    else:
        return False
    return True


def _add_sums(row: Row, keys: Iterable[Any], values: Iterable[Any], path: str) -> None:
    """What can be read of a collection whose keys may differ from round to round."""
    for name, items in (("keys", keys), ("values", values)):
        found = [atom(item)[1] for item in items if type(item) in NUMBER_TYPES]  # type: ignore[index]
        if found:
            row.fields[f"number|sum of the {name} of {path}"] = sum(sorted(found))


def read_record(row: Row, value: Any, path: str) -> bool:
    """The fields of a plain record. Other objects may hold things that were never released."""
    names: Iterable[str]
    if isinstance(value, numbers.Complex):
        names = "real", "imag"
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
    elif isinstance(value, types.SimpleNamespace):
        names = list(vars(value))
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        names = value._fields
    else:
        return False
    row.add_parts(f"a {type(value).__name__}", path, ((f".{n}", getattr(value, n)) for n in names))
    return True


def read_sequence(row: Row, value: Any, path: str) -> bool:
    if not isinstance(value, list | tuple | deque | range | bytearray):
        return False
    _add_sequence(row, value, f"a {type(value).__name__}", path)
    return True


def _add_sequence(row: Row, items: Any, label: str, path: str) -> None:
    if len(items) > _LONG_LIST and not isinstance(items[0], str):
        try:
            array = np.asarray(items)
        except (ValueError, TypeError, RuntimeError):  # Ragged or mixed: read item by item.
            pass
        else:
            if array.dtype.kind in KINDS:
                row.fields[f"label|{path}"] = row.code(label)
                row.fields[f"length|{path}"] = len(items)
                row.fields[f"numbers|{path}"] = floats(array).ravel()
                return
    row.add_items(label, path, items)


def read_array_like(row: Row, value: Any, path: str) -> bool:
    if not (hasattr(value, "__array__") and (array := np.asarray(value)).ndim):
        return False
    return read_array(row, array, path)


# `read_table` never has the last word, so a table is also read by position: order can leak.
READERS = Readers(
    (
        read_atom,
        read_table,
        read_array,
        read_pandas,
        read_collection,
        read_estimator,
        read_record,
        read_sequence,
        read_array_like,
    ),
    atom,
)
