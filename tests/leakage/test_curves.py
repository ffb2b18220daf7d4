import numpy as np
import pytest
from sklearn.datasets import load_digits

import mia_audit as mia
from mia_audit.errors import AuditWarning, InputError
from mia_audit.populations import Bernoulli, Gaussian

P = np.random.default_rng(0).uniform(0.25, 0.75, 400)
EASY = 1.0 * (P <= 0.5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"noise": 1.0},
        {"noise": np.linspace(0, 2, 400)},
        {"subsample": 0.2},
        {"subsample": 0.5, "noise": 0.7},
        {"subsample": 0.2, "sampling": "columns"},
        {"subsample": 0.5, "sampling": "columns", "noise": 0.7},
        {"assumed_target": np.where(np.arange(400) % 4, EASY, 1 - EASY)},
        {"assumed_target": 1 - EASY},
    ],
    ids=lambda options: "+".join(options) or "plain",
)
def test_measured_leakage_matches_the_prediction(options):
    curves = mia.leakage_curves(Bernoulli(P), EASY, n=200, rounds=20_000, seed=0, **options)
    assert curves.empirical_advantage == pytest.approx(curves.predicted_advantage, abs=0.025)
    table = curves.table.query("fpr >= 0.02")
    assert table["predicted"].between(table["low"] - 0.01, table["high"] + 0.01).all()
    assert 0.15 * curves.predicted_epsilon < curves.epsilon_lower < curves.predicted_epsilon


def test_correlated_columns_sampled_on_their_own_fall_back_to_the_literal_game():
    law = Gaussian(np.zeros(5), 0.1, factors=np.ones((5, 1)))
    options = {"n": 40, "subsample": 0.5, "sampling": "columns", "rounds": 8000, "seed": 0}
    curves = mia.leakage_curves(law, [3, -3, 3, -3, 0], **options)
    assert curves.empirical_advantage == pytest.approx(curves.predicted_advantage, abs=0.04)


def test_a_real_table_agrees_with_its_ranking():
    pixels = load_digits().data
    curves = mia.leakage_curves(pixels[1:], pixels[0], n=50, seed=0)
    ranking = mia.rank_canaries(pixels[1:], pixels[:1], n=50)
    assert curves.leakage_score == pytest.approx(ranking["leakage_score"].iloc[0])
    assert curves.empirical_advantage == pytest.approx(curves.predicted_advantage, abs=0.03)


def test_perfect_exposure_is_measured_and_predicted():
    table = np.c_[np.random.default_rng(0).normal(size=50), np.full(50, 0.1)]
    curves = mia.leakage_curves(table, [0, 0.2], n=20, rounds=500, seed=0)
    assert curves.empirical_advantage == curves.predicted_advantage == 1
    assert "Advantage 1.000" in curves.to_html()


@pytest.mark.parametrize(
    ("p", "cause"), [([0.001] + [0.5] * 20, "rare records"), ([0.5], "one or two columns")]
)
def test_a_doubtful_normal_limit_warns(p, cause):
    with pytest.warns(AuditWarning, match=cause):
        curves = mia.leakage_curves(Bernoulli(p), np.ones(len(p)), n=50, rounds=200, seed=0)
    assert "doubtful" in str(curves)


def test_an_unseeded_run_records_its_seed():
    first = mia.leakage_curves(Bernoulli(P), EASY, n=100, rounds=200)
    assert (
        first.scores
        == mia.leakage_curves(Bernoulli(P), EASY, n=100, rounds=200, seed=first.seed).scores
    )


@pytest.mark.parametrize(
    "options",
    [
        {"n": 0},
        {"noise": -1},
        {"subsample": 1.5},
        {"subsample": 0.001},
        {"rounds": 3},
        {"sampling": "x"},
    ],
)
def test_bad_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        mia.leakage_curves(Bernoulli(P), EASY, **{"n": 100, **options})


def test_a_users_mean_is_called_and_leaks_as_predicted():
    calls = []

    def rounded(data, rng):
        calls.append(data.shape)
        return (data.mean(axis=0) + rng.normal(size=400) / np.sqrt(len(data))).round(3)

    options = {"n": 30, "noise": 1.0, "rounds": 3000, "seed": 0}
    curves = mia.leakage_curves(Bernoulli(P), EASY, mechanism=rounded, **options)
    assert calls == [(30, 400)] * 3000
    assert curves.empirical_advantage == pytest.approx(curves.finite_advantage, abs=0.04)
    assert (curves.mechanism, curves.notes) == ("rounded", ())


@pytest.mark.parametrize(
    ("release", "noise", "words"),
    [
        (lambda data: data.mean(axis=0), 3.0, "more"),
        (lambda data: data[:3].mean(axis=0), 0, "less"),
    ],
)
def test_a_release_that_is_not_as_stated_gets_a_note(release, noise, words):
    options = {"n": 30, "noise": noise, "rounds": 500, "seed": 0}
    curves = mia.leakage_curves(Bernoulli(P), EASY, mechanism=release, **options)
    assert f"leaks {words}" in curves.notes[0]


def test_a_wide_table_says_why_its_ranking_differs():
    table = np.random.default_rng(0).binomial(2, 0.3, (30, 500))
    with pytest.warns(AuditWarning, match="taken as the whole population"):
        curves = mia.leakage_curves(table[1:], table[0], n=1000, rounds=100, seed=0)
    quoted = float(curves.notes[-1].rpartition("m = ")[2][:-1])
    assert quoted == pytest.approx(mia.rank_canaries(table, n=1000)["leakage_score"][0], rel=1e-3)
    assert curves.leakage_score > 3 * quoted


@pytest.mark.filterwarnings("ignore::mia_audit.errors.AuditWarning")
def test_a_row_that_sets_its_columns_units_says_why_its_ranking_differs():
    pixels = load_digits().data
    ranked = mia.rank_canaries(pixels)["leakage_score"]
    for row, differs in ((988, True), (0, False)):
        curves = mia.leakage_curves(np.delete(pixels, row, 0), pixels[row], n=1797, rounds=100)
        assert (curves.leakage_score != pytest.approx(ranked[row], rel=0.02)) == differs
        assert (f"gets m = {ranked[row]:.4g}" in " ".join(curves.notes)) == differs
