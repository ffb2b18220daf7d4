import itertools
import math

import numpy as np
import pytest
from scipy import optimize, special, stats

from mia_audit import DP, GDP, ZCDP
from mia_audit.bandits import theory
from mia_audit.errors import InputError

MEANS = [0.75, 0.625, 0.5, 0.375, 0.25]


def kl(p, q):
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


@pytest.mark.parametrize(
    ("epsilon", "plain", "tight"), [(0.1, 645, 672), (1, 116, 124), (10, 115, 115)]
)
def test_regret_lower_bounds(epsilon, plain, tight):
    bounds = [
        theory.regret_lower_bound(MEANS, DP(epsilon), horizon=10**7, tight=t) for t in (False, True)
    ]
    assert [round(bound) for bound in bounds] == [plain, tight]


def test_the_gaussian_bound_has_both_regimes():
    def bound(claim):
        return theory.regret_lower_bound([2.0, 1.0], claim, horizon=100, family="gaussian")

    assert bound(None) == pytest.approx(2 * math.log(100))
    assert bound(DP(0.1)) == pytest.approx(math.log(100) / (0.1 * (2 * stats.norm.cdf(0.5) - 1)))


@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
def test_the_boundary_is_where_privacy_starts_to_cost(family):
    edge = theory.regime_boundary(MEANS, family=family)
    free, above, below = (
        theory.regret_lower_bound(MEANS, claim, horizon=1000, family=family)
        for claim in (None, DP(1.001 * edge), DP(0.999 * edge))
    )
    assert free == above < below


def test_sure_arms_and_ties_give_finite_regret_bounds():
    assert theory.regret_lower_bound([1, 0], horizon=100) == 0
    assert theory.regret_lower_bound([0.5, 0.5], DP(1), horizon=100) == 0
    for tight in (False, True):
        bound = theory.regret_lower_bound([1, 0], DP(2), horizon=100, tight=tight)
        assert bound == pytest.approx(math.log(100) / 2)


def test_upper_bounds():
    log = 4 * math.log(1000)
    dp = theory.regret_upper_bound([0.9, 0.4], DP(0.25), horizon=1000, alpha=4)
    zcdp = theory.regret_upper_bound([0.9, 0.4], ZCDP(0.25), horizon=1000, alpha=4)
    assert dp == pytest.approx(64 * log + 12)
    assert zcdp == pytest.approx(16 * log + 16 * math.sqrt(log) + 8)
    with pytest.raises(InputError, match="above 3"):
        theory.regret_upper_bound(MEANS, DP(1), horizon=1000, alpha=1)


def test_minimax_bounds_switch_regime():
    assert theory.minimax_regret(5, DP(1), horizon=10**4) == pytest.approx(200 / 27)
    assert theory.minimax_regret(5, DP(0.001), horizon=10**4) == pytest.approx(4000 / 22)
    assert theory.minimax_regret(5, ZCDP(1e-6), horizon=10**4) == pytest.approx(2000 / 124)
    assert theory.minimax_regret(5, ZCDP(2), horizon=10**4) == pytest.approx(200 / 27)
    linear = [
        theory.linear_minimax_regret(4, c, horizon=10**4) for c in (None, DP(0.01), ZCDP(1e-6))
    ]
    assert linear == pytest.approx([50 / math.e**2, 100 / math.e, 1000 / math.e**2.25])
    with pytest.raises(InputError, match="longer horizon"):
        theory.minimax_regret(5, DP(1e-6), horizon=100)


@pytest.mark.parametrize("epsilon", [0.01, 0.1, 10])
def test_orthonormal_arms_give_the_closed_form(epsilon):
    rotation = stats.ortho_group.rvs(5, random_state=0)
    bound = theory.linear_regret_lower_bound(rotation, rotation.T @ MEANS, DP(epsilon), horizon=100)
    expected = sum(max(2 / (0.75 - mean), 1 / epsilon) for mean in MEANS[1:])
    assert bound == pytest.approx(math.log(100) * expected, rel=1e-5)


