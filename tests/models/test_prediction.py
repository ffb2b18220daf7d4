import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, scale
from sklearn.tree import DecisionTreeRegressor

import mia_audit as mia
from mia_audit import models
from mia_audit.errors import AuditWarning, InputError, MechanismError
from mia_audit.models._influence._laws import Normals
from mia_audit.models._influence._newton import minimise
from mia_audit.models._influence._problem import problem_of
from specimens.model_game import RefittingGame, spread_over

pytestmark = pytest.mark.filterwarnings("ignore:The table's .* rows stand for")

X, Y = load_diabetes(return_X_y=True)
X = scale(X)
WINE, GRAPE = load_wine(return_X_y=True)
WINE = scale(WINE)
EXACT = {"tol": 1e-10, "max_iter": 5000}
STRONG = {"alpha": 10.0} if hasattr(LogisticRegression(), "alpha") else {"C": 0.1}


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (LinearRegression(fit_intercept=False), Y),
        (make_pipeline(MinMaxScaler(), Ridge(3)), Y),
        (PoissonRegressor(alpha=2, **EXACT), Y),
        (LogisticRegression(C=0.1, **EXACT), Y > 140),
        (LogisticRegression(**STRONG, **EXACT), Y > 100),
        (LogisticRegression(C=0.01, solver="liblinear", **EXACT), Y > 200),
        (make_pipeline(StandardScaler(), LogisticRegression(C=0.1, **EXACT)), Y // 100),
    ],
)
def test_our_objective_is_scikit_learns(estimator, y):
    problem = problem_of(estimator, X * 2 + 1, y, None)
    theirs = problem.release(
        clone(estimator).fit(problem.X, problem.y), 0, np.random.default_rng(0)
    )
    assert np.allclose(minimise(problem, np.ones(len(y))).theta, theirs, atol=1e-3)


@pytest.mark.parametrize(
    ("estimator", "game", "n", "noise"),
    [
        (LinearRegression(), ("squares", 0, X, Y), 100, 0),
        (Ridge(), ("squares", 1, X, Y), 40, 0),
        (Ridge(), ("squares", 1, X, Y), 40, 10),
        (Ridge(), ("squares", 1, np.c_[X, np.arange(442) < 4], Y), 100, 0),  # A rare column.
        (LogisticRegression(), ("logistic", 1, X, (Y > 140).astype(int)), 60, 0.2),
        (LogisticRegression(), ("logistic", 1, WINE, GRAPE), 100, 0),
    ],
)
def test_the_prediction_matches_the_real_game(estimator, game, n, noise):
    ranking = models.rank_canaries(estimator, *game[2:], n=n, noise=noise, seed=0)
    predicted = spread_over(ranking, 8)["advantage"]
    played = RefittingGame(*game, n=n, samples=1200, noise=noise)
    errors = np.abs(predicted - [played.advantage(row) for row in predicted.index])
    assert errors.mean() < 0.035
    assert errors.max() < 0.08 or game[0] == "logistic"


def test_equal_variances_give_the_means_curves():
    laws = Normals(np.array([0.0, 0.5, 3.0]), np.ones(3))
    advantage, power, auc = laws.figures()
    assert np.allclose(advantage, mia.theory.advantage(laws.shift**2), atol=1e-3)
    assert np.allclose(power, mia.theory.power(laws.shift**2), atol=2e-3)
    assert np.allclose(auc, mia.theory.auc(laws.shift**2), atol=1e-3)


def test_a_narrower_law_is_told_by_its_spread():
    edge = np.sqrt(2 * np.log(4) / 15)  # Where N(0, 1) and N(0, 1/16) cross.
    expected = 2 * (stats.norm.cdf(4 * edge) - special.ndtr(edge))
    assert Normals(np.zeros(1), np.array([0.25])).figures()[0] == pytest.approx(expected, abs=1e-3)


