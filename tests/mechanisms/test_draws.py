import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mia_audit.mechanisms._counting import _draws
from mia_audit.mechanisms._counting._detection import Estimates
from mia_audit.mechanisms._counting._secure_histogram import noise_share
from mia_audit.mechanisms._counting._shamir import PRIME, recombine, split

N = 200_000


def follows(draws, law):
    """A chi-squared test on about twenty bins of equal probability."""
    edges = np.unique(law.ppf(np.r_[np.linspace(0.05, 0.95, 19), 0.99, 0.999]))
    expected = np.diff(np.r_[0, law.cdf(edges), 1]) * len(draws)
    seen = np.bincount(edges.searchsorted(draws), minlength=len(expected))
    return stats.chisquare(seen, expected).pvalue > 1e-4


@pytest.mark.parametrize("chance", [0, 1e-4, 1 / 256, 0.3, 0.5, 0.999, 1])
def test_coins_have_their_chance(chance):
    heads = _draws.coins(np.random.default_rng(0), chance, (1001, 999))
    assert abs(heads.mean() - chance) <= 4 * np.sqrt(chance * (1 - chance) / heads.size)


@pytest.mark.parametrize("per_draw", [False, True])
def test_integers_are_fair_where_a_remainder_is_not(per_draw):
    high = 3 * 2**61  # A remainder would put 3/4 of the draws in the lower 2/3.
    draws = _draws.below(np.random.default_rng(0), np.full(N, high) if per_draw else high, N)
    assert 0 <= draws.min() <= draws.max() < high
    assert (draws < 2**62).mean() == pytest.approx(2 / 3, abs=0.005)


@pytest.mark.parametrize(("parts", "rate"), [(1, 0.5), (2, 0.55), (5, 0.02), (3, 2.5), (2, 1e-6)])
def test_negative_binomial_matches_scipy(parts, rate):
    draws = _draws.negative_binomial(np.random.default_rng(1), parts, rate, N)
    assert follows(draws, stats.nbinom(1 / parts, -np.expm1(-rate)))
    assert not follows(draws, stats.nbinom(1 / parts, -np.expm1(-1.1 * rate)))


def test_the_honest_shares_add_up_to_discrete_laplace_and_fewer_do_not():
    shares = noise_share(np.random.default_rng(2), 3, 0.4, (3, 50_000))
    assert follows(shares.sum(axis=0), stats.dlaplace(0.4))
    assert not follows(shares[:2].sum(axis=0), stats.dlaplace(0.4))


def test_without_a_generator_every_word_comes_from_the_system(monkeypatch):
    def draw():
        monkeypatch.setattr(_draws.os, "urandom", np.random.default_rng(3).bytes)
        return noise_share(None, 1, 0.4, (20_000,))

    assert follows(draw(), stats.dlaplace(0.4))
    assert (draw() == draw()).all()


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(-(PRIME // 2), PRIME // 2), st.integers(0, 5), st.integers(1, 3))
def test_any_quorum_opens_the_secret(secret, degree, spare):
    shares = split(np.array([secret]), degree + spare, degree, np.random.default_rng(0))
    for quorum in itertools.combinations(range(degree + spare), degree + 1):
        assert recombine(shares[list(quorum)], quorum) == [secret]


def test_fewer_shares_are_uniform():
    shares = split(np.ones(20_000, dtype=int), 5, 2, np.random.default_rng(0))
    for pair in itertools.combinations(range(5), 2):
        for seen in (shares[pair[0]], recombine(shares[list(pair)], pair) % PRIME):
            assert stats.kstest(seen / PRIME, "uniform").pvalue > 1e-4


def test_corrections_match_their_definitions():
    p = np.random.default_rng(0).random(200) ** 6
    found = Estimates(np.zeros(201), 1.0, np.r_[p, np.nan])
    wanted = {"none": p, "bonferroni": 200 * p, "fdr": stats.false_discovery_control(p)}
    for correction, adjusted in wanted.items():
        assert found.detected(0.05, correction).tolist() == [*(adjusted <= 0.05), False]
