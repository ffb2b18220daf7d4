"""Read the outputs of a batch so that none depends on the others.

A container gives all its entries one type: beside a float an integer becomes a float, beside text
a number becomes text, and in a Series None becomes NaN. A batch holds one side of the pair only,
so such traces of the other entries would betray the side. They are erased here: every number is
just a number, whatever is missing is NaN, and lists, tuples and arrays are alike.
"""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from mia_audit.scores._learned._readers import READERS, add_keyed
from mia_audit.scores._learned._row import KINDS, NAN, Atom, Readers, Row, atom

NUMBER, NUMERIC = "a number", "a numeric"
_MISSING = ("None", "missing")
_TRUTH = {"True": 1.0, "False": 0.0}
_MOST_AXES = 32


def _untyped_atom(value: Any) -> Atom | None:
    if isinstance(value, complex | np.complexfloating) and value.imag == 0:
        value = value.real
    if isinstance(value, np.datetime64 | np.timedelta64):
        return (NUMBER, NAN) if np.isnat(value) else atom(value)
    if isinstance(value, str) and value in _TRUTH:
        return NUMBER, _TRUTH[value]
    if (found := atom(value)) is None:
        return None
    if found[0] in _MISSING:
        return NUMBER, NAN
    is_number = isinstance(value, numbers.Real | np.bool_ | str) and found[1] == found[1]
    return (NUMBER, found[1]) if is_number else found


def is_numeric(array: np.ndarray) -> bool:
    return array.dtype.kind in KINDS and not np.ma.is_masked(array)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _as_numbers(value: Any, axes: int = 0) -> Any:
    """A number, or a rectangular nest of numbers as an array. None for anything else."""
    if isinstance(value, np.ndarray) and is_numeric(value):
        return value
    if not _is_sequence(value):
        found = _untyped_atom(value)
        return found[1] if found is not None and found[0] == NUMBER else None
    parts = []
    for item in value:
        if axes > _MOST_AXES or (part := _as_numbers(item, axes + 1)) is None:
            return None
        parts.append(part)
    try:
        return np.array(parts, dtype=np.float64)
    except ValueError:  # Ragged.
        return None


def _read_untyped(row: Row, value: Any, path: str) -> bool:
    if isinstance(value, Mapping):
        add_keyed(row, value, path)
    elif (found := _as_numbers(value)) is None:
        if not _is_sequence(value):
            return False
        row.add_items("a sequence", path, list(value))
    elif _is_sequence(value):
        row.add_numbers(NUMERIC, path, found)
    else:
        row.fields[f"label|{path}"], row.fields[f"number|{path}"] = row.code(NUMBER), found
    return True


BATCH_READERS = Readers((_read_untyped, *READERS.ordered), _untyped_atom)
