"""Several means of one table, published together.

With each mean of k rows scaled by √k, the release is B·X plus noise N(0, γ²) on every number. A
record whose column of B is b has leverage h = bᵀ(BBᵀ)⁺b. Rows that are in the same means have the
same b, and form a cell, so the algebra is done per cell.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from mia_audit._moments._reference import slices
from mia_audit._moments._residuals import EXACT_FIT, MeanModel
from mia_audit.errors import InputError

MOST_OVERLAPPING_MEANS = 4000
_LEAST_FREEDOM = 2


@dataclass(eq=False)
class Grouping:
    """`codes` numbers each row's group from 0, and is -1 for a row in none.

    The reference's rows come first, and any candidates after them.
    """

    name: str
    codes: np.ndarray


class _CellMeans:
    def __init__(self, counts: np.ndarray) -> None:
        self.rank, self.leverage = len(counts), 1 / counts

    def fit(self, sums: np.ndarray) -> np.ndarray:
        return sums * self.leverage[:, None]


class _LeastSquares:
    """Regression on the columns of `weights`, which has a row for each cell of `counts` rows."""

    def __init__(self, weights: Any, counts: np.ndarray) -> None:
        self.weights = weights
        values, vectors = np.linalg.eigh((weights.T @ (weights * counts[:, None])).toarray())
        kept = values > 1e-11 * values[-1]
        self.eigenvalues, self.axes, self.rank = values[kept], vectors[:, kept], int(kept.sum())

    def times(self, matrix: np.ndarray) -> Iterator[np.ndarray]:
        """`weights` @ matrix, a few cells at a time."""
        return (self.weights[part] @ matrix for part in slices(*self.weights.shape))

    def split(self, shares: np.ndarray) -> np.ndarray:
        """Each cell's leverage along each axis, summed with the weights in `shares`."""
        whitened = self.axes / np.sqrt(self.eigenvalues)
        return np.concatenate([along**2 @ shares for along in self.times(whitened)])

    @cached_property
    def leverage(self) -> np.ndarray:
        leverage = self.split(np.ones(self.rank))
        return np.where(leverage >= EXACT_FIT, 1.0, leverage)

    def fit(self, sums: np.ndarray) -> np.ndarray:
        along = self.axes.T @ (self.weights.T @ sums) / self.eigenvalues[:, None]
        return self.weights @ (self.axes @ along)


