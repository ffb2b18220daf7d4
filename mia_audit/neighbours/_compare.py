"""Compare two datasets, and say in words the one record in which they differ."""

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mia_audit._core._arrays import is_pandas, is_tensor, to_numpy
from mia_audit._core._text import shorten
from mia_audit.errors import InputError

_PER_PERSON = "If one person has several records, pass user= the column of ids."
_UNCHECKED = "If they are neighbours in another sense, pass relation='custom'."


class Difference(NamedTuple):
    relation: str
    words: str
    old_rows: tuple[int, ...] = ()  # The positions of the records that only `without` has.
    new_rows: tuple[int, ...] = ()


def is_missing(cell: Any) -> bool:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(cell, float | np.generic) and bool(cell != cell)


def _is_array(value: Any) -> bool:
    return getattr(value, "ndim", 0) >= 1


def same(a: Any, b: Any) -> bool:
    """Equality under which NaN equals NaN, for nested records."""
    if a is b:
        return True
    if _is_array(a) or _is_array(b):
        a, b = to_numpy(a), to_numpy(b)
        return a.shape == b.shape and not _unequal(a, b).any()
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if (
        type(a) is type(b)
        and hasattr(a, "__dict__")
        and (dataclasses.is_dataclass(a) or type(a).__eq__ is object.__eq__)
    ):
        return same(vars(a), vars(b))
    try:
        return bool(a == b or (a != a and b != b))
    except TypeError:  # pandas.NA against a value
        return False


def _unequal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    numeric = a.dtype.kind in "biufc" and b.dtype.kind in "biufc"
    if numeric or a.dtype.kind == b.dtype.kind != "O":
        return (a != b) & ((a == a) | (b == b))
    a, b = a.astype(object), b.astype(object)
    if set(map(type, a.flat)) == set(map(type, b.flat)) == {str}:
        return a != b
    with np.errstate(invalid="ignore"):  # Comparing NaN sets that flag.
        return ~np.frompyfunc(same, 2, 1)(a, b).astype(bool)


def parts_of(data: Any) -> dict[Any, Any] | None:
    """The equally long parts of a dataset such as (X, y), or None if it is in one piece."""
    if not (isinstance(data, tuple | Mapping) and data):
        return None
    parts = dict(data) if isinstance(data, Mapping) else dict(enumerate(data))
    lists = isinstance(data, Mapping) or len(data) == 2
    if not all(_is_array(part) or (lists and isinstance(part, list)) for part in parts.values()):
        return None
    sizes = {part.shape[0] if _is_array(part) else len(part) for part in parts.values()}
    return parts if len(sizes) == 1 else None


def _columns(data: Any) -> dict[Any, np.ndarray]:
    """The dataset as named arrays with one record per row. The name None is the record itself."""
    if is_pandas(data) and data.ndim == 2:
        return {(j, name): column.to_numpy() for j, (name, column) in enumerate(data.items())}
    if _is_array(data):
        return {None: to_numpy(data)}
    if (parts := parts_of(data)) is not None:
        return {
            (key, f"part {key!r}" if inner is None else inner[1]): column
            for key, part in parts.items()
            for inner, column in _columns(part).items()
        }
    if isinstance(data, str | bytes | numbers.Number | np.generic | np.ndarray) or data is None:
        data = [data]
    if not isinstance(data, Sequence):
        raise InputError(
            f"Cannot tell the records in a {type(data).__name__}. Use a list, an array, a "
            f"DataFrame, or a tuple or dict of equally long arrays. {_UNCHECKED}"
        )
    return {None: np.fromiter(data, dtype=object, count=len(data))}


def _size(columns: dict[Any, np.ndarray]) -> int:
    return len(next(iter(columns.values()), ()))


def columns_of(without: Any, with_target: Any) -> tuple[dict[Any, np.ndarray], ...]:
    """Both datasets as named arrays, which must be the same ones."""
    a, b = _columns(without), _columns(with_target)
    if min(_size(a), _size(b)) and (
        list(a) != list(b) or any(a[name].shape[1:] != b[name].shape[1:] for name in a)
    ):
        raise InputError(f"The two datasets do not have the same columns. {_UNCHECKED}")
    return a, b


def differing_rows(
    a: dict[Any, np.ndarray], b: dict[Any, np.ndarray], left: Any, right: Any
) -> np.ndarray:
    masks = (_unequal(a[name][left], b[name][right]) for name in a)
    return np.flatnonzero(np.any([m.any(axis=tuple(range(1, m.ndim))) for m in masks], axis=0))


