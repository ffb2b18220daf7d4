import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from mia_audit import Scores, theory
from mia_audit.errors import AuditWarning, InputError
from mia_audit.stats import OneRun
from specimens.score_laws import GAUSSIAN, laplace, scores_of, too_often

side = st.lists(st.integers(-3, 3), min_size=1, max_size=40)


@given(side, side, st.floats(0, 1))
def test_estimates_match_scikit_learn_with_ties(inside, outside, alpha):
    values, member = inside + outside, [1] * len(inside) + [0] * len(outside)
    scores = Scores(values, member)
    fpr, tpr, _ = metrics.roc_curve(member, values, drop_intermediate=False)
    roc = scores.roc()
    np.testing.assert_allclose([roc.fpr, roc.tpr], [fpr, tpr])
    assert ((roc.low <= roc.tpr) & (roc.tpr <= roc.high)).all()
    assert scores.auc() == pytest.approx(metrics.roc_auc_score(member, values))
    assert scores.power(alpha) == pytest.approx(np.interp(alpha * (1 + 1e-12), fpr, tpr))


@pytest.mark.parametrize(
    ("estimate", "truth"),
    [
        (Scores.auc, theory.auc(1)),
        (Scores.advantage, theory.advantage(1)),
        (lambda scores: scores.advantage(threshold=0.5), theory.advantage(1)),
        (lambda scores: scores.power(0.05), theory.power(1, 0.05)),
    ],
)
def test_intervals_cover_the_truth_and_are_narrow(estimate, truth):
    rng = np.random.default_rng(0)
    found = [estimate(scores_of(GAUSSIAN, 4000, rng)) for _ in range(200)]
    assert not too_often(sum(not x.low <= truth <= x.high for x in found), 200)
    assert np.mean([x.high - x.low for x in found]) < 0.12


def test_advantage_is_not_biased_up_without_signal():
    rng = np.random.default_rng(0)
    # The best threshold on the same sample would give about 0.08.
    assert (
        abs(np.mean([scores_of(laplace(0), (100, 100), rng).advantage() for _ in range(300)]))
        < 0.02
    )


@pytest.mark.parametrize("member", [[0] * 500 + [1] * 500, [1] * 900 + [0] * 100, [0, 1] * 500])
def test_all_ties_show_nothing(member):
    scores = Scores(np.ones(1000), member)
    assert (
        scores.epsilon_lower() == scores.mu_lower() == scores.rho_lower() == scores.advantage() == 0
    )


def test_row_order_does_not_matter_but_the_seed_does():
    scores = scores_of(laplace(1), (700, 500), np.random.default_rng(0))
    backwards = Scores(scores.scores[::-1], scores.member[::-1])
    assert scores.epsilon_lower() == backwards.epsilon_lower()
    assert scores.epsilon_lower(seed=1) != scores.epsilon_lower(seed=2)


@pytest.mark.parametrize("members", [100, 500])
def test_infinite_scores_are_ordinary(members):
    member = np.arange(1000) < members
    scores = Scores(np.where(member, np.inf, -np.inf), member)
    assert scores.auc() == scores.advantage() == 1
    assert scores.epsilon_lower() > 3


def test_reversed_scores_warn():
    scores = scores_of(laplace(1), (500, 500), np.random.default_rng(0))
    with pytest.warns(AuditWarning, match="reversed"):
        assert Scores(-scores.scores, scores.member).epsilon_lower() == 0


def test_estimates_survive_pickling():
    auc = Scores([1, 2, 3, 4], [0, 1, 0, 1]).auc()
    again = pickle.loads(pickle.dumps(auc))
    assert (again, again.low, again.high) == (auc, auc.low, auc.high)


@pytest.mark.parametrize(
    ("values", "member", "message"),
    [
        ([1, np.nan, np.nan], [0, 1, 1], "2 NaN value.*position 1"),
        ([], [], "empty"),
        ([1, 2], [1, 1], "one class"),
        ([1, 2, 3], [0, 1], "one bit per score"),
        ([[1, 2]], [[0, 1]], "1 dimension"),
        ([0, 1], [0.3, 2], "True/False or 1/0"),
        (["a", "b"], [0, 1], "real numbers"),
    ],
)
def test_bad_scores_are_refused(values, member, message):
    with pytest.raises(InputError, match=message):
        Scores(values, member)


@pytest.mark.parametrize(
    "options", [{"delta": 1}, {"delta": -0.1}, {"confidence": 95}, {"confidence": 0.05}]
)
def test_parameters_out_of_range_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Scores([0, 1], [0, 1]).epsilon_lower(**options)


def test_saturated_scores_have_the_power_that_coins_would_give():
    member = np.arange(2000) < 1000
    scores = Scores(np.r_[np.arange(1000) < 900, np.arange(1000) < 200], member)
    power = scores.power(0.05)
    assert power == pytest.approx(0.9 * 0.05 / 0.2)
    assert 0.1 < power.low < power < power.high < 0.35


@pytest.mark.parametrize("kind", [Scores, OneRun])
def test_series_in_different_orders_are_refused(kind):
    table = pd.DataFrame({"score": np.arange(100.0), "member": np.arange(100) >= 50})
    shuffled = table.sample(frac=1, random_state=0)
    with pytest.raises(InputError, match="same index in different orders"):
        kind(shuffled["score"], table["member"])
    for member in (shuffled["member"], table["member"].loc[shuffled.index].to_numpy()):
        found = kind(shuffled["score"], member)
        assert found.scores[found.member].min() == 50
