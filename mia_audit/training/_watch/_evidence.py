"""Tests of clipping and noise, on what was read from the watched steps.

Each test takes its share of the error level and returns what it found in words, or None. None of
them objects to more noise or tighter clipping than claimed. The noise is always measured against
what the canaries show of the signal, so rescaling a noisy gradient is no fault either.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

_NEIGHBOURS = 256  # A step's noise is compared with the run's first steps, and with recent ones.
# Lengths of the stretches that are tested alone, and how far below the claim they must fall.
_STRETCHES = ((16, 0.9), (1, 0.5))


@dataclass(frozen=True)
class Premise:
    """What one step claims. `layer_norms` is set under per-layer clipping."""

    multiplier: float
    norm: float
    layer_norms: np.ndarray | None

    @property
    def noise(self) -> float:
        return self.multiplier * self.norm


@dataclass(frozen=True)
class StepReading:
    """One step. A round reads 1 when its canaries pass at the claimed norm, and 0 without them."""

    premise: Premise
    rows: int
    member: np.ndarray
    released: np.ndarray  # Per round, in the gradient that the base optimizer gets.
    summed: np.ndarray  # Per round, in Opacus's sum before the noise; NaN if there is none.
    passed: np.ndarray  # Per tensor, its part in the members' readings.
    mass: np.ndarray  # Per tensor, what that part should be.
    noise: np.ndarray  # At the probes, in units of the claimed noise.


def _chi_square_floor(count: float, level: float) -> float:
    """The sum of `count` squared unit normals, of any means, falls below this at most so often."""
    return 2 * float(special.gammaincinv(count / 2, level))


def _least_ratio(passed: np.ndarray, mass: np.ndarray, level: float) -> float:
    """Student's lower limit on Σ passed / Σ mass over steps, kept within [0, 1]."""
    steps = np.count_nonzero(mass)
    if steps < 4:
        return 0.0
    ratio = passed.sum() / mass.sum()
    error = np.sqrt(((passed - ratio * mass) ** 2).sum() * steps / (steps - 1)) / mass.sum()
    return float(np.clip(ratio + special.stdtrit(steps - 1, level) * error, 0, 1))


@dataclass(frozen=True)
class _Part:
    """One tensor's probes, or all of them."""

    name: str
    columns: slice
    share: float  # Of a test's error level.
    gain: float  # A lower limit on how much of the signal reaches the base optimizer here.


