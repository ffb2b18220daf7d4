"""Which records a trained model gives away.

`exposure` and `attack` measure it with reference models, for any estimator. `rank_canaries`
predicts it for linear, ridge, logistic and Poisson regression, and `leakage_curves` checks that
prediction against the real game.
"""

from mia_audit.models._influence._game import leakage_curves
from mia_audit.models._influence._ranking import rank_canaries
from mia_audit.models._references._jobs import attack, exposure
from mia_audit.models._references._result import ModelExposure

__all__ = ["ModelExposure", "attack", "exposure", "leakage_curves", "rank_canaries"]
