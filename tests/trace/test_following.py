"""Noise is followed to its addition, or the result says that it was not."""

import contextlib
import functools
import os
import random
import secrets
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mia_audit as mia
from mia_audit.errors import MechanismError
from specimens import traced

VALUES = np.random.default_rng(0).random(30)
PAIR = mia.Pair(VALUES, np.r_[VALUES, 1.0])


@pytest.mark.parametrize("name", traced.WAYS)
def test_each_way_to_add_noise_is_priced_exactly(name):
    way, claim = traced.WAYS[name]
    options = {"game": traced.narrow_search(), "claim": claim, "rounds": 60, "seed": 0}
    correct = mia.trace(functools.partial(way, b=4), **options)
    assert correct.verdict == "nothing flagged", correct
    assert correct.spent > 0.97
    short = mia.trace(functools.partial(way, b=3.6), **options)
    assert [finding.kind for finding in short.findings] == ["budget"], short


def counts(data):
    return np.histogram(data, 4, (0, 1))[0]


def in_a_thread(data, rng):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: data.sum() + rng.laplace()).result()


def from_a_random_start(data, rng):
    centre = rng.normal(size=1)
    return centre + (np.clip(data - centre, -1, 1).sum() + rng.laplace()) / 30


def with_state(data, rng, calls=[]):  # noqa: B006
    calls.append(None)
    return data.sum() + rng.laplace(), len(calls)


def by_exponential_mechanism(data, rng):
    weights = np.exp(counts(data) / 4)
    return data.sum() + rng.laplace(0, 2), rng.choice(4, p=weights / weights.sum())


NOT_FOLLOWED = {
    "float()": lambda data, rng: data.sum() + float(rng.laplace()),
    "plain array": lambda data, rng: counts(data) + np.array([rng.laplace() for _ in range(4)]),
    "cumsum": lambda data, rng: counts(data).cumsum() + rng.laplace(size=4).cumsum(),
    "two such draws": lambda data, rng: data.sum() + rng.choice([-1, 1]) * rng.exponential(),
    "draw from random": lambda data, rng: data.sum() + np.log(rng.random() / rng.random()),
    "may be noise": lambda data, rng: (len(data) % 2) ^ (rng.random() < 0.3),
    "or sampling": lambda d, rng: rng.permutation(d)[:15].sum() + rng.laplace(0, 0.8),
    "depends on the data": by_exponential_mechanism,
    "gumbel": lambda data, rng: np.argmax(counts(data) + rng.gumbel(0, 2, 4)),
    "system's randomness": lambda data: (len(data) % 2) ^ (secrets.randbelow(10) < 3),
    "something public": lambda data, rng: counts(data) + (np.zeros(4) + rng.laplace(size=4)),
    "after its noise": lambda data, rng: data.sum() / 2 + rng.laplace() + len(data) / 2,
    "in one draw": lambda data, rng: data.sum() + rng.laplace(0, 0.9) + rng.laplace(0, 9),
    "released without": lambda data, rng: (data.sum() + (noise := rng.laplace()), noise),
    "seeds itself": lambda data: data.sum() + np.random.default_rng(0).laplace(),
    "another thread": in_a_thread,
    "random start": from_a_random_start,
    "keeps state": with_state,
    "No noisy step": lambda data: 1,
    "holds a function": lambda data: data.sum.__call__ and (lambda: data),
    "another order": lambda d, rng: sorted(counts(d) + rng.laplace(size=4))[
        :: 1 - 2 * (len(d) % 2)
    ],
    "while it was traced": lambda d, rng: d.sum() + 1 / isinstance(rng.laplace(), float),
}


@pytest.mark.parametrize("reason", NOT_FOLLOWED)
def test_what_is_not_followed_is_neither_flagged_nor_passed(reason):
    result = mia.trace(NOT_FOLLOWED[reason], PAIR, traced.PURE, rounds=200, seed=0)
    assert result.verdict == "inconclusive"
    assert reason in result.reasons[0]


def test_a_generator_out_of_reach_is_noticed():
    bits = np.random.PCG64(0)

    def release(data, rng):
        return data.sum() + rng.laplace(), len(data) > 30 and bits.random_raw() % 100 > 0

    assert mia.trace(release, PAIR, traced.PURE, rounds=40, seed=0).verdict == "inconclusive"


@pytest.mark.parametrize("error", [None, ValueError, KeyboardInterrupt])
def test_every_patch_is_gone_afterwards(error):
    held, calls = np.random.default_rng(0), []

    def release(data, default=traced.HELD_STATE):
        calls.append(None)
        if error and len(calls) > 5:
            raise error
        return data.sum() + held.laplace() + 0 * len([traced.HELD, traced.imported_laplace])

    owners = [np.random, np.random.mtrand, random, random.SystemRandom, os, traced]
    owners += [pd.Series, pd.DataFrame, type(stats.laplace), type(stats.norm), type(stats.dlaplace)]

    def snapshot():
        everything = [value for owner in owners for value in vars(owner).values()]
        return [*everything, held, release.__defaults__]

    before = snapshot()
    raised = MechanismError if error is ValueError else error
    with pytest.raises(raised) if raised else contextlib.nullcontext():
        mia.trace(release, PAIR, traced.PURE, rounds=30, seed=0)
    assert list(map(id, snapshot())) == list(map(id, before))


def test_a_generator_that_outlives_the_trace_is_an_ordinary_one():
    kept = []
    mia.trace(lambda data, rng: kept.append(rng), PAIR, traced.PURE, rounds=30, seed=0)
    assert type(kept[-1].laplace()) is float