class Evidence:
    """`probes` counts each tensor's probes; `level` is the risk that some gain is overstated."""

    def __init__(
        self,
        readings: Sequence[StepReading],
        names: list[str],
        probes: list[int],
        rounding: float,
        level: float,
    ) -> None:
        self.member = np.concatenate([r.member for r in readings])
        self.released = np.concatenate([r.released for r in readings])
        self.summed = np.concatenate([r.summed for r in readings])
        self.noise = np.stack([r.noise for r in readings])
        self.energy = np.einsum("ij,ij->i", self.noise, self.noise, dtype=np.float64)
        self._empty = np.array([r.rows == 0 for r in readings])
        self._rounding, self._names = rounding, np.repeat(names, probes)
        passed = np.stack([r.passed for r in readings])
        mass = np.stack([r.mass for r in readings])
        # Tensors count in the overall gain as they do in the overall noise.
        weights = np.array(probes) / np.maximum(mass.sum(axis=0), 1e-12)
        self._passed, self._mass = passed @ weights, mass @ weights
        gain = _least_ratio(self._passed, self._mass, 0.8 * level)
        self._parts = [_Part("", slice(None), 0.8, gain)]
        edges, share = np.cumsum([0, *probes]), 0.2 / len(names)
        for i, name in enumerate(names):
            gain = _least_ratio(passed[:, i], mass[:, i], share * level)
            self._parts.append(_Part(f" of {name}", slice(edges[i], edges[i + 1]), share, gain))

    @property
    def clip_ratio(self) -> float:
        """How much of a canary reached the base optimizer, over the claimed norm."""
        return float(self.released[self.member].mean()) if self.member.any() else np.nan

    @property
    def noise_by_step(self) -> np.ndarray:
        return np.sqrt(self.energy / self.noise.shape[1])

    @property
    def noise_ratio(self) -> float:
        return float(np.sqrt(self.energy.mean() / self.noise.shape[1]))

    def loose_clipping(self, level: float) -> str | None:
        """With the claimed norm taken off, members must not crowd the top of the readings."""
        if self.member.sum() < 2 or np.isnan(self.summed).any():
            return None
        lost = (self.summed - self.released)[self.member]
        slack = max(1e-3, 4 * self._rounding)
        if lost.mean() > slack + 5 * lost.std(ddof=1) / np.sqrt(len(lost)):
            return None  # The sum is scaled down later, as with loss scaling, so its units differ.
        order = np.argsort(self.member * (1 + slack) - self.summed, kind="stable")
        depths = np.unique(np.geomspace(min(16, len(order)), len(order), 8).astype(int))
        members = self.member[order].cumsum()[depths - 1]
        if special.bdtrc(members - 1, depths, 0.5).min() > level / len(depths):
            return None
        low, middle, high = np.quantile(self.summed[self.member], [0.1, 0.5, 0.99])
        if high > 20 * max(low, 1):
            return (
                "Clipping is skipped, for the whole gradient or for a part: canaries passed at up "
                f"to {high:.3g} times the claimed clipping norm."
            )
        # Loosely clipped examples blur single readings, but not their mean.
        mean = self.summed[self.member].mean()
        size = f"{mean:.3g} times the claimed clipping norm"
        if high > 1.02 * middle:
            size += " on average" if mean > 1 + slack else " on average, and some above it"
        return f"Clipping is too loose: canaries passed at {size}."

    def little_noise(self, level: float) -> str | None:
        """Chi-square tests of the whole run, of each tensor, and of short stretches."""
        level /= 1 + len(_STRETCHES)
        margin, found = 0.99 - 4 * self._rounding, []
        for part in self._parts:
            noise = self.noise[:, part.columns]
            energy = float(np.square(noise, dtype=np.float64).sum())
            floor = _chi_square_floor(noise.size, level * part.share)
            if energy < (margin * part.gain) ** 2 * floor:
                found.append((np.sqrt(energy / noise.size), part.name))
        if found:
            # A tensor is named when it stands out from the rest.
            ratio, name = min(found)
            if ratio > (0.95 if found[0][1] else 0.8) * self.noise_ratio:
                ratio, name = self.noise_ratio, ""
            return f"Too little noise: the gradient{name} has {_times(ratio)} the claimed noise."
        steps, width = self.noise.shape
        for length, margin in _STRETCHES:
            starts = np.arange(0, steps - length + 1, length)
            if not len(starts):
                continue
            energy, passed, mass, empty = (
                values[: len(starts) * length].reshape(-1, length).sum(axis=1)
                for values in (self.energy, self._passed, self._mass, self._empty)
            )
            own = np.divide(passed, mass, out=1.0 * (empty == length), where=mass > 0)
            gain = np.clip(own, 0, self._parts[0].gain)
            floor = _chi_square_floor(length * width, level / len(starts))
            if len(low := np.flatnonzero(energy < (margin * gain) ** 2 * floor)):
                first, ratio = starts[low[0]] + 1, np.sqrt(energy[low[0]] / (length * width))
                when = f"in step {first:,}" if length == 1 else f"from step {first:,}"
                why = ", whose batch was empty," if empty[low[0]] == length else ""
                return (
                    f"Too little noise in some steps: {when}{why} the gradient has "
                    f"{_times(ratio)} the claimed noise."
                )
        return None

    def _alike(self, a: np.ndarray, b: np.ndarray, floor: float | np.ndarray) -> np.ndarray:
        """Which rows of `a` lie nearer to which of `b` than fresh noise and their size allow."""
        a, b = a.astype(np.float64), b.astype(np.float64)
        own, other = (a * a).sum(axis=1)[:, None], (b * b).sum(axis=1)
        rounding = a.shape[1] * max(1e-4, 10 * self._rounding) ** 2
        distance = own + other - 2 * a @ b.T + rounding
        size = np.minimum(own, other)  # Small noise is near other small noise, yet may be fresh.
        size *= ((np.abs(a) > 1e-4).mean(axis=1) > 0.5)[:, None]  # Nor is absent noise repeated.
        return (distance < floor * np.minimum(size / a.shape[1], 1)) & (distance < size / 4)

    def _step_pairs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(self.noise), _NEIGHBOURS):
            later = np.arange(start, min(start + _NEIGHBOURS, len(self.noise)))
            recent = np.arange(max(start - _NEIGHBOURS, 0), later[-1] + 1)
            yield later, np.union1d(np.arange(min(_NEIGHBOURS, start)), recent)

    def stale_noise(self, level: float) -> str | None:
        """Given all before it, fresh noise is unlikely to land near any earlier value."""
        return self._shared_by_coordinates(level / 2) or self._shared_by_steps(level / 2)

    def _shared_by_steps(self, level: float) -> str | None:
        pairs = len(self.noise) * min(len(self.noise), 3 * _NEIGHBOURS)
        for part in self._parts:
            noise = self.noise[:, part.columns]
            floor = part.gain**2 * _chi_square_floor(noise.shape[1], level * part.share / pairs)
            for later, earlier in self._step_pairs():
                alike = self._alike(noise[later], noise[earlier], floor)
                if len(hits := np.argwhere(alike & (earlier < later[:, None]))):
                    return (
                        f"The noise is not fresh: step {later[hits[0, 0]] + 1:,} repeats the noise"
                        f"{part.name} in step {earlier[hits[0, 1]] + 1:,}, so their difference "
                        "has none. Look for a generator that is seeded again, or cached noise."
                    )
        return None

    def _shared_by_coordinates(self, level: float) -> str | None:
        noise = self.noise[:4096].T
        width, steps = noise.shape
        if steps < 2:
            return None
        gains = np.empty(width)
        for part in self._parts[1:]:
            gains[part.columns] = part.gain
        floor = _chi_square_floor(steps - 1, level / width**2) * np.minimum.outer(gains, gains) ** 2
        noise = noise - noise.mean(axis=1, keepdims=True)  # Constant noise is the other fault.
        if not len(hits := np.argwhere(np.triu(self._alike(noise, noise, floor), 1))):
            return None
        where = " and ".join(dict.fromkeys(self._names[hits[0]]))
        return (
            f"The noise is not independent: coordinates of {where} get the same noise, so their "
            "difference has none. Look for noise of the wrong shape, or a seed set for each tensor."
        )


def _times(ratio: float) -> str:
    if ratio < 1e-4:
        return "none of"
    return f"{ratio:.3g} times" if ratio > 0.2 else f"{ratio:.3g} times (1/{1 / ratio:.3g} of)"
