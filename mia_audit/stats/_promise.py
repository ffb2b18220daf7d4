"""What bound an attack's pilot scores promise. This guides choices and is never reported."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from mia_audit._claims import DP, GDP, Claim
from mia_audit.stats._betting import Focus
from mia_audit.stats._cuts import Sides, all_cuts
from mia_audit.stats._roc import wilson_low

_FINAL_Z = 2.0


@dataclass(frozen=True)
class Promise:
    """A cautious forecast, as epsilon for DP and mu otherwise. Negative without evidence."""

    value: float
    error: float = 0.0
    focus: Focus | None = None
    threshold: float = 0.0

    def refutes(self, claim: Claim) -> bool:
        if isinstance(claim, DP | GDP):
            return self.value > claim._value
        # One threshold recovers about 0.6 of a Gaussian mechanism's rho = mu² / 2.
        return self.value > 0 and 0.3 * self.value**2 > claim.rho


def promise(
    claim: Claim, sides: Sides, final_rounds: int, *, rivals: int = 1, path: int | None = None
) -> Promise:
    """The best tail's value after allowing for the pilot's error and then the final run's.

    `rivals` is the number of attacks that this one was picked from on the same scores.
    `path` limits the choice to the top (0) or the bottom (1) tail.
    """
    cuts = all_cuts(sides, growth=1.12)
    if cuts is None or not len(sides.inside) or not len(sides.outside):
        return Promise(-np.inf)
    right, wrong = cuts.tally(sides)
    n, z = len(sides), np.sqrt(4.5 + 2 * np.log(rivals))
    if isinstance(claim, DP):
        guesses = right + wrong
        excused = claim.delta * n / 2 * np.array([[1], [1], [2]])
        rate = np.clip(wilson_low(np.maximum(right - excused, 0), guesses, z), 1e-9, 1 - 1e-9)
        value, error = special.logit(rate), 1 / np.sqrt(guesses * rate * (1 - rate))
    else:
        right, wrong = right[:2], wrong[:2]
        guesses, sizes = right + wrong, np.array([[len(sides.inside)], [len(sides.outside)]])
        hit = np.clip(wilson_low(right, sizes, z / 1.4), 1e-12, 1)
        miss = np.clip(1 - wilson_low(sizes[::-1] - wrong, sizes[::-1], z / 1.4), 0, 1 - 1e-12)
        value = special.ndtri(hit) - special.ndtri(miss)
        error = np.sqrt(np.pi / 2 * (1 / (right + 1) + 1 / (wrong + 1)) / 2)
    value = value - _FINAL_Z * error * np.sqrt(n / max(final_rounds, 1))
    path = int(value.max(axis=1).argmax()) if path is None else path
    cut = int(value[path].argmax())
    threshold = (cuts.bottom if path == 1 else cuts.top)[cut]
    focus = Focus(path, float(guesses[path, cut] / n))
    return Promise(float(value[path, cut]), float(error[path, cut]), focus, float(threshold))
