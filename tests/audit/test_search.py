import numpy as np
import pandas as pd
import pytest

import mia_audit as mia
from mia_audit.errors import InputError, MechanismError
from mia_audit.neighbours import of_queries, of_records
from specimens.noisy_queries import SUITE

CLAIM = mia.DP(1)
RECORDS = of_records(np.full(10, 0.5), bounds=(0, 1), relation="replace")


def mean_of(clean):
    return lambda data, rng: clean(data).mean() + rng.laplace(scale=1 / len(data))


@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize(
    ("clean", "culprits"),
    [
        (lambda data: data.clip(0, 1), ["NaN"]),
        (lambda data: np.fmin(data, 1), ["below", "minus infinity"]),
    ],
)
def test_the_record_that_breaks_a_mean_is_found(clean, culprits, stop_early):
    result = mia.audit(mean_of(clean), RECORDS, CLAIM, rounds=6000, seed=0, stop_early=stop_early)
    assert result.violated
    assert any(culprit in result.witness.difference for culprit in culprits)


def test_a_careful_mean_survives_with_a_tight_bound():
    result = mia.audit(mean_of(lambda data: np.nan_to_num(data).clip(0, 1)), RECORDS, CLAIM, seed=0)
    assert result.verdict == "not refuted"
    assert result.epsilon_lower > 0.85


def test_a_private_size_is_found_in_tiny_datasets():
    def mechanism(data, rng):
        return np.nan_to_num(data).clip(0, 1).sum() / max(len(data), 1) + rng.laplace(
            scale=1 / max(len(data), 1)
        )

    result = mia.audit(
        mechanism, of_records(np.full(50, 0.5), bounds=(0, 1), relation="add-remove"), CLAIM, seed=0
    )
    assert result.violated
    assert len(result.witness.pair.without) <= 2


def test_a_histogram_that_reveals_its_categories():
    def mechanism(frame, rng):
        return {town: n + rng.laplace() for town, n in frame["town"].value_counts().items()}

    pairs = of_records(pd.DataFrame({"town": list("aabbb")}), relation="add-remove")
    assert mia.audit(mechanism, pairs, CLAIM, rounds=600, seed=0).violated


def test_records_that_raise_are_reported_and_the_search_goes_on():
    def mechanism(data, rng):
        if not np.isfinite(data).all():
            raise ValueError("not finite")
        return data.clip(0, 1).mean() + rng.laplace(scale=0.3 / len(data))

    result = mia.audit(mechanism, RECORDS, CLAIM, rounds=4000, seed=0)
    assert result.violated
    assert "raised on 3 of" in result.notes[0]
    assert (
        "NaN replaces a record at the lower bound (ValueError with the target)" in result.notes[0]
    )


def test_a_mechanism_that_always_raises_is_an_error():
    with pytest.raises(MechanismError, match=r"(?s)raised on all.*ZeroDivisionError"):
        mia.audit(lambda data: 1 / 0, RECORDS, CLAIM)


def test_a_given_score_is_searched_in_both_directions():
    pairs = [mia.Pair([0.0], [0.1]), mia.Pair([0.0], [-2.0])]
    result = mia.audit(
        lambda data, rng: data[0] + rng.laplace(), pairs, CLAIM, score=float, rounds=2000, seed=0
    )
    assert result.witness.pair == pairs[1]
    assert result.epsilon_lower > 1.5


def test_a_starved_search_is_inconclusive():
    result = mia.audit(lambda data, rng: rng.random(), RECORDS, CLAIM, rounds=200, seed=0)
    assert result.verdict == "inconclusive"


@pytest.mark.parametrize("name", ["RNM1", "RNM3", "SVT1", "SVT5"])
def test_noisy_max_and_sparse_vector(name):
    mechanism, queries, private, _ = SUITE[name]
    rounds = 400_000 if name.startswith("RNM") else 30_000
    result = mia.audit(
        mechanism, of_queries(queries, differ="all"), mia.DP(0.1), rounds=rounds, seed=0
    )
    assert result.verdict == ("not refuted" if private else "violated")


def test_a_witness_replays_on_fresh_rounds_and_on_a_mended_mechanism(tmp_path):
    result = mia.audit(
        lambda x, rng: x + rng.laplace(scale=0.5), mia.Pair(0, 1), CLAIM, rounds=4000, seed=0
    )
    again = result.witness.replay(rounds=40_000, seed=0)
    assert again.rounds == 40_000
    assert again.rate_with == pytest.approx(result.witness.rate_with, abs=0.04)
    assert abs(np.log(again.rate_with / again.rate_without)) == pytest.approx(2, abs=0.25)
    mended = result.witness.replay(lambda x, rng: x + rng.laplace(), rounds=40_000, seed=0)
    assert abs(np.log(mended.rate_with / mended.rate_without)) < 1.1
    result.save(tmp_path / "result")
    with pytest.raises(InputError, match="recorded seed"):
        mia.load(tmp_path / "result").witness.replay()


@pytest.mark.parametrize("shift", [2, -2])
def test_the_events_words_are_the_event(shift):
    outputs = []

    def mechanism(x, rng):
        outputs.append(1e6 + shift * x + rng.laplace())
        return outputs[-1]

    result = mia.audit(mechanism, mia.Pair(0, 1), CLAIM, rounds=3000, seed=0)
    happened = eval(result.witness.event, {"output": np.array(outputs[-len(result.scores) :])})
    assert happened[result.scores.member].mean() == result.witness.rate_with
