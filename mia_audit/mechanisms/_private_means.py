"""Clipped means with calibrated noise."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._core._claims import DP, GDP, Claim
from mia_audit._core._protocols import Score, batched
from mia_audit.errors import InputError
from mia_audit.mechanisms._means import records_of


class _ClippedMean:
    is_batched = True
    claim: Claim
    _norm: int  # Of the sensitivity, and the power in the noise's log density.

    def __init__(self, bounds: tuple[ArrayLike, ArrayLike]) -> None:
        self.bounds = _checks.interval("bounds", bounds)

    def _mean_and_scale(self, data: Any) -> tuple[np.ndarray, float]:
        records, (low, high) = records_of(data), self.bounds
        if low.shape not in ((), records.shape[1:]):
            raise InputError(
                f"bounds cover {low.size} columns, but data has shape {records.shape}."
            )
        # Clipping lets NaN through, and a NaN output would give its record away.
        mean = np.where(np.isnan(records), (low + high) / 2, records.clip(low, high)).mean(axis=0)
        widths = np.broadcast_to(high - low, np.shape(mean)).ravel()
        return mean, float(np.linalg.norm(widths, self._norm)) / len(records) / self.claim.value

    def __call__(self, data: Any, rng: np.random.Generator, size: int | None = None) -> Any:
        mean, scale = self._mean_and_scale(data)
        shape = np.shape(mean) if size is None else (size, *np.shape(mean))
        return mean + (rng.laplace if self._norm == 1 else rng.normal)(0, scale, shape)

    def likelihood_ratio(self, without: Any, with_target: Any) -> Score:
        """The exact log likelihood ratio between two datasets, as a batched score."""
        sides = self._mean_and_scale(without), self._mean_and_scale(with_target)

        def score(outputs: Any) -> np.ndarray:
            cost = [
                (np.abs((outputs - mean) / scale) ** self._norm).reshape(len(outputs), -1).sum(1)
                for mean, scale in sides
            ]
            # Rounding makes ties of the ratio's flat parts, where only float error differs.
            return np.round((cost[0] - cost[1]) / self._norm, 9)

        return batched(score)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} claiming {self.claim}>"


class LaplaceMean(_ClippedMean):
    """The mean of records clipped to `bounds`, plus Laplace noise for epsilon-DP.

    `bounds` is (low, high), each one number or one per column; NaN counts as their midpoint.
    The number of records is public, so the claim is for the "replace" relation. The noise is
    textbook floating point: this is a reference for audits, not for releasing real data.

    >>> LaplaceMean(1.0, bounds=(0, 1)).claim
    DP(epsilon=1.0, delta=0.0, relation='replace')
    """

    _norm = 1

    def __init__(self, epsilon: float, *, bounds: tuple[ArrayLike, ArrayLike]) -> None:
        super().__init__(bounds)
        self.claim = DP(_checks.number("epsilon", epsilon, above=0), relation="replace")


class GaussianMean(_ClippedMean):
    """As `LaplaceMean`, with Gaussian noise for mu-GDP, which is also (mu²/2)-zCDP."""

    _norm = 2

    def __init__(self, mu: float, *, bounds: tuple[ArrayLike, ArrayLike]) -> None:
        super().__init__(bounds)
        self.claim = GDP(_checks.number("mu", mu, above=0), relation="replace")
