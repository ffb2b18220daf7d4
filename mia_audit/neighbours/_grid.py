"""A dataset as columns of cells that can be put back into the type that the user gave."""

import functools
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from mia_audit._core._arrays import as_frame, is_pandas
from mia_audit.errors import InputError
from mia_audit.neighbours._compare import parts_of

_MOST_CLASSES = 20


def _is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Real) and not isinstance(cell, bool)


def _holds(dtype: Any, cells: list[Any]) -> bool:
    """Whether an integer type can hold all these cells exactly."""
    limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return all(_is_number(c) and limits.min <= c <= limits.max and c == int(c) for c in cells)


def take(data: Any, rows: np.ndarray) -> Any:
    """These rows of a dataset, in its own type. Labels are renumbered, lest they leak."""
    if (parts := parts_of(data)) is not None:
        return _from_parts(data, [take(part, rows) for part in parts.values()])
    if is_pandas(data):
        return data.take(rows).reset_index(drop=True)
    if isinstance(data, list | tuple):
        return type(data)(data[i] for i in rows)
    return data[rows]


def _from_parts(like: Any, parts: list[Any]) -> Any:
    if isinstance(like, Mapping):
        return dict(zip(like, parts, strict=True))
    return getattr(like, "_make", tuple)(parts)


class _Piece:
    """A dataset in one piece, or one part of a dataset such as (X, y)."""

    def __init__(self, base: Any) -> None:
        self._base, self._pandas = base, is_pandas(base)
        if not (self._pandas or isinstance(base, list | tuple | np.ndarray)):
            raise InputError(
                f"base must be an array, a list, a DataFrame or (X, y), got {type(base).__name__}."
            )
        if getattr(base, "ndim", 1) == 0 or not len(base):
            raise InputError("base must hold at least one record.")
        if (
            isinstance(base, tuple)
            and len({np.shape(part) for part in base if hasattr(part, "ndim")}) > 1
        ):
            raise InputError(
                f"The parts of base must be equally long, got shapes {[*map(np.shape, base)]}."
            )
        self.rows = len(base)
        self.names, self.columns = self._read()
        self.numeric = [j for j, column in enumerate(self.columns) if self._is_numeric(column)]

    def _read(self) -> tuple[list[Any], list[Any]]:
        base = self._base
        columns: list[Any]
        if self._pandas:
            frame = as_frame(base)
            return list(frame.columns), [frame.iloc[:, j] for j in range(frame.shape[1])]
        if isinstance(base, np.ndarray):
            if base.dtype.names:
                raise InputError("base is a structured array; pass pandas.DataFrame(base).")
            columns = list(base.reshape(self.rows, -1).T)
        elif isinstance(base[0], Mapping | list | tuple | np.ndarray):
            keys = list(base[0]) if isinstance(base[0], Mapping) else range(len(base[0]))
            try:
                if any(len(record) != len(keys) for record in base):
                    raise KeyError
                columns = [[record[key] for record in base] for key in keys]
            except (LookupError, TypeError):
                raise InputError("All records of base must have the same fields.") from None
            if isinstance(base[0], Mapping):
                return list(keys), columns
        else:
            columns = [list(base)]
        return [f"column {j}" for j in range(len(columns))], columns

    @staticmethod
    def _is_numeric(column: Any) -> bool:
        if hasattr(column, "dtype") and column.dtype != object:
            return column.dtype.kind in "iuf"
        present = [cell for cell in column if cell is not None]
        return bool(present) and all(map(_is_number, present))

    def row(self, i: int) -> list[Any]:
        return [getattr(column, "iloc", column)[i] for column in self.columns]

    def build(self, kept: np.ndarray, records: list[list[Any]], both: list[list[Any]]) -> Any:
        if self._pandas:
            return self._build_pandas(kept, records, both)
        base = self._base
        if isinstance(base, np.ndarray):
            cells = [cell for record in both for cell in record]
            dtype = base.dtype
            if dtype.kind in "iu" and not _holds(dtype, cells):
                dtype = np.dtype(np.float64)
            elif dtype.kind == "U":
                dtype = np.result_type(dtype, np.array(cells))
            with np.errstate(over="ignore"):
                added = np.array(records, dtype=dtype).reshape(len(records), *base.shape[1:])
            return np.concatenate([base[kept].astype(dtype), added])
        floats = {
            j
            for j in self.numeric
            if j in self._fractional
            or not _holds(np.int64, [record[j] for record in both if record[j] is not None])
        }
        rows = [self.row(i) for i in kept] + records
        return type(base)(self._as_record(cells, floats) for cells in rows)

    @functools.cached_property
    def _fractional(self) -> set[int]:
        whole = numbers.Integral | None
        return {j for j in self.numeric if not all(isinstance(c, whole) for c in self.columns[j])}

    def _as_record(self, cells: list[Any], floats: set[int]) -> Any:
        numeric = set(self.numeric)
        cells = [
            cell if j not in numeric or cell is None else (float if j in floats else int)(cell)
            for j, cell in enumerate(cells)
        ]
        like = self._base[0]
        if isinstance(like, Mapping):
            return dict(zip(self.names, cells, strict=True))
        if isinstance(like, np.ndarray):
            return np.array(cells)
        if isinstance(like, list | tuple):
            return getattr(like, "_make", type(like))(cells)
        return cells[0]

    def _build_pandas(
        self, kept: np.ndarray, records: list[list[Any]], both: list[list[Any]]
    ) -> Any:
        import pandas as pd

        columns = []
        for j, column in enumerate(self.columns):
            cells, dtype = [record[j] for record in both], column.dtype
            if isinstance(dtype, pd.CategoricalDtype):
                new = pd.Index(cells).dropna().unique().difference(dtype.categories)
                dtype = column.cat.add_categories(new).dtype
            elif dtype.kind in "iu" and not _holds(dtype, cells):
                dtype = np.float64 if isinstance(dtype, np.dtype) else "Float64"
            with np.errstate(over="ignore"):
                added = pd.Series([record[j] for record in records], dtype=object).astype(dtype)
            columns.append(pd.concat([column.iloc[kept].astype(dtype), added], ignore_index=True))
        # Rows are renumbered, since an added record has no label of its own.
        if self._base.ndim == 1:
            return columns[0].rename(self._base.name)
        return pd.concat(columns, axis=1).set_axis(self._base.columns, axis=1)