class Design:
    """The means that `groupings` publish of a table of `rows` rows.

    `cell` is each row's cell, candidates included, and `sizes` are the rows in each mean.
    """

    def __init__(self, groupings: list[Grouping], rows: int) -> None:
        self.names = [grouping.name for grouping in groupings]
        self.cell = _cells(groupings)
        self._counts = np.bincount(self.cell[:rows], minlength=self.cell.max() + 1)
        example = np.empty(len(self._counts), dtype=np.int64)
        example[self.cell] = np.arange(len(self.cell))
        blocks = [_indicators(grouping.codes[example]) for grouping in groupings]
        members = scipy.sparse.hstack(blocks, format="csr")
        self._starts = np.cumsum([0] + [block.shape[1] for block in blocks[:-1]])
        self.sizes = members.T @ self._counts
        self._weights = (members * self.sizes**-0.5).tocsr()
        # The squared length of b: how far a record moves all its means together.
        self.squared_sensitivity = members @ (1 / self.sizes)
        self._overlap = None
        if members.sum(axis=1).max() > 1:
            if len(self.sizes) > MOST_OVERLAPPING_MEANS:
                raise InputError(
                    f"The releases hold {len(self.sizes):,} overlapping means, and the limit is "
                    f"{MOST_OVERLAPPING_MEANS:,}. Use coarser groups, or rank each grouping alone."
                )
            self._overlap = _LeastSquares(self._weights, self._counts)
        self.leverage = self.squared_sensitivity if self.disjoint else self._spectrum.leverage

    @property
    def disjoint(self) -> bool:
        return self._overlap is None

    @property
    def _spectrum(self) -> _LeastSquares:
        assert self._overlap is not None
        return self._overlap

    def mean_model(self) -> MeanModel:
        """What the adversary knows of the rows' means: an overall one, and one for each group."""
        rows = self._counts.sum()
        overall = scipy.sparse.csr_array(np.full((len(self._counts), 1), rows**-0.5))
        model: MeanModel
        if self.disjoint:
            model = _CellMeans(self._counts)
        else:
            both = scipy.sparse.hstack([self._weights, overall], format="csr")
            model = _LeastSquares(both, self._counts)
        # With nearly a mean for every row, no residuals would be left to give a covariance.
        if rows - model.rank < _LEAST_FREEDOM:
            return _LeastSquares(overall, self._counts)
        return model

    @cached_property
    def levels(self) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues λ of BBᵀ, and each cell's leverage at each; the noise there is γ²/λ.

        Many eigenvalues are interpolated between fewer, which moves m by under 1%.
        """
        if self.disjoint:
            return np.ones(1), self.leverage[:, None]
        values = self._spectrum.eigenvalues
        levels = values[np.r_[True, np.diff(values) > 1e-9 * values[1:]]]
        enough = 2 + int(2 * np.log2(values[-1] / values[0]))
        if len(levels) > enough:
            levels = np.geomspace(values[0], values[-1], enough)
        shares = np.column_stack([np.interp(values, levels, one) for one in np.eye(len(levels))])
        used = shares.max(axis=0) > 1e-9
        return levels[used], self._spectrum.split(shares[:, used])

    def noise_gain(self) -> np.ndarray:
        """Per cell, the factor by which combining the means multiplies the noise's variance."""
        levels, leverages = self.levels
        return leverages @ (1 / levels) / np.maximum(self.leverage, 1e-300)

    def through(self, noise_ratio: float) -> tuple[np.ndarray, list[str]]:
        """Per cell, the one or two releases that its attack weighs most, as codes and texts.

        `noise_ratio` is the noise's variance over the data's; noise spoils differences first.
        """
        if self.disjoint:
            parts: Any = [(self._weights**2 @ self._release_indicators()).toarray()]
        else:
            axes, values = self._spectrum.axes, self._spectrum.eigenvalues
            weights = self._spectrum.times(axes / (values + noise_ratio) @ axes.T)
            parts = (np.add.reduceat(part**2, self._starts, axis=1) for part in weights)
        pairs = []
        for energy in parts:
            energy = np.c_[energy, np.zeros(len(energy))]
            # Rounded, so that equal releases come in the order they were listed.
            energy = np.round(energy / np.maximum(energy.max(axis=1, keepdims=True), 1e-300), 9)
            best = np.argsort(-energy, axis=1, kind="stable")[:, :2]
            pairs.append(np.where(np.take_along_axis(energy, best, 1) >= 0.25, best, -1))
        distinct, codes = np.unique(np.concatenate(pairs), axis=0, return_inverse=True)
        said = [", ".join(self.names[i] for i in pair if i >= 0) for pair in distinct]
        texts, merged = np.unique(said, return_inverse=True)
        return merged[codes.ravel()], texts.tolist()

    def _release_indicators(self) -> Any:
        return _indicators(np.searchsorted(self._starts, np.arange(len(self.sizes)), "right") - 1)


def _cells(groupings: list[Grouping]) -> np.ndarray:
    import pandas as pd

    cell = groupings[0].codes
    if len(groupings) > 1 or cell.min() < 0:
        cell = np.zeros(len(cell), dtype=np.int64)
        for grouping in groupings:
            cell = pd.factorize(cell * (int(grouping.codes.max()) + 2) + grouping.codes)[0]
    return cell.astype(np.int32)


def _indicators(codes: np.ndarray) -> Any:
    inside = np.flatnonzero(codes >= 0)
    entries = np.ones(len(inside)), (inside, codes[inside])
    return scipy.sparse.csr_array(entries, shape=(len(codes), int(codes.max()) + 1))
