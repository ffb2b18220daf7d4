"""What local and global privacy each cost, and secure aggregation between real processes.

The mechanisms themselves are in `mia_audit.mechanisms`.
"""

from mia_audit.local_global._compare import compare_models
from mia_audit.local_global._evaluate import evaluate_recommender, synthetic_visits
from mia_audit.local_global._processes import run_aggregators
from mia_audit.local_global._recommender import Recommender
from mia_audit.local_global._result import ModelComparison, RecommenderAccuracy

__all__ = [
    "ModelComparison",
    "Recommender",
    "RecommenderAccuracy",
    "compare_models",
    "evaluate_recommender",
    "run_aggregators",
    "synthetic_visits",
]
