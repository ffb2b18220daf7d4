"""The exact epsilon of a count, for a target with ones in columns that share one probability."""

import numpy as np
from scipy.stats import binom


def exact_epsilon(columns: int, p: float, n: int, delta: float, rate: float = 1.0) -> float:
    """The covariance score is then the total count of ones, which is binomial."""
    records = round(rate * n)
    counts = np.arange(columns * records + 1)
    without = binom.logpmf(counts, columns * records, p)
    inside = binom.logpmf(counts - columns, columns * (records - 1), p)
    if rate < 1:
        inside = np.logaddexp(np.log(rate) + inside, np.log1p(-rate) + without)

    def one_way(top: np.ndarray, bottom: np.ndarray) -> float:
        excess = np.exp(np.logaddexp.accumulate(top)) - delta
        ratios = np.log(excess[excess > 0]) - np.logaddexp.accumulate(bottom)[excess > 0]
        return float(ratios.max())

    return max(one_way(inside[::-1], without[::-1]), one_way(without, inside))
