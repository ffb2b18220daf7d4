import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.datasets import load_breast_cancer, load_digits

from mia_audit import rank_canaries, theory
from mia_audit.errors import InputError
from mia_audit.populations import Gaussian
from mia_audit.scores import Covariance
from specimens.ranking_game import quality, rare_rows

SHAPES = pytest.mark.parametrize("shape", [(60, 5), (20, 14), (12, 40)], ids=str)


def correlated(rows, width):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, 2)) @ rng.normal(size=(2, width)) + rng.normal(size=(rows, width))


def naive_weights(table, rest, target, noise, count):
    """The shrinkage and the units come from the whole table, the moments from `rest`."""
    shrinkage = ledoit_wolf_shrinkage(table / table.std(axis=0))
    centred = rest - rest.mean(axis=0)
    cov = (1 - shrinkage) * centred.T @ centred / count + np.diag(
        shrinkage * table.var(axis=0) + noise**2
    )
    return np.linalg.solve(cov, target - rest.mean(axis=0))


@SHAPES
@pytest.mark.parametrize("noise", [0.0, 0.8])
@pytest.mark.parametrize("own", [True, False])
def test_matches_a_naive_implementation(shape, noise, own):
    table = correlated(*shape)
    candidates = table if own else table[:7] * 1.5 + 0.3
    ranking = rank_canaries(table, None if own else candidates, n=30, noise=noise)
    assert ranking["mahalanobis"].is_monotonic_decreasing
    for row, found in ranking.iterrows():
        target, rest = candidates[row], np.delete(table, row, 0) if own else table
        weights = naive_weights(table, rest, target, noise, len(rest))
        squared = weights @ (target - rest.mean(axis=0))
        projections = rest @ weights
        if 2 * shape[1] >= shape[0]:  # Each row is projected on weights fitted without it.
            others = [np.delete(rest, k, 0) for k in range(len(rest))]
            projections = [
                naive_weights(table, kept, target, noise, len(rest)) @ (left - kept.mean(axis=0))
                for left, kept in zip(rest, others, strict=True)
            ]
        variance = np.var(projections) + noise**2 * weights @ weights
        assert found["mahalanobis"] == pytest.approx(np.sqrt(squared))
        assert found["leakage_score"] == pytest.approx(squared**2 / variance / 30)


@pytest.mark.parametrize("load", [load_digits, load_breast_cancer])
def test_predicts_measured_leakage_on_real_data(load):
    correlation, error = quality(load().data, 40, 20_000)
    assert correlation >= 0.95
    assert error <= 0.02


@SHAPES
def test_units_do_not_matter(shape):
    table = correlated(*shape)
    rescaled = (table + 7) * np.geomspace(1e-200, 1e200, shape[1])
    pd.testing.assert_frame_equal(rank_canaries(table), rank_canaries(rescaled))


def test_stays_meaningful_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    law = Gaussian(np.zeros(400), 1.0, factors=rng.normal(size=(400, 3)))
    table = law.sample(80, rng) * rng.uniform(0.7, 1.3, (80, 1))
    ranking = rank_canaries(table, n=200)
    truth = [theory.leakage_score(law, table[row], n=200) for row in ranking.index]
    assert spearmanr(ranking["mahalanobis"], truth).statistic > 0.95
    attacks = {
        row: Covariance(np.delete(table, row, 0), table[row], n=200) for row in ranking.index
    }
    reached = [
        theory.linear_leakage_score(law, table[i], a.weights, n=200) for i, a in attacks.items()
    ]
    assert np.abs(ranking["auc"] - theory.auc(reached)).mean() < 0.03


@SHAPES
def test_departing_from_a_constant_column_is_perfect_exposure(shape):
    table = np.c_[correlated(*shape), np.full(shape[0], 0.1)]
    changed = table.copy()
    changed[1, -1] = 0.1000001
    for ranking in rank_canaries(table, changed), rank_canaries(changed):
        assert ranking.index[0] == 1
        assert ranking["perfectly_exposed"].tolist() == [True] + [False] * (shape[0] - 1)
        assert ranking.iloc[0][["advantage", "top_columns"]].tolist() == [1, f"column {shape[1]}"]
        assert not ranking.isna().any(axis=None)
    assert not rank_canaries(table, changed, noise=0.5)["perfectly_exposed"].any()