@pytest.mark.parametrize("epsilon", [0.05, 100])
def test_the_linear_bound_matches_a_search_over_allocations(epsilon):
    arms = np.array([[1, 0, 0], [0.8, 0.5, 0.1], [0.1, 0.9, -0.3], [0.5, -0.2, 0.7]])
    gaps = 1 - arms[1:, 0]
    spread = (np.abs((arms[1:] - arms[0]) @ arms.T) / (arms**2).sum(axis=1)).sum(axis=1)
    grid = np.linspace(1e-6, 1, 400)
    shares = np.array([(a, b, 1 - a - b) for a, b in itertools.product(grid, grid) if a + b < 1])
    weights = np.c_[np.full(len(shares), 1e8), shares / gaps]
    inverses = np.linalg.inv(np.einsum("sk,ki,kj->sij", weights, arms, arms))
    variances = np.einsum("ki,sij,kj->sk", arms[1:], inverses, arms[1:])
    searched = (variances / (gaps * np.minimum(gaps, epsilon * spread) / 2)).max(axis=1).min()
    bound = theory.linear_regret_lower_bound(arms, [1, 0, 0], DP(epsilon), horizon=3) / math.log(3)
    assert 0.99 * searched <= bound <= 1.0001 * searched


def test_characteristic_times():
    first = theory.characteristic_times([0.95, 0.9, 0.9, 0.9, 0.5])
    assert first == pytest.approx((395.5, 82.22), rel=2e-4)
    assert theory.characteristic_times([0.75] + [0.7] * 4) == pytest.approx((1424.7, 100), rel=1e-4)


@pytest.mark.parametrize("means", [(0.6, 0.2), (1.0, 0.5), (0.01, 0.0), (1.0, 0.0), (1.0, 0.999)])
def test_the_kl_time_of_two_arms_matches_its_definition(means):
    def evidence(w):
        pooled = w * means[0] + (1 - w) * means[1]
        return -w * kl(means[0], pooled) - (1 - w) * kl(means[1], pooled)

    best = optimize.minimize_scalar(evidence, bounds=(0, 1)).fun
    assert theory.characteristic_times(means)[0] == pytest.approx(-1 / best, rel=1e-5)


def test_the_sample_bound_has_both_regimes():
    means, log = [0.75] + [0.7] * 4, math.log(1 / 0.03)
    assert theory.sample_lower_bound(means, DP(1), delta=0.01) == pytest.approx(1424.75 * log, 1e-4)
    assert theory.sample_lower_bound(means, DP(0.01), delta=0.01) == pytest.approx(10_000 * log)
    assert theory.sample_lower_bound(means, delta=0.5) == 0


def test_group_privacy():
    assert theory.group_privacy(DP(0.5, relation="replace"), 4) == DP(2, relation="replace")
    assert theory.group_privacy(GDP(0.5), 4) == GDP(2)
    assert theory.group_privacy(DP(1), 10**4) == DP(10**4)
    assert theory.group_privacy(DP(0, 0.01), 3).delta == pytest.approx(0.03)
    assert theory.group_privacy(DP(1, 1e-6), 3).delta == pytest.approx(
        1e-6 * (1 + math.e + math.e**2)
    )
    with pytest.raises(InputError, match="says nothing"):
        theory.group_privacy(DP(1, 1e-6), 1000)


@pytest.mark.parametrize("n", [1, 5, 30])
def test_the_couplings_bound_a_noisy_count(n):
    x, counts = np.linspace(-60, 90, 30_001), np.arange(n + 1)

    def output_kl(noise):
        p, q = (
            noise.pdf(x[:, None] - counts) @ stats.binom.pmf(counts, n, r) for r in (0.05, 0.95)
        )
        return special.rel_entr(p, q).sum() * (x[1] - x[0])

    laplace, gauss = output_kl(stats.laplace(scale=2)), output_kl(stats.norm(scale=5))
    assert laplace <= theory.coupling_kl(DP(0.5), [0.9] * n) <= 6 * laplace
    assert gauss <= theory.coupling_kl(ZCDP(0.02), [0.9] * n) <= 1.2 * gauss
    assert theory.coupling_kl(DP(50), [0.9] * n, input_kl=2.0) == 2


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: theory.characteristic_times([0.5, 0.7, 0.7]), "Arms 1 and 2 tie"),
        (lambda: theory.characteristic_times([0.5]), "two arms"),
        (lambda: theory.regime_boundary([1.5, 0.5]), r"\[0, 1\]"),
        (lambda: theory.regret_lower_bound(MEANS, ZCDP(1), horizon=10), "not for 1-zCDP"),
        (lambda: theory.regret_lower_bound(MEANS, DP(1, 1e-6), horizon=10), "no delta"),
        (lambda: theory.regret_lower_bound(MEANS, 1.0, horizon=10), "pass mia_audit.DP"),
        (lambda: theory.linear_regret_lower_bound(np.eye(2), [1, 1], horizon=10), "tie"),
        (lambda: theory.coupling_kl(DP(1), [2.0]), r"\[0, 1\]"),
    ],
)
def test_what_is_not_known_is_refused(call, words):
    with pytest.raises(InputError, match=words):
        call()
