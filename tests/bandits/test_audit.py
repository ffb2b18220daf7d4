import functools
import math

import numpy as np
import pytest

import mia_audit as mia
from mia_audit import DP, ZCDP, bandits
from mia_audit.bandits._audit._features import ActionFeatures
from mia_audit.bandits._audit._mechanism import PolicyRuns
from mia_audit.bandits._driver import Maker
from mia_audit.errors import CheckpointError, InputError
from specimens.bandit_faults import FAULTS, MABWiserUCB1, ScaledNoise

audit = functools.partial(bandits.audit_policy, seed=0)
# Each horizon reaches the policy's first decision that depends on rewards.
PRIVATE = {
    "AdaPUCB": (lambda rng: bandits.AdaPUCB(3, 1.0, rng=rng), 32),
    "AdaPKLUCB": (lambda rng: bandits.AdaPKLUCB(2, 1.0, rng=rng), 512),
    "DPKLUCB": (lambda rng: bandits.DPKLUCB(3, 1.0, rng=rng), 32),
    "AdaCUCB": (lambda rng: bandits.AdaCUCB(3, 0.5, rng=rng), 32),
    "DPSE": (lambda rng: bandits.DPSE(2, 1.0, rng=rng), 2000),
    "AdaPTT": (lambda rng: bandits.AdaPTT(3, 1.0, rng=rng), 1024),
    "AdaCGOPE": (lambda rng: bandits.AdaCGOPE(0.5, rng=rng), 3000),
    "AdaCOFUL": (lambda rng: bandits.AdaCOFUL(0.5, horizon=16, rng=rng), 16),
}


def scaled(make, factor):
    return lambda rng: make(ScaledNoise(rng, factor))


class Commit:
    """Explores for a while, then keeps the arm with the largest noisy sum. It does not clip."""

    n_arms = 2

    def __init__(self, scale, rng):
        self.sums, self.steps = rng.laplace(0, scale, 2), 0

    def select(self):
        return self.steps % 2 if self.steps < 10 else self.sums.argmax()

    def update(self, arm, reward):
        self.steps += 1
        if self.steps <= 10:
            self.sums[arm] += reward


@pytest.mark.parametrize("name", PRIVATE)
def test_each_private_policy_keeps_its_claim_and_loses_it_without_noise(name):
    make, horizon = PRIVATE[name]
    n_arms = getattr(make(0), "n_arms", 2)
    kept = audit(make, n_arms=n_arms, horizon=horizon, rounds=1500)
    assert (kept.verdict, kept.claim) == ("not refuted", make(0).claim)
    assert audit(scaled(make, 0), n_arms=n_arms, horizon=horizon, rounds=1500).violated


def test_the_audit_of_adap_ucb_comes_near_its_epsilon():
    result = audit(lambda rng: bandits.AdaPUCB(4, 1.0, rng=rng), horizon=16, rounds=60_000)
    assert 0.8 < result.epsilon_lower <= 1
    assert result.rounds == 60_000


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_refuted(fault):
    assert audit(FAULTS[fault], DP(1.0), horizon=512, rounds=5000).violated


@pytest.mark.parametrize("make", [lambda: bandits.UCB(4), lambda: MABWiserUCB1(4)])
def test_plain_ucb_is_refuted_on_a_few_steps(make):
    result = audit(make, DP(1.0), rounds=300)
    assert result.violated
    assert len(result.witness.pair.without["rewards"]) == 5
    assert result.witness.replay(rounds=20).rate_without in (0, 1)


def test_half_noise_is_found_at_an_elimination_threshold():
    result = audit(scaled(PRIVATE["DPSE"][0], 0.4), horizon=2000, rounds=6000)
    assert result.violated
    assert "for arm 0" in result.witness.difference


def test_a_users_policy_from_both_sides():
    # On equal arms, arm 0 wins 62% or 38% of runs: a log ratio of 0.49, with an error of 0.04.
    assert 0.3 < audit(lambda rng: Commit(1, rng), DP(1), horizon=12, rounds=4000).epsilon_lower < 1
    assert audit(lambda rng: Commit(0.3, rng), DP(1), horizon=12, rounds=2000).violated


def test_a_policy_that_leaves_arm_0_only_for_a_clear_lead():
    class Loyal(Commit):
        def select(self):
            return self.steps % 2 if self.steps < 10 else int(self.sums[1] > self.sums[0] + 3)

    result = audit(lambda rng: Loyal(0.2, rng), DP(1), horizon=12, rounds=1000)
    assert result.violated
    rewards = result.witness.pair.without["rewards"]
    assert rewards[-1, 0] < rewards[-1, 1]


def test_wider_bounds_show_who_does_not_clip():
    options = {"horizon": 12, "bounds": (-20, 21), "rounds": 1000}
    assert audit(lambda rng: Commit(1, rng), DP(1), **options).violated
    assert audit(PRIVATE["AdaPUCB"][0], **options).verdict == "not refuted"