@pytest.mark.parametrize("rows", [4, 40])
def test_a_table_of_equal_rows_exposes_nobody(rows):
    assert (rank_canaries(np.ones((rows, 3)))["advantage"] == 0).all()


def test_keeps_labels_and_says_why():
    frame = pd.DataFrame(
        correlated(100, 4), columns=list("abcd"), index=[f"p{i}" for i in range(100)]
    )
    frame.loc["p42", "c"] = 30
    ranking = rank_canaries(frame)
    assert ranking.index[0] == "p42"
    assert ranking["top_columns"].iloc[0].startswith("c")


def test_subsampling_caps_the_advantage():
    assert rank_canaries(correlated(50, 5), n=1, subsample=0.1)["advantage"].max() <= 0.1


def test_the_diagonal_adversary_ignores_correlation():
    table = correlated(50, 5)
    distance = rank_canaries(table, table, covariance="diagonal").sort_index()["mahalanobis"]
    z_scores = (table - table.mean(axis=0)) / table.std(axis=0)
    np.testing.assert_allclose(distance, np.linalg.norm(z_scores, axis=1), rtol=1e-4)


@SHAPES
def test_chunks_and_memory_maps_change_nothing(shape, tmp_path, monkeypatch):
    table = correlated(*shape).astype(np.float32)
    table[:, 0], table[9, 0] = 0, 1
    np.save(tmp_path / "table.npy", table)
    expected = rank_canaries(table.astype(float), noise=np.arange(shape[1]) / 9)

    def tiny(length, other, least=1):
        return (slice(i, min(i + 3, length)) for i in range(0, length, 3))

    for module in ("_moments._reference", "_moments._shrunk", "_leakage._exposure"):
        monkeypatch.setattr(f"mia_audit.{module}.slices", tiny)
    found = rank_canaries(
        np.load(tmp_path / "table.npy", mmap_mode="r"), noise=np.arange(shape[1]) / 9
    )
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reference": np.ones((2, 3))}, "at least 3 rows"),
        ({"reference": np.ones((3, 3, 3))}, "one row per record"),
        ({"reference": np.array([[0, 1], [2, np.nan], [1, 1]])}, "row 1, column 1"),
        ({"candidates": np.ones((2, 4))}, "columns"),
        ({"candidates": np.full((1, 3), np.inf)}, "candidates holds inf"),
        ({"n": 2.5}, "n must"),
        ({"covariance": "full"}, "covariance must"),
        ({"reference": np.broadcast_to(1.0, (10**11, 2))}, "GB of memory"),
        ({"reference": np.broadcast_to(1.0, (10**6, 10**6))}, "GB of memory"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        rank_canaries(**{"reference": correlated(10, 3), **arguments})


def test_rare_rows_are_predicted_at_finite_n():
    ranked, limit, measured = rare_rows(load_digits().data, 100, 10_000).T
    assert np.abs(ranked - measured).max() < 0.025
    assert np.abs(limit - measured).max() > 0.15


@pytest.mark.parametrize("own", [True, False])
def test_a_long_table_marks_the_doubtful_rows_that_it_leaves(own):
    rows = 30_000
    table = np.c_[np.arange(rows) < 150, np.random.default_rng(0).normal(size=rows)]
    ranking = rank_canaries(table, None if own else table[:5000], n=50)
    rare = ranking[ranking.index < 150]
    assert set(rare["law"]) == {"finite"}
    # The target is spotted whenever none of the other 50 records is of its kind.
    assert rare["advantage"].to_numpy() == pytest.approx((1 - 149 / rows) ** 50, abs=0.01)
    left = ranking[ranking["law"] != "finite"]
    np.testing.assert_allclose(left["advantage"], theory.advantage(left["leakage_score"]))
    assert "doubtful" in set(left["law"])


def test_a_normal_table_keeps_the_limit():
    assert set(rank_canaries(correlated(6000, 5), n=100)["law"]) == {"normal"}
