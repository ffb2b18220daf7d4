"""Advantage, power, ROC and AUC, each with a confidence interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from mia_audit._results._estimate import Estimate
from mia_audit.stats._counts import rate_high, rate_low
from mia_audit.stats._cuts import Sides

_FOLDS = 5


@dataclass(frozen=True, eq=False)
class ROC:
    """Rates of guessing "member" at or above each threshold, with a pointwise band on `tpr`.

    The first point is (0, 0), where nothing is guessed; its threshold is +inf.
    """

    fpr: np.ndarray
    tpr: np.ndarray
    threshold: np.ndarray
    low: np.ndarray
    high: np.ndarray


def wilson_low(hits: Any, trials: Any, z: float) -> Any:
    """Wilson's lower limit, z standard errors below the rate. Quick, but not exact."""
    spread = z * np.sqrt(hits * (trials - hits) / np.maximum(trials, 1e-12) + z * z / 4)
    return np.maximum(hits + z * z / 2 - spread, 0) / (trials + z * z)


def _distinct(sides: Sides) -> np.ndarray:
    return np.unique(np.concatenate([sides.inside, sides.outside]))


def _members_above(sides: Sides, false_positives: np.ndarray) -> np.ndarray:
    """Members caught while so many non-members get through, with ties split by coins."""
    members, others = len(sides.inside), len(sides.outside)
    last = others - 1 - np.floor(false_positives).astype(np.int64)
    threshold = sides.outside.take(last, mode="clip")
    (tp, fp), (missed, rejected) = sides.at_least(threshold), sides.at_most(threshold)
    let_through = (false_positives - (others - rejected)) / (fp - (others - rejected))
    caught = members - missed + let_through * (tp - (members - missed))
    return np.where(false_positives >= others, members, np.where(false_positives < 0, 0, caught))


def power_band(
    sides: Sides, fpr: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Power at each false-positive rate, with limits that allow for the threshold's error too."""
    from scipy.stats import binom

    members, others = len(sides.inside), len(sides.outside)
    fewest = binom.ppf(alpha / 4, others, fpr).astype(np.int64) - 1
    most = binom.isf(alpha / 4, others, fpr).astype(np.int64)
    allowed = fpr * others * (1 + 1e-12)
    return (
        _members_above(sides, allowed) / members,
        rate_low(_members_above(sides, fewest), members, alpha / 4),
        rate_high(_members_above(sides, most), members, alpha / 4),
    )


def roc(sides: Sides, alpha: float) -> ROC:
    thresholds = _distinct(sides)[::-1]
    tp, fp = sides.at_least(thresholds)
    tpr, fpr = np.r_[0, tp / len(sides.inside)], np.r_[0, fp / len(sides.outside)]
    # The band is worked out on a grid and widened outward to the points in between.
    grid = np.unique(np.r_[0, np.geomspace(fpr[fpr > 0][0], 1, 400), np.linspace(0, 1, 401)])
    _, low, high = power_band(sides, grid, alpha)
    return ROC(
        fpr,
        tpr,
        np.r_[np.inf, thresholds],
        np.minimum(low[grid.searchsorted(fpr, "right") - 1], tpr),
        np.maximum(high[grid.searchsorted(fpr)], tpr),
    )


def auc(sides: Sides, alpha: float) -> Estimate:
    """Mann-Whitney AUC, with a Wilson interval at the size that DeLong's variance implies."""

    def share_below(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (b.searchsorted(a) + b.searchsorted(a, "right")) / (2 * len(b))

    wins = share_below(sides.inside, sides.outside)
    losses = share_below(sides.outside, sides.inside)
    value = float(wins.mean())
    variance = wins.var() / len(wins) + losses.var() / len(losses)
    size = value * (1 - value) / variance if variance > 0 else min(len(wins), len(losses))
    z = -special.ndtri(alpha / 2)
    return Estimate(
        value, wilson_low(value * size, size, z), 1 - wilson_low((1 - value) * size, size, z)
    )


def advantage(
    sides: Sides, threshold: float | None, alpha: float, rng: np.random.Generator
) -> Estimate:
    """TPR - FPR above `threshold`, or cross-fitted: each fold uses the others' best threshold."""
    members, others = len(sides.inside), len(sides.outside)
    if threshold is not None:
        missed, rejected = sides.at_most(np.array([threshold]))
        tp, fp = members - int(missed[0]), others - int(rejected[0])
    else:
        grid = np.unique(sides.pooled(np.linspace(0, len(sides) - 1, 4001).astype(np.int64)))
        folds = [rng.permutation(size) % _FOLDS for size in (members, others)]
        all_tp, all_fp = sides.at_least(grid)
        tp = fp = 0
        for fold in range(_FOLDS):
            held = Sides(sides.inside[folds[0] == fold], sides.outside[folds[1] == fold])
            held_tp, held_fp = held.at_least(grid)
            gain = (all_tp - held_tp) / max(members - len(held.inside), 1)
            gain -= (all_fp - held_fp) / max(others - len(held.outside), 1)
            best = gain.argmax()
            tp, fp = tp + int(held_tp[best]), fp + int(held_fp[best])
    # Newcombe's interval for a difference, from each rate's Clopper-Pearson limits.
    hits, trials = np.array([tp, others - fp]), np.array([members, others])
    rates = hits / trials
    value = tp / members - fp / others
    down = np.hypot(*(rates - rate_low(hits, trials, alpha / 2)))
    up = np.hypot(*(rate_high(hits, trials, alpha / 2) - rates))
    return Estimate(value, value - down, value + up)
