"""Scores whose true epsilon is known, for checking bounds from both sides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import mia_audit as mia
from mia_audit.stats._scores import game_scores

Draw = Callable[[np.ndarray, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Law:
    draw: Draw
    epsilon: float
    delta: float = 0.0


def laplace(epsilon: float) -> Law:
    return Law(lambda bits, rng: epsilon * bits + rng.laplace(size=len(bits)), epsilon)


def response(epsilon: float) -> Law:
    return Law(
        lambda bits, rng: 1.0 * (bits == (rng.random(len(bits)) < special.expit(epsilon))), epsilon
    )


def least_favourable(epsilon: float, delta: float = 0.0) -> Law:
    """Continuous scores with likelihood ratio exactly e^±epsilon, and a mass delta that tells."""

    def draw(bits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        scores = response(epsilon).draw(bits, rng) + rng.random(len(bits))
        return np.where(rng.random(len(bits)) < delta, np.where(bits, 9.0, -9.0), scores)

    return Law(draw, epsilon, delta)


def tied(epsilon: float, levels: int) -> Law:
    law = least_favourable(epsilon)
    return Law(lambda bits, rng: np.floor(law.draw(bits, rng) * levels / 2), epsilon)


GAUSSIAN = Law(lambda bits, rng: bits + rng.normal(size=len(bits)), 4.3772, 1e-5)

HARD_CASES = {
    "no signal": laplace(0.0),
    "least favourable, ε = 1": least_favourable(1.0),
    "least favourable, ε = 1, δ = 0.01": least_favourable(1.0, 0.01),
    "least favourable, ε = 0, δ = 0.002": least_favourable(0.0, 0.002),
    "two tied values, ε = 1": response(1.0),
    "six tied values, ε = 0.5": tied(0.5, 6),
}

# Name: the law, and the mean bound to reach at 10,000 rounds per side.
TIGHTNESS = {
    "Laplace, ε = 1": (laplace(1.0), 0.935),
    "Laplace, ε = 4": (laplace(4.0), 3.78),
    "Gaussian, μ = 1 (ε = 4.38 at δ = 1e-5)": (GAUSSIAN, 2.40),
    "randomized response, ε = 1": (response(1.0), 0.96),
}


def scores_of(law: Law, design: tuple[int, int] | int, rng: np.random.Generator) -> mia.Scores:
    """Scores of so many (members, non-members), or of so many rounds with fair-coin bits."""
    if isinstance(design, int):
        bits = rng.random(design) < 0.5
        return game_scores(law.draw(bits, rng), bits, seed=None)
    bits = np.repeat([True, False], design)
    return mia.Scores(law.draw(bits, rng), bits)


def too_often(count: int, repeats: int, level: float = 0.05) -> bool:
    """Whether `count` of `repeats` is significantly above `level`, at p < 0.001."""
    return bool(stats.binom.sf(count - 1, repeats, level) < 1e-3)
