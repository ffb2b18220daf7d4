import numpy as np
import pytest
from scipy.stats import binom, norm

import mia_audit as mia
from mia_audit import theory
from mia_audit.populations import Bernoulli, Empirical, Gaussian
from specimens.binomial_epsilon import exact_epsilon

pytestmark = pytest.mark.filterwarnings("ignore::mia_audit.errors.AuditWarning")


def predicted(population, target, **options):
    return mia.leakage_curves(population, target, rounds=100, seed=0, **options)


@pytest.mark.parametrize(
    ("columns", "p", "n"),
    [(1, 0.5, 1), (1, 0.01, 50), (1, 0.5, 50), (3, 0.05, 30), (400, 0.5, 100)],
)
def test_the_advantage_of_a_count_is_exact(columns, p, n):
    counts = np.arange(columns * n + 1)
    gaps = binom.cdf(counts, columns * n, p) - binom.cdf(counts - columns, columns * (n - 1), p)
    found = predicted(Bernoulli([p] * columns), [1] * columns, n=n)
    assert found.finite_advantage == pytest.approx(gaps.max(), abs=0.002)


@pytest.mark.parametrize(
    ("columns", "p", "delta", "rate"),
    [
        (400, 0.5, 1e-5, 1),
        (400, 0.5, 1e-10, 1),
        (400, 0.5, 1e-5, 0.3),
        (100, 0.1, 1e-5, 1),
        (5, 0.9, 1e-3, 1),
        (1, 0.5, 1e-5, 1),
        (20, 0.02, 1e-5, 0.5),
        (1, 0.05, 1e-5, 1),  # A count of 0 rules the target out, so epsilon is infinite.
    ],
)
def test_the_epsilon_of_a_count_is_exact(columns, p, delta, rate):
    found = predicted(Bernoulli([p] * columns), [1] * columns, n=100, delta=delta, subsample=rate)
    assert found.finite_epsilon == pytest.approx(
        exact_epsilon(columns, p, 100, delta, rate), abs=0.1
    )


@pytest.mark.parametrize("copies", [1, 5000])
def test_a_table_and_its_law_agree(copies):
    table = np.tile([[1.0], [0], [0], [0], [0]], (copies, 1))
    found = predicted(table, [1], n=200)
    assert found.finite_epsilon == pytest.approx(exact_epsilon(1, 0.2, 200, 1e-5), abs=0.05)
    law = predicted(Bernoulli([0.2]), [1], n=200)
    assert found.finite_advantage == pytest.approx(law.finite_advantage, abs=0.001)


def test_a_normal_mean_has_less_variance_with_the_target():
    x = np.linspace(-10, 10, 20_001)
    gap = (norm.cdf(x, 0, np.sqrt(2)) - norm.cdf(x, 1, 1)).max()
    assert predicted(Gaussian([0]), [1], n=2).finite_advantage == pytest.approx(gap, abs=0.001)


@pytest.mark.parametrize("offset", [10, 1000, 30_000])
def test_the_law_tends_to_the_limit(offset):
    found = predicted(Gaussian([0]), [offset], n=10**5, noise=1.0)
    assert found.finite_advantage == pytest.approx(found.predicted_advantage, abs=0.001)
    assert found.finite_epsilon == pytest.approx(theory.epsilon(found.leakage_score), rel=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"noise": 0.1},
        {"subsample": 0.5},
        {"subsample": 0.3, "sampling": "columns", "noise": 0.1},
    ],
    ids=str,
)
def test_it_follows_the_game_where_the_limit_does_not(options):
    law = Bernoulli([0.004] + [0.5] * 5)
    found = mia.leakage_curves(law, np.ones(6), n=100, rounds=20_000, seed=0, **options)
    assert found.finite_advantage == pytest.approx(found.empirical_advantage, abs=0.02)
    if not options:
        assert abs(found.predicted_advantage - found.empirical_advantage) > 0.06


def test_the_extremes():
    constant = Empirical(np.ones((5, 1)))
    assert predicted(constant, [2], n=10).finite_advantage == 1
    assert predicted(constant, [2], n=10).finite_epsilon == np.inf
    assert predicted(constant, [2], n=10, subsample=0.3).finite_advantage == pytest.approx(0.3)
    assert predicted(constant, [1], n=10).finite_epsilon == 0
    assert predicted(Gaussian([0]), [0], n=10).finite_advantage == 0


def test_an_unknown_law_is_not_guessed():
    found = predicted(Gaussian([0, 0]), [1, 1], n=20, subsample=0.5, sampling="columns")
    assert (found.finite_advantage, found.finite_epsilon) == (None, None)
    assert "finite" not in str(found)
    assert predicted(Gaussian([0]), [1], n=20, delta=0).finite_epsilon is None
