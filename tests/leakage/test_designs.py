import numpy as np
import pandas as pd
import pytest

from mia_audit import leakage_curves, rank_canaries
from mia_audit.errors import InputError
from specimens.design_game import DESIGNS, first_row

ROW = np.arange(120)
RELEASES = {
    "groups": [ROW % 7],
    "one subset": [ROW < 30],
    "running": [ROW < 20, ROW < 50, ROW < 120],
    "margins": [ROW % 4, ROW // 50],
    "overlapping": [ROW < 60, (ROW > 40) & (ROW < 100)],
    "many running": [end > ROW for end in range(4, 121, 4)],
}


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=list("abc"), index=ROW + 1000)
    return frame.assign(town=np.where(ROW < 10, "Bern", "Oslo"), sex=ROW % 2)


def by_row(*arguments, **options):
    return rank_canaries(*arguments, **options).sort_index()


def weights_of(releases):
    masks = np.vstack([r if r.dtype == bool else np.unique(r)[:, None] == r for r in releases])
    return masks / masks.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("name", RELEASES)
@pytest.mark.parametrize("noise", [0.0, 1.5])
def test_the_score_is_that_of_the_release_as_one_normal_vector(name, noise):
    rng, means = np.random.default_rng(0), weights_of(RELEASES[name])
    table = rng.normal(size=(120, 1)) + 5 * (means > 0).T @ rng.normal(size=(len(means), 1))
    ranking = rank_canaries(table, releases=RELEASES[name], noise=noise)
    assert ranking["leakage_score"].is_monotonic_decreasing
    np.testing.assert_allclose(
        ranking["leverage"].sort_index(), np.diag(np.linalg.pinv(means) @ means), atol=1e-9
    )
    model = np.c_[np.ones(120), means.T]
    freedom = 120 - np.linalg.matrix_rank(model)
    # One column is shrunk all the way, to its residual variance with every row in.
    variance = np.var(table[:, 0] - model @ np.linalg.lstsq(model, table[:, 0], rcond=None)[0])
    for row in range(0, 120, 13):
        rest = np.delete(model, row, 0), np.delete(table[:, 0], row)
        fit = np.linalg.lstsq(*rest, rcond=None)[0]
        left_out = np.sum((rest[1] - rest[0] @ fit) ** 2) / freedom
        found = ranking.loc[row, "leakage_score"]
        shift = means[:, row] * (table[row, 0] - model[row] @ fit)
        ends = [
            shift @ np.linalg.pinv(c * means @ means.T + np.diag(noise**2 * means.max(1))) @ shift
            for c in (variance, left_out)
        ]
        assert 0.985 * min(ends) - 1e-12 <= found <= 1.015 * max(ends) + 1e-12


@pytest.mark.parametrize("name", ["Groups of 30, 170 and 400", "Everyone, and all but 40"])
def test_predictions_match_a_literal_game(name):
    for predicted, measured in first_row(DESIGNS[name], [0.0, 0.5], 3000):
        assert predicted == pytest.approx(measured, abs=0.04)


@pytest.mark.parametrize("width", [3, 100])
@pytest.mark.parametrize("noise", [0.0, 0.7])
def test_one_group_is_one_mean(width, noise):
    table = np.random.default_rng(0).exponential(size=(120, width))
    expected = by_row(table, n=15, noise=noise)
    for options in ({"by": np.zeros(120)}, {"releases": [ROW >= 0]}):
        found = by_row(table, n=15, noise=noise, **options)
        pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-3)


@pytest.mark.parametrize("width", [3, 300])
def test_groups_may_have_any_means(width):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(120, width))
    plain = by_row(table, by=ROW % 6)
    moved = by_row(table + 50 * rng.normal(size=(6, width))[ROW % 6], by=ROW % 6)
    np.testing.assert_allclose(moved["leakage_score"], plain["leakage_score"], rtol=1e-5)
    assert plain["leakage_score"].mean() == pytest.approx(width / 20, rel=0.2)


@pytest.mark.filterwarnings("ignore::mia_audit.errors.AuditWarning")
def test_a_group_with_its_own_spread_is_its_own_population():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(500, 2)) * np.where(np.arange(500) < 60, 0.1, 1)[:, None]
    table[0] = 0.5
    found = by_row(table, by=np.arange(500) < 60).loc[0]
    measured = leakage_curves(table[1:60], table[0], n=60, seed=0).empirical_advantage
    assert found["advantage"] == pytest.approx(measured, abs=0.04)
    assert found["law"] == "finite"


