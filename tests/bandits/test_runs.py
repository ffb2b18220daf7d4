import itertools
import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mia_audit as mia
from mia_audit import DP, ZCDP, bandits
from mia_audit.bandits._studies._intervals import mean_of, median_of
from mia_audit.errors import AuditWarning, CheckpointError, InputError, MechanismError

MEANS = [0.75, 0.625, 0.5, 0.375, 0.25]
ARMS, TWO = bandits.BernoulliArms(MEANS), bandits.BernoulliArms([0.9, 0.4])
CLOSE = bandits.BernoulliArms([0.95, 0.9, 0.9, 0.9, 0.5])
REFERENCE = {
    "AdaPUCB": (lambda e, rng: bandits.AdaPUCB(5, e, rng=rng), [7740, 2170, 1210]),
    "AdaPKLUCB": (lambda e, rng: bandits.AdaPKLUCB(5, e, rng=rng), [7700, 1910, 1080]),
    "DPSE": (lambda e, rng: bandits.DPSE(5, e, horizon=10**7, rng=rng), [5620, 4330, 3920]),
    "DPKLUCB": (lambda e, rng: bandits.DPKLUCB(5, e, rng=rng), [940, 184, 169]),
    "AdaCUCB": (lambda e, rng: bandits.AdaCUCB(5, e, alpha=1, rng=rng), [438, 391, 380]),
}


def adap_ucb(rng):
    return bandits.AdaPUCB(5, 1.0, rng=rng)


class Constant:
    stopped = False

    def __init__(self, arm=1):
        self.arm = arm

    def select(self):
        return self.arm

    def update(self, arm, reward):
        pass

    def recommend(self):
        return self.arm


@pytest.mark.parametrize("name", REFERENCE)
def test_regret_on_the_published_instance(name):
    make, expected = REFERENCE[name]
    cost = bandits.privacy_cost(make, ARMS, [10, 0.1, 1], horizon=10**7, seed=0)
    assert cost.table["regret"].tolist() == pytest.approx(expected, rel=0.1)
    assert (cost.table["regret"] > cost.table["lower_bound"]).all()
    assert (cost.parameter, cost.boundary is None) == (
        ("rho", True) if name == "AdaCUCB" else ("epsilon", False)
    )


@pytest.mark.parametrize("level", [0.1, 1, 10])
@pytest.mark.parametrize(("cls", "claim"), [(bandits.AdaPUCB, DP), (bandits.AdaCUCB, ZCDP)])
def test_regret_is_below_the_proven_bounds(cls, claim, level):
    result = bandits.regret(
        lambda rng: cls(5, level, rng=rng), ARMS, horizon=10**7, runs=30, seed=0
    )
    bound = bandits.theory.regret_upper_bound(MEANS, claim(level), horizon=10**7)
    assert bound / 12 < result.mean.high < bound


@pytest.mark.parametrize(
    "arms",
    [TWO, bandits.GaussianArms([0.9, 0.2]), bandits.LinearArms([[1, 0], [0, 1]], [0.8, -0.2])],
    ids=lambda arms: type(arms).__name__,
)
def test_episode_sums_have_the_law_of_single_rewards(arms):
    stepped = type("Stepped", (bandits.DPKLUCB,), {})
    quick, slow = (
        bandits.regret(lambda rng, c=c: c(2, 3.0, rng=rng), arms, horizon=600, runs=400, seed=seed)
        for seed, c in enumerate([bandits.DPKLUCB, stepped])
    )
    assert (
        stats.ks_2samp(quick.regrets.round(6), slow.regrets.round(6), method="asymp").pvalue > 0.001
    )


@pytest.mark.parametrize(("make", "longest"), [(adap_ucb, 10**12), (lambda: bandits.UCB(5), 10**6)])
def test_memory_does_not_grow_with_the_horizon(make, longest):
    def peak(horizon):
        tracemalloc.start()
        bandits.regret(make, ARMS, horizon=horizon, runs=1, seed=0)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10**5) * 1.2 > peak(longest)


