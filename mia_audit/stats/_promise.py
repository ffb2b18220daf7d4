"""What bound an attack's pilot scores promise. This guides choices and is never reported."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from mia_audit._core._claims import DP, Claim
from mia_audit.stats._betting import Focus
from mia_audit.stats._cuts import Cuts, Sides, all_cuts
from mia_audit.stats._roc import wilson_low

_FINAL_Z = 2.0


@dataclass(frozen=True)
class Promise:
    """A cautious forecast, as epsilon for DP and mu otherwise. Negative without evidence."""

    value: float
    error: float = 0.0
    focus: Focus | None = None
    threshold: float = 0.0
    union_cost: float = 0.0  # What the union bound over rival attacks took off `value`.

    @property
    def uncorrected(self) -> float:
        """The value before the union bound, if it is significant after it."""
        return self.value + self.union_cost * (self.value > 0)

    def refutes(self, claim: Claim) -> bool:
        # A short run shows only about 0.6 of a Gaussian mechanism's rho = mu² / 2.
        shown = 0.3 * max(self.value, 0) ** 2 if claim.parameter == "rho" else self.value
        return shown > claim.value


def promise(
    claim: Claim,
    scores: np.ndarray,
    member: np.ndarray,
    final_rounds: int,
    *,
    twins: bool = False,
    rivals: int = 1,
    path: int | None = None,
) -> Promise:
    """The best tail's value after allowing for the pilot's error and then the final run's.

    `twins` says that rounds 2i and 2i + 1 played the two sides with the same noise. `rivals` is
    the number of attacks that this one was picked from on the same scores. `path` limits the
    choice to the top (0) or the bottom (1) tail.
    """
    sides = Sides.of(scores, member)
    cuts = all_cuts(sides, growth=1.12)
    if cuts is None or not len(sides.inside) or not len(sides.outside):
        return Promise(-np.inf)
    right, wrong = cuts.tally(sides)
    n, guesses = len(sides), right + wrong
    # Twins that fall in the same tail add nothing to the error of its difference in counts.
    together = _twins_together(scores, cuts) if twins else 0
    relative_error = np.sqrt(1 - 2 * together / (guesses + 4))
    # Deep tails offer more independent chances for a false discovery, so they must show more.
    squared_z = 3.5 + 2 * np.log1p(np.log(n / guesses))
    z = np.sqrt(squared_z + 2 * np.log(rivals)) * relative_error
    if isinstance(claim, DP):
        excused = claim.delta * n / 2 * np.array([[1], [1], [2]])
        rate = np.clip(wilson_low(np.maximum(right - excused, 0), guesses, z), 1e-9, 1 - 1e-9)
        value, error = special.logit(rate), 1 / np.sqrt(guesses * rate * (1 - rate))
    else:
        right, wrong, each = right[:2], wrong[:2], z[:2] / np.sqrt(2)
        sizes = np.array([[len(sides.inside)], [len(sides.outside)]])
        hit = np.clip(wilson_low(right, sizes, each), 1e-12, 1)
        miss = np.clip(1 - wilson_low(sizes[::-1] - wrong, sizes[::-1], each), 0, 1 - 1e-12)
        value = special.ndtri(hit) - special.ndtri(miss)
        error = np.sqrt(np.pi / 4 * (1 / (right + 1) + 1 / (wrong + 1)))
    value = value - _FINAL_Z * error * np.sqrt(n / max(final_rounds, 1))
    path = int(value.max(axis=1).argmax()) if path is None else path
    at = path, int(value[path].argmax())
    return Promise(
        float(value[at]),
        float(error[at] * relative_error[at]),
        Focus(path, float(guesses[at] / n)),
        float((cuts.bottom if path == 1 else cuts.top)[at[1]]),
        float((z[at] - np.sqrt(squared_z[at]) * relative_error[at]) * error[at]),
    )


def _twins_together(scores: np.ndarray, cuts: Cuts) -> np.ndarray:
    lower, upper = (np.sort(pick(scores[::2], scores[1::2])) for pick in (np.minimum, np.maximum))
    top = len(lower) - lower.searchsorted(cuts.top)
    bottom = upper.searchsorted(cuts.bottom, "right")
    return np.stack([top, bottom, top + bottom])
