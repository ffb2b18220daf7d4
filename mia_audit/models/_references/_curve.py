"""The ROC curve of scores pooled over target models, with intervals that allow for dependence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from mia_audit._results._estimate import Estimate
from mia_audit.stats import _roc
from mia_audit.stats._cuts import Sides

_RECORD_FOLDS = 20

Statistic = Callable[[np.ndarray, np.ndarray], np.ndarray]  # Of a curve's two rates.


def area(fpr: np.ndarray, tpr: np.ndarray) -> np.ndarray:
    """The AUC. Straight lines across tied scores count ties one half."""
    return np.diff(fpr) @ (tpr[1:] + tpr[:-1]) / 2


def power_at(rates: np.ndarray) -> Statistic:
    """Within tied scores an adversary can only toss coins, so the power is interpolated."""
    return lambda fpr, tpr: np.interp(rates, fpr, tpr)


@dataclass(frozen=True, eq=False)
class Folds:
    """Parts of the scores that vary independently, for a jackknife that leaves each out."""

    labels: np.ndarray  # They broadcast to the scores' shape.
    inflation: float = 1.0


def pair_folds(targets: int, references: int) -> Folds:
    """Scores of one pair of targets depend on each other, so the pair is one observation.

    All targets share the references, whose luck the spread between targets cannot show. It is
    counted as that of as many targets, which errs on the wide side.
    """
    return Folds(np.arange(targets)[:, None] // 2, 1 + targets / references)


def record_folds(units: np.ndarray) -> Folds:
    return Folds(np.random.default_rng(0).permutation(units.max() + 1)[units] % _RECORD_FOLDS)


class Curve:
    """`scores` and `member` have shape (models, rows)."""

    def __init__(self, scores: np.ndarray, member: np.ndarray) -> None:
        self._shape, self._order = scores.shape, np.argsort(-scores, axis=None)
        self._scores, self._member = scores.ravel()[self._order], member.ravel()[self._order]
        # A threshold passes whole groups of tied scores.
        self._ends = np.flatnonzero(np.r_[self._scores[1:] != self._scores[:-1], True])

    def rates(self, kept: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
        """False- and true-positive rates, from (0, 0) to (1, 1)."""
        false, true = (
            np.r_[0, np.cumsum(side & kept)[self._ends]] for side in (~self._member, self._member)
        )
        return false / max(false[-1], 1), true / max(true[-1], 1)

    def auc(self, folds: list[Folds], alpha: float) -> Estimate:
        value, low, high = self._jackknife(area, folds, alpha)
        least = _roc.auc(self._sides(), alpha)
        return Estimate(float(value), min(float(low), least.low), max(float(high), least.high))

    def power(
        self, fpr: np.ndarray, folds: list[Folds], alpha: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The power at each rate, and its limits.

        A jackknife is shaky where a few false positives set the threshold, so the limits are
        never narrower than those for independent scores.
        """
        value, low, high = self._jackknife(power_at(fpr), folds, alpha)
        _, least_low, least_high = _roc.power_band(self._sides(), fpr, alpha)
        return value, np.minimum(low, least_low), np.maximum(high, least_high)

    def _sides(self) -> Sides:
        return Sides(self._scores[self._member][::-1], self._scores[~self._member][::-1])

    def _jackknife(
        self, statistic: Statistic, folds: list[Folds], alpha: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The statistic and its limits: a Student interval, bent as Wilson's is near 0 and 1."""
        value = np.clip(statistic(*self.rates()), 0, 1)
        squared = np.zeros_like(value)
        for fold in folds:
            labels = np.broadcast_to(fold.labels, self._shape).ravel()[self._order]
            left_out = [statistic(*self.rates(labels != k)) for k in np.unique(fold.labels)]
            freedom = len(left_out) - 1
            variance = freedom * np.var(left_out, axis=0) * fold.inflation
            squared = squared + special.stdtrit(freedom, 1 - alpha / 2) ** 2 * variance
        # A rate of exactly 0 or 1 would stand for no observations at all.
        size = np.maximum(value * (1 - value), 1 / len(self._member)) / (squared + 1e-18)
        low, short = (_roc.wilson_low(rate * size, size, 1) for rate in (value, 1 - value))
        return value, low, 1 - short
