import numpy as np
import pytest
from scipy import stats

import mia_audit as mia
from mia_audit import scores, theory
from mia_audit.errors import InputError
from mia_audit.populations import Bernoulli, Gaussian

COV = np.array([[1.0, 0.9, 0], [0.9, 1, 0], [0, 0, 9]])
LAW, TARGET = Gaussian([1, 2, 3], COV), np.array([3.0, 0, 9])


def test_bernoulli_ratio_is_that_of_the_binomial_laws():
    p, z, counts = np.array([0.2, 0.5, 0.7]), np.array([1, 0, 1]), np.array([[3, 4, 10], [0, 5, 5]])
    expected = (stats.binom.logpmf(counts - z, 9, p) - stats.binom.logpmf(counts, 10, p)).sum(
        axis=1
    )
    np.testing.assert_allclose(scores.LikelihoodRatio(Bernoulli(p), z, n=10)(counts / 10), expected)
    assert expected[1] == -np.inf


def test_gaussian_ratio_is_that_of_the_normal_laws():
    output, normal = np.array([1.3, 1.9, 2.5]), stats.multivariate_normal
    with_target = normal(LAW.mean + (TARGET - LAW.mean) / 8, 7 * COV / 64)
    expected = with_target.logpdf(output) - normal(LAW.mean, COV / 8).logpdf(output)
    assert scores.LikelihoodRatio(LAW, TARGET, n=8)(output) == pytest.approx(expected)


def test_mahalanobis_is_minus_the_distance_to_the_target():
    offset = np.array([1.0, -1, 2])
    expected = -np.sqrt(offset @ np.linalg.solve(COV, offset))
    assert scores.Mahalanobis(LAW, TARGET)(TARGET + offset) == pytest.approx(expected)


@pytest.mark.parametrize(
    "score",
    [
        scores.Covariance(LAW, TARGET, n=50),
        scores.Covariance(LAW.sample(30, np.random.default_rng(0)), TARGET, n=50),
        scores.Covariance(Gaussian(LAW.mean, np.diag(COV)), TARGET, n=50),
        scores.ScalarProduct(LAW, TARGET),
    ],
    ids=["known", "estimated", "misspecified", "scalar product"],
)
def test_linear_scores_reach_their_predicted_auc(score):
    game = mia.RandomDataset(LAW, TARGET, n=50)
    played = mia.play(mia.mechanisms.Mean(), game, score, rounds=40_000, seed=0, shortcut=True)
    m = theory.linear_leakage_score(LAW, TARGET, score.weights, n=50)
    assert played.auc() == pytest.approx(theory.auc(m), abs=0.01)
    assert m <= theory.leakage_score(LAW, TARGET, n=50) * (1 + 1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scores.ScalarProduct(LAW, TARGET)([1, 2]), "outputs of 3"),
        (lambda: scores.LikelihoodRatio(np.eye(3), TARGET, n=5), "Bernoulli and Gaussian"),
        (lambda: scores.LikelihoodRatio(Bernoulli([0.5]), [0.5], n=5), "only 0 and 1"),
        (lambda: scores.LikelihoodRatio(Bernoulli([0.5]), [1], n=5)([1.2]), "noisy mean"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
