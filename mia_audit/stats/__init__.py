"""From attack scores and counts to lower bounds. Nothing here knows about mechanisms."""

from mia_audit._results._estimate import Estimate
from mia_audit.stats._counts import epsilon_from_counts, mu_from_counts, rho_from_counts
from mia_audit.stats._one_run import OneRun, one_run_epsilon, one_run_mu, one_run_p_value
from mia_audit.stats._planner import rounds_to_refute
from mia_audit.stats._roc import ROC

__all__ = [
    "ROC",
    "Estimate",
    "OneRun",
    "epsilon_from_counts",
    "mu_from_counts",
    "one_run_epsilon",
    "one_run_mu",
    "one_run_p_value",
    "rho_from_counts",
    "rounds_to_refute",
]
