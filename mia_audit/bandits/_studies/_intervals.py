"""Two-sided intervals over independent runs, at error level alpha."""

import math

import numpy as np
from scipy import special

from mia_audit._results._estimate import Estimate
from mia_audit.stats._counts import rate_high, rate_low


def mean_of(values: np.ndarray, alpha: float, *, capped: bool = False) -> Estimate:
    """Student's interval. If values were `capped`, the true mean has no upper limit."""
    mean, n, error = float(values.mean()), len(values), math.inf
    if n > 1:
        error = special.stdtrit(n - 1, 1 - alpha / 2) * values.std(ddof=1) / math.sqrt(n)
    low = max(mean - error, 0.0) if values.min() >= 0 else mean - error
    return Estimate(mean, low, math.inf if capped else mean + error)


def median_of(values: np.ndarray, alpha: float, *, cap: float) -> Estimate:
    """The interval between order statistics, which assumes nothing of the values' law."""
    n = len(values)
    rank = int(np.count_nonzero(special.bdtr(np.arange(n), n, 0.5) <= alpha / 2))
    ranked = np.r_[0.0, np.sort(values), math.inf]
    high = ranked[-1 - rank]
    return Estimate(float(np.median(values)), ranked[rank], high if high < cap else math.inf)


def share_of(count: int, undecided: int, n: int, alpha: float) -> Estimate:
    """Clopper-Pearson's interval, wide enough for the `undecided` runs to go either way."""
    low, high = rate_low(count, n, alpha / 2), rate_high(count + undecided, n, alpha / 2)
    return Estimate(count / n, float(low), float(high))