def test_a_row_that_the_means_single_out_is_perfectly_exposed(people):
    table = people[list("abc")]
    for options in ({"by": ROW == 5}, {"releases": {"all": ROW >= 0, "rest": ROW != 5}}):
        ranking = rank_canaries(table, **options)
        assert ranking.index[ranking["perfectly_exposed"]].tolist() == [1005]
        assert ranking.iloc[0][["leverage", "advantage"]].tolist() == [1, 1]
        noisy = rank_canaries(table, noise=3.0, **options)
        assert 0 < noisy.loc[1005, "advantage"] < 0.5
        assert not noisy.isna().any(axis=None)
    assert set(ranking["through"].iloc[0].split(", ")) == {"all", "rest"}
    assert rank_canaries(table, by=ROW)["perfectly_exposed"].all()


def test_differing_in_a_column_that_is_constant_within_groups(people):
    people["tax"] = np.where(people["town"] == "Bern", 0.1, 0.7)
    assert not rank_canaries(people, by="town")["perfectly_exposed"].any()
    people.loc[1003, "tax"] = 0.7
    ranking = rank_canaries(people, by="town")
    assert ranking.query("perfectly_exposed")["top_columns"].to_dict() == {1003: "tax"}


def test_rows_outside_every_mean_leak_nothing(people):
    people.loc[1100, "sex"] = 9
    ranking = by_row(people.assign(lone=ROW == 100), releases=[ROW < 30])
    assert (ranking["advantage"].iloc[:30] > 0).all()
    assert (ranking[["advantage", "leverage"]].iloc[30:] == 0).all(axis=None)
    assert set(ranking["through"].iloc[30:]) == {""}


def test_it_says_through_which_release(people):
    ranking = by_row(people, releases=["sex", "town"])
    assert set(ranking["through"].iloc[:10]) == {"town"}
    assert "Bern" not in ranking.to_csv()


def test_groupings_are_as_in_pandas(people):
    features = people[list("abc")]
    expected = by_row(people, by=["town", "sex"])
    assert set(expected["leverage"].round(9)) == {round(1 / 5, 9), round(1 / 55, 9)}
    assert "town" not in " ".join(expected["top_columns"])
    crossed = people["town"] + people["sex"].astype(str)
    for found in (
        by_row(features, by=crossed[::-1]),
        by_row(features, by=crossed.tolist()),
        by_row(features, by=crossed.to_dict()),
        by_row(people, by=[people["town"], people["sex"]]),
        by_row(people.set_index("town", append=True), by=["town", "sex"]),
        by_row(features.to_numpy(), by=crossed.set_axis(ROW[::-1])),
        by_row(np.c_[features, ROW < 10, ROW % 2], by=[3, 4]),
    ):
        np.testing.assert_allclose(found["leakage_score"], expected["leakage_score"])


def test_a_missing_group_is_kept_and_reported(people):
    people.loc[[1020, 1021], "town"] = None
    ranking = rank_canaries(people, by="town")
    assert ranking.loc[1020, "leverage"] == 0.5
    assert "missing are a group of their own" in " ".join(ranking.attrs["decisions"])


def test_n_scales_the_groups(people):
    full, half = by_row(people, by="town"), by_row(people, by="town", n=60)
    np.testing.assert_allclose(half["leakage_score"], 2 * full["leakage_score"])


def test_candidates_join_their_groups(people):
    ranking = by_row(people.iloc[2:-2], people.iloc[[0, -1]], by="town")
    assert ranking["leverage"].tolist() == pytest.approx([1 / 8, 1 / 108])
    with pytest.raises(InputError, match="group Rome of by, which is empty"):
        rank_canaries(people, people.iloc[:1].assign(town="Rome"), by="town")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "twon"}, "'twon', which is no column.*town"),
        ({"releases": ["sex", ["town", "age"]]}, r"releases\[1\] names 'age'"),
        ({"releases": [ROW < 5, ROW < 0]}, r"releases\[1\] is an empty group"),
        ({"releases": [ROW[:7] < 5]}, r"releases\[0\] has 7 entries.*120 rows"),
        ({"releases": [[True, False]]}, r"releases\[0\] has 2 entries"),
        ({"by": pd.Categorical(["x"] * 120, ["x", "y"])}, "empty group.*y"),
        ({"by": pd.Series(ROW)}, "index differs"),
        ({"releases": []}, "releases is empty"),
        ({"releases": "town"}, "must be a list"),
        ({"by": ["a", "b", "c", "town", "sex"]}, "none is left"),
        ({"by": ROW % 2, "candidates": np.ones((1, 5))}, "which groups the candidates"),
    ],
)
def test_bad_designs(people, options, message):
    with pytest.raises(InputError, match=message):
        rank_canaries(people, **options)


def test_too_many_overlapping_means_are_refused():
    rows = np.arange(10_000)
    with pytest.raises(InputError, match="limit is 4,000"):
        rank_canaries(rows[:, None] ** 0.5, releases=[rows // 2, rows % 2])
