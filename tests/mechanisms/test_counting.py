"""Randomized response and the two histograms, as estimators."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mia_audit.errors import InputError
from mia_audit.mechanisms import LaplaceHistogram, RandomizedResponse, SecureHistogram


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_default_is_the_coin_protocol(rng):
    survey = RandomizedResponse()
    assert survey.claim.epsilon == math.log(3)
    assert survey([True], rng, 100_000).mean() == pytest.approx(0.75, abs=0.006)


def test_randomized_response_is_unbiased_with_the_stated_error(rng):
    survey = RandomizedResponse(1.0, categories=["a", "b", "c"])
    values = ["a"] * 800 + ["b"] * 200
    tables = [survey.decode(survey.encode(values, rng), correction="none") for _ in range(400)]
    estimates, errors, detected = (
        np.array([table[column] for table in tables])
        for column in ("estimate", "std_error", "detected")
    )
    assert (abs(estimates.mean(axis=0) - [800, 200, 0]) < 4 * errors.mean(axis=0) / 20).all()
    assert estimates.std(axis=0) == pytest.approx(errors.mean(axis=0), rel=0.15)
    assert detected[:, :2].mean() > 0.99
    assert 0.015 < detected[:, 2].mean() < 0.085


def test_answers_keep_their_type(rng):
    labels = ["1", 1, None, ("a", 2)]
    assert RandomizedResponse(50, categories=labels).encode(labels, rng).tolist() == labels
    assert list(RandomizedResponse(categories=labels).decode(labels).index) == labels


@pytest.mark.parametrize(
    "histogram",
    [
        LaplaceHistogram(40_000, 0.5),
        LaplaceHistogram(40_000, 0.5, "add-remove"),
        SecureHistogram(40_000, 0.1),
        SecureHistogram(40_000, 0.02, 5, 3),
    ],
    ids=repr,
)
def test_empty_bins_have_the_stated_error_and_level(histogram, rng):
    table = histogram.detect(histogram([], rng), correction="none")
    assert table["estimate"].std() == pytest.approx(histogram.std_error, rel=0.025)
    assert table["detected"].mean() == pytest.approx(0.05, abs=0.005)


def test_the_scale_follows_the_relation():
    assert LaplaceHistogram(2, 0.5, "add-remove").std_error == pytest.approx(2 * 2**0.5)
    assert LaplaceHistogram(2, 0.5).std_error == pytest.approx(4 * 2**0.5)


@pytest.mark.parametrize(("k", "t"), [(3, 1), (5, 2), (4, 3), (2, 0)])
def test_secure_aggregation_costs_the_stated_variance(k, t, rng):
    secure, variance = SecureHistogram(2, 1.0, k, t), k / (k - t) * stats.dlaplace(0.5).var()
    releases = secure([0, 0, 1], rng, 20_000)
    assert secure.std_error**2 == pytest.approx(variance)
    assert releases.var(axis=0) == pytest.approx([variance] * 2, rel=0.07)
    assert releases.mean(axis=0) == pytest.approx([2, 1], abs=4 * np.sqrt(variance / 20_000))


def test_secure_p_values_are_exact():
    values = np.arange(-10, 30)
    table = SecureHistogram(len(values), 1.0, 2, 0).detect(values)
    assert table["p_value"].to_numpy() == pytest.approx(stats.dlaplace(0.5).sf(values - 1))


def test_shares_cancel_exactly_over_many_users(rng):
    data = rng.integers(0, 50, 20_000)
    assert (SecureHistogram(50, 200.0, 5, 2)(data, rng) == np.bincount(data)).all()


@pytest.mark.parametrize(
    "kind", [list, tuple, iter, np.array, pd.Series, pd.Categorical, pd.DataFrame]
)
def test_any_container_gives_the_same_counts(kind, rng):
    release = LaplaceHistogram(["b", "a", "c"], 1e6)(kind(["a", "b", "a"]), rng)
    assert release.round().tolist() == [1, 2, 0]


def test_rows_of_a_table_are_tuples(rng):
    histogram = LaplaceHistogram([("a", 1), ("a", 2)], 1e6)
    assert histogram(pd.DataFrame({"x": "a", "y": [2, 2]}), rng).round().tolist() == [0, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LaplaceHistogram(["a"], 1)(["a", "z"]), "Unknown category 'z'"),
        (lambda: SecureHistogram(2, 1)([0, np.nan]), "Unknown category nan"),
        (lambda: RandomizedResponse()(["yes"]), "Unknown category 'yes'"),
        (lambda: RandomizedResponse().decode([0, 2]), "Unknown category 2"),
        (lambda: RandomizedResponse().decode([]), "empty"),
        (lambda: RandomizedResponse()([0, 1]), "one record"),
        (lambda: RandomizedResponse().encode([0], 42), "default_rng"),
        (lambda: RandomizedResponse(categories=["a"]), "at least 2"),
        (lambda: RandomizedResponse(0), "epsilon"),
        (lambda: LaplaceHistogram(2, 1)([[0, 1]]), "Each record"),
        (lambda: LaplaceHistogram(2, 1)({0: 10}), "dict"),
        (lambda: LaplaceHistogram(["a", "a"], 1), "more than once"),
        (lambda: LaplaceHistogram({"a", "b"}, 1), "fixed order"),
        (lambda: LaplaceHistogram("abc", 1), "fixed order"),
        (lambda: LaplaceHistogram([1, np.nan], 1), "missing"),
        (lambda: LaplaceHistogram(2, 1, "custom"), "relation"),
        (lambda: LaplaceHistogram(2, 1).detect([1.0]), "each of the 2"),
        (lambda: LaplaceHistogram(2, 1).detect([1, 2], alpha=0.95), "alpha"),
        (lambda: LaplaceHistogram(2, 1).detect([1, 2], correction="holm"), "correction"),
        (lambda: SecureHistogram(2, 1, 3, 3), "corrupt must be below aggregators"),
        (lambda: SecureHistogram(2, 1e-9), "epsilon"),
        (lambda: SecureHistogram(2, 1).view(4), "at most 3"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
