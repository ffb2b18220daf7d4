import dataclasses
import math

import numpy as np
import pandas as pd
import pytest

import mia_audit as mia
from mia_audit.errors import InputError
from mia_audit.local_global import _compare, compare_models
from mia_audit.mechanisms import RandomizedResponse, Rappor
from mia_audit.mechanisms._counting._rappor_decoder import Decoder, tally


@pytest.fixture(scope="module")
def result():
    return compare_models(users=10 ** np.arange(2, 8), seed=0)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("Laplace, add-remove", [0.36, 0.76, 0.96, 0.98, 0.98]),
        ("RAPPOR", [0.10, 0.13, 0.27, 0.52, 0.71]),
        ("RAPPOR, Bonferroni", [0, 0, 0.01, 0.27, 0.56]),
    ],
)
def test_the_reference_figures_are_reproduced(result, model, expected):
    rows = result.table.query("model == @model")[:5]
    # The reference is a mean of as many repeats, rounded to two places.
    assert (abs(rows["f1"] - expected) <= 3 * np.sqrt(2) * rows["f1_se"] + 0.005).all()


def test_the_ratios_of_users(result):
    needed = result.users_needed()
    assert 700 < needed["RAPPOR"] / needed["Laplace, replace"] < 1400
    assert 1.7 < needed["Laplace, replace"] / needed["Laplace, add-remove"] < 2.4
    assert needed["randomized response"] == math.inf
    assert result.users_needed(f1=0.01)["RAPPOR"] == 100
    assert "more than 10,000,000" in str(result)


def test_errors_follow_theory(result):
    errors = result.table.query("users == 1000").set_index("model")["error"]
    sampling = (result.distribution * (1 - result.distribution)).mean() / 1000
    for model, scale in (("Laplace, add-remove", 1), ("Laplace, replace", 2)):
        noise = 2 * (scale / math.log(3) / 1000) ** 2
        assert errors[model] == pytest.approx(np.sqrt(sampling + noise), rel=0.07)


def test_a_ratio_outside_the_users_tried_is_only_bounded(result):
    def headline(columns):
        part = dataclasses.replace(
            result,
            users=result.users[columns],
            _means=result._means[:, columns],
            _errors=result._errors[:, columns],
        )
        return str(part).splitlines()[0]

    assert "at least" not in headline(slice(None))
    assert "at least" in headline(slice(4))
    assert "at least" in headline(slice(2, None))
    assert "do not separate" in headline(slice(1))


def same_law(first, second):
    """Whether two samples of vectors agree in every mean and covariance."""
    first, second = np.array(first, dtype=float), np.array(second, dtype=float)
    spread = first.std(axis=0)
    means = (first.mean(axis=0) - second.mean(axis=0)) / spread
    covariances = (np.cov(first.T) - np.cov(second.T)) / np.outer(spread, spread)
    return max(abs(means).max() / 2**0.5, abs(covariances).max() / 2) < 4.5 / np.sqrt(len(first))


def test_the_drawn_tallies_match_the_real_mechanisms():
    rng, counts = np.random.default_rng(0), np.array([60, 30, 0])
    survey, values = RandomizedResponse(categories=3), np.repeat(range(3), counts)
    assert same_law(
        [np.bincount(survey.encode(values, rng), minlength=3) for _ in range(1500)],
        [_compare.response_tally(survey, counts, rng) for _ in range(1500)],
    )
    rappor, strings = Rappor(4, 2, 2, 0.1, 0.8, 0.2), values.astype(str)
    decoder = Decoder(rappor, ["0", "1", "2"])
    real = [tally(rappor, rappor.encode(rng.permutation(strings), rng)) for _ in range(1500)]
    drawn = [_compare.rappor_tally(decoder, counts, rng) for _ in range(1500)]
    assert same_law(*([np.append(o.sum(0), n.sum(0)) for o, n in side] for side in (real, drawn)))


def test_own_distribution_in_any_form_and_points_that_ignore_each_other():
    weights, options = {"a": 6, "b": 3, "c": 0}, {"repeats": 3, "seed": 1}
    both = compare_models(weights, 2.0, users=[10**9, 50], **options).table
    for same in (pd.Series(weights), [2e300, 1e300, 0]):
        alone = compare_models(same, 2.0, users=50, **options).table
        pd.testing.assert_frame_equal(alone, both[both["users"] == 50].reset_index(drop=True))
    assert both.query("users > 50")["error"].max() < 1e-3


@pytest.mark.parametrize("epsilon", [1e-3, 0.5, 8, 30])
def test_the_default_rappor_claims_the_same_epsilon(epsilon):
    assert _compare._matching(None, epsilon, 5000).claim.epsilon == pytest.approx(epsilon)


def test_runs_that_the_decoder_refuses_are_reported():
    result = compare_models(users=[1], repeats=2, seed=0)
    assert "could not tell" in result.notes[0]
    assert result.table.set_index("model")["f1"]["RAPPOR"] == 0


def test_save_report_and_plot(result, tmp_path):
    result.save(tmp_path / "result.zip")
    loaded = mia.load(tmp_path / "result.zip")
    assert loaded.table.equals(result.table)
    assert str(loaded) == str(result)
    assert "secure aggregation" in loaded.to_html()
    assert [len(ax.lines) for ax in loaded.plot().axes] == [6, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distribution": [1, -1]}, "none negative"),
        ({"distribution": [0, 0]}, "not all zero"),
        ({"distribution": [1]}, "at least two"),
        ({"distribution": ["a", "b"]}, "value_counts"),
        ({"epsilon": 0}, "epsilon"),
        ({"users": []}, "users"),
        ({"users": [10.5]}, "users"),
        ({"repeats": 1}, "repeats"),
        ({"rappor": Rappor(hashes=2)}, "like with like"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        compare_models(**options)
