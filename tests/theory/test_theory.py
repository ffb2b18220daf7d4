import numpy as np
import pytest
from scipy import integrate, stats

import mia_audit as mia
from mia_audit import theory
from mia_audit.errors import InputError
from mia_audit.populations import Bernoulli, Gaussian


@pytest.mark.parametrize("rate", [1.0, 0.3])
@pytest.mark.parametrize("m", [0.2, 3.0])
def test_curves_match_integrals_of_the_two_densities(m, rate):
    x = np.linspace(-12, 20, 200_001)
    without = stats.norm.pdf(x)
    with_target = rate * stats.norm.pdf(x, np.sqrt(m / rate)) + (1 - rate) * without

    def area(y):
        return pytest.approx(integrate.trapezoid(y, x), abs=1e-4)

    assert theory.advantage(m, subsample=rate) == area(np.abs(with_target - without) / 2)
    assert theory.power(m, 0.05, subsample=rate) == area(with_target * (x > stats.norm.isf(0.05)))
    assert theory.auc(m, subsample=rate) == area(with_target * stats.norm.cdf(x))
    assert theory.delta(m, 0.7, subsample=rate) == area(
        np.maximum(with_target - np.exp(0.7) * without, 0)
    )
    assert theory.epsilon(m, theory.delta(m, 0.7, subsample=rate), subsample=rate) == pytest.approx(
        0.7
    )


def test_limits():
    assert (theory.advantage(0), theory.advantage(np.inf), theory.auc(np.inf)) == (0, 1, 1)
    assert theory.advantage(np.inf, subsample=0.1) == pytest.approx(0.1)
    assert (theory.epsilon(0), theory.epsilon(np.inf), theory.epsilon(1, 0)) == (0, np.inf, np.inf)


def test_leakage_scores_match_the_dense_formulas():
    rng = np.random.default_rng(0)
    factors, z, guess = rng.normal(size=(6, 2)), rng.normal(size=6), rng.normal(size=6)
    cov, noise = factors @ factors.T + 0.5 * np.eye(6), np.arange(6) / 3
    inverse = np.linalg.inv(cov)
    for law in Gaussian(np.zeros(6), cov), Gaussian(np.zeros(6), 0.5, factors=factors):
        assert theory.leakage_score(law, z, n=10) == pytest.approx(z @ inverse @ z / 10)
        noisy = z @ np.linalg.solve(cov + np.diag(noise**2), z) / 10
        assert theory.leakage_score(law, z, n=10, noise=noise) == pytest.approx(noisy)
        wrong = (guess @ inverse @ z) ** 2 / (guess @ inverse @ guess) / 10
        assert theory.leakage_score(law, z, n=10, assumed_target=guess) == pytest.approx(wrong)
        assert theory.linear_leakage_score(law, z, z, n=10) == pytest.approx(
            (z @ z) ** 2 / (z @ cov @ z) / 10
        )


def test_column_sampling_scales_the_score():
    law, z = Bernoulli([0.2, 0.6]), [1, 0]
    sampled = theory.leakage_score(law, z, n=50, subsample=0.3, sampling="columns")
    assert sampled == pytest.approx(
        theory.column_sampled_score(theory.leakage_score(law, z, n=50), 0.3)
    )


def test_a_constant_column_exposes_unless_noise_covers_it():
    law = Bernoulli([0.0, 0.5])
    assert theory.leakage_score(law, [1, 1], n=10) == np.inf
    assert theory.leakage_score(law, [0, 1], n=10) == pytest.approx(0.1)
    assert theory.leakage_score(law, [1, 0.5], n=10, noise=1) == pytest.approx(0.1)


def test_allowed_regions():
    fpr = np.array([0.001, 0.1, 0.9])
    np.testing.assert_allclose(theory.tradeoff(mia.DP(np.log(2), 0.01), fpr), [0.012, 0.21, 0.955])
    # The Gaussian mechanism is zCDP, so that region holds its curve, and is not the whole square.
    zcdp = theory.tradeoff(mia.ZCDP(0.5), fpr)
    assert (theory.tradeoff(mia.GDP(1), fpr) < zcdp).all()
    assert zcdp[0] < 0.05


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.advantage(-1), "m must"),
        (lambda: theory.power(1, 1.5), "alpha must"),
        (lambda: theory.auc(1, subsample=0), "subsample must"),
        (lambda: Bernoulli([0.5, 1.2]), r"\[0, 1\]"),
        (lambda: Gaussian([0, 0], [[1, 2], [2, 1]]), "semi-definite"),
        (lambda: Gaussian([0, 0], [1, 2, 3]), "one per column"),
        (lambda: theory.leakage_score(Bernoulli([0.5]), [1, 1], n=5), "one record of 1"),
        (lambda: mia.DP(-1), "epsilon must"),
        (lambda: mia.DP(1, 1), "delta must"),
        (lambda: mia.GDP(np.nan), "mu must"),
        (lambda: mia.ZCDP(1, relation="swap"), "relation must"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
