import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mia_audit as mia
from mia_audit.errors import CheckpointError, DependentRoundsError, InputError, MechanismError
from mia_audit.populations import Bernoulli, Gaussian

P = np.random.default_rng(0).uniform(0.25, 0.75, 100)
EASY = 1.0 * (P <= 0.5)
pytestmark = pytest.mark.filterwarnings("ignore::mia_audit.errors.AuditWarning")


def sweep(over=None, **options):
    options = {"n": 50, "rounds": 400, "seed": 0} | options
    return mia.leakage_sweep(Bernoulli(P), EASY, over=over, **options)


def follows(table):
    return table["finite_advantage"].between(table["low"] - 0.02, table["high"] + 0.02)


def noisy_mean(data, rng, noise):
    return data.mean(axis=0) + rng.normal(size=data.shape[1]) * noise / np.sqrt(len(data))


def test_the_default_sweep_moves_and_follows_the_prediction(tmp_path):
    found = sweep(rounds=4000)
    table = found.table
    assert list(table.columns) == [
        *("over", "value", "leakage_score", "empirical_advantage", "low", "high"),
        *("predicted_advantage", "finite_advantage"),
    ]
    by_key = table.groupby("over", sort=False)["empirical_advantage"]
    assert list(by_key.groups) == ["n", "noise", "subsample", "target"]
    assert (by_key.max() - by_key.min() > 0.4).all()
    assert follows(table).all()
    start = {("n", 50), ("noise", 0), ("subsample", 1), ("target", 1)}
    assert start <= set(zip(table["over"], table["value"], strict=True))
    found.save(tmp_path / "sweep.mia")
    assert mia.load(tmp_path / "sweep.mia").to_html() == found.to_html()


def test_each_key_varies_from_the_given_setting():
    table = sweep({"n": [200, 20], "noise": [0, 2]}, noise=0.5, subsample=0.5).table
    for row, (n, noise) in enumerate([(200, 0.5), (20, 0.5), (50, 0), (50, 2)]):
        m = mia.theory.leakage_score(Bernoulli(P), EASY, n=n, noise=noise, subsample=0.5)
        assert table["leakage_score"][row] == pytest.approx(m)
    assert table["value"].tolist() == [200, 20, 0, 2]


def test_targets_are_records_names_or_multiples():
    named = sweep({"target": {"easy": EASY, "$hard$": 1 - EASY}})
    assert named.table["value"].tolist() == ["easy", "$hard$"]
    assert "<img" in named.to_html()
    for targets in ([EASY, 1 - EASY], pd.DataFrame([EASY, 1 - EASY])):
        table = sweep({"target": targets}).table
        assert table["empirical_advantage"].equals(named.table["empirical_advantage"])
    half, whole = sweep({"target": [0.5, 1]}).table["leakage_score"]
    assert whole == pytest.approx(4 * half)


def test_it_says_where_the_limit_begins_to_hold():
    over = {"n": [30, 100, 3000, 10_000]}
    found = mia.leakage_sweep(Bernoulli([0.005]), [1], n=100, over=over, seed=0)
    assert follows(found.table).all()
    assert "from n = 3,000 on" in " ".join(str(found).split())


@pytest.mark.parametrize("target", [[0, 0.1], [0, 0.2]], ids=["typical", "perfectly exposed"])
def test_extreme_targets_have_default_ranges(target):
    law = Gaussian([0, 0.1], [1, 0])
    found = mia.leakage_sweep(law, target, n=20, rounds=400, seed=0)
    assert not found.table.isna().any(axis=None)
    assert "<img" in found.to_html()


def test_a_mechanism_is_given_the_swept_noise():
    found = sweep({"noise": [0, 1]}, mechanism=noisy_mean, rounds=2000)
    assert follows(found.table).all()
    assert not found.notes


def test_a_mechanism_that_skimps_on_noise_is_noticed():
    found = sweep({"noise": [0, 2]}, mechanism=lambda data, noise: data.mean(axis=0), rounds=1000)
    assert follows(found.table).tolist() == [True, False]
    assert "leaks more" in found.notes[0]


def test_a_mechanism_is_swept_only_over_what_can_change_it():
    sizes = set()

    def mean(data):
        sizes.add(len(data))
        return data.mean(axis=0)

    table = sweep(mechanism=mean, rounds=40).table
    assert set(table["over"]) == {"n", "target"}
    assert sizes == set(table.query("over == 'n'")["value"])
    with pytest.raises(InputError, match="mean has no `noise` parameter"):
        sweep({"noise": [0, 1]}, mechanism=mean)


@pytest.mark.parametrize(
    ("mechanism", "error", "message"),
    [
        (lambda data: data.mean(), MechanismError, "must return 100 number"),
        (lambda data: {"a": 1}, MechanismError, "must return 100 number"),
        (lambda data: np.full(100, np.nan), MechanismError, "NaN"),
        (lambda data: 1 / 0, MechanismError, "ZeroDivisionError"),
        ("mean", InputError, "callable"),
    ],
)
def test_unusable_mechanisms(mechanism, error, message):
    with pytest.raises(error, match=message):
        sweep({"n": [10]}, mechanism=mechanism)
    with pytest.raises(error, match=message):
        mia.leakage_curves(Bernoulli(P), EASY, n=10, mechanism=mechanism)


def test_dependent_rounds_are_refused():
    drift = iter(range(10**6))
    with pytest.raises(DependentRoundsError):
        sweep({"n": [10]}, mechanism=lambda data: EASY * next(drift), rounds=4000)


def test_workers_and_checkpoints_change_nothing(tmp_path):
    over = {"n": [20, 40], "noise": [1.0]}
    expected = sweep(over, checkpoint=tmp_path).table
    min(tmp_path.glob("*.block")).unlink()
    assert sweep(over, checkpoint=tmp_path, seed=None).table.equals(expected)
    assert sweep(over, n_jobs=2).table.equals(expected)
    for other in ({"n": [20, 41], "noise": [1.0]}, {"n": [20, 40], "noise": [1.5]}):
        with pytest.raises(CheckpointError):
            sweep(other, checkpoint=tmp_path)
    with pytest.raises(CheckpointError):
        mia.leakage_sweep(Bernoulli(1 - P), EASY, n=50, over=over, rounds=400, checkpoint=tmp_path)


def test_one_panel_can_go_on_given_axes():
    found, ax = sweep({"n": [20, 40], "noise": [0, 1]}), Figure().add_subplot()
    assert len(found.plot().axes) == 2
    assert found.plot("noise", ax=ax) is ax.figure
    assert ax.get_xlabel() == "noise γ"
    with pytest.raises(InputError, match="against"):
        found.plot("target")


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ({}, "at least one"),
        ({"sigma": [1]}, "sigma"),
        ({"n": 5}, "list of values"),
        ({"n": []}, "needs 1 to"),
        ({"n": [2.5]}, r"over\['n'\]"),
        ({"noise": [-1]}, r"over\['noise'\]"),
        ({"subsample": [0.001]}, "leaves no record"),
        ({"target": [[1, 0]]}, "one record of 100"),
        ({"target": EASY}, "looks like one record"),
    ],
)
def test_bad_ranges(over, message):
    with pytest.raises(InputError, match=message):
        sweep(over)
