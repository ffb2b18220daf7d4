"""What a leakage score m predicts. The score is N(-m/2, m) without the target, N(m/2, m) with it.

When a share ρ of the rows is averaged, the target is used with probability ρ, and then its
score is m/ρ. Every curve is that mixture.
"""

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import special

from mia_audit._core import _checks
from mia_audit._core._claims import Claim, check_claim


def _shift(m: ArrayLike, subsample: float) -> tuple[np.ndarray, float]:
    rate = _checks.number("subsample", subsample, above=0, at_most=1)
    # The cap stands for infinity, and keeps inf - inf out of the formulas.
    return np.sqrt(np.minimum(_checks.within("m", m, np.inf), 1e200) / rate), rate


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
    fpr = _checks.within("alpha", alpha, 1)
    return rate * special.ndtr(special.ndtri(fpr) + shift) + (1 - rate) * fpr


def auc(m: ArrayLike, *, subsample: float = 1.0) -> Any:
    """The area under the ROC curve: ρ·Φ(√(m/2ρ)) + (1-ρ)/2."""
    shift, rate = _shift(m, subsample)
    return rate * special.ndtr(shift / np.sqrt(2)) + (1 - rate) / 2


def delta(m: ArrayLike, epsilon: ArrayLike, *, subsample: float = 1.0) -> Any:
    """The least delta for which the release looks (epsilon, delta)-DP to this adversary."""
    shift, rate = _shift(m, subsample)
    outer = _checks.within("epsilon", epsilon, 1e150)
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
    return _checks.number("subsample", subsample, above=0, at_most=1) * _checks.within(
        "m", m, np.inf
    )


def tradeoff(claim: Claim, alpha: ArrayLike) -> Any:
    """The highest true-positive rate that `claim` allows at false-positive rate `alpha`."""
    return check_claim(claim).tradeoff(alpha)
