import itertools
import math

import numpy as np
import pytest
from scipy import optimize, special

from mia_audit import DP, ZCDP, bandits
from mia_audit.bandits._policies._kl import upper_limit
from mia_audit.bandits._policies._linear import _design
from mia_audit.bandits._policies._top_two import _gaussian_calibration
from mia_audit.errors import InputError

ARGUMENTS = {
    bandits.UCB: ((3,), {}),
    bandits.KLUCB: ((3,), {}),
    bandits.Thompson: ((3,), {}),
    bandits.TTUCB: ((3,), {}),
    bandits.AdaPUCB: ((3, 2.0), {}),
    bandits.AdaPKLUCB: ((3, 2.0), {}),
    bandits.DPKLUCB: ((3, 2.0), {}),
    bandits.AdaCUCB: ((3, 2.0), {}),
    bandits.DPSE: ((3, 2.0), {"delta": 0.5}),
    bandits.AdaPTT: ((3, 2.0), {}),
    bandits.AdaCGOPE: ((2.0,), {"delta": 0.5}),
    bandits.AdaCOFUL: ((2.0,), {"horizon": 4000}),
}
every_policy = pytest.mark.parametrize("cls", ARGUMENTS, ids=lambda cls: cls.__name__)
LINEAR = bandits.AdaCGOPE, bandits.AdaCOFUL


def factory(cls, kind=None):
    arguments, options = ARGUMENTS[cls]
    return lambda rng: (kind or cls)(*arguments, **options, rng=rng)


def actions(policy, table, features=None):
    if features is None and isinstance(policy, LINEAR):
        features = np.eye(table.shape[1])
    arms = []
    for row in table.tolist():
        arms.append(policy.select() if features is None else policy.select(features))
        policy.update(arms[-1], row[arms[-1]])
    return arms


class Recording(np.random.Generator):
    def __init__(self):
        super().__init__(np.random.PCG64(0))
        self.scales = []

    def laplace(self, centre, scale, *size):
        self.scales.append(scale)
        return super().laplace(centre, scale, *size)

    def normal(self, centre, scale, *size):
        self.scales.append(scale)
        return super().normal(centre, scale, *size)


@every_policy
def test_the_quick_form_plays_as_select_and_update_do(cls):
    # Eighths add up exactly in any order, and some lie outside the bounds.
    rewards = np.random.default_rng(0).integers(-3, 4, (4000, 3)) / 8 + [0.125, 1, 0.5]
    stepped = type("Stepped", (cls,), {})
    quick, slow = (
        bandits.regret(make, bandits.RewardTable(rewards), horizon=4000, runs=2, seed=1)
        for make in (factory(cls), factory(cls, stepped))
    )
    assert quick.table.equals(slow.table)
    assert quick.pulls.tolist() == slow.pulls.tolist()
    assert quick.pulls.argmax() == 1


@pytest.mark.parametrize("cls", [bandits.AdaPUCB, bandits.UCB, bandits.AdaPTT])
@pytest.mark.parametrize("how", ["subclass", "instance", "class"])
def test_changed_behaviour_never_gets_a_quick_form(cls, how, monkeypatch):
    seen, original = [], cls.update

    def update(self, arm, reward):
        seen.append(arm)
        original(self, arm, reward)

    def make(rng):
        policy = factory(
            cls, type("Own", (cls,), {"update": update}) if how == "subclass" else cls
        )(rng)
        if how == "instance":
            policy.update = update.__get__(policy)
        return policy

    if how == "class":
        monkeypatch.setattr(cls, "update", update)
    bandits.regret(make, bandits.BernoulliArms([0.2, 0.5, 0.8]), horizon=300, runs=1, seed=0)
    assert len(seen) == 300


@every_policy
def test_rewards_are_clipped(cls):
    wild = np.random.default_rng(0).standard_cauchy((3000, 3)) + np.array([0, 3, -3])
    wild[5] = np.inf
    clipped = wild.clip(*cls.reward_bounds)
    assert actions(factory(cls)(0), wild) == actions(factory(cls)(0), clipped)


