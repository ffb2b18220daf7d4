import itertools

import numpy as np
import pytest

import mia_audit as mia
from mia_audit._game._guard import check_independent
from mia_audit.errors import DependentRoundsError

PAIR, CLAIM = mia.Pair(0, 1), mia.DP(1)


@pytest.mark.parametrize(("rounds", "block"), [(5, 1), (300, 5), (4000, 63), (200_000, 1024)])
@pytest.mark.parametrize("rate", [0, 0.001, 0.05, 0.5, None])
def test_independent_rounds_pass(rate, rounds, block):
    rng = np.random.default_rng(0)
    for _ in range(10):
        member, uniform = rng.random(rounds) < 0.5, rng.random(rounds)
        scores = uniform + member if rate is None else 1.0 * (uniform < rate * (1 + member))
        assert check_independent(scores, member, block) is None


def _reused_noise():
    calls, noise = itertools.count(), np.random.default_rng(0).laplace(size=10**5)
    return lambda x: x + noise[next(calls) // 20]


def _restarting_stream():
    stream = itertools.cycle(np.random.default_rng(0).laplace(size=200))  # 200 rounds a block
    return lambda x: x + next(stream)


@pytest.mark.parametrize(
    ("mechanism", "cause"),
    [
        (
            mia.batched(lambda x, rng, size: x + np.random.default_rng(0).laplace(size=size)),
            "fixed seed",
        ),
        (
            mia.batched(lambda x, rng, size: x ^ (np.random.default_rng(0).random(size) < 0.3)),
            "fixed seed",
        ),
        (mia.batched(lambda x, rng, size: np.full(size, x + rng.laplace())), "ignores `size`"),
        (_reused_noise(), "cached"),
        (_restarting_stream(), "restarted"),
    ],
)
def test_dependent_rounds_are_refused(mechanism, cause):
    with pytest.raises(DependentRoundsError, match=cause):
        mia.audit(mechanism, PAIR, CLAIM, rounds=12_800, seed=0)


def test_noise_cached_in_each_worker_is_refused():
    cache = {}

    def mechanism(x, rng):
        return x + cache.setdefault("noise", rng.laplace())

    with pytest.raises(DependentRoundsError, match="cached"):
        mia.audit(mechanism, PAIR, CLAIM, rounds=2000, seed=0, n_jobs=2)


def test_a_fixed_seed_is_a_violation_and_is_named():
    result = mia.audit(
        lambda x: x + np.random.default_rng(0).laplace(), PAIR, CLAIM, rounds=500, seed=0
    )
    assert result.violated
    assert "fixed seed" in " ".join(result.notes)


def test_a_constant_output_is_not_accused_but_is_named():
    result = mia.audit(lambda x: 3, PAIR, CLAIM, rounds=500, seed=0)
    assert (result.verdict, result.epsilon_lower) == ("inconclusive", 0)
    assert "deterministic" in str(result)


def test_discrete_noise_restarted_in_each_worker_is_refused():
    class Counting:
        calls = 0

        def __call__(self, x):
            self.calls += 1
            return x ^ (np.random.default_rng(self.calls).random() < 0.27)

    with pytest.raises(DependentRoundsError, match="copied to workers"):
        mia.audit(Counting(), PAIR, CLAIM, rounds=2000, seed=0, n_jobs=2)


@pytest.mark.parametrize("options", [{"rounds": 500}, {"stop_early": True}], ids=["few", "early"])
def test_what_a_whole_batch_shares_never_accuses(options):
    one_draw = mia.batched(lambda x, rng, size: np.full(size, x + rng.laplace()))

    @mia.batched
    def padded(x, rng, size):
        lengths = np.abs(x + rng.laplace(size=size)).astype(int) + 1
        return np.arange(lengths.max()) < lengths[:, None]

    @mia.batched
    def sometimes_integers(x, rng, size):
        return np.array([max(0, x + noise - 3) for noise in rng.laplace(size=size)])

    for seed in range(5):
        for mechanism in one_draw, padded:
            with pytest.raises(DependentRoundsError):
                mia.audit(mechanism, PAIR, CLAIM, seed=seed, **options)
        assert not mia.audit(sometimes_integers, PAIR, CLAIM, seed=seed, **options).violated
