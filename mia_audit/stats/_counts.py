"""Clopper-Pearson bounds from the four counts of one test that was fixed beforehand."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from mia_audit._core import _checks
from mia_audit._core._claims import DP, GDP, ZCDP, Claim
from mia_audit.errors import InputError


def rate_low(hits: ArrayLike, trials: ArrayLike, alpha: ArrayLike) -> np.ndarray:
    """One-sided Clopper-Pearson lower limit of a binomial rate."""
    k, n = np.asarray(hits, dtype=float), np.asarray(trials, dtype=float)
    return np.where(k > 0, special.betaincinv(np.maximum(k, 1e-9), n - k + 1, alpha), 0.0)


def rate_high(hits: ArrayLike, trials: ArrayLike, alpha: ArrayLike) -> np.ndarray:
    """One-sided Clopper-Pearson upper limit of a binomial rate."""
    return 1 - rate_low(np.subtract(trials, hits), trials, alpha)


def box_bound(
    claim: Claim, tp: ArrayLike, members: int, fp: ArrayLike, others: int, alpha: float
) -> np.ndarray:
    """The claim's parameter at the least favourable corner of the two rates' confidence box."""
    return claim.implied(rate_low(tp, members, alpha / 2), rate_high(fp, others, alpha / 2))


def _from_counts(claim: Claim, counts: dict[str, int], confidence: float) -> float:
    tp, fn, fp, tn = (_checks.count(name, v, at_least=0) for name, v in counts.items())
    if tp + fn == 0 or fp + tn == 0:
        raise InputError(
            f"A bound needs both classes, got {tp + fn} members (tp + fn) and "
            f"{fp + tn} non-members (fp + tn)."
        )
    alpha = _checks.error_level(confidence)
    return max(0.0, float(box_bound(claim, tp, tp + fn, fp, fp + tn, alpha)))


def epsilon_from_counts(
    *, tp: int, fn: int, fp: int, tn: int, delta: float = 0.0, confidence: float = 0.95
) -> float:
    """Clopper-Pearson lower bound on epsilon. The test must not be chosen on these counts.

    >>> round(epsilon_from_counts(tp=1000, fn=0, fp=0, tn=1000), 2)
    5.6
    """
    return _from_counts(DP(0, delta), {"tp": tp, "fn": fn, "fp": fp, "tn": tn}, confidence)


def mu_from_counts(*, tp: int, fn: int, fp: int, tn: int, confidence: float = 0.95) -> float:
    """Lower bound on the mu of Gaussian DP, from a test fixed beforehand."""
    return _from_counts(GDP(0), {"tp": tp, "fn": fn, "fp": fp, "tn": tn}, confidence)


def rho_from_counts(*, tp: int, fn: int, fp: int, tn: int, confidence: float = 0.95) -> float:
    """Lower bound on the rho of zCDP, from a test fixed beforehand."""
    return _from_counts(ZCDP(0), {"tp": tp, "fn": fn, "fp": fp, "tn": tn}, confidence)
