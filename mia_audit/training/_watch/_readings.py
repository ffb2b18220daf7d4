"""What one step claims, and what was read from it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Premise:
    """What one step claims. `layer_norms` is set under per-layer clipping.

    `tightening` is below 1 where a schedule has set the optimizer's own norm under the claimed one.
    """

    multiplier: float
    norm: float
    layer_norms: np.ndarray | None
    tightening: float = 1.0

    @property
    def noise(self) -> float:
        return self.multiplier * self.norm


@dataclass(frozen=True)
class StepReading:
    """One step. A round reads 1 when its canaries pass at the claimed norm, and 0 without them."""

    premise: Premise
    rows: int
    examples: int  # The rows that have a gradient, unlike padding.
    member: np.ndarray
    released: np.ndarray  # Per round, in the gradient that the base optimizer gets.
    summed: np.ndarray  # Per round, in Opacus's sum before the noise; NaN if there is none.
    passed: np.ndarray  # Per tensor, its part in the members' readings.
    mass: np.ndarray  # Per tensor, what that part should be.
    noise: np.ndarray  # At the probes, in units of the claimed noise.
    quantised: bool  # Whether the gradient takes few distinct values there.
