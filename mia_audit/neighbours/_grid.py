"""A dataset as columns of cells that can be put back into the type that the user gave."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from mia_audit._core._arrays import as_frame, is_pandas
from mia_audit.errors import InputError


def _is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Real) and not isinstance(cell, bool)


def _holds(dtype: Any, cells: list[Any]) -> bool:
    """Whether an integer type can hold all these cells exactly."""
    limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return all(_is_number(c) and limits.min <= c <= limits.max and c == int(c) for c in cells)


class Grid:
    def __init__(self, base: Any) -> None:
        self._base, self._pandas = base, is_pandas(base)
        if not (self._pandas or isinstance(base, list | tuple | np.ndarray)):
            raise InputError(
                f"base must be an array, a list or a DataFrame, got {type(base).__name__}."
            )
        if getattr(base, "ndim", 1) == 0 or not len(base):
            raise InputError("base must hold at least one record.")
        if (
            isinstance(base, tuple)
            and len({np.shape(part) for part in base if hasattr(part, "ndim")}) > 1
        ):
            raise InputError("base must be one table; join (X, y) into one array or DataFrame.")
        self.rows = len(base)
        self.names, self._columns = self._read()
        self.numeric = [j for j, column in enumerate(self._columns) if self._is_numeric(column)]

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
        return [getattr(column, "iloc", column)[i] for column in self._columns]

    def row_name(self, i: int) -> str:
        return f"row {self._base.index[i]}" if self._pandas else f"record {i}"

    def other_value(self, j: int) -> Any:
        """A value of column j that differs from the last row's, if there is one."""
        last = self.row(self.rows - 1)[j]
        if isinstance(last, bool | np.bool_):
            return not last
        return next((cell for cell in self._columns[j] if str(cell) != str(last)), last)

    def numbers(self) -> np.ndarray:
        """The numeric columns, with each column's median in place of what is not finite."""
        values = np.zeros((self.rows, len(self.numeric)))
        for k, j in enumerate(self.numeric):
            cells = self._columns[j]
            x = cells.to_numpy(float, na_value=np.nan) if self._pandas else np.asarray(cells, float)
            if (finite := np.isfinite(x)).any():
                values[:, k] = np.where(finite, x, np.median(x[finite]))
        return values

    def build(self, kept: np.ndarray, records: list[list[Any]], both: list[list[Any]]) -> Any:
        """The kept rows followed by `records`, in types that could hold the records in `both`.

        Both sides of a pair must have the same types, or the type alone would tell them apart.
        """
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
            if not all(isinstance(c, numbers.Integral | None) for c in self._columns[j])
            or not _holds(np.int64, [record[j] for record in both if record[j] is not None])
        }
        rows = [self.row(i) for i in kept] + records
        return type(base)(self._as_record(cells, floats) for cells in rows)

    def _as_record(self, cells: list[Any], floats: set[int]) -> Any:
        cells = [
            cell if j not in self.numeric or cell is None else (float if j in floats else int)(cell)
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
        for j, column in enumerate(self._columns):
            cells, dtype = [record[j] for record in both], column.dtype
            if isinstance(dtype, pd.CategoricalDtype):
                new = pd.Index(cells).dropna().unique().difference(dtype.categories)
                dtype = column.cat.add_categories(new).dtype
            elif dtype.kind in "iu" and not _holds(dtype, cells):
                dtype = np.float64 if isinstance(dtype, np.dtype) else "Float64"
            added = pd.Series([record[j] for record in records], dtype=object).astype(dtype)
            columns.append(pd.concat([column.iloc[kept].astype(dtype), added], ignore_index=True))
        # Rows are renumbered, since an added record has no label of its own.
        if self._base.ndim == 1:
            return columns[0].rename(self._base.name)
        return pd.concat(columns, axis=1).set_axis(self._base.columns, axis=1)