def test_the_baselines_rank_as_theory_says():
    ucb, kl, thompson = (
        bandits.regret(lambda rng, c=c: c(5, rng=rng), ARMS, horizon=10**4, runs=20, seed=0).mean
        for c in (bandits.UCB, bandits.KLUCB, bandits.Thompson)
    )
    assert 10 < thompson < kl < ucb < 250


@pytest.mark.parametrize("name", ["AdaCGOPE", "AdaCOFUL"])
def test_linear_regret_is_sublinear_and_nears_the_non_private_one(name):
    vectors = np.random.default_rng(0).normal(size=(11, 3))
    *features, theta = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    fixed = name == "AdaCGOPE"
    arms = bandits.LinearArms(features, theta) if fixed else bandits.ContextualArms(theta, 10)
    horizon, runs = (10**8, 40) if fixed else (30_000, 4)

    def run(rho):
        options = {} if fixed else {"horizon": horizon}
        make = lambda rng: getattr(bandits, name)(rho, **options, rng=rng)  # noqa: E731
        return bandits.regret(make, arms, horizon=horizon, runs=runs, seed=0)

    results = [run(rho) for rho in (1e-6 if fixed else 0.01, 1e-4 if fixed else 1, 1e4, math.inf)]
    strict, loose, nearly, free = (result.mean for result in results)
    assert strict > loose > nearly == pytest.approx(free, rel=0.15)
    for result in results:
        earlier = np.interp(horizon / 100, result.table["step"], result.table["regret"])
        assert result.mean < 100**0.75 * earlier


def test_regret_counts_gaps_at_every_step():
    result = bandits.regret(Constant, TWO, horizon=70_001, runs=2, seed=0)
    assert result.table["regret"].to_numpy() == pytest.approx(result.table["step"] / 2)
    assert result.pulls.tolist() == [0, 70_001]
    assert (result.table["step"].iloc[[0, -1]] == [1, 70_001]).all()


def test_a_table_is_judged_on_the_rows_that_were_played():
    table = bandits.RewardTable(pd.DataFrame({"a": [1, 1, 0, 0, 0], "b": [0, 0, 1, 1, 1]}))
    assert bandits.regret(Constant, table, horizon=2, runs=1).mean == 2
    assert bandits.regret(Constant, table, horizon=5, runs=1).mean == 0
    with pytest.raises(InputError, match="has 5 rows"):
        bandits.regret(Constant, table, horizon=6)


def test_own_contexts_reach_the_policy_and_cannot_be_spoiled_by_it():
    class Greedy(Constant):
        def select(self, features=None):
            arm = features[:, 0].argmax()
            features[:] = 0
            return arm

    drawn = bandits.ContextualArms([1.0], 3, contexts=lambda rng, n: rng.random((n, 3, 1)))
    for arms in (drawn, bandits.LinearArms([[0.1], [0.9]], [1.0])):
        assert bandits.regret(Greedy, arms, horizon=500, runs=2, seed=0).mean == 0
    blind = bandits.regret(Constant, drawn, horizon=4000, runs=2, seed=0)
    assert blind.mean == pytest.approx(1000, rel=0.05)
    assert "did not see the contexts" in blind.notes[0]


def test_clipping_is_noted():
    result = bandits.regret(adap_ucb, bandits.GaussianArms(MEANS), horizon=100, runs=2)
    assert "go beyond that" in str(result)


@pytest.mark.parametrize(
    ("epsilon", "median"), [(0.01, 1.3e6), (0.1, 4.0e5), (1, 3.8e5), (10, 3.7e5)]
)
def test_adap_tt_stops_when_expected(epsilon, median):
    result = bandits.best_arm(
        lambda rng: bandits.AdaPTT(5, epsilon, rng=rng), CLOSE, runs=15, seed=0
    )
    assert result.median == pytest.approx(median, rel=0.25)
    assert result.stopping_times.min() > result.lower_bound > 1000
    assert result.error_rate == 0
    assert result.stopping_times.max() < 3 * median  # No arm starves.


