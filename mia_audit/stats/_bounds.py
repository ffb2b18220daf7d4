"""The valid bound for each kind of claim and each way that the bits were chosen."""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import special

from mia_audit._core._claims import DP, Claim
from mia_audit.stats._betting import Focus, betting_bound
from mia_audit.stats._central import bin_counts, bin_edges, central_test
from mia_audit.stats._counts import box_bound
from mia_audit.stats._cuts import Sides, all_cuts

# Share of alpha kept for the chance that a score points the other way than stated.
REVERSED_SHARE = 0.05
# Share of alpha spent on thinning running out of one class.
_OVERFLOW_SHARE = 0.02
# A threshold is chosen by its bound at this strict level, which keeps it off thin tails.
CHOOSING_LEVEL = 1e-5
# Share of alpha that the best threshold keeps when the pilot favours the test of all rounds.
TAIL_SHARE = 0.25
# A threshold that cuts off less than this share of the pilot hints at a fault there, and gets more.
_DEEP_TAIL, _DEEP_TAIL_SHARE = 0.1, 0.75


@dataclass(frozen=True)
class Bound:
    """A lower bound in the claim's parameter, and the most that the same rounds could show."""

    value: float
    ceiling: float
    reversed: bool = False


def lower_bound(
    claim: Claim,
    sides: Sides,
    alpha: float,
    *,
    fair: bool,
    seed: int | None = None,
    either_way: bool = False,
    focus: Focus | None = None,
) -> Bound:
    """Bound the claim's parameter from independent rounds.

    `fair` says that the bits were fair coins. `either_way` also tries the reversed score.
    """
    small, large = sorted((len(sides.inside), len(sides.outside)))
    if not isinstance(claim, DP) or not (fair or (small >= 30 and large <= 4 * small)):
        return _split_bound(claim, sides, alpha, coins(sides, seed), either_way)
    if not fair:
        sides = _thin(sides, alpha * _OVERFLOW_SHARE, coins(sides, seed))
        alpha *= 1 - _OVERFLOW_SHARE
    spare = alpha * REVERSED_SHARE if either_way else 0.0
    value, ceiling = betting_bound(sides, claim.delta, alpha - spare, focus=focus)
    if either_way:
        backwards, _ = betting_bound(sides.swapped(), claim.delta, spare)
        if backwards > value:
            return Bound(backwards, ceiling, reversed=True)
    return Bound(value, ceiling)


def coins(sides: Sides, seed: int | None) -> np.random.Generator:
    """Coins for thinning and splitting.

    Without a seed they come from a hash of the sorted scores: the same data give the same
    bound in any row order, while a fixed default would favour one class in every run.
    """
    if seed is not None:
        return np.random.default_rng(seed)
    return np.random.default_rng([zlib.crc32(s.data) for s in (sides.inside, sides.outside)])


def _subset(size: int, kept: int, rng: np.random.Generator) -> np.ndarray:
    """A uniformly random mask with `kept` of `size` entries set."""
    few = min(kept, size - kept)
    mask = np.zeros(size, dtype=bool)
    while (missing := few - np.count_nonzero(mask)) > 0:
        mask[rng.integers(size, size=missing)] = True
    return mask if few == kept else ~mask


def _thin(sides: Sides, risk: float, rng: np.random.Generator) -> Sides:
    """Replay a fair-coin game from the scores, as long as neither class is likely to run out."""
    available = min(len(sides.inside), len(sides.outside))
    low, high = available, 2 * available
    while low < high:
        rounds = (low + high + 1) // 2
        overflow = 2 * special.betainc(available + 1, rounds - available, 0.5)
        low, high = (rounds, high) if overflow <= risk else (low, rounds - 1)
    members = int(np.clip(rng.binomial(low, 0.5), low - available, available))
    return Sides(
        sides.inside[_subset(len(sides.inside), members, rng)],
        sides.outside[_subset(len(sides.outside), low - members, rng)],
    )


def choosing_share(smaller_class: int) -> float:
    """The share of rounds that picks the threshold for a Clopper-Pearson bound."""
    return 0.1 if smaller_class >= 2000 else 0.2


def best_threshold(claim: Claim, sides: Sides) -> tuple[float, float]:
    """The threshold whose Clopper-Pearson bound is highest on these scores, and that bound."""
    cuts = all_cuts(sides, growth=1.15)
    if cuts is None:
        return np.inf, -np.inf
    # Thresholds lie half-way to the next lower score, which carries over best to new rounds.
    firsts_above = sides.pooled(np.add(*sides.at_most(cuts.bottom)))
    upper = np.unique(np.concatenate([cuts.top, firsts_above]))
    tp, fp = sides.at_least(upper)
    values = box_bound(claim, tp, len(sides.inside), fp, len(sides.outside), CHOOSING_LEVEL)
    best = int(values.argmax())
    high, low = upper[best], sides.pooled(len(sides) - (tp + fp)[[best]] - 1)[0]
    middle = high / 2 + low / 2 if np.isfinite([low, high]).all() else high
    return float(middle if middle > low else high), float(values[best])


def _split_bound(
    claim: Claim, sides: Sides, alpha: float, rng: np.random.Generator, either_way: bool
) -> Bound:
    """Tests that are chosen on a random part of the scores, which the bound never sees."""
    both = sides.inside, sides.outside
    share = choosing_share(min(map(len, both)))
    masks = [_subset(len(side), round(share * len(side)), rng) for side in both]
    pilot = Sides(both[0][masks[0]], both[1][masks[1]])
    rest = Sides(both[0][~masks[0]], both[1][~masks[1]])
    if not (len(pilot.inside) and len(pilot.outside)):
        return Bound(0.0, 0.0)
    threshold, value = best_threshold(claim, pilot)
    backwards = False
    if either_way:
        other, other_value = best_threshold(claim, pilot.swapped())
        if backwards := other_value > value:
            threshold, pilot, rest = other, pilot.swapped(), rest.swapped()
    value, ceiling = _tail_bound(claim, rest, threshold, alpha)
    if not isinstance(claim, DP):
        edges, each = bin_edges(pilot), min(len(rest.inside), len(rest.outside))
        above = np.mean(np.r_[pilot.inside, pilot.outside] >= threshold)
        kept = _DEEP_TAIL_SHARE if min(above, 1 - above) < _DEEP_TAIL else TAIL_SHARE
        seen, level = bin_counts(pilot, edges), alpha * (1 - kept)
        test = central_test(claim, seen, 2 * each, level)
        forecast = test.bound(each * seen / seen.sum(axis=1, keepdims=True), level)
        if forecast > _tail_bound(claim, pilot, threshold, alpha)[0]:
            equal = Sides(*(s[_subset(len(s), each, rng)] for s in (rest.inside, rest.outside)))
            value = max(
                test.bound(bin_counts(equal, edges), level),
                _tail_bound(claim, rest, threshold, alpha - level)[0],
            )
    return Bound(value, max(value, ceiling), backwards)


def _tail_bound(claim: Claim, sides: Sides, threshold: float, alpha: float) -> tuple[float, float]:
    """The Clopper-Pearson bound at one threshold, and that bound had every guess been right."""
    tp, fp = sides.at_least(np.array([threshold]))
    members, others = len(sides.inside), len(sides.outside)
    values = box_bound(claim, [tp[0], members], members, [fp[0], 0], others, alpha)
    return max(0.0, float(values[0])), max(0.0, float(values[1]))
