"""The law of a linear score at finite n, with no appeal to the normal limit.

Up to scale, the score is a sum over the averaged records of their projections wᵀ(z - μ), plus
normal noise. With the target in, one of those draws is the target's own projection.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from mia_audit.populations import (
    Bernoulli,
    Empirical,
    Gaussian,
    Population,
    moments_of,
    projections_of,
)
from mia_audit.theory._sums import Sum, Term

MOST_RECORDS = 10**7  # Beyond it the grid grows too long, and powers of φ lose their digits.
_LEAST_DELTA = 1e-12  # Smaller tails drown in the rounding error of the FFT.
_MOST_VALUES = 2**14
_LEAST_POINTS, _MOST_POINTS = 2**12, 2**19
_BLUR_STEPS = 2.75  # A normal law this wide has no weight left at the grid's highest frequency.


@dataclass(frozen=True, eq=False)
class _Grid:
    points: np.ndarray
    step: float
    without: Sum
    with_target: Sum

    def masses(self, law: Sum) -> np.ndarray:
        return law.masses(self.points[0], self.step, len(self.points))


@dataclass(frozen=True, eq=False)
class FiniteLaw:
    """The score without and with the target, which is used with probability `rate`."""

    without: Sum
    with_target: Sum
    records: int
    rate: float

    def advantage(self) -> float:
        """The largest gap between the two distribution functions."""
        fpr, tpr = self._roc
        return float(np.clip((tpr - fpr).max(), 0, self.rate))

    def power(self, alpha: float | np.ndarray = 0.05) -> np.ndarray:
        return np.asarray(np.interp(alpha, *self._roc))

    def auc(self) -> float:
        fpr, tpr = self._roc
        return float(np.diff(fpr) @ (tpr[1:] + tpr[:-1]) / 2)

    def epsilon(self, delta: float) -> float | None:
        """The least epsilon that no threshold on the score refutes, in either tail."""
        if delta < _LEAST_DELTA:
            return None
        if self.advantage() <= delta:
            return 0.0
        if not self.without.deviation:
            return np.inf
        grid = self._grid(12 - np.log(delta), refine=True)
        outside = grid.masses(grid.without)
        inside = self.rate * grid.masses(grid.with_target) + (1 - self.rate) * outside
        upper = self._log_ratio(grid.points, grid.step, inside, delta, [(1.0, self.without)])
        mixture = [(self.rate, self.with_target), (1 - self.rate, self.without)]
        mirrored = [(share, law.mirrored()) for share, law in mixture if share]
        lower = self._log_ratio(-grid.points[::-1], grid.step, outside[::-1], delta, mirrored)
        return max(upper, lower, 0.0)

    def _log_ratio(
        self,
        points: np.ndarray,
        step: float,
        masses: np.ndarray,
        delta: float,
        other: list[tuple[float, Sum]],
    ) -> float:
        """The largest log((P(score ≥ t) - δ) / Q(score ≥ t)), for P's masses and a mixture Q."""
        excess = masses[::-1].cumsum()[::-1] - delta
        reached = np.minimum.accumulate(excess) > delta / 1000
        if not reached.any():
            return 0.0
        points, excess = points[reached], excess[reached]
        if points[-1] > max(law.highest for _, law in other) + self._margin * step:
            return np.inf
        tails = [
            np.log(share) + law.smoothed(step, _BLUR_STEPS * step).log_tail(points, step)
            for share, law in other
        ]
        return float((np.log(excess) - np.logaddexp.reduce(tails)).max())

    @property
    def _binned_draws(self) -> int:
        return sum(count for term, count in self.without.terms if term.is_sample)

    @property
    def _margin(self) -> float:
        """How far, in steps, binning and blurring can move a value: 8 standard deviations."""
        return float(8 * np.sqrt(_BLUR_STEPS**2 + (self._binned_draws + 1) / 4))

    def _grid(self, depth: float, *, refine: bool = False) -> _Grid:
        """A grid for both laws. With `refine` it stays fine however far apart they lie."""
        ends = [*self.without.window(depth), *self.with_target.window(depth)]
        span = max(ends) - min(ends)
        # Binning adds variance to every draw, so more draws need a finer grid.
        size = max(_LEAST_POINTS, 128 * np.sqrt(self._binned_draws))
        if refine:
            size *= max(1, span / (16 * self.without.deviation))
        # Columns are transformed one by one, at a cost of their number times the grid's size.
        columns = max((len(term.values) for term, _ in self.without.terms), default=1)
        size = min(size, max(_LEAST_POINTS, _MOST_POINTS // columns))
        size, margin = scipy.fft.next_fast_len(int(size), real=True), self._margin
        step = span / (size - 2 * margin)
        laws = (law.smoothed(step, _BLUR_STEPS * step) for law in (self.without, self.with_target))
        return _Grid(min(ends) + step * (np.arange(size) - margin), step, *laws)

    @cached_property
    def _roc(self) -> tuple[np.ndarray, np.ndarray]:
        if self.without.deviation or self.with_target.deviation:
            grid = self._grid(16.0)
            masses = (np.maximum(grid.masses(law), 0) for law in (grid.without, grid.with_target))
            fpr, tpr = (np.r_[0, mass[::-1].cumsum() / mass.sum()] for mass in masses)
        else:
            fpr = np.array([0.0, 1.0])
            tpr = np.array([float(self.with_target.mean > self.without.mean), 1.0])
        return fpr, self.rate * tpr + (1 - self.rate) * fpr


def _law(record: Term, target: Term, records: int, noise: float, rate: float) -> FiniteLaw:
    others = ((record, records - 1),) if records > 1 else ()
    return FiniteLaw(
        Sum(((record, records),), noise), Sum((*others, (target, 1)), noise), records, rate
    )


def _point(value: float) -> Term:
    return Term(np.array([[value]]), np.ones((1, 1)))


def sample_law(
    values: np.ndarray,
    probabilities: np.ndarray,
    target: float,
    *,
    records: int,
    noise_variance: float,
    rate: float,
) -> FiniteLaw:
    """The law for projections drawn from `values`. The noise is added once, to their sum."""
    record = Term(values[None], probabilities[None])
    if len(values) > _MOST_VALUES and (span := np.ptp(values)):
        record = record.binned(span / _MOST_VALUES)
    return _law(record, _point(target), records, noise_variance, rate)


def finite_law(
    population: Population,
    target: np.ndarray,
    weights: np.ndarray,
    *,
    n: int,
    noise: np.ndarray,
    subsample: float,
    sampling: str,
) -> FiniteLaw | None:
    """The law of `weights` times the release, or None where it is not known."""
    records = round(subsample * n)
    by_columns = sampling == "columns" and subsample < 1
    if records > MOST_RECORDS or (by_columns and not isinstance(population, Bernoulli)):
        return None
    offsets = weights * (target - population.mean)
    shift = float(offsets.sum())
    # The sum is `records` times the mean, whose noise is N(0, γ²/n).
    added = float(((weights * noise) ** 2).sum()) * records**2 / n
    if isinstance(population, Gaussian):
        variance = moments_of(population).spread(weights)
        inside = Sum((), (records - 1) * variance + added, shift)
        return FiniteLaw(Sum((), records * variance + added), inside, records, subsample)
    if isinstance(population, Empirical):
        values = projections_of(population, weights)
        equal = np.full(len(values), 1 / len(values))
        return sample_law(
            values, equal, shift, records=records, noise_variance=added, rate=subsample
        )
    if not isinstance(population, Bernoulli):
        return None
    p = population.p
    record = Term(weights[:, None] * np.c_[-p, 1 - p], np.c_[1 - p, p])
    if not by_columns:
        return _law(record, _point(shift), records, added, subsample)
    # In each column on its own, the last value is the target's or one more draw.
    shares = np.c_[(1 - subsample) * record.probabilities, np.full(len(p), subsample)]
    return _law(record, Term(np.c_[record.values, offsets], shares), records, added, 1.0)