class Grid:
    """The columns of a dataset side by side, whether it is in one piece or in several."""

    def __init__(self, base: Any) -> None:
        self._base, self._parts = base, parts_of(base)
        self._pieces = [_Piece(part) for part in (self._parts or {None: base}).values()]
        self.rows = self._pieces[0].rows
        self.columns = [column for piece in self._pieces for column in piece.columns]
        self.names: list[Any] = []
        self.labels: list[int] = []  # The column of classes, if the data are (X, y).
        self.numeric: list[int] = []
        self._aliases: dict[Any, list[int]] = {}
        self._starts = np.cumsum([0, *(len(piece.names) for piece in self._pieces)]).tolist()
        for number, (key, part) in enumerate((self._parts or {None: base}).items()):
            self._name_piece(number, key, part)

    def _name_piece(self, number: int, key: Any, part: Any) -> None:
        piece, start = self._pieces[number], self._starts[number]
        positions, names = list(range(start, start + len(piece.names))), piece.names
        if isinstance(self._base, tuple) and self._parts is not None:
            key = "Xy"[number] if len(self._pieces) == 2 else f"part {number}"
        if key is not None:
            self._aliases[key] = positions
            if len(names) == 1 and getattr(part, "ndim", 1) == 1:
                names = [getattr(part, "name", None) or key]
            elif number and not is_pandas(part):
                names = [f"{name} of {key}" for name in names]
        if not number:
            self._aliases = {j: [j] for j in positions} | self._aliases
        self._aliases |= {name: [j] for name, j in zip(names, positions, strict=True)}
        self.names += names
        if key == "y" and isinstance(self._base, tuple) and len(names) == 1 and _are_classes(piece):
            self.labels = positions
        else:
            self.numeric += [start + j for j in piece.numeric]

    def positions(self, name: Any) -> list[int]:
        """The columns that a name, a position or a part such as "X" stands for."""
        return self._aliases.get(name, [])

    def row(self, i: int) -> list[Any]:
        return [cell for piece in self._pieces for cell in piece.row(i)]

    def row_name(self, i: int) -> str:
        first = self._base if self._parts is None else next(iter(self._parts.values()))
        return f"row {first.index[i]}" if is_pandas(first) else f"record {i}"

    def other_value(self, j: int) -> Any:
        """A value of column j that differs from the last row's, if there is one."""
        last = self.row(self.rows - 1)[j]
        if isinstance(last, bool | np.bool_):
            return not last
        return next((cell for cell in self.columns[j] if str(cell) != str(last)), last)

    def floats(self, j: int) -> np.ndarray:
        cells = self.columns[j]
        if is_pandas(cells):
            return cells.to_numpy(float, na_value=np.nan)
        return np.asarray(cells, float)

    def numbers(self) -> np.ndarray:
        """The numeric columns, with each column's median in place of what is not finite."""
        values = np.zeros((self.rows, len(self.numeric)))
        for k, j in enumerate(self.numeric):
            if (finite := np.isfinite(x := self.floats(j))).any():
                values[:, k] = np.where(finite, x, np.median(x[finite]))
        return values

    def build(self, kept: np.ndarray, records: list[list[Any]], both: list[list[Any]]) -> Any:
        """The kept rows followed by `records`, in types that could hold the records in `both`.

        Both sides of a pair must have the same types, or the type alone would tell them apart.
        """
        built = [
            piece.build(kept, [r[start:end] for r in records], [r[start:end] for r in both])
            for piece, start, end in zip(self._pieces, self._starts, self._starts[1:], strict=False)
        ]
        return built[0] if self._parts is None else _from_parts(self._base, built)


def _are_classes(piece: _Piece) -> bool:
    if not piece.numeric:
        return True
    values = np.unique(np.asarray(piece.columns[0], float))
    return len(values) <= _MOST_CLASSES and bool((values == np.round(values)).all())
