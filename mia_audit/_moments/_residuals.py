"""A reference table less the means of its groups, formed a chunk at a time."""

from typing import Any, Protocol

import numpy as np
import scipy

from mia_audit._moments._reference import Reference, check_finite, slices

EXACT_FIT = 1 - 1e-6  # A leverage of 1, up to rounding.


class MeanModel(Protocol):
    """A linear model of the rows' means. Rows in one cell have the same mean."""

    @property
    def rank(self) -> int: ...

    @property
    def leverage(self) -> np.ndarray:
        """The hat matrix's diagonal, per cell."""

    def fit(self, sums: np.ndarray) -> np.ndarray:
        """The fitted mean of each cell, from the sums of the cells' rows."""


class Offsets:
    """`values` less each row's fitted mean. It is indexed like an array and never held whole."""

    def __init__(self, values: np.ndarray, cell: np.ndarray, means: np.ndarray) -> None:
        self._values, self._cell, self._means = values, cell, means
        self.shape = values.shape

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        chunk = self._means[:, columns].take(self._cell[rows], axis=0)
        return np.subtract(self._values[key], chunk, out=chunk)


class Residuals(Reference):
    """A reference whose rows are centred by `model`, where row i lies in `cell[i]`.

    `overall_mean` is the table's own, and `rounding` the size below which a residual is zero.
    """

    def __init__(self, values: np.ndarray, name: str, cell: np.ndarray, model: MeanModel) -> None:
        self.rows, self.width = values.shape
        self.cell, self._model, self.fitted_means = cell, model, model.rank
        self._check_size(name)
        leverage = model.leverage
        self._inflation = 1 / (1 - np.where(leverage < EXACT_FIT, leverage, 0))
        origin = values[0].astype(np.float64)
        sums, reach = np.zeros((len(leverage), self.width)), np.zeros(self.width)
        for part in slices(self.rows, self.width, least=1):
            check_finite(name, values[part], part.start)
            chunk = np.subtract(values[part], origin, order="C")
            places = np.ones(len(chunk)), cell[part], np.arange(len(chunk) + 1)
            sums += scipy.sparse.csc_array(places, shape=(len(sums), len(chunk))) @ chunk
            reach = np.maximum(reach, np.abs(chunk, out=chunk).max(axis=0))
        self.overall_mean = origin + sums.sum(axis=0) / self.rows
        self.cell_means = origin + model.fit(sums)
        self.values = Offsets(values, cell, self.cell_means)  # type: ignore[assignment]
        self.mean, self.rounding = np.zeros(self.width), 1e-9 * reach + 1e-15 * np.abs(origin)

        # Dividing by the reach first keeps squares finite in any units.
        self._reach = np.where(reach > 0, reach, 1.0)
        self._squares, self._largest = np.zeros(self.width), np.zeros(self.width)
        for part in slices(self.rows, self.width, least=1):
            chunk = self._squared(part)
            self._squares += chunk.sum(axis=0)
            self._largest = np.maximum(self._largest, chunk.max(axis=0))
        self.constant = self._reach * np.sqrt(self._largest) <= self.rounding
        self.deviation = self._reach * np.sqrt(self._squares / self.rows) * ~self.constant
        self.unit = np.where(self.constant, 1.0, self.deviation)

    def _squared(self, part: slice) -> np.ndarray:
        chunk = self.values[part]
        chunk /= self._reach
        return np.square(chunk, out=chunk)

    def lone_columns(self, among: np.ndarray) -> np.ndarray:
        """Per row, a column `among` those marked that has no residual without the row, or -1."""
        found = np.full(self.rows, -1, dtype=np.int32)
        all_of_it = self._squares * (1 - 1e-9)
        suspects = among & ~self.constant & (self._largest * self._inflation.max() >= all_of_it)
        for part in slices(self.rows, self.width, least=1) if suspects.any() else ():
            lone = suspects & (self._squared(part) * self.inflation(part)[:, None] >= all_of_it)
            found[part] = np.where(lone.any(axis=1), lone.argmax(axis=1), -1)
        return found

    def inflation(self, rows: slice | np.ndarray) -> np.ndarray:
        return self._inflation[self.cell[rows]]

    def leave_out(
        self, projections: np.ndarray, own: np.ndarray, rows: np.ndarray, onto: np.ndarray
    ) -> None:
        # The row pulled its cell's mean toward itself, and so pushed the cell's others away.
        pull = own * (self.inflation(rows) - 1)
        projections += pull[:, None] * (self.cell[rows, None] == self.cell[onto])
        super().leave_out(projections, own, rows, onto)

    def centring(self) -> np.ndarray:
        sums = np.zeros((len(self._inflation), self.rows))
        sums[self.cell, np.arange(self.rows)] = 1
        return np.eye(self.rows) - self._model.fit(sums)[self.cell]

    def standardise(self, rows: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        return rows[:, columns] / self.unit[columns]
