"""Closed forms for the leakage of a released mean, in the limit of large n and d.

After Azize and Basu, "Some Targets Are Harder to Identify than Others" (arXiv:2402.10065).
Throughout, `m` is the target's leakage score and `subsample` is the share of rows averaged.
"""

from mia_audit.theory._curves import (
    advantage,
    auc,
    column_sampled_score,
    delta,
    epsilon,
    power,
    tradeoff,
)
from mia_audit.theory._leakage_score import leakage_score, linear_leakage_score

__all__ = [
    "advantage",
    "auc",
    "column_sampled_score",
    "delta",
    "epsilon",
    "leakage_score",
    "linear_leakage_score",
    "power",
    "tradeoff",
]
