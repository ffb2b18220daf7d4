import dataclasses
import pickle

import numpy as np
import opendp.prelude as dp
import pytest

import mia_audit as mia
from mia_audit.errors import AuditWarning, InputError
from mia_audit.testing import assert_not_violated
from specimens.counts import PAIR, laplace_count
from specimens.score_laws import too_often


@pytest.mark.parametrize(("truth", "calls"), [(2, 300), (1.25, 5000)])
def test_few_calls_refute_a_false_claim(truth, calls):
    runs = [
        mia.audit(laplace_count(truth), PAIR, mia.DP(1), rounds=calls, seed=s) for s in range(40)
    ]
    assert sum(result.violated for result in runs) >= 36


@pytest.mark.parametrize("stop_early", [False, True])
def test_the_whole_pipeline_rarely_accuses_a_true_claim(stop_early):
    pairs = [PAIR, mia.Pair([1, 1], [1, 0])]
    options = {"rounds": 400, "stop_early": stop_early, "confidence": 0.8}
    accused = sum(
        mia.audit(laplace_count(1), pairs, mia.DP(1), seed=s, **options).violated for s in range(80)
    )
    assert not too_often(accused, 80, 0.2)


def test_learning_many_noise_features_accuses_nobody():
    noise = mia.batched(lambda data, rng, size: rng.normal(size=(size, 60)))
    accused = sum(mia.audit(noise, PAIR, mia.DP(0), rounds=600, seed=s).violated for s in range(25))
    assert not too_often(accused, 25)


@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize("score", [None, float, lambda x: -x], ids=["learned", "given", "reversed"])
@pytest.mark.parametrize("claim", [mia.GDP(1), mia.ZCDP(0.5), mia.DP(2, 0.021)], ids=str)
def test_every_claim_on_a_correct_and_a_broken_mechanism(claim, score, stop_early):
    def verdict(sigma):
        mechanism = mia.batched(lambda data, rng, size: sum(data) + rng.normal(0, sigma, size))
        return mia.audit(
            mechanism, PAIR, claim, score=score, stop_early=stop_early, confidence=0.99, seed=0
        )

    correct, broken = verdict(1), verdict(0.5)
    assert (correct.verdict, broken.verdict) == ("not refuted", "violated")
    assert correct.rounds == 20_000
    assert (broken.rounds < 20_000) == stop_early
    assert broken.scores.auc() > 0.85
    assert 0 < correct.lower_bound < broken.lower_bound <= broken.ceiling


@pytest.mark.parametrize(
    "game", [PAIR, mia.neighbours.of_queries(4, differ="all")], ids=["pair", "search"]
)
@pytest.mark.parametrize("rounds", [1, 2, 7, 40, 1001])
@pytest.mark.parametrize("stop_early", [False, True])
def test_rounds_counts_every_call(game, rounds, stop_early):
    calls = []

    def mechanism(data, rng):
        calls.append(1)
        return sum(data) + rng.laplace()

    result = mia.audit(mechanism, game, mia.DP(1), rounds=rounds, seed=0, stop_early=stop_early)
    assert result.rounds == len(calls) <= rounds
    assert result.to_html() if rounds == 2 else str(result)


@pytest.mark.parametrize(
    ("claim", "rounds"),
    [(mia.DP(1), 10), (mia.DP(8), 2000), (mia.GDP(6), 500), (mia.DP(1, 0.9), 20)],
)
def test_too_few_rounds_are_inconclusive_even_without_noise(claim, rounds):
    result = mia.audit(sum, PAIR, claim, rounds=rounds, seed=0)
    assert result.verdict == "inconclusive"
    assert "too few" in str(result)


def test_a_mean_release_is_attacked_with_the_covariance_score():
    law = mia.populations.Gaussian(np.zeros(300), 0.1, factors=np.ones((300, 1)))
    game = mia.RandomDataset(law, np.resize([0.1, -0.1], 300), n=10)
    result = mia.audit(lambda data: data.mean(axis=0), game, mia.DP(1), rounds=1500, seed=0)
    assert result.violated
    assert "covariance score" in result.witness.event


def test_the_result_is_frozen_reproducible_and_not_a_boolean():
    result = mia.audit(laplace_count(2), PAIR, mia.DP(1), rounds=500)
    assert result == mia.audit(laplace_count(2), PAIR, mia.DP(1), rounds=500, seed=result.seed)
    assert pickle.loads(pickle.dumps(result)) == result
    assert "'replace'" in str(result)
    assert "pass" not in str(result).lower()
    with pytest.raises(TypeError, match=r"result\.violated"):
        bool(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.verdict = "fine"


@pytest.mark.parametrize(("bound", "shown"), [(1.999, "1.99 "), (1.00049, "1.0004 "), (0.0, "0 ")])
def test_a_printed_bound_is_rounded_down_but_stays_above_the_claim(bound, shown):
    result = mia.audit(sum, PAIR, mia.DP(1), rounds=50, seed=0)
    assert f">= {shown}" in str(dataclasses.replace(result, lower_bound=bound))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"claim": 1.0}, r"DP\(1.0\)"),
        ({"claim": mia.DP(1, relation="add-remove")}, "stated for the 'add-remove' relation"),
        ({"game": ([0], [1])}, "mia_audit.Pair"),
        ({"game": []}, "empty"),
        ({"game": [PAIR, mia.Pair([], [1])]}, "mix"),
        ({"rounds": 0}, "rounds"),
        ({"confidence": 1}, "confidence"),
        ({"seed": -1}, "seed"),
        ({"errors": "ignore"}, "errors"),
        ({"score": float, "float_bits": True}, "float_bits"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        mia.audit(**{"mechanism": sum, "game": PAIR, "claim": mia.DP(1), **arguments})


def test_assert_not_violated():
    assert assert_not_violated(laplace_count(1), PAIR, mia.DP(1)).confidence == 0.9999
    with pytest.raises(AssertionError, match=r"(?s)Violated.*Witness.*output [<>]"):
        assert_not_violated(laplace_count(2), PAIR, mia.DP(1))
    with pytest.raises(AssertionError, match="Inconclusive"):
        assert_not_violated(laplace_count(1), PAIR, mia.DP(1), rounds=20)
    with pytest.raises(AssertionError, match=r"(?s)Inconclusive.*deterministic"):
        assert_not_violated(lambda data: 0, PAIR, mia.DP(1), rounds=500)
    with pytest.warns(AuditWarning, match="Almost nothing"):
        assert_not_violated(lambda data, rng: rng.random() < 0.01, PAIR, mia.DP(1), rounds=5000)


def test_opendp_is_not_accused_and_a_weaker_setting_is():
    dp.enable_features("contrib")
    space = dp.atom_domain(T=float, nan=False), dp.absolute_distance(T=float)
    # OpenDP ignores our seed, so the confidence is what keeps this steady.
    options = {"rounds": 2500, "float_bits": True, "confidence": 1 - 1e-6, "seed": 0}
    pair, claim = mia.Pair(0.0, 1.0), mia.DP(1)
    assert (
        assert_not_violated(
            dp.m.make_laplace(*space, scale=1.0), pair, claim, **options
        ).epsilon_lower
        > 0.3
    )
    assert mia.audit(dp.m.make_laplace(*space, scale=0.3), pair, claim, **options).violated
