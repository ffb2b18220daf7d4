"""The betting bound on epsilon, for rounds whose bits are fair coins.

docs/methods.md gives the argument for its validity.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy  # Its submodules load on first use, which lets workers start sooner.
from scipy import special

from mia_audit.stats._counts import rate_low
from mia_audit.stats._cuts import Sides, all_cuts

_PATH_WEIGHTS = np.array([0.25, 0.25, 0.5])
_PATH_TAILS = np.array([1, 1, 2])
_MOST_EXACT_TESTS = 8
# For a tail that is expected to hold no wrong guess: its share of alpha, and its one stake.
_ONE_SIDED_SHARE, _ONE_SIDED_STAKE = 0.9, 5.0


@dataclass(frozen=True)
class Focus:
    """A tail that other rounds found best: top, bottom or both (0 to 2), and its share."""

    path: int
    share: float
    one_sided: bool = False  # Whether it is a rare event that only one side gave.


def stakes(rounds: int) -> np.ndarray:
    """Values of -ln r, halving from 3 down to about 5 / sqrt(rounds)."""
    halvings = np.log2(3 * np.sqrt(max(rounds, 1)) / 5)
    return 3 / 2.0 ** np.arange(max(1, round(halvings) + 1))


def log_wealth(
    right: np.ndarray,
    wrong: np.ndarray,
    bets: np.ndarray,
    slack: float,
    path: int | None = None,
) -> Callable[[float], np.ndarray]:
    """Return the log wealth at each cut, averaged over bets and paths, as a function of epsilon.

    `slack` is rounds * delta / 2, the expected number of rounds per tail that delta excuses.
    With a `path`, all the wealth starts on that one.
    """
    paths = slice(None) if path is None else slice(path, path + 1)
    stake, right, weights = bets[:, None, None], right[paths], _PATH_WEIGHTS[paths]
    base = np.log(weights / weights.sum() / len(bets))[:, None] - stake * wrong[paths]
    excused = slack * _PATH_TAILS[paths, None]

    def growth(epsilon: float) -> np.ndarray:
        gain = -np.expm1(-stake) * np.exp(-epsilon)  # c - 1, where c = r + (1 - r) / q
        return right * np.log1p(gain) - excused * gain

    # With delta a term can first rise with epsilon. Capping it at its value at zero makes the
    # wealth monotone, so that refuting one epsilon refutes every smaller one.
    cap = growth(0.0)

    def wealth(epsilon: float) -> np.ndarray:
        terms = base + np.minimum(growth(epsilon), cap)
        peak = terms.max(axis=(0, 1))
        return peak + np.log(np.exp(terms - peak).sum(axis=(0, 1)))

    return wealth


def largest_refuted(margin: Callable[[float], float], limit: float = 64.0) -> float:
    """The root of a decreasing `margin` that is positive where a value is refuted."""
    if margin(0.0) <= 0:
        return 0.0
    high = 1.0
    while margin(high) > 0:
        if high >= limit:
            return high
        high *= 2
    return float(scipy.optimize.brentq(margin, 0.0, high, xtol=1e-9))


def _binomial(right: np.ndarray, wrong: np.ndarray, alpha: np.ndarray | float) -> float:
    """Exact tests of the right guesses against q = e^eps / (1 + e^eps)."""
    return float(special.logit(max(0.5, rate_low(right, right + wrong, alpha).max())))


def _distinct_tests(right: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Mask of the (path, cut) entries that make more guesses than the cut before."""
    return np.diff(right + wrong, axis=1, prepend=0) > 0


def _is_exact(tests: np.ndarray, delta: float) -> bool:
    return delta == 0 and tests.sum() <= _MOST_EXACT_TESTS


def bound_from_tally(
    right: np.ndarray, wrong: np.ndarray, rounds: int, delta: float, alpha: float
) -> float:
    tests = _distinct_tests(right, wrong)
    if _is_exact(tests, delta):
        levels = alpha * _PATH_WEIGHTS / np.maximum(tests.sum(axis=1), 1)
        return _binomial(right[tests], wrong[tests], levels[tests.nonzero()[0]])
    wealth = log_wealth(right, wrong, stakes(rounds), rounds * delta / 2)
    return largest_refuted(lambda epsilon: wealth(epsilon).max() + np.log(alpha))


def betting_bound(
    sides: Sides,
    delta: float,
    alpha: float,
    *,
    focus: Focus | None = None,
) -> tuple[float, float]:
    """Return the lower bound on epsilon, and the bound had every guess been right.

    With a `focus` and no delta, half of alpha goes to one exact test of that tail. A one-sided
    focus gets most of alpha, for one bold bet.
    """
    rounds = len(sides)
    cuts = all_cuts(sides)
    if cuts is None:
        half = np.array([[len(sides) // 2], [len(sides) // 2], [len(sides)]])
        return 0.0, bound_from_tally(half, 0 * half, rounds, delta, alpha) if rounds > 1 else 0.0
    right, wrong = cuts.tally(sides)

    def bound(right: np.ndarray, wrong: np.ndarray) -> float:
        if focus is not None and focus.one_sided:
            bold, level = np.array([_ONE_SIDED_STAKE]), alpha * _ONE_SIDED_SHARE
            wealth = log_wealth(right, wrong, bold, rounds * delta / 2, focus.path)
            return max(
                largest_refuted(lambda epsilon: wealth(epsilon).max() + np.log(level)),
                bound_from_tally(right, wrong, rounds, delta, alpha - level),
            )
        if focus is None or delta > 0:
            return bound_from_tally(right, wrong, rounds, delta, alpha)
        sizes = (right + wrong)[focus.path]
        at = focus.path, int(np.abs(np.log(sizes / (focus.share * len(sides)))).argmin())
        return max(
            _binomial(right[at], wrong[at], alpha / 2),
            bound_from_tally(right, wrong, rounds, delta, alpha / 2),
        )

    return bound(right, wrong), bound(right + wrong, 0 * wrong)
