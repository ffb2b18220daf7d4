"""Tests of how much of a canary passes, and of how much noise hides it."""

import numpy as np
from scipy import special

from mia_audit.training._watch._evidence import Evidence, chi_square_floor

# Lengths of the stretches that are tested alone, and how far below the claim they must fall.
_STRETCHES = ((16, 0.9), (1, 0.5))


def loose_clipping(seen: Evidence, level: float) -> str | None:
    """With the claimed norm taken off, members must not crowd the top of the readings."""
    if seen.member.sum() < 2 or np.isnan(seen.summed).any():
        return None
    lost = (seen.summed - seen.released)[seen.member]
    slack = max(1e-3, 4 * seen.rounding)
    if lost.mean() > slack + 5 * lost.std(ddof=1) / np.sqrt(len(lost)):
        return None  # The sum is scaled down later, as with loss scaling, so its units differ.
    order = np.argsort(seen.member * (1 + slack) - seen.summed, kind="stable")
    depths = np.unique(np.geomspace(min(16, len(order)), len(order), 8).astype(int))
    members = seen.member[order].cumsum()[depths - 1]
    if special.bdtrc(members - 1, depths, 0.5).min() > level / len(depths):
        return None
    low, middle, high = np.quantile(seen.summed[seen.member], [0.1, 0.5, 0.99])
    if high > 20 * max(low, 1):
        return (
            "Clipping is skipped, for the whole gradient or for a part: canaries passed at up "
            f"to {high:.3g} times the claimed clipping norm."
        )
    # Loosely clipped examples blur single readings, but not their mean.
    mean = seen.summed[seen.member].mean()
    size = f"{mean:.3g} times the claimed clipping norm"
    if high > 1.02 * middle:
        size += " on average" if mean > 1 + slack else " on average, and some above it"
    return f"Clipping is too loose: canaries passed at {size}."


def little_noise(seen: Evidence, level: float) -> str | None:
    """Chi-square tests of the whole run, of each tensor, and of short stretches."""
    level /= 1 + len(_STRETCHES)
    margin, found = 0.99 - 4 * seen.rounding, []
    for part in seen.parts:
        noise = seen.noise[:, part.columns]
        energy = float(np.square(noise, dtype=np.float64).sum())
        floor = chi_square_floor(noise.size, level * part.share)
        if energy < (margin * part.gain) ** 2 * floor:
            found.append((seen.noise_ratio_of(part.columns), part.name))
    if found:
        # A tensor is named when it stands out from the rest.
        ratio, name = min(found)
        if ratio > (0.95 if found[0][1] else 0.8) * seen.noise_ratio:
            ratio, name = seen.noise_ratio, ""
        return f"Too little noise: the gradient{name} has {_times(ratio)} the claimed noise."
    stretches = (_quiet_stretch(seen, *stretch, level) for stretch in _STRETCHES)
    return next(filter(None, stretches), None)


def _quiet_stretch(seen: Evidence, length: int, margin: float, level: float) -> str | None:
    steps, width = seen.noise.shape
    if not (count := steps // length):
        return None
    energy, passed, mass, variance, empty = (
        values[: count * length].reshape(count, length).sum(axis=1)
        for values in (seen.energy, seen.passed, seen.mass, seen.passed_variance, seen.empty)
    )
    level, values = level / count / 2, length * width
    # The signal may be damped in this stretch alone, so its own gain needs a lower limit too.
    least = passed + special.stdtrit(values, level) * np.sqrt(variance * energy / values)
    own = np.divide(least, mass, out=1.0 * (empty == length), where=mass > 0)
    gain = np.clip(own, 0, seen.parts[0].gain)
    if not len(
        low := np.flatnonzero(energy < (margin * gain) ** 2 * chi_square_floor(values, level))
    ):
        return None
    first = low[0] * length
    ratio = np.sqrt(np.mean(seen.noise_by_step[first : first + length] ** 2))
    when = f"in step {first + 1:,}" if length == 1 else f"from step {first + 1:,}"
    why = ", whose batch was empty," if empty[low[0]] == length else ""
    return (
        f"Too little noise in some steps: {when}{why} the gradient has {_times(ratio)} the claimed "
        "noise."
    )


def _times(ratio: float) -> str:
    if ratio < 1e-4:
        return "none of"
    return f"{ratio:.3g} times" if ratio > 0.2 else f"{ratio:.3g} times (1/{1 / ratio:.3g} of)"