def test_the_other_best_arm_policies_stop_when_expected():
    top_two = bandits.best_arm(lambda: bandits.TTUCB(5), CLOSE, runs=30, seed=0)
    elimination = bandits.best_arm(lambda rng: bandits.DPSE(5, 0.01, rng=rng), CLOSE, seed=0)
    assert [top_two.mean, elimination.mean] == pytest.approx([3.1e4, 6.9e5], rel=0.1)


def test_adap_tt_errs_within_delta():
    result = bandits.best_arm(lambda rng: bandits.AdaPTT(2, 0.5, rng=rng), TWO, runs=500, seed=0)
    assert result.error_rate.high < 0.01


@pytest.mark.parametrize("cls", [bandits.AdaPTT, bandits.DPSE])
def test_a_subclass_stops_at_the_same_step(cls):
    table = bandits.RewardTable(np.random.default_rng(0).random((6000, 2)) < [0.1, 0.9])
    quick, slow = (
        bandits.best_arm(lambda rng, c=c: c(2, 1.0, rng=rng), table, runs=3, seed=0)
        for c in (cls, type("Stepped", (cls,), {}))
    )
    assert quick.stopping_times.tolist() == slow.stopping_times.tolist()
    assert quick.recommendations.tolist() == [1, 1, 1]


def test_wrong_answers_are_counted():
    class Hasty(Constant):
        def stopped(self):
            return True

    result = bandits.best_arm(lambda rng: Hasty(int(rng.random() < 0.3)), TWO, runs=400, seed=0)
    assert result.error_rate.low < 0.3 < result.error_rate.high < 0.4


def test_a_policy_that_never_stops_meets_a_stated_cap():
    with pytest.warns(AuditWarning, match="max_steps=1,000"):
        result = bandits.best_arm(Constant, TWO, runs=10, max_steps=1000)
    assert str(result).startswith("Only 0 of 10 runs stopped within 1,000 steps")
    assert result.recommendations.tolist() == [-1] * 10
    assert (result.error_rate.high, result.mean.high, result.median.high) == (1, math.inf, math.inf)
    assert "cap on steps" in result.plot().axes[0].get_legend_handles_labels()[1]


def test_intervals_cover_without_being_idle():
    samples = np.random.default_rng(0).normal(10, 1, (1000, 30))
    for interval in (lambda x: mean_of(x, 0.1), lambda x: median_of(x, 0.1, cap=math.inf)):
        covered = np.mean([(e := interval(x)).low < 10 < e.high for x in samples])
        assert 0.87 < covered < 0.94


def test_workers_and_checkpoints_change_nothing(tmp_path):
    def run(horizon=10**5, arms=ARMS, **options):
        return bandits.regret(adap_ucb, arms, horizon=horizon, runs=8, **options)

    first = run(checkpoint=tmp_path)
    next(tmp_path.glob("*.block")).unlink()
    for again in (run(checkpoint=tmp_path), run(seed=first.seed, n_jobs=2)):
        assert again.regrets.tolist() == first.regrets.tolist()
    assert run(seed=first.seed + 1).regrets.tolist() != first.regrets.tolist()
    for change in ({"horizon": 10**6}, {"arms": bandits.BernoulliArms(MEANS[::-1])}):
        with pytest.raises(CheckpointError, match="made with another"):
            run(checkpoint=tmp_path, **change)


@pytest.mark.parametrize(
    "run",
    [
        lambda: bandits.regret(adap_ucb, ARMS, horizon=1, runs=1),
        lambda: bandits.privacy_cost(REFERENCE["DPSE"][0], ARMS, [0.1, 1], horizon=10**5, runs=5),
        lambda: bandits.best_arm(lambda rng: bandits.DPSE(2, 1.0, rng=rng), TWO, runs=5),
    ],
    ids=["regret", "cost", "best arm"],
)
def test_results_survive_saving_and_make_reports(run, tmp_path):
    result = run()
    result.save(tmp_path / "result.mia")
    loaded = mia.load(tmp_path / "result.mia")
    assert (type(loaded), str(loaded)) == (type(result), str(result))
    assert "data:image/png" in loaded.to_html()