def test_a_leak_that_starts_late_is_found():
    class WarmingUp(bandits.UCB):
        steps = 0

        def update(self, arm, reward):
            self.steps += 1
            super().update(arm, reward if self.steps > 50 else 0.5)

    result = audit(lambda: WarmingUp(3), DP(1), horizon=128, rounds=1500)
    assert result.violated
    assert result.witness.pair.without["canary"].argmax() >= 50


def test_a_horizon_that_reaches_no_decision_is_inconclusive():
    result = audit(scaled(PRIVATE["DPSE"][0], 0), horizon=100, rounds=500)
    assert result.verdict == "inconclusive"
    assert "Raise horizon" in result.notes[-1]


def test_a_canary_that_never_matters_is_inconclusive():
    result = audit(lambda rng: Commit(0, rng), DP(1), horizon=20, rows=[15], rounds=500)
    assert result.verdict == "inconclusive"
    assert "no table was found" in result.notes[-1]


def test_tables_that_raise_crowd_out_no_others():
    make, horizon = PRIVATE["AdaCGOPE"]  # It refuses any change of context.
    result = audit(scaled(make, 0), n_arms=2, horizon=horizon, privacy="joint", rounds=1000)
    assert result.violated


def test_view_dp_gives_every_arm_the_same_reward():
    make, horizon = PRIVATE["DPSE"]
    result = audit(scaled(make, 0), horizon=horizon, privacy="view", rounds=600)
    assert result.violated
    pair = result.witness.pair
    assert np.ptp([pair.without["rewards"], pair.with_target["rewards"]], axis=2).max() == 0
    assert audit(make, horizon=horizon, privacy="view", rounds=1500).verdict == "not refuted"


def test_interactive_dp_finds_what_table_dp_cannot():
    class Trusting(bandits.AdaPUCB):
        """Takes a pull that it did not select as news, and acts on its reward at once."""

        tip = None

        def select(self):
            return super().select() if self.tip is None else self.tip

        def update(self, arm, reward):
            self.tip = int(reward > 0.5) if arm != self.select() else None
            super().update(arm, reward)

    options = {"horizon": 16, "rounds": 2000}
    make = functools.partial(Trusting, 3, 1.0)
    assert audit(make, **options).verdict == "not refuted"
    found = audit(make, privacy="interactive", **options)
    assert found.violated
    assert "the adversary pulls" in found.witness.difference
    assert audit(PRIVATE["AdaPUCB"][0], privacy="interactive", **options).verdict == "not refuted"


def test_oful_is_not_joint_dp():
    result = audit(PRIVATE["AdaCOFUL"][0], n_arms=2, horizon=16, privacy="joint", rounds=600)
    assert result.violated
    assert "contexts" in result.witness.pair.without


def test_joint_dp_lets_a_user_see_their_own_context():
    class Local(Commit):
        """Each action reveals its own step's context, and nothing of any other."""

        def select(self, features):
            return int(features[super().select(), 0] > 0.6)

    contexts = np.random.default_rng(0).permuted(np.tile([[0.25], [1]], (14, 1, 1)), axis=1)
    contexts[:10] = [[0.25], [1]]
    options = {"features": contexts, "horizon": 14, "privacy": "joint", "rounds": 2000}
    assert not audit(lambda rng: Local(2, rng), DP(1), rows=[11, 12], **options).violated
    assert audit(lambda rng: Local(0.01, rng), DP(1), **options).violated


@pytest.mark.parametrize("leak", ["stopping time", "recommendation"])
def test_a_best_arm_policy_releases_more_than_its_actions(leak):
    class Leaky:
        def __init__(self):
            self.rewards = []

        def select(self):
            return 0

        def update(self, arm, reward):
            self.rewards.append(reward)

        @property
        def stopped(self):
            return len(self.rewards) > 5 + (leak == "stopping time" and self.rewards[0] > 0.5)

        def recommend(self):
            return int(leak == "recommendation" and self.rewards[0] > 0.5)

    assert audit(Leaky, DP(1), n_arms=2, horizon=20, rounds=300).violated


def test_a_recommendation_is_not_read_before_the_stop():
    class Unfinished(Commit):
        stopped = False

        def recommend(self):
            raise AssertionError

    assert not audit(lambda rng: Unfinished(1, rng), DP(1), horizon=12, rounds=300).violated


def test_own_rows_and_background_are_used():
    class Triggered(Commit):
        last = leak = 0

        def select(self):
            return self.leak

        def update(self, arm, reward):
            self.leak, self.last = int(self.last == 0.123 and reward > 0.5), reward

    background = np.r_[np.zeros(6), 0.123, np.zeros(13)]
    make = functools.partial(Triggered, 1)
    result = audit(make, DP(1), horizon=20, rows=[7], background=background, rounds=500)
    assert result.violated
    assert "given background" in result.witness.difference


def test_an_exception_can_be_audited_as_an_output():
    class Fussy(Commit):
        def update(self, arm, reward):
            super().update(arm, 0 / reward)

    make = functools.partial(Fussy, 1)
    assert audit(make, DP(1), horizon=12, errors="outcome", rounds=600).violated


