"""Each mechanism audits close to its claim and not above it, and a broken one is refuted."""

import math

import pandas as pd
import pytest

import mia_audit as mia
from mia_audit.local_global import Recommender
from mia_audit.mechanisms import (
    LaplaceHistogram,
    RandomizedResponse,
    Rappor,
    SecureHistogram,
)
from mia_audit.mechanisms._counting import _secure_histogram

STRINGS = mia.Pair(["a"], ["b"])
REPLACED = mia.Pair(["a", "a", "c"], ["a", "b", "c"])
BINS = ["a", "b", "c", "d"]


def audit(mechanism, pair, claim=None, rounds=40_000):
    # These claims are tight, so at 95% confidence one audit in twenty would end above its claim.
    claim = claim or mechanism.claim
    return mia.audit(mechanism, pair, claim, rounds=rounds, confidence=0.999, seed=0)


@pytest.mark.parametrize(
    ("mechanism", "pair"),
    [
        (RandomizedResponse(), mia.Pair([False], [True])),
        (RandomizedResponse(2.0, categories=12), mia.Pair([3], [7])),
        (RandomizedResponse(1.5, categories=BINS), STRINGS),
        (Rappor(), STRINGS),
        (Rappor(bits=64, hashes=2, cohorts=8, p=0.25, f=0.5), STRINGS),
        (Rappor(bits=16, p=0, q=1, f=0.5), STRINGS),
        (Rappor(bits=16, p=0.25, f=0.5).repeated(3), STRINGS),
        (LaplaceHistogram(BINS, 1.0), REPLACED),
        (LaplaceHistogram(BINS, 1.0, "add-remove"), mia.Pair([], ["a"])),
        (SecureHistogram(BINS, 1.0).view(), REPLACED),
        (SecureHistogram(BINS, 2.0, aggregators=4, corrupt=2).view(), STRINGS),
    ],
    ids=repr,
)
def test_audits_close_to_the_claim(mechanism, pair):
    result = audit(mechanism, pair)
    assert result.verdict == "not refuted"
    assert 0.85 <= result.epsilon_lower / mechanism.claim.epsilon <= 1


def test_the_add_remove_histogram_is_twice_as_leaky_under_replacement():
    histogram = LaplaceHistogram(BINS, 1.0, "add-remove")
    with pytest.raises(mia.errors.InputError, match="add-remove"):
        audit(histogram, REPLACED)
    assert 1.7 <= audit(histogram, REPLACED, mia.DP(1.0)).epsilon_lower <= 2


def test_a_biased_coin_is_refuted():
    assert audit(RandomizedResponse(math.log(4)), mia.Pair([0], [1]), mia.DP(math.log(3))).violated


def test_repeated_reports_break_the_claim_for_one():
    rappor = Rappor(bits=8)
    assert audit(rappor.repeated(3), STRINGS, rappor.claim, 4000).violated


def test_a_client_that_forgets_the_permanent_step_is_refuted():
    rappor = Rappor(bits=4, cohorts=3, p=0.1, q=0.9, f=0.8)

    def remembers(data, rng):
        client = rappor.client(rng)
        return sum(client.report(data[0]) for _ in range(8))

    def forgets(data, rng):
        client = rappor.client(rng)
        return sum(client._remembered.clear() or client.report(data[0]) for _ in range(8))

    claim = mia.DP(rappor.epsilon(math.inf))
    assert audit(remembers, STRINGS, claim, 2000).verdict == "not refuted"
    assert audit(forgets, STRINGS, claim, 2000).violated


@pytest.mark.parametrize(("aggregators", "corrupt"), [(3, 1), (2, 1), (5, 2), (2, 0)])
def test_one_more_corrupt_aggregator_sees_everything(aggregators, corrupt):
    secure = SecureHistogram(BINS, 1.0, aggregators, corrupt)
    assert audit(secure.view(corrupt + 1), REPLACED, rounds=2000).epsilon_lower > 4


def test_noise_sized_for_all_aggregators_holds_only_against_outsiders():
    secure = SecureHistogram(BINS, 1.0)
    assert audit(secure.view(noise_sized_for=3), REPLACED, rounds=20_000).violated
    assert audit(secure.view(0, noise_sized_for=3), REPLACED).verdict == "not refuted"


def test_sharing_with_too_low_a_threshold_is_refuted(monkeypatch):
    split = _secure_histogram.split
    monkeypatch.setattr(_secure_histogram, "split", lambda s, k, t, rng: split(s, k, t - 1, rng))
    assert audit(SecureHistogram(BINS, 1.0, 5, 2).view(), REPLACED, rounds=2000).violated


def test_the_recommender_protects_a_user_with_many_visits():
    domain = {"day": ["work", "rest"], "place": ["gym", "bar"]}
    visits = pd.DataFrame({"user": [0] + [1] * 6, "day": "rest", "place": ["gym"] + ["bar"] * 6})
    pair = mia.Pair(visits[:1], visits, relation="custom")
    model = Recommender(domain, 1.0, max_visits=2)
    assert 0.85 <= audit(model, pair, rounds=20_000).epsilon_lower <= 1
    model.max_visits = 6  # The noise is still sized for two.
    assert audit(model, pair, rounds=2000).violated


@pytest.mark.parametrize(
    "mechanism",
    [
        RandomizedResponse(),
        Rappor(),
        Rappor().repeated(2),
        LaplaceHistogram(2, 1.0),
        SecureHistogram(2, 1.0),
        SecureHistogram(2, 1.0).view(),
    ],
    ids=repr,
)
def test_a_refused_record_is_an_outcome_and_not_a_crash_of_the_attack(mechanism):
    good = "a" if "Rappor" in repr(mechanism) else 0
    assert mechanism.likelihood_ratio([good], [7]) is None
    pair = mia.Pair([good], [7])
    assert mia.audit(mechanism, pair, mia.DP(1.0), errors="outcome", rounds=200, seed=0).violated
