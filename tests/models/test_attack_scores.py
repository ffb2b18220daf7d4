import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from mia_audit.models._data import dataset
from mia_audit.models._references._attacks import References, Scale
from mia_audit.models._references._curve import Curve, pair_folds
from mia_audit.models._references._outputs import read_outputs
from mia_audit.models._references._tables import figures


def test_lira_matches_scipys_densities():
    rng = np.random.default_rng(0)
    inside, outside, signal = rng.normal(1, 1, (5, 30)), rng.normal(0, 2, (5, 30)), rng.random(30)
    known = References(inside, outside, Scale(False, 0))

    def normal(side):
        return stats.norm.logpdf(signal, side.mean(0), side.std(0, ddof=1))

    def student(side):
        variance = side.var(0, ddof=1)
        return stats.t.logpdf(
            signal, 8, side.mean(0), np.sqrt((4 * variance + 4 * variance.mean()) / 8 * 1.2)
        )

    assert np.allclose(known.lira(signal, pooled=False), normal(inside) - normal(outside))
    assert np.allclose(known.lira_t(signal), student(inside) - student(outside))


def test_rmia_learns_nothing_from_knowing_the_non_members():
    rng = np.random.default_rng(0)
    known = References(*rng.normal(size=(2, 4, 40)), Scale(False, 0))
    signal, member = rng.normal(size=(2000, 40)), rng.random((2000, 40)) < 0.5
    assert figures(known.rmia(signal, member, offline=False), member)[1] < 0.015


def test_confidence_beyond_rounding_is_kept():
    data = dataset(np.zeros((2, 1)), [0, 1])
    outputs = read_outputs(lambda _: np.array([[1, 1e-40], [1e-60, 1]]), data, np.arange(2))
    signal = Scale.of(outputs, np.ones(2, bool)).signal(outputs)
    assert np.allclose(signal, np.log([1e40, 1e60]))


def test_a_zero_counts_as_half_of_the_smallest_probability():
    outputs = np.array([[1, 0.98], [0, 0.02]])
    assert Scale.of(outputs, np.ones(2, bool)).signal(outputs)[0] == pytest.approx(np.log(101))


def test_ties_give_no_power_whatever_the_order_of_the_rows():
    member = np.arange(4000)[None] < 2000
    assert figures(np.zeros((1, 4000)), member) == pytest.approx([0.5, 0.01, 0.001])
    scores = np.random.default_rng(0).integers(3, size=(1, 4000)) + member
    assert figures(scores, member)[0] == pytest.approx(roc_auc_score(member[0], scores[0]))


def test_intervals_allow_for_what_a_pair_of_models_shares():
    rng, covered, widths = np.random.default_rng(0), [], []
    truth = stats.norm.cdf(1 / np.sqrt(2 + 0.3**2))
    for _ in range(100):
        member = rng.random((16, 500)) < 0.5
        scores = rng.normal(size=(16, 500)) + member * rng.normal(1, 0.3, (8, 1)).repeat(2, 0)
        auc = Curve(scores, member).auc([pair_folds(16, 10**6)], 0.05)
        covered.append(auc.low < truth < auc.high)
        widths.append(auc.high - auc.low)
    assert np.mean(covered) >= 0.9
    assert np.mean(widths) < 0.13