def test_a_policy_that_takes_only_zeros_and_ones():
    class Binary(Commit):
        def update(self, arm, reward):
            super().update(arm, {0: 0, 1: 1}[reward])

    result = audit(lambda rng: Binary(0.2, rng), DP(1), horizon=12, rounds=1000)
    assert result.violated
    assert "given only 0 and 1" in result.notes[-1]


def test_rounds_counts_every_run():
    runs = []

    def make(rng):
        runs.append(None)
        return Commit(1, rng)

    assert audit(make, DP(1), horizon=12, rounds=500).rounds == 500
    assert len(runs) == 500 + 2  # Two policies are built to be looked at, and never played.


def test_resuming_and_workers_change_nothing(tmp_path):
    options = {"horizon": 16, "rounds": 500}
    make = PRIVATE["AdaPUCB"][0]
    first = bandits.audit_policy(make, checkpoint=tmp_path, **options)
    resumed = bandits.audit_policy(make, checkpoint=tmp_path, **options)
    spread = bandits.audit_policy(make, seed=first.seed, n_jobs=2, **options)
    first.save(tmp_path / "result.mia")
    for again in (resumed, spread, mia.load(tmp_path / "result.mia")):
        assert again == first
        assert again.scores.scores.tolist() == first.scores.scores.tolist()
    assert resumed.reused_rounds == 500
    assert "Table DP was tested" in first.to_html()
    with pytest.raises(CheckpointError, match="privacy"):
        bandits.audit_policy(make, checkpoint=tmp_path, privacy="view", **options)


@pytest.mark.parametrize("name", PRIVATE)
def test_the_audited_quick_form_gives_the_features_of_stepping(name):
    make, horizon = PRIVATE[name]
    n_arms = getattr(make(0), "n_arms", 2)

    def stepped(rng):
        policy = make(rng)
        policy.select = policy.select
        return policy

    rewards = (
        np.random.default_rng(0).integers(0, 3, (horizon, n_arms)) / 8 + np.eye(n_arms)[1] * 0.75
    )
    data = {"rewards": rewards, "canary": np.arange(horizon) == 5}
    quick, slow = (
        PolicyRuns(Maker(m), None, False)(data, np.random.default_rng(0), 4)
        for m in (make, stepped)
    )
    assert quick.keys() == slow.keys()
    assert np.array(list(quick.values())) == pytest.approx(np.array(list(slow.values())))


@pytest.mark.parametrize("row", [0, 3, 17, 150])
def test_return_and_rank_match_their_definitions(row):
    rng = np.random.default_rng(row)
    arms, lengths = rng.integers(4, size=60), rng.integers(1, 7, size=60)
    actions = np.repeat(arms, lengths).tolist()
    features = ActionFeatures(1, row, 4, len(actions))
    features.read(0, arms, lengths)
    found, target = features.by_name(), actions[row]
    later = [t for t in range(row + 1, len(actions)) if actions[t] == target]
    counts = [np.bincount(actions[:t], minlength=4) for t in later]
    ranks = [(c > c[target]).sum() for c in counts if math.log2(c[target]).is_integer()]
    assert found["return step"] == later[0] + 1
    assert found["step of later pull 4"] == later[3] + 1
    assert found["rank sum"] == sum(ranks)
    assert found["pulls of the canary arm"] == actions.count(target)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"claim": None}, "states no claim"),
        ({"claim": DP(1, relation="add-remove")}, "'add-remove' relation"),
        ({"claim": ZCDP(1), "privacy": "local"}, "privacy must be one of"),
        ({"rows": [11]}, "an action follows"),
        ({"rows": 3}, "list of steps"),
        ({"rounds": 10}, "at least 100"),
        ({"bounds": (1, 0)}, "low < high"),
        ({"features": np.eye(2)}, "takes no features"),
        ({"background": np.full((12, 2), np.nan)}, "NaN"),
        ({"background": np.full((12, 2), 3)}, "outside the bounds"),
        ({"background": np.zeros((5, 2))}, "one row per step"),
        ({"background": np.eye(12, 2), "privacy": "view"}, "one column"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(InputError, match=words):
        audit(lambda rng: Commit(1, rng), **{"claim": DP(1), "horizon": 12, **options})


def test_the_shortcut_for_built_in_policies_is_named():
    class Stepped(bandits.AdaPUCB):
        pass

    def says_so(make_policy):
        result = audit(make_policy, DP(1), horizon=8, rounds=100)
        return any("does not call update()" in line for line in result.assumptions)

    assert says_so(lambda rng: bandits.AdaPUCB(2, 1.0, rng=rng))
    assert says_so(lambda rng: bandits.UCB(2))
    assert not says_so(lambda rng: Stepped(2, 1.0, rng=rng))


@pytest.mark.parametrize(("factor", "verdict"), [(1.0, "not refuted"), (0.5, "violated")])
def test_opposite_arms_show_a_linear_policys_missing_noise(factor, verdict):
    make_policy = scaled(PRIVATE["AdaCOFUL"][0], factor)
    assert audit(make_policy, features=[[1.0], [-1.0]], horizon=16, rounds=2000).verdict == verdict