@every_policy
def test_bad_updates_are_refused(cls):
    policy = factory(cls)(0)
    actions(policy, np.zeros((1, 3)))
    for arm in (3, -1, 1.0, "a", True):
        with pytest.raises(InputError, match="from 0 to 2"):
            policy.update(arm, 0.5)
    for reward in (math.nan, np.float32("nan"), None, "1"):
        with pytest.raises(InputError, match="must be a number"):
            policy.update(0, reward)
    policy.update(np.int64(1), np.True_)


@every_policy
def test_private_policies_state_their_claim(cls):
    expected = None
    if cls.__name__.startswith(("Ada", "DP")):
        expected = ZCDP(2.0) if cls.__name__.startswith("AdaC") else DP(2.0)
    assert factory(cls)(0).claim == expected


def test_infinite_budgets_claim_nothing_and_others_must_be_positive():
    assert bandits.AdaPUCB(2, math.inf).claim is None
    assert bandits.AdaCGOPE(math.inf).claim is None
    for bad in (0, -1.0, math.nan, "1"):
        with pytest.raises(InputError, match="epsilon"):
            bandits.AdaPUCB(2, bad)
    with pytest.raises(InputError, match="not both"):
        bandits.DPSE(2, 1.0, delta=0.1, horizon=100)
    with pytest.raises(InputError, match="rng must be"):
        bandits.Thompson(2, rng="seed")


@pytest.mark.parametrize(
    ("cls", "scale"),
    [
        (bandits.AdaPUCB, 0.5),
        (bandits.AdaPKLUCB, 0.5),
        (bandits.DPKLUCB, 0.5),
        (bandits.AdaCUCB, 0.5),
    ],
)
def test_episodes_double_and_each_gets_noise_once(cls, scale):
    rng = Recording()
    arms = actions(factory(cls)(rng), np.full((2000, 3), 0.5))
    counts = [0, 0, 0]
    for arm, group in [(a, len(list(g))) for a, g in itertools.groupby(arms)][:-1]:
        counts[arm] += group
        assert counts[arm].bit_count() == 1
    assert rng.scales == [scale] * sum(arms.count(arm).bit_length() for arm in range(3))


def test_an_episode_ends_when_the_observed_count_doubles():
    policy = bandits.AdaPUCB(2, 1.0, rng=(rng := Recording()))
    for _ in range(64):
        assert policy.select() == 0  # It is never pulled, so it stays the one to try.
        policy.update(1, 0.5)
    assert len(rng.scales) == 7


@pytest.mark.parametrize("epsilon", [math.inf, 0.1, 1.0, 5.0])
@pytest.mark.parametrize(("p", "level"), [(0.0, 0.05), (0.3, 0.01), (0.8, 0.015)])
def test_the_upper_limit_solves_its_definition(p, level, epsilon):
    q = upper_limit(p, level, epsilon)
    z = np.linspace(p, q, 20_001) if epsilon < math.inf else np.array([p])
    costs = min(epsilon, 1e9) * (z - p) + special.rel_entr(z, q) + special.rel_entr(1 - z, 1 - q)
    assert costs.min() == pytest.approx(level, rel=1e-5)
    assert upper_limit(1.5, level, epsilon) == upper_limit(p, 1e3, epsilon) == 1


def test_kl_ucb_skips_only_arms_that_cannot_win():
    table = (np.random.default_rng(0).random((600, 4)) < [0.3, 0.5, 0.55, 0.1]).astype(float)
    arms, sums, counts = actions(bandits.KLUCB(4), table), np.zeros(4), np.zeros(4)
    for t, arm in enumerate(arms):
        if t >= 4:
            levels = zip(sums / counts, math.log(t + 1) / counts, strict=True)
            assert arm == np.argmax([upper_limit(p, level, math.inf) for p, level in levels])
        sums[arm] += table[t, arm]
        counts[arm] += 1


