"""An audit that could not have seen a fault is no pass."""

import numpy as np
import pandas as pd
import pytest

import mia_audit as mia
from specimens.counts import PAIR, laplace_count


def audited(mechanism, game=PAIR, **options):
    return mia.audit(mechanism, game, mia.DP(1), **{"rounds": 600, "seed": 0, **options})


def words(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize(
    ("mechanism", "seen"),
    [
        (lambda data: None, "was None in every round"),
        (lambda data, rng: np.nan + rng.laplace(), "was NaN in every round"),
        (lambda data, rng: {"sums": np.nan * rng.laplace(size=3)}, "was NaN in every round"),
        (mia.batched(lambda data, rng, size: np.full(size, np.nan)), "was NaN in every round"),
        (lambda data: {}, "was empty in every round"),
        (lambda data: pd.DataFrame({"key": []}), "was empty in every round"),
        (lambda data: max(data), "was 1 in every round"),
        (lambda data: {"a": [1, "b"]}, "was the same in every round"),
    ],
)
@pytest.mark.parametrize("stop_early", [False, True])
def test_an_output_that_never_changes_is_inconclusive(mechanism, seen, stop_early):
    result = audited(mechanism, stop_early=stop_early)
    assert result.verdict == "inconclusive"
    assert seen in words(result)


def test_an_exact_median_that_no_pair_moves_is_inconclusive():
    pairs = mia.neighbours.of_records(np.full(21, 0.5), bounds=(0, 1), relation="replace")
    result = audited(lambda data: np.nanmedian(data), pairs, rounds=3000)
    assert result.verdict == "inconclusive"
    assert "0.5 in every round, on either input of the best pair" in words(result)


def test_a_constant_score_is_inconclusive():
    result = audited(laplace_count(5), score=lambda output: 3.0)
    assert result.verdict == "inconclusive"
    assert "score was 3 in every round" in words(result)


def test_a_forgotten_return_fails_the_assertion():
    with pytest.raises(AssertionError, match="return"):
        mia.testing.assert_not_violated(lambda data: None, PAIR, mia.DP(1), rounds=600)


def test_a_release_that_is_nearly_always_empty_is_noted():
    def rarely(data, rng):
        return {"count": sum(data) + rng.laplace()} if rng.random() < 0.005 else {}

    result = audited(rarely, rounds=5000)
    assert result.verdict == "not refuted"
    assert "Almost nothing was released: the output was empty in 99" in words(result)


@pytest.mark.parametrize(("truth", "rating"), [(1, "Strong"), (0.6, "Moderate"), (0.01, "Weak")])
def test_not_refuted_rates_its_attack(truth, rating):
    result = audited(laplace_count(truth), rounds=5000)
    assert (result.verdict, result.notes) == ("not refuted", ())
    assert f"Attack {rating}: it showed" in words(result)
