"""Correct mechanisms that sit exactly at their claims, in forms that could mislead an audit."""

from __future__ import annotations

import itertools
import math
import random
from collections import namedtuple
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import mia_audit as mia

BIT = mia.Pair(0, 1)
TRUTHFUL = special.expit(1)  # Randomized response at epsilon = 1.
Answer = namedtuple("Answer", "value noise")


@dataclass(frozen=True)
class Case:
    mechanism: Any
    game: Any = BIT
    claim: Any = mia.DP(1)  # noqa: RUF009
    options: dict[str, Any] = field(default_factory=dict)

    def audit(self, seed: int, rounds: int) -> mia.AuditResult:
        options = {"rounds": rounds, "seed": seed, **self.options}
        return mia.audit(self.mechanism, self.game, self.claim, **options)


def laplace(x, rng):
    return x + rng.laplace()


def gaussian(x, rng):
    return x + rng.normal()


def response(x, rng):
    return x ^ (rng.random() > TRUTHFUL)


def tells_with_chance_delta(x, rng):
    return 2 + x if rng.random() < 0.05 else response(x, rng)


def raises(x, rng):
    if response(x, rng):
        raise OverflowError
    return rng.normal()


def among_others(bit, rng):
    """A crafter whose other records differ in every round."""
    return bit + 1e-3 * rng.random()


@mia.batched
def rare_none(x, rng, size):
    """A batch holds objects if any of its outputs is None, and floats otherwise."""
    return np.array([None if u < 0.02 * math.e**x else 1.0 for u in rng.random(size)])


def batches(pack):
    return mia.batched(lambda x, rng, size: pack(x + rng.laplace(size=size), rng.normal(size=size)))


class Spawning:
    def __init__(self, parent):
        self.parent = parent

    def __call__(self, x):
        return x + np.random.default_rng(self.parent.spawn(1)[0]).laplace()


class Holding:
    """Its generator is its own, and it counts its calls."""

    def __init__(self):
        self.noise, self.calls = np.random.default_rng(0), 0

    def __call__(self, x):
        self.calls += 1
        return x + self.noise.laplace()


def _seeded_by_call():
    calls = itertools.count()
    return lambda x: x + np.random.default_rng(next(calls)).laplace()


EARLY, WORKERS = {"stop_early": True}, {"n_jobs": 2}
CASES = {
    "Laplace count": Case(laplace),
    "Laplace count, given score": Case(laplace, options={"score": float}),
    "Laplace count, search, early stop": Case(laplace, [mia.Pair(0, 0.5), BIT], options=EARLY),
    "Two-sided geometric count": Case(
        lambda x, rng: x + int(np.subtract(*rng.geometric(1 - 1 / math.e, 2)))
    ),
    "Randomized response": Case(response),
    "Randomized response as words": Case(lambda x, rng: ["no", "yes"][response(x, rng)]),
    "Randomized response as a list's length": Case(lambda x, rng: [0.5] * response(x, rng)),
    "Randomized response as an exception": Case(raises, options={"errors": "outcome"}),
    "Tells with chance δ = 0.05": Case(tells_with_chance_delta, claim=mia.DP(1, 0.05)),
    "Nested dict": Case(lambda x, rng: {"a": {"sum": laplace(x, rng)}, "b": [rng.normal()]}),
    "Named tuple": Case(lambda x, rng: Answer(laplace(x, rng), rng.normal())),
    "Batched array": Case(batches(lambda a, b: np.c_[a, b])),
    "Batched list of tuples": Case(batches(lambda a, b: list(zip(a, b, strict=True)))),
    "Batched dict, early stop": Case(batches(lambda a, b: {"a": a, "b": b}), options=EARLY),
    "Batched DataFrame": Case(batches(lambda a, b: pd.DataFrame({"a": a, "b": b}))),
    "Batched, rarely None, early stop": Case(rare_none, options={**EARLY, "rounds": 3000}),
    "NumPy's global generator, crafter": Case(lambda x: x + np.random.laplace(), among_others),
    "Python's global generator": Case(lambda x: x ^ (random.random() > TRUTHFUL)),
    "Held generator, workers": Case(Holding(), options=WORKERS),
    "Spawned generators": Case(Spawning(np.random.default_rng(0))),
    "Spawned seed sequences, crafter, workers": Case(
        Spawning(np.random.SeedSequence(0)), among_others, options=WORKERS
    ),
    "Seeded by a call counter": Case(_seeded_by_call()),
    "Gaussian, GDP": Case(gaussian, claim=mia.GDP(1)),
    "Gaussian, GDP, early stop": Case(gaussian, claim=mia.GDP(1), options=EARLY),
    "Gaussian, zCDP": Case(gaussian, claim=mia.ZCDP(0.5)),
    "Randomized response, GDP": Case(response, claim=mia.GDP(2 * special.ndtri(TRUTHFUL))),
    "Randomized response, zCDP": Case(response, claim=mia.ZCDP(2 * TRUTHFUL - 1)),
}
