"""Add up the privacy losses of steps, in the terms of a claim.

Pure DP and zCDP add. For (epsilon, delta) and GDP, the distributions of the steps' privacy losses
are convolved on a grid (Koskela, Jälkö and Honkela, 2020), so no tight accountant is contradicted.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from mia_audit._core._claims import DP, ZCDP, Claim

# A claim is exceeded only past this share, which covers rounded scales and the grid's error.
TOLERANCE = 1e-3
_POINTS = 2**13
_MOST_GROUPS = 32
_HOPELESS = 1e6  # A loss so large that its mean is as good as its distribution.
_NUMERICAL_ZERO = 1e-15


class Losses(NamedTuple):
    """Independent losses, on one pair."""

    laplace: np.ndarray  # Epsilons of Laplace noise.
    pure: np.ndarray  # Epsilons of anything else, which is at worst randomized response.
    rho: float = 0.0  # Of Gaussian noise: half of mu squared.
    delta: float = 0.0


def exceeds(spent: float, limit: float) -> bool:
    return spent > limit * (1 + TOLERANCE) + 1e-12


def delta_of(claim: Claim) -> float:
    return claim.delta if isinstance(claim, DP) else 0.0


def spend(losses: Losses, claim: Claim) -> float:
    """The least epsilon (at the claim's delta), mu or rho that covers the losses."""
    laplace, pure, rho, delta = losses
    total = float(laplace.sum() + pure.sum())
    room = delta_of(claim) - delta
    if not math.isfinite(total + rho) or delta > delta_of(claim) * (1 + TOLERANCE):
        return math.inf
    if total + rho > _HOPELESS and not isinstance(claim, ZCDP):
        if isinstance(claim, DP):
            return math.inf if rho and not claim.delta else total + rho
        return math.sqrt(2 * (total + rho))
    if isinstance(claim, DP):
        if delta:
            room += TOLERANCE * claim.delta
        if room <= 0:
            return math.inf if rho else total
        if not total:
            return _gaussian_epsilon(math.sqrt(2 * rho), room)
    elif isinstance(claim, ZCDP):
        # The Rényi divergence of either law, over its order, is largest at order one.
        return rho + float((laplace + np.expm1(-laplace)).sum() + (pure * np.tanh(pure / 2)).sum())
    elif not total:
        return math.sqrt(2 * rho)
    epsilon_at = room if isinstance(claim, DP) else None
    spent = _composed(_grouped(laplace), _grouped(pure), float(f"{rho:.6g}"), epsilon_at)
    return min(spent, total) if epsilon_at and not rho else spent


@functools.lru_cache(maxsize=1024)
def _gaussian_epsilon(mu: float, delta: float) -> float:
    """Inverts Theorem 8 of Balle and Wang (2018)."""

    def excess(epsilon: float) -> float:
        far = math.exp(min(0.0, epsilon + special.log_ndtr(-epsilon / mu - mu / 2)))
        return special.ndtr(-epsilon / mu + mu / 2) - far - delta

    if not mu or excess(0) <= 0:
        return 0.0
    return float(optimize.brentq(excess, 0, mu * (mu / 2 - special.ndtri(delta) + 1)))


def _grouped(epsilons: np.ndarray) -> tuple[tuple[float, int], ...]:
    """Distinct epsilons and their counts. Many are merged with their nearest, in mean square."""
    epsilons = np.sort(epsilons[epsilons > 0])
    if not len(epsilons):
        return ()
    starts = np.flatnonzero(np.r_[True, np.diff(epsilons) > 1e-6 * epsilons[1:]])
    if len(starts) > _MOST_GROUPS:
        edges = np.linspace(0, epsilons[-1], _MOST_GROUPS, endpoint=False)
        starts = np.unique(np.searchsorted(epsilons, edges))
    counts = np.diff(np.r_[starts, len(epsilons)])
    typical = np.sqrt(np.add.reduceat(epsilons**2, starts) / counts)
    return tuple((float(f"{e:.6g}"), int(n)) for e, n in zip(typical, counts, strict=True))


@functools.lru_cache(maxsize=1024)
def _composed(
    laplace: tuple[tuple[float, int], ...],
    pure: tuple[tuple[float, int], ...],
    rho: float,
    delta: float | None,
) -> float:
    """Epsilon at `delta`, or mu if there is none."""
    mu, groups = math.sqrt(2 * rho), laplace + pure
    total, squares = (sum(n * e**power for e, n in groups) for power in (1, 2))
    reach = 1.01 * (min(total, squares / 2 + 9 * math.sqrt(squares)) + rho + 9 * mu)
    steps = sum(n for _, n in groups)
    # The grid must be fine beside a typical step, however many there are.
    points = min(2**21, _POINTS << max(0, math.ceil(math.log2(steps / 16) / 2)))
    width = 2 * reach / points
    spectrum = np.ones(points // 2 + 1, complex)
    parts = [(_laplace_loss(e, width), n) for e, n in laplace]
    parts += [((np.array([e, -e]), special.expit([e, -e])), n) for e, n in pure]
    if rho:
        edges = np.linspace(-9, 9, 2 + min(points, int(36 * mu / width)))
        parts.append(((rho + mu * (edges[1:] + edges[:-1]) / 2, _normal_masses(edges)), 1))
    for (losses, masses), count in parts:
        spectrum *= np.fft.rfft(_on_grid(losses / width, masses, points)) ** count
    masses = np.fft.fftshift(np.fft.irfft(spectrum))[::-1]
    masses[masses < _NUMERICAL_ZERO] = 0
    losses = (points // 2 - 1 - np.arange(points)) * width
    masses, losses = masses[: points // 2], losses[: points // 2]  # The law is symmetric.
    # The best tests: each guesses "in" above a loss. False-positive rates are kept as logarithms.
    tpr = np.cumsum(masses)
    with np.errstate(divide="ignore"):
        log_fpr = np.logaddexp.accumulate(np.log(masses) - losses)
    if delta is not None:
        useful = tpr > delta
        return float((np.log(tpr[useful] - delta) - log_fpr[useful]).max(initial=0))
    useful = tpr > 1e-9
    mus = special.ndtri(np.minimum(tpr[useful], 1 - 1e-9)) - special.ndtri_exp(log_fpr[useful])
    return float(mus.max(initial=0))


def _normal_masses(edges: np.ndarray) -> np.ndarray:
    return -np.diff(special.ndtr(-edges))  # Exact in the upper tail, which decides epsilon.


def _laplace_loss(epsilon: float, width: float) -> tuple[np.ndarray, np.ndarray]:
    edges = np.linspace(-epsilon, epsilon, 2 + int(4 * epsilon / width))
    below = np.exp((edges - epsilon) / 2) / 2
    losses = np.r_[-epsilon, (edges[1:] + edges[:-1]) / 2, epsilon]
    return losses, np.r_[below[0], np.diff(below), 0.5]


def _on_grid(positions: np.ndarray, masses: np.ndarray, points: int) -> np.ndarray:
    """Split each mass between its two nearest points, which keeps the mean."""
    low = np.floor(positions).astype(np.int64)
    share = positions - low
    return np.bincount(low % points, masses * (1 - share), points) + np.bincount(
        (low + 1) % points, masses * share, points
    )