def test_compared_results_share_their_reference_lines():
    ax = None
    for name in ("AdaPUCB", "DPSE"):
        cost = bandits.privacy_cost(REFERENCE[name][0], ARMS, [0.1, 10], horizon=10**5, runs=3)
        (ax,) = cost.plot(ax=ax).axes
    assert ax.get_legend_handles_labels()[1] == [
        "AdaPUCB",
        "asymptotic lower bound",
        "privacy raises the bound below ε = 1.1",
        "DPSE",
    ]


JOBS = {
    "regret": lambda make: bandits.regret(make, TWO, horizon=10, runs=5),
    "best arm": lambda make: bandits.best_arm(make, TWO, max_steps=10, runs=5),
    "audit": lambda make: bandits.audit_policy(make, DP(1), n_arms=2, horizon=10, rounds=200),
}


@pytest.mark.filterwarnings("ignore::mia_audit.errors.AuditWarning")
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
class TestEveryJob:
    @pytest.mark.parametrize("arm", [2, -1, np.int64(2), 0.0, None, "a", [0]])
    def test_an_arm_out_of_range(self, job, arm):
        with pytest.raises(MechanismError, match=r"Constant.select returned .* from 0 to 1"):
            job(lambda: Constant(arm))

    def test_the_same_object_twice(self, job):
        policy, pool = Constant(), itertools.cycle([Constant(), Constant()])
        with pytest.raises(InputError, match="same policy object twice"):
            job(lambda rng: policy)
        with pytest.raises(MechanismError, match="same policy object twice"):
            job(lambda rng: next(pool))

    def test_what_is_no_factory(self, job):
        with pytest.raises(InputError, match="builds a new policy"):
            job(Constant())
        with pytest.raises(InputError, match="not a policy"):
            job(lambda rng: None)
        with pytest.raises(InputError, match="Fix its other arguments"):
            job(bandits.AdaPUCB)

    def test_another_number_of_arms(self, job):
        with pytest.raises(InputError, match=r"Make the.* agree"):
            job(lambda rng: bandits.DPSE(3, 1.0))

    def test_a_crash_shows_the_users_line(self, job):
        class Crashing(Constant):
            def update(self, arm, reward):
                return {}["missing"]

        with pytest.raises(
            MechanismError, match=r'(?s)Crashing raised KeyError.*\{\}\["missing"\]'
        ):
            job(Crashing)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: bandits.RewardTable([[0, 1], [1, np.nan]]), "NaN.*position 1, 1"),
        (lambda: bandits.RewardTable([[0], [1]]), "two arms"),
        (lambda: bandits.BernoulliArms([0.5, np.nan]), "NaN"),
        (lambda: bandits.BernoulliArms([0.5, 2]), r"\[0, 1\]"),
        (lambda: bandits.LinearArms(np.eye(2), [3, 0]), r"\[-1, 1\]"),
        (lambda: bandits.LinearArms(np.eye(2), [1, 0, 0]), "2 columns"),
        (lambda: bandits.regret(Constant, MEANS, horizon=10), "BernoulliArms.means"),
        (lambda: bandits.regret(Constant, TWO, horizon=0), "horizon"),
        (lambda: bandits.best_arm(Constant, bandits.BernoulliArms([0.5, 0.5])), "tie"),
        (lambda: bandits.best_arm(adap_ucb, ARMS), "never stops"),
        (lambda: bandits.best_arm(Constant, bandits.ContextualArms([1], 2)), "no one best"),
        (lambda: bandits.privacy_cost(adap_ucb, ARMS, [1], horizon=10), "epsilon, rng"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(InputError, match=words):
        call()
