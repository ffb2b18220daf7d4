"""A reference table, standardised and read in chunks so that it may be memory-mapped."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit.errors import InputError

_CHUNK_CELLS = 2**21


def as_matrix(name: str, table: Any) -> np.ndarray:
    """Return a 2-D numeric array, leaving large or memory-mapped ones as they are."""
    if not (isinstance(table, np.ndarray) and table.dtype.kind in "biuf" and table.size):
        table = _checks.floats(name, table)
    if np.ma.is_masked(table):
        raise InputError(f"{name} has masked cells. Fill them in, or pass a DataFrame.")
    if table.ndim != 2:
        raise InputError(
            f"{name} must have one row per record and one column per feature, got shape "
            f"{table.shape}. For a single feature use reshape(-1, 1)."
        )
    return np.asarray(table)


def slices(length: int, other: int, least: int = 256) -> Iterator[slice]:
    """Cut `length` into chunks of a few megabytes, given the size of the other axis."""
    step = max(least, _CHUNK_CELLS // max(other, 1))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def check_finite(name: str, chunk: np.ndarray, first_row: int) -> None:
    if not np.isfinite(chunk).all():
        row, column = np.argwhere(~np.isfinite(chunk))[0]
        raise InputError(
            f"{name} holds {chunk[row, column]} at row {first_row + row}, column {column}. "
            "Replace NaN and infinite cells; a DataFrame's missing cells are filled in for you."
        )


class Reference:
    """Column statistics of `values`, and its rows as z-scores.

    `lone_row[j]` is the only row that differs from the rest in column j, or -1.
    """

    fitted_means = 1  # How many degrees of freedom the centring takes.

    def __init__(self, values: np.ndarray, name: str) -> None:
        self.values = values
        self.rows, self.width = values.shape
        self._check_size(name)
        # If all rows but one agree in a column, the median of any three is their value.
        usual = np.sort(values[:3].astype(np.float64), axis=0)[1]
        total, reach = np.zeros(self.width), np.zeros(self.width)
        unusual, lone_row = np.zeros(self.width, dtype=np.int64), np.full(self.width, -1)
        for part in slices(self.rows, self.width, least=1):
            chunk = values[part] - usual
            check_finite(name, values[part], part.start)
            total += chunk.sum(axis=0)
            reach = np.maximum(reach, np.maximum(chunk.max(axis=0), -chunk.min(axis=0)))
            found = np.count_nonzero(chunk, axis=0)
            unusual += found
            single = np.flatnonzero((found == 1) & (unusual == 1))
            lone_row[single] = part.start + (chunk[:, single] != 0).argmax(axis=0)
        self.mean = usual + total / self.rows
        self.constant = unusual == 0
        self.lone_row = np.where(unusual == 1, lone_row, -1)
        # Dividing by the reach first keeps squares finite in any units.
        self.unit = np.where(self.constant, 1.0, reach)
        squares = np.zeros(self.width)
        for part in slices(self.rows, self.width, least=1):
            chunk = self.standardise(values[part])
            squares += np.einsum("ij,ij->j", chunk, chunk)
        self.deviation = self.unit * np.sqrt(squares / self.rows)
        self.unit = np.where(self.constant, 1.0, self.deviation)

    def _check_size(self, name: str) -> None:
        if self.rows < 3:
            raise InputError(f"{name} needs at least 3 rows to give a covariance, got {self.rows}.")
        _checks.fits_in_memory(
            48.0 * (self.rows if self.wide else self.width) ** 2,
            f"The covariance of a {self.rows:,} x {self.width:,} table",
            "Use a sample of the rows as the reference, or fewer columns.",
        )

    def inflation(self, rows: slice | np.ndarray) -> Any:
        """By what factor these rows' offsets grow when each is left out of its own mean."""
        return self.rows / (self.rows - 1)

    def leave_out(
        self, projections: np.ndarray, own: np.ndarray, rows: np.ndarray, onto: np.ndarray
    ) -> None:
        """Take each of `rows` out of its line of `projections`, which are those of `onto`.

        `own` are the rows' own projections. Here the others all move alike, which is harmless.
        """
        projections[rows[:, None] == onto] = np.nan

    def centring(self) -> np.ndarray:
        """The N×N matrix that takes a column to its offsets."""
        return np.eye(self.rows) - 1 / self.rows

    @property
    def wide(self) -> bool:
        """Whether there are too few rows for the table to stand in for its population."""
        return 2 * self.width >= self.rows

    def standardise(self, rows: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        """Z-scores of the given columns; constant columns keep their own units."""
        chunk = rows[:, columns] - self.mean[columns]
        chunk /= self.unit[columns]
        return chunk