def test_a_ranking_has_the_means_columns_and_names_the_reason():
    frame = pd.DataFrame(X, [f"p{i}" for i in range(len(X))]).add_prefix("x")
    frame["town"] = ["north", "south"] * 220 + ["north", "island"]
    frame.loc["p5", "x3"] = 12
    ranking = models.rank_canaries(LinearRegression(), frame, Y, n=200)
    assert list(ranking.columns) == list(mia.rank_canaries(frame).columns)
    assert list(ranking.index[:2]) == ["p441", "p5"]
    assert list(ranking["perfectly_exposed"][:2]) == [True, False]
    assert [text.split(",")[0] for text in ranking["top_columns"][:2]] == ["town", "x3"]
    assert ranking["advantage"].is_monotonic_decreasing
    assert list(ranking["law"][:2]) == ["finite", "normal"]
    noisy = models.rank_canaries(LinearRegression(), frame, Y, n=200, noise=1000)
    assert noisy["advantage"].max() < 0.1


def test_least_squares_ignores_units_and_repeated_columns():
    wild = np.column_stack([X * np.geomspace(1e-3, 1e4, 10) + 50, X[:, 0], np.ones(len(X))])
    plain, other = (
        models.rank_canaries(LinearRegression(), table, y, n=100)["advantage"].sort_index()
        for table, y in [(X, Y), (wild, Y * 1e-6)]
    )
    assert np.allclose(plain, other, atol=1e-3)


def test_it_warns_where_it_is_known_to_fail():
    cancer, malignant = load_breast_cancer(return_X_y=True)
    with pytest.warns(AuditWarning, match="nearly separated"):
        models.rank_canaries(LogisticRegression(C=100), scale(cancer), malignant, n=200, seed=0)
    gentle = models.rank_canaries(LogisticRegression(), scale(cancer), malignant, n=200, seed=0)
    assert gentle.attrs["notes"] == []
    with pytest.warns(AuditWarning, match="as many free parameters"):
        models.rank_canaries(LinearRegression(), X, Y, n=8)
    with pytest.warns(AuditWarning, match="100 rows stand for"):
        models.rank_canaries(Ridge(), X[:100], Y[:100])
    with pytest.warns(AuditWarning, match="n far above"):
        models.rank_canaries(LogisticRegression(), X, Y > 140, n=5000)


@pytest.mark.parametrize(
    "estimator",
    [
        DecisionTreeRegressor(),
        Lasso(),
        Ridge(positive=True),
        LogisticRegression(l1_ratio=1),
        LogisticRegression(class_weight="balanced"),
        make_pipeline(PCA(2), Ridge()),
        lambda X, y: None,
    ],
)
def test_other_estimators_are_sent_to_exposure(estimator):
    with pytest.raises(InputError, match=r"models\.exposure"):
        models.rank_canaries(estimator, X, Y)


@pytest.mark.parametrize("noise", [0, 30])
def test_refitting_the_users_estimator_bears_out_the_prediction(noise, tmp_path):
    ranking = models.rank_canaries(Ridge(), X, Y, n=40, noise=noise)
    row = ranking.index[0]
    curves = models.leakage_curves(Ridge(), X, Y, row, n=40, noise=noise, rounds=800, seed=0)
    assert isinstance(curves, mia.LeakageCurves)
    assert curves.predicted_advantage == pytest.approx(ranking["advantage"].iloc[0])
    measured = curves.empirical_advantage
    assert measured.low < curves.predicted_advantage < measured.high
    assert len(curves.scores) == 800
    curves.save(tmp_path / "curves")
    assert mia.load(tmp_path / "curves").to_html() == curves.to_html()
    assert "Ridge" in str(curves)


def test_a_classifiers_game_resumes_from_its_checkpoint(tmp_path):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    options = {"n": 60, "rounds": 600, "checkpoint": tmp_path}
    first, again = (
        models.leakage_curves(pipeline, WINE * 7 + 3, GRAPE, 68, seed=seed, **options)
        for seed in (0, None)
    )
    assert again.scores == first.scores
    assert first.empirical_advantage == pytest.approx(first.predicted_advantage, abs=0.1)


def test_a_bad_game_is_named():
    with pytest.raises(InputError, match="position among 442"):
        models.leakage_curves(Ridge(), X, Y, 442, n=50)
    with pytest.raises(MechanismError, match="raise n"):
        models.leakage_curves(LogisticRegression(), X, Y > 330, 0, n=10, seed=0)
