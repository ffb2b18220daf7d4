"""Scores for a released mean. Each takes one output, or a stack of them along the first axis.

`population` is what the adversary believes: the true law for known moments, a reference table
for estimated ones, or another law for misspecified ones. The same goes for `target`.
"""

from mia_audit.scores._linear import Covariance, Linear, ScalarProduct
from mia_audit.scores._ratios import LikelihoodRatio, Mahalanobis

__all__ = ["Covariance", "LikelihoodRatio", "Linear", "Mahalanobis", "ScalarProduct"]
