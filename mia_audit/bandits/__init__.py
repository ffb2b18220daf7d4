"""Private bandit policies, their regret and its limits, and audits that see only actions.

A policy is any object with ``select()``, which returns an arm, and ``update(arm, reward)``.
Jobs take a function that builds one, so that every run starts fresh.

>>> from mia_audit import DP, bandits
>>> bandits.audit_policy(lambda: bandits.UCB(3), DP(1.0), horizon=16, rounds=400, seed=0).verdict
'violated'
"""

from mia_audit.bandits import theory
from mia_audit.bandits._audit._job import audit_policy
from mia_audit.bandits._environments import (
    BernoulliArms,
    ContextualArms,
    GaussianArms,
    LinearArms,
    RewardTable,
)
from mia_audit.bandits._policies._baselines import KLUCB, UCB, Thompson
from mia_audit.bandits._policies._elimination import DPSE
from mia_audit.bandits._policies._episodic import DPKLUCB, AdaCUCB, AdaPKLUCB, AdaPUCB
from mia_audit.bandits._policies._linear import AdaCGOPE, AdaCOFUL
from mia_audit.bandits._policies._top_two import TTUCB, AdaPTT
from mia_audit.bandits._studies._jobs import best_arm, privacy_cost, regret
from mia_audit.bandits._studies._result import BestArm, PrivacyCost, Regret

__all__ = [
    "DPKLUCB",
    "DPSE",
    "KLUCB",
    "TTUCB",
    "UCB",
    "AdaCGOPE",
    "AdaCOFUL",
    "AdaCUCB",
    "AdaPKLUCB",
    "AdaPTT",
    "AdaPUCB",
    "BernoulliArms",
    "BestArm",
    "ContextualArms",
    "GaussianArms",
    "LinearArms",
    "PrivacyCost",
    "Regret",
    "RewardTable",
    "Thompson",
    "audit_policy",
    "best_arm",
    "privacy_cost",
    "regret",
    "theory",
]
