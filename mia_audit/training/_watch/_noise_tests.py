"""Tests that the noise is Gaussian, and independent across steps and coordinates."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from mia_audit.training._watch._evidence import Evidence, chi_square_floor

_NEIGHBOURS = 256  # A step's noise is compared with the run's first steps, and with recent ones.
_STEP_LAGS, _PROBE_LAGS = 8, 4
# Independent extra noise moves the normal distribution function by at most these multiples of its
# mean and of its mean square: the largest density, and half of the density's largest slope.
_PER_MEAN, _PER_SQUARE = 0.399, 0.121


def _alike(seen: Evidence, a: np.ndarray, b: np.ndarray, floor: float | np.ndarray) -> np.ndarray:
    """Which rows of `a` lie nearer to ± a row of `b` than fresh noise and their size allow."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    own, other = (a * a).sum(axis=1)[:, None], (b * b).sum(axis=1)
    rounding = a.shape[1] * max(1e-4, 10 * seen.rounding) ** 2
    distance = own + other - 2 * np.abs(a @ b.T) + rounding
    size = np.minimum(own, other)  # Small noise is near other small noise, yet may be fresh.
    size *= ((np.abs(a) > 1e-4).mean(axis=1) > 0.5)[:, None]  # Nor is absent noise repeated.
    return (distance < floor * np.minimum(size / a.shape[1], 1)) & (distance < size / 4)


def _step_pairs(seen: Evidence) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for start in range(0, len(seen.noise), _NEIGHBOURS):
        later = np.arange(start, min(start + _NEIGHBOURS, len(seen.noise)))
        recent = np.arange(max(start - _NEIGHBOURS, 0), later[-1] + 1)
        yield later, np.union1d(np.arange(min(_NEIGHBOURS, start)), recent)


def stale_noise(seen: Evidence, level: float) -> str | None:
    """Given all before it, fresh noise keeps its whole variance."""
    tests = _shared_by_coordinates, _shared_by_steps, _predictable
    return next(filter(None, (test(seen, level / len(tests)) for test in tests)), None)


def _shared_by_steps(seen: Evidence, level: float) -> str | None:
    pairs = len(seen.noise) * min(len(seen.noise), 3 * _NEIGHBOURS)
    for part in seen.parts:
        noise = seen.noise[:, part.columns]
        floor = part.gain**2 * chi_square_floor(noise.shape[1], level * part.share / pairs)
        for later, earlier in _step_pairs(seen):
            alike = _alike(seen, noise[later], noise[earlier], floor)
            if len(hits := np.argwhere(alike & (earlier < later[:, None]))):
                return (
                    f"The noise is not fresh: step {later[hits[0, 0]] + 1:,} repeats the noise"
                    f"{part.name} in step {earlier[hits[0, 1]] + 1:,}, so their sum or "
                    "difference has none. Look for a generator that is seeded again, or cached "
                    "noise."
                )
    return None


def _shared_by_coordinates(seen: Evidence, level: float) -> str | None:
    noise = seen.noise[:4096].T
    width, steps = noise.shape
    if steps < 2:
        return None
    gains = np.empty(width)
    for part in seen.parts[1:]:
        gains[part.columns] = part.gain
    floor = chi_square_floor(steps - 1, level / width**2) * np.minimum.outer(gains, gains) ** 2
    noise = noise - noise.mean(axis=1, keepdims=True)  # Constant noise is the other fault.
    if not len(hits := np.argwhere(np.triu(_alike(seen, noise, noise, floor), 1))):
        return None
    where = " and ".join(dict.fromkeys(seen.names[hits[0]]))
    return (
        f"The noise is not independent: coordinates of {where} get the same noise, so their "
        "difference has none. Look for noise of the wrong shape, or a seed set for each tensor."
    )


def _unexplained(series: np.ndarray, lags: int) -> tuple[float, float, int]:
    """Regress each row on the rows before it. Return the energy left, all of it, and its count."""
    rows = len(series) - lags
    shifted = [series[lag : lag + rows].ravel().astype(np.float64) for lag in range(lags + 1)]
    gram = np.array([[a @ b for b in shifted] for a in shifted])
    explained = gram[-1, :-1] @ np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=1e-10)[0]
    return gram[-1, -1] - explained, gram[-1, -1], len(shifted[0])


def _predictable(seen: Evidence, level: float) -> str | None:
    """Chi-square tests of the noise that earlier steps, or nearby coordinates, leave unexplained.

    Filtering the noisy gradients over time is no fault: it damps the signal as much.
    """
    for part in seen.parts:
        noise = seen.noise[-4096:, part.columns]
        sources = [("earlier steps", noise, _STEP_LAGS)]
        if part.gain > 0.75:  # A projection of the noisy gradient would tie coordinates too.
            sources.append(("other coordinates", noise.T, _PROBE_LAGS))
        for source, series, most in sources:
            if (lags := min(most, len(series) // 4)) < 1:
                continue
            left, whole, count = _unexplained(series, lags)
            # Fitting a coefficient takes one degree of freedom; two are taken, as rows overlap.
            floor = chi_square_floor(max(count - 2 * lags, 1), level * part.share / 2)
            least = (0.97 * part.gain) ** 2 * floor
            # Noise that is small in the first place is another test's finding.
            if left < min(least, 0.9 * whole) and whole > least / 2:
                return (
                    f"The noise is not independent: {source} predict {1 - left / whole:.0%} of the "
                    f"variance of the noise{part.name}, and what is left is less than claimed. "
                    "Draw new noise, of the parameter's full shape, in every step."
                )
    return None


def other_law(seen: Evidence, level: float) -> str | None:
    """A Kolmogorov-Smirnov test, with room for any extra noise on top of the claimed Gaussian.

    At one variance, every other law hides less than the Gaussian does. Clamping or quantising
    the noisy gradient changes the law harmlessly, so only a release that looks untouched is tested.
    """
    if seen.quantised:
        return None
    for part in seen.parts:
        noise = np.sort(seen.noise[-4096:, part.columns], axis=None).astype(np.float64)
        count, squares = len(noise), noise**2
        z = -special.ndtri(level * part.share / 4)
        square_error = z * max(squares.std(), np.sqrt(2)) / np.sqrt(count)
        damped = part.gain < 0.8 or part.most_gain < 1 or squares.mean() + square_error < 1
        if damped or count < 100:
            continue
        normal = special.ndtr(noise)
        distance = np.abs(normal - (np.arange(count) + 0.5) / count).max() + 0.5 / count
        # The Dvoretzky-Kiefer-Wolfowitz bound, with the factor e that unequal laws cost.
        allowed = np.sqrt(np.log(8 * np.e / (level * part.share)) / (2 * count))
        allowed += _PER_SQUARE * (squares.mean() + square_error - 1) + 0.005
        if distance > allowed + _PER_MEAN * abs(noise.mean()):
            kurtosis = np.mean(squares**2) / squares.mean() ** 2
            return (
                f"The noise{part.name} is not Gaussian: its distribution function is up to "
                f"{distance:.2f} from the claimed one, and its kurtosis is {kurtosis:.2g}, not 3. "
                "The accountant's epsilon holds for Gaussian noise only."
            )
    return None
