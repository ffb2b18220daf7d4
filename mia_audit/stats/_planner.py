"""How many rounds an audit needs to refute a claim that is wrong by a given amount."""

import functools
import itertools

import numpy as np
import scipy
from scipy import special

from mia_audit._core import _checks
from mia_audit._core._claims import DP, GDP, Claim, check_claim, pure_epsilon
from mia_audit.errors import InputError
from mia_audit.stats._betting import log_wealth, stakes
from mia_audit.stats._bounds import TAIL_SHARE, choosing_share
from mia_audit.stats._central import central_test

PILOT_SHARE = 0.2
_REPEATS = 300
_MOST_ROUNDS = 10**12
_MOST_RELEASES = 1000
_STEPS = 8  # Of the grid for one release's privacy loss.
_PILOTS = 30


def _gaussian_mu(epsilon: float, delta: float) -> float:
    def excess(mu: float) -> float:
        tail = np.exp(epsilon + special.log_ndtr(-epsilon / mu - mu / 2))
        return float(special.ndtr(-epsilon / mu + mu / 2) - tail - delta)

    return float(scipy.optimize.brentq(excess, 1e-9, 1e4))


def _composed_tail_rates(epsilon: float, releases: int) -> tuple[np.ndarray, np.ndarray]:
    """The tails of the summed privacy loss of Laplace releases that share `epsilon` equally."""
    each = epsilon / releases
    loss = np.linspace(-each, each, _STEPS + 1)
    # One release's loss has an atom at each end, and a density in between.
    midpoints = (loss[1:] + loss[:-1]) / 2
    one = np.diff(np.exp((midpoints - each) / 2) / 2, prepend=0, append=1)
    total = functools.reduce(np.convolve, [one] * releases)[::-1]
    loss = np.linspace(epsilon, -epsilon, len(total))
    tpr, fpr = total.cumsum(), (total * np.exp(-loss)).cumsum()
    # Tails far rarer than one in the most rounds are never seen.
    first, middle = int(tpr.searchsorted(0.01 / _MOST_ROUNDS)), len(total) // 2 - 1
    at = np.unique(np.linspace(min(first, middle), middle, 48).round().astype(int))
    return tpr[at], fpr[at]


def _tail_rates(claim: Claim, truth: float, releases: int) -> tuple[np.ndarray, np.ndarray]:
    """TPR and FPR of nested upper tails, out from the middle, for the model mechanism."""
    if pure_epsilon(claim) is not None:
        if releases > 1:
            return _composed_tail_rates(truth, releases)
        t = np.r_[truth + np.linspace(8, 0, 24), np.linspace(truth, truth / 2, 9)[1:]]
        tpr = np.where(t > truth, np.exp(truth - t) / 2, 1 - np.exp(t - truth) / 2)
        return tpr, np.exp(-t) / 2
    if isinstance(claim, DP):
        mu = _gaussian_mu(truth, claim.delta)
    else:
        mu = truth if isinstance(claim, GDP) else np.sqrt(2 * truth)
    t = np.linspace(mu + 6, mu / 2, 32)
    return special.ndtr(mu - t), special.ndtr(-t)


def _central_chance(
    claim: Claim, tpr: np.ndarray, fpr: np.ndarray, rounds: int, alpha: float
) -> float:
    """For GDP and zCDP. On Gaussian scores the test of all rounds is the one that refutes."""
    rng, level = np.random.default_rng(0), alpha * (1 - TAIL_SHARE)
    pilot = max(1, round(rounds / 2 * choosing_share(rounds // 2)))
    side = max(1, rounds // 2 - pilot)
    upper = np.diff([tpr, fpr], prepend=0)
    shares = np.hstack([upper[::-1], upper[:, ::-1]])  # The lower half mirrors the upper one.
    shares /= shares.sum(axis=1, keepdims=True)
    pilots = rng.multinomial(pilot, shares, (_PILOTS, 2))
    tests = itertools.cycle([central_test(claim, seen, 2 * side, level) for seen in pilots])
    draws = rng.multinomial(side, shares, (_REPEATS, 2))
    return float(np.mean([next(tests).bound(counts, level) > claim.value for counts in draws]))


def _chance(claim: Claim, tpr: np.ndarray, fpr: np.ndarray, rounds: int, alpha: float) -> float:
    """Simulate the counts in each tail, which costs the same for any number of rounds."""
    if not isinstance(claim, DP):
        return _central_chance(claim, tpr, fpr, rounds, alpha)
    rng = np.random.default_rng(0)
    cells = np.tile(np.diff([tpr, fpr], prepend=0).ravel(), 2) / 2
    draws = rng.multinomial(rounds, cells / cells.sum(), _REPEATS).reshape(_REPEATS, 2, 2, -1)
    counts = draws.cumsum(axis=-1)
    counts = np.concatenate([counts, counts.sum(axis=1, keepdims=True)], axis=1)
    bets, slack = stakes(rounds), rounds * claim.delta / 2
    peaks = [log_wealth(c[:, 0], c[:, 1], bets, slack)(claim.epsilon).max() for c in counts]
    return float(np.mean(np.array(peaks) > -np.log(alpha)))


def rounds_to_refute(
    claim: Claim, truth: float, *, power: float = 0.9, confidence: float = 0.95, releases: int = 1
) -> int:
    """Rounds for `audit` to refute `claim` with probability `power`, given the right pair.

    `truth` is the real epsilon, mu or rho. The mechanism is modelled as Laplace noise for a
    pure DP claim and Gaussian noise otherwise. The pilot is included. A search over pairs, or
    `stop_early`, needs two to three times as many.

    The answer is a best case: a leak confined to rare outputs needs far more. That includes a
    pure epsilon that is split over several noisy numbers, so give their count as `releases`.

    >>> from mia_audit import DP
    >>> 2000 < rounds_to_refute(DP(1.0), 1.25) < 5000
    True
    >>> rounds_to_refute(DP(1.0), 1.25, releases=10) > 100_000
    True
    """
    truth = _checks.number("truth", truth, above=check_claim(claim).value, at_most=100)
    power = _checks.number("power", power, above=0, at_most=0.99)
    alpha = _checks.error_level(confidence)
    releases = _checks.count("releases", releases)
    _checks.number("releases", releases, at_most=_MOST_RELEASES)
    rates = _tail_rates(claim, truth, releases)
    high = 16
    while _chance(claim, *rates, high, alpha) < power:
        high *= 4
        if high > _MOST_ROUNDS:
            raise InputError(
                f"Telling {truth:g} from the claim {claim} would take more than "
                f"{_MOST_ROUNDS:.0e} rounds. Plan for a larger excess, or audit a smaller claim."
            )
    low = high // 4
    while high > 1.05 * low + 1:
        middle = int(np.sqrt(float(low) * high)) + 1
        if middle >= high:
            break
        low, high = (
            (low, middle) if _chance(claim, *rates, middle, alpha) >= power else (middle, high)
        )
    return int(np.ceil(high / (1 - PILOT_SHARE)))