@pytest.mark.parametrize("y", [0.5, 3.0, 20.0])
def test_the_stopping_calibration_is_just_above_its_minimum(y):
    def value(s):
        g = 2 * s - 2 * s * math.log(4 * s) + math.log(special.zeta(2 * s)) - math.log(1 - s) / 2
        return (y + g) / s

    least = optimize.minimize_scalar(value, bounds=(0.5, 1), options={"xatol": 1e-10}).fun
    assert least - 1e-9 <= _gaussian_calibration(y) <= least + 1e-3


@pytest.mark.parametrize("rank", [1, 2, 5])
def test_the_design_is_g_optimal_on_the_span(rank):
    rng = np.random.default_rng(rank)
    features = rng.normal(size=(12, rank)) @ rng.normal(size=(rank, 5))
    _, weights = _design(features.tobytes(), 12)
    inverse = np.linalg.pinv((features.T * weights) @ features, hermitian=True, rcond=1e-10)
    assert weights.sum() == pytest.approx(1)
    assert rank - 1e-6 <= np.diag(features @ inverse @ features.T).max() <= 1.0101 * rank


def test_gope_scales_its_noise_to_the_design_that_it_played():
    features = np.array([[1, 0], [0, 1], [0.6, 0.8], [0.3, -0.2]])
    policy, pulls = bandits.AdaCGOPE(0.3, rng=(rng := Recording())), np.zeros(4)
    while not rng.scales:
        pulls[arm := policy.select(features)] += 1
        policy.update(arm, 0.0)
    moved = (
        4 * np.diag(features @ np.linalg.inv((features.T * pulls) @ features) @ features.T).max()
    )
    assert moved / (2 * rng.scales[0] ** 2) == pytest.approx(0.3)


def test_oful_matches_a_plain_implementation():
    rng, noise = np.random.default_rng(0), np.random.default_rng(1)
    policy = bandits.AdaCOFUL(5.0, horizon=500, rng=1)
    v, total, theta, updates = 0.1 * np.eye(3), np.zeros(3), np.zeros(3), 0
    w, x = v.copy(), math.log(500 / 0.001)
    for _ in range(500):
        features = rng.uniform(-0.5, 0.5, (6, 3))
        if np.linalg.det(v) > 2 * np.linalg.det(w):
            total += noise.normal(0, math.sqrt(2 / 5), 3)
            w, theta, updates = v.copy(), np.linalg.solve(v, total), updates + 1
        width = math.sqrt(2 * math.log(1000) + math.log(np.linalg.det(w) / 0.001)) + math.sqrt(0.1)
        chi = 3 + 2 * math.sqrt(3 * x) + 2 * x
        width += math.sqrt(2 * updates * chi / (5 * np.linalg.eigvalsh(w)[0]))
        bonus = np.sqrt(np.diag(features @ np.linalg.solve(w, features.T)))
        arm = policy.select(features)
        assert arm == np.argmax(features @ theta + width * bonus)
        policy.update(arm, reward := features[arm, 0])
        v, total = v + np.outer(features[arm], features[arm]), total + features[arm] * reward
    assert updates > 10


@pytest.mark.parametrize("cls", LINEAR)
def test_linear_policies_refuse_what_would_void_their_claim(cls):
    policy = factory(cls)(0)
    with pytest.raises(InputError, match="Call select"):
        policy.update(0, 1.0)
    with pytest.raises(InputError, match="norm of at most 1"):
        policy.select([[1.0, 1.0], [0.0, 1.0]])
    with pytest.raises(InputError, match="NaN"):
        policy.select([[np.nan, 0.0], [0.0, 1.0]])
    policy.select(np.eye(2))
    with pytest.raises(InputError, match=r"same arms|keep their 2 columns"):
        policy.select(np.eye(3))


@pytest.mark.parametrize("features", [np.zeros((3, 2)), np.array([[1.0, 0], [1, 0], [0, 0]])])
def test_gope_copes_with_zero_and_duplicate_arms(features):
    arms = bandits.LinearArms(features, [1.0, 0.0])
    result = bandits.regret(factory(bandits.AdaCGOPE), arms, horizon=10**6, runs=3, seed=0)
    assert result.mean < 2000
