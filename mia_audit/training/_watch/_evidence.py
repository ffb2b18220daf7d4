"""The readings of a watched run, pooled for its tests.

Each test takes its share of the error level and returns what it found in words, or None. None of
them objects to more noise or tighter clipping than claimed. The noise is always measured against
what the canaries show of the signal, so rescaling a noisy gradient is no fault either.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from mia_audit.training._watch._readings import StepReading


def chi_square_floor(count: float, level: float) -> float:
    """The sum of `count` squared unit normals, of any means, falls below this at most so often."""
    return 2 * float(special.gammaincinv(count / 2, level))


def _ratio_limits(passed: np.ndarray, mass: np.ndarray, level: float) -> tuple[float, float]:
    """Student's one-sided limits on Σ passed / Σ mass over steps."""
    steps = np.count_nonzero(mass)
    if steps < 4:
        return 0.0, np.inf
    ratio = passed.sum() / mass.sum()
    error = np.sqrt(((passed - ratio * mass) ** 2).sum() * steps / (steps - 1)) / mass.sum()
    reach = -special.stdtrit(steps - 1, level) * error
    return float(max(ratio - reach, 0)), float(ratio + reach)


@dataclass(frozen=True)
class Part:
    """One tensor's probes, or all of them."""

    name: str
    columns: slice
    share: float  # Of a test's error level.
    gain: float  # A lower limit on how much of the signal reaches the base optimizer here.
    most_gain: float


class Evidence:
    """`probes` counts each tensor's probes; `level` is the risk that some gain is overstated.

    `noise` and the gains are relative to each step's own norm where that is tighter than the
    claimed one, so that a clipping schedule looks like a steady run.
    """

    def __init__(
        self,
        readings: Sequence[StepReading],
        names: list[str],
        probes: list[int],
        copies: int,
        rounding: float,
        level: float,
    ) -> None:
        self.member = np.concatenate([r.member for r in readings])
        self.released = np.concatenate([r.released for r in readings])
        self.summed = np.concatenate([r.summed for r in readings])
        self._tightening = np.array([r.premise.tightening for r in readings])
        self.noise = np.stack([r.noise / np.float32(r.premise.tightening) for r in readings])
        self.energy = np.einsum("ij,ij->i", self.noise, self.noise, dtype=np.float64)
        self.empty = np.array([r.rows == 0 for r in readings])
        self.quantised = np.mean([r.quantised for r in readings]) > 0.5
        self.rounding, self.names = rounding, np.repeat(names, probes)
        passed = np.stack([r.passed for r in readings]) / self._tightening[:, None]
        mass = np.stack([r.mass for r in readings])
        # Tensors count in the overall gain as they do in the overall noise.
        weights = np.array(probes) / np.maximum(mass.sum(axis=0), 1e-12)
        self.passed, self.mass = passed @ weights, mass @ weights
        multipliers = np.array([r.premise.multiplier for r in readings])
        self.passed_variance = mass @ weights**2 * (multipliers / copies) ** 2  # At unit noise.

        def part(name: str, columns: slice, share: float, *signal: np.ndarray) -> Part:
            low, high = _ratio_limits(signal[0], signal[1], share * level)
            # A signal above the claimed norm is the clipping test's business.
            return Part(name, columns, share, min(low, 1 / self._tightening.min()), high)

        self.parts = [part("", slice(None), 0.8, self.passed, self.mass)]
        edges, share = np.cumsum([0, *probes]), 0.2 / len(names)
        for i, name in enumerate(names):
            columns = slice(edges[i], edges[i + 1])
            self.parts.append(part(f" of {name}", columns, share, passed[:, i], mass[:, i]))

    @property
    def clip_ratio(self) -> float:
        """How much of a canary reached the base optimizer, over the claimed norm."""
        return float(self.released[self.member].mean()) if self.member.any() else np.nan

    @property
    def noise_by_step(self) -> np.ndarray:
        return self._tightening * np.sqrt(self.energy / self.noise.shape[1])

    @property
    def noise_ratio(self) -> float:
        return self.noise_ratio_of(slice(None))

    def noise_ratio_of(self, columns: slice) -> float:
        """The noise at these probes, over the claimed noise."""
        return float(np.sqrt(np.mean((self.noise[:, columns] * self._tightening[:, None]) ** 2)))
