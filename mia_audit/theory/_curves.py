"""What a leakage score m predicts. The score is N(-m/2, m) without the target, N(m/2, m) with it.

When a share ρ of the rows is averaged, the target is used with probability ρ, and then its
score is m/ρ. Every curve is that mixture.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import special

from mia_audit import _checks
from mia_audit._claims import DP, GDP, Claim, check_claim
from mia_audit.errors import InputError


def _within(name: str, value: ArrayLike, high: float) -> np.ndarray:
    array = _checks.floats(name, value, finite=False)
    if (bad := (array < 0) | (array > high)).any():
        raise InputError(f"{name} must lie in [0, {high:g}], got {array[bad].flat[0]:g}.")
    return array


def _shift(m: ArrayLike, subsample: float) -> tuple[np.ndarray, float]:
    rate = _checks.number("subsample", subsample, above=0, at_most=1)
    # The cap stands for infinity, and keeps inf - inf out of the formulas.
    return np.sqrt(np.minimum(_within("m", m, np.inf), 1e200) / rate), rate


def advantage(m: ArrayLike, *, subsample: float = 1.0) -> Any:
    """The best TPR - FPR: ρ·(2Φ(√(m/ρ)/2) - 1).

    >>> round(float(advantage(8.9)), 3), round(float(advantage(8.9, subsample=0.1)), 3)
    (0.864, 0.1)
    """
    shift, rate = _shift(m, subsample)
    return rate * special.erf(shift / np.sqrt(8))


def power(m: ArrayLike, alpha: ArrayLike = 0.05, *, subsample: float = 1.0) -> Any:
    """The true-positive rate at false-positive rate α: ρ·Φ(Φ⁻¹(α) + √(m/ρ)) + (1-ρ)α."""
    shift, rate = _shift(m, subsample)
    fpr = _within("alpha", alpha, 1)
    return rate * special.ndtr(special.ndtri(fpr) + shift) + (1 - rate) * fpr


def auc(m: ArrayLike, *, subsample: float = 1.0) -> Any:
    """The area under the ROC curve: ρ·Φ(√(m/2ρ)) + (1-ρ)/2."""
    shift, rate = _shift(m, subsample)
    return rate * special.ndtr(shift / np.sqrt(2)) + (1 - rate) / 2


def delta(m: ArrayLike, epsilon: ArrayLike, *, subsample: float = 1.0) -> Any:
    """The least delta for which the release looks (epsilon, delta)-DP to this adversary."""
    shift, rate = _shift(m, subsample)
    outer = _within("epsilon", epsilon, 1e150)
    inner = outer + np.log1p(-(1 - rate) * np.exp(-outer)) - np.log(rate)  # e^ε = 1 + ρ(e^ε′ - 1)
    ratio = inner / np.maximum(shift, 1e-100)
    tail = np.exp(np.minimum(inner + special.log_ndtr(-ratio - shift / 2), 0))
    return rate * np.maximum(special.ndtr(shift / 2 - ratio) - tail, 0)


_delta = delta


def epsilon(m: float, delta: float = 1e-5, *, subsample: float = 1.0) -> float:
    """The predicted epsilon at `delta`, which an empirical lower bound approaches from below.

    >>> round(epsilon(1.0, 1e-5), 2)
    4.38
    """
    target = _checks.number("delta", delta, at_least=0, below=1)

    def excess(value: float) -> float:
        return float(_delta(m, value, subsample=subsample)) - target

    if m == 0 or excess(0.0) <= 0:
        return 0.0
    if target == 0 or m > 1e12:
        return np.inf
    high = 1.0
    while excess(high) > 0:
        high *= 2
    return float(scipy.optimize.brentq(excess, 0, high, xtol=1e-12))


def column_sampled_score(m: ArrayLike, subsample: float) -> Any:
    """The leakage score ρ·m when each of the independent columns is subsampled on its own.

    This is the published sub-sampling result. It does not hold when whole rows are sampled:
    pass `subsample` to the curves for that.
    """
    return _checks.number("subsample", subsample, above=0, at_most=1) * _within("m", m, np.inf)


def tradeoff(claim: Claim, alpha: ArrayLike) -> Any:
    """The highest true-positive rate that `claim` allows at false-positive rate `alpha`."""
    fpr = _within("alpha", alpha, 1)
    if isinstance(check_claim(claim), DP):
        ratio, slack = np.exp(min(claim._value, 700)), claim._delta
        return np.minimum(1, np.minimum(ratio * fpr + slack, 1 - (1 - fpr - slack) / ratio))
    if isinstance(claim, GDP):
        return power(claim.mu**2, fpr)
    low, high = np.clip(fpr, 1e-300, 1 - 1e-16), np.ones_like(fpr)
    x, orders = low[..., None], 1 + np.geomspace(1e-3, 1e3, 120)
    for _ in range(45):  # Bisect on the Rényi divergences between the two guesses' laws.
        middle = (low + high) / 2
        y = np.minimum(middle, 1 - 1e-16)[..., None]
        allowed = np.ones(fpr.shape, dtype=bool)
        for p, q in ((x, y), (y, x)):
            log_moment = np.logaddexp(
                np.log(q) + orders * np.log(p / q),
                np.log1p(-q) + orders * (np.log1p(-p) - np.log1p(-q)),
            )
            allowed &= (log_moment <= claim._value * orders * (orders - 1)).all(axis=-1)
        low, high = np.where(allowed, middle, low), np.where(allowed, high, middle)
    return low[()]