def _show(value: Any) -> str:
    return shorten(repr(value.tolist() if hasattr(value, "tolist") else value), 40)


def _row_name(data: Any, row: int) -> str:
    return f"row {_show(data.index[row])}" if is_pandas(data) else f"record {row}"


def _replacement(name: str, a: dict[Any, np.ndarray], b: dict[Any, np.ndarray], row: int) -> str:
    """Values are shown for one cell at most, since records may be real people's."""
    changed = [key for key in a if not same(a[key][row], b[key][row])]
    key = changed[0]
    old, new = a[key][row], b[key][row]
    if len(changed) > 1:
        return f"{name} differs in {shorten(', '.join(str(key[1]) for key in changed))}"
    where = name if key is None else f"{key[1]} of {name}"
    if isinstance(old, Mapping | list | tuple) or _is_array(old):
        cells = range(len(old)) if not isinstance(old, Mapping) else list(old)
        try:
            (cell,) = (c for c in cells if not same(old[c], new[c]))
        except (ValueError, LookupError, TypeError):
            return f"{where} is replaced"
        where, old, new = f"{where}, entry {cell!r},", old[cell], new[cell]
    return f"{where} is {_show(old)} without the target and {_show(new)} with it"


def find_difference(without: Any, with_target: Any) -> Difference:
    """Return how two datasets differ in one record, or refuse."""
    a, b = columns_of(without, with_target)
    sizes = _size(a), _size(b)
    if sizes[0] == sizes[1]:
        rows = differing_rows(a, b, slice(None), slice(None)) if sizes[0] else np.empty(0)
        if len(rows) == 1:
            row = int(rows[0])
            words = _replacement(_row_name(with_target, row), a, b, row)
            if len(a) > 1 and not is_pandas(with_target):  # It could be meant as records.
                words += f" (the data were read as {len(a)} columns)"
            return Difference("replace", words, (row,), (row,))
        if not len(rows):
            raise InputError("The two datasets are identical. Neighbours differ in one record.")
        raise InputError(
            f"The data are not neighbours: they differ in {len(rows):,} records (first at "
            f"positions {rows[0]} and {rows[1]}), and only one may. Keep the other records in "
            f"the same order. {_PER_PERSON} {_UNCHECKED}"
        )
    added = sizes[1] > sizes[0]
    short, long, n = (a, b, sizes[0]) if added else (b, a, sizes[1])
    if max(sizes) == n + 1:
        rows = differing_rows(short, long, slice(None), slice(n)) if n else np.empty(0)
        row = int(rows[0]) if len(rows) else n
        if row == n or not len(differing_rows(short, long, slice(row, None), slice(row + 1, None))):
            name = _row_name(with_target if added else without, row)
            value = long[None][row] if None in long else ()
            shown = f" ({_show(value)})" if np.isscalar(value) else ""
            words = f"{name}{shown} is {'added' if added else 'removed'}"
            return Difference("add-remove", words, (row,) * (not added), (row,) * added)
    raise InputError(
        f"The data are not neighbours: they have {sizes[0]:,} and {sizes[1]:,} records, and one "
        f"is not the other plus a single record. {_PER_PERSON} {_UNCHECKED}"
    )


def in_common_types(a: Any, b: Any) -> tuple[Any, Any]:
    """The two datasets with each numeric column in a dtype that holds both sides."""
    if type(a) is not type(b):
        return a, b
    if isinstance(a, np.ndarray) or (is_pandas(a) and a.ndim == 1):
        plain = all(isinstance(x.dtype, np.dtype) and x.dtype.kind in "biuf" for x in (a, b))
        if plain and a.dtype != b.dtype:
            common = np.result_type(*(x.dtype for x in (a, b) if x.size))
            return a.astype(common), b.astype(common)
    elif is_pandas(a) and a.columns.equals(b.columns):
        for j in np.flatnonzero((a.dtypes != b.dtypes).to_numpy()):
            for side, column in zip(
                (a, b), in_common_types(a.iloc[:, j], b.iloc[:, j]), strict=True
            ):
                side.isetitem(j, column)
    elif is_tensor(a):
        common = (a.reshape(-1)[:0] + b.reshape(-1)[:0]).dtype
        return a.to(common), b.to(common)
    elif type(a) is dict and a.keys() == b.keys():
        for key in a:
            a[key], b[key] = in_common_types(a[key], b[key])
    elif type(a) is tuple and len(a) == len(b) > 0:
        left, right = zip(*map(in_common_types, a, b), strict=True)
        return left, right
    return a, b
