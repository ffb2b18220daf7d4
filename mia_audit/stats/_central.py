"""Tests of GDP and zCDP claims that use every round, where one tail's threshold uses few.

Each is fitted on pilot scores, and then needs as many members as non-members. The scores are
binned by the pilot's quantiles, so any increasing function of them gives the same bound.
docs/methods.md gives the arguments for their validity.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from mia_audit._core._claims import GDP, Claim
from mia_audit.stats._betting import largest_refuted
from mia_audit.stats._counts import rate_low
from mia_audit.stats._cuts import Sides

_QUANTILES = special.ndtr(np.linspace(-3.5, 3.5, 141))
# Scalings and clips of the fitted log likelihood ratio, among which the pilot chooses.
_SCALES, _CLIPS = (0.5, 0.7, 1.0, 1.4), (0.25, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0)
_MOST_AT_STAKE = 0.75  # The share of the wealth that the worst round may lose.


@dataclass(frozen=True)
class Accuracy:
    """Under μ-GDP, a guess between equally likely sides is right with chance at most Φ(μ/2)."""

    guess_in: np.ndarray  # Per bin.

    def bound(self, counts: np.ndarray, alpha: float) -> float:
        """`counts` has a row for the members and one for the others, and a column per bin."""
        right = counts[0] @ self.guess_in + counts[1] @ ~self.guess_in
        rate = float(rate_low(right, counts.sum(), alpha))
        # The two classes' rates may differ. Their sum has a tail no heavier than the binomial's
        # from one above its mean (Hoeffding, 1956).
        rate = min(rate, (right - 1) / counts.sum())
        return 2 * float(special.ndtri(max(rate, 0.5)))


@dataclass(frozen=True)
class Divergence:
    """A bet on a payoff whose mean is at most the KL divergence, which ρ-zCDP caps at ρ."""

    payoffs: np.ndarray  # Shaped like the counts.
    stake: float

    def bound(self, counts: np.ndarray, alpha: float) -> float:
        def margin(rho: float) -> float:
            return float(
                np.sum(counts * np.log1p(self.stake * (self.payoffs - rho))) + np.log(alpha)
            )

        # No mean exceeds the largest payoff, and the stake is safe only up to there.
        most = float(self.payoffs.max())
        return largest_refuted(lambda rho: margin(min(rho, most)))


def bin_edges(pilot: Sides) -> np.ndarray:
    return np.unique(pilot.pooled((_QUANTILES * len(pilot)).astype(np.int64)))


def bin_counts(sides: Sides, edges: np.ndarray) -> np.ndarray:
    sizes = [[len(sides.inside)], [len(sides.outside)]]
    return -np.diff(np.array(sides.at_least(edges)), prepend=sizes, append=0)


def _log_ratios(shares: np.ndarray) -> np.ndarray:
    """Each bin's log likelihood ratio, if the bins' normal scores were Gaussian on both sides."""
    pooled = shares.mean(axis=0)
    normal = special.ndtri(np.clip(pooled.cumsum() - pooled / 2, 1e-4, 1 - 1e-4))
    means = shares @ normal
    variance = np.sum(shares * (normal - means[:, None]) ** 2) / 2
    return max(means[0] - means[1], 0.0) / max(variance, 1e-3) * (normal - means.mean())


def _divergence(shares: np.ndarray, rounds: int, alpha: float) -> Divergence:
    """The bet whose bound the pilot expects to be highest after `rounds` rounds."""
    ratios = _log_ratios(shares)
    tried = np.array([np.clip(scale * ratios, -clip, clip) for scale in _SCALES for clip in _CLIPS])
    signed = tried[:, None, :] * np.array([[1], [-1]])
    payoffs = signed - np.expm1(-signed)
    mean = np.sum(shares * payoffs, axis=(1, 2)) / 2
    variance = np.sum(shares * (payoffs - mean[:, None, None]) ** 2, axis=(1, 2)) / 2
    cost, spread = -np.log(alpha) / rounds, np.maximum(np.ptp(payoffs, axis=(1, 2)), 1e-9)
    stakes = np.minimum(np.sqrt(2 * cost / np.maximum(variance, 1e-18)), _MOST_AT_STAKE / spread)
    best = int(np.argmax(mean - cost / stakes - stakes * variance / 2))
    return Divergence(payoffs[best], float(stakes[best]))


def central_test(
    claim: Claim, pilot: np.ndarray, rounds: int, alpha: float
) -> Accuracy | Divergence:
    """Fit the claim's test to the pilot's bin counts, for `rounds` other rounds."""
    shares = pilot / pilot.sum(axis=1, keepdims=True)
    if isinstance(claim, GDP):
        return Accuracy(_log_ratios(shares) > 0)
    return _divergence(shares, rounds, alpha)
