"""Cut points in the two tails of pooled scores, and the guesses that they make."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sides:
    """The scores of the rounds with and without the target, each sorted ascending."""

    inside: np.ndarray
    outside: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, member: np.ndarray) -> Sides:
        inside, outside = scores.compress(member), scores.compress(~member)
        inside.sort()
        outside.sort()
        return cls(inside, outside)

    def __len__(self) -> int:
        return len(self.inside) + len(self.outside)

    def swapped(self) -> Sides:
        return Sides(self.outside, self.inside)

    def pooled(self, ranks: np.ndarray) -> np.ndarray:
        """Pooled order statistics (0 is the least), by bisection rather than a merged copy."""
        a, b = self.inside, self.outside
        if len(self) <= 100_000 or not len(a) or not len(b):
            return np.sort(np.concatenate([a, b]))[ranks]
        # Find how many of the `ranks` smallest values come from `a`.
        low, high = np.maximum(0, ranks - len(b)), np.minimum(ranks, len(a))
        while (active := low < high).any():
            middle = (low + high) // 2
            more = a.take(middle, mode="clip") < b.take(ranks - middle - 1, mode="clip")
            low = np.where(active & more, middle + 1, low)
            high = np.where(active & ~more, middle, high)
        next_a = np.where(low < len(a), a.take(low, mode="clip"), np.inf)
        next_b = np.where(ranks - low < len(b), b.take(ranks - low, mode="clip"), np.inf)
        return np.minimum(next_a, next_b)

    def at_least(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many members, and how many non-members, score at or above each threshold."""
        a, b = self.inside, self.outside
        return len(a) - a.searchsorted(thresholds), len(b) - b.searchsorted(thresholds)

    def at_most(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b = self.inside, self.outside
        return a.searchsorted(thresholds, "right"), b.searchsorted(thresholds, "right")


@dataclass(frozen=True)
class Cuts:
    """Nested tails: cut j guesses "in" at or above `top[j]` and "out" at or below `bottom[j]`.

    The two tails never overlap and never split a group of ties.
    """

    top: np.ndarray
    bottom: np.ndarray

    def tally(self, sides: Sides) -> tuple[np.ndarray, np.ndarray]:
        """Right and wrong guesses, each of shape (paths, cuts). Paths are top, bottom, both."""
        top_right, top_wrong = sides.at_least(self.top)
        bottom_wrong, bottom_right = sides.at_most(self.bottom)
        return (
            np.stack([top_right, bottom_right, top_right + bottom_right]),
            np.stack([top_wrong, bottom_wrong, top_wrong + bottom_wrong]),
        )


def cuts_at(sides: Sides, depths: np.ndarray) -> Cuts | None:
    """Cuts that reach `depths` scores into each tail, or None when all scores tie.

    They depend on the pooled scores alone, never on which rounds are members.
    """
    m = len(sides)
    if m < 2:
        return None
    median = sides.pooled(np.array([m // 2]))
    below = m - int(sum(sides.at_least(median))[0])  # type: ignore[index]
    above = m - int(sum(sides.at_most(median))[0])  # type: ignore[index]
    if below == above == 0:
        return None
    # The median's tie group joins the smaller tail; `border` scores then lie in the bottom.
    border = below if below >= above else m - above
    top = sides.pooled(np.maximum(m - depths, border))
    return Cuts(top, sides.pooled(np.minimum(depths, border) - 1))


def all_cuts(sides: Sides, growth: float = 1.01) -> Cuts | None:
    """Every distinct cut on a geometric grid of depths, from the extremes to the median."""
    half = len(sides) // 2 + 1
    steps = int(np.log(half) / np.log(growth)) + 2
    cuts = cuts_at(sides, np.unique(np.geomspace(1, half, steps).round().astype(np.int64)))
    if cuts is None:
        return None
    new = np.r_[True, (cuts.top[1:] != cuts.top[:-1]) | (cuts.bottom[1:] != cuts.bottom[:-1])]
    return Cuts(cuts.top[new], cuts.bottom[new])
