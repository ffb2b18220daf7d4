"""`models.rank_canaries` against the real game. Each setting has 24 targets, spaced over the
ranking on a log scale, and about 2,000 refits with and without each for regression and 1,000 for
classifiers. Measured is the better of the linear attack and a two-sided test on the model's output,
with cross-fitted thresholds; its own error is about 0.01. A row gives the mean and the worst error
of the predicted advantage, and the rank correlation. In brackets are n and the parameters. Columns
are standardised. Times are CPU seconds, and that of the refits is scaled up from 100 of them.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import spearmanr
from sklearn import datasets
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.preprocessing import scale

from benchmarks._measure import Figure
from mia_audit import models
from specimens.model_game import RefittingGame, spread_over

TITLE = "Predicting a model's leakage"


def _table(load: Any) -> tuple[np.ndarray, np.ndarray]:
    X, y = load(return_X_y=True)
    return scale(X), y


def _settings() -> Iterator[tuple[str, Any, np.ndarray, np.ndarray, int, float]]:
    rng = np.random.default_rng(0)
    normal, heavy = rng.normal(size=(2000, 19)), rng.standard_t(3, size=(2000, 19))
    slope = rng.normal(size=19) / 4
    plain, wild = normal @ slope + rng.normal(size=2000), heavy @ slope + rng.standard_t(3, 2000)
    diabetes, cancer = _table(datasets.load_diabetes), _table(datasets.load_breast_cancer)
    digits, digit = _table(datasets.load_digits)
    yield "Least squares, normal", LinearRegression(), normal, plain, 500, 0
    yield "Least squares, normal", LinearRegression(), normal, plain, 40, 0
    yield "Least squares, heavy tails", LinearRegression(), heavy, wild, 200, 0
    yield "Least squares, diabetes", LinearRegression(), *diabetes, 200, 0
    yield "Ridge, digits", Ridge(10), digits, digit.astype(float), 300, 0
    yield "Ridge, diabetes", Ridge(1), *diabetes, 40, 0
    yield "Ridge, diabetes, noise 5", Ridge(1), *diabetes, 40, 5
    yield "Ridge, heavy tails", Ridge(5), heavy, wild, 60, 0
    counts = rng.poisson(np.exp(1 + normal @ slope / 2))
    yield "Poisson, normal", PoissonRegressor(alpha=0.01), normal, counts, 200, 0
    yield "Logistic, normal", LogisticRegression(), normal, (plain > 0).astype(int), 500, 0
    yield "Breast cancer, C = 0.01", LogisticRegression(C=0.01), *cancer, 200, 0
    yield "Breast cancer, C = 1", LogisticRegression(), *cancer, 200, 0
    yield "Breast cancer, C = 1, noise 0.2", LogisticRegression(), *cancer, 200, 0.2
    yield "Breast cancer, C = 100", LogisticRegression(C=100), *cancer, 200, 0
    yield "Digits' parity", LogisticRegression(C=0.1), digits, digit % 2, 300, 0
    yield "Wine, three classes", LogisticRegression(), *_table(datasets.load_wine), 100, 0


def _accuracy(name: str, model: Any, X: np.ndarray, y: np.ndarray, n: int, noise: float) -> Figure:
    with warnings.catch_warnings(action="ignore"):
        ranking = models.rank_canaries(model, X, y, n=n, noise=noise, seed=0)
    classifier = isinstance(model, LogisticRegression)
    if classifier:
        kind, strength = "logistic", 1 / model.C
    elif isinstance(model, PoissonRegressor):
        kind, strength = "poisson", n * model.alpha
    else:
        kind, strength = "squares", getattr(model, "alpha", 0)
    samples = int((1000 if classifier else 2000) * np.exp(n / len(y)))
    game = RefittingGame(kind, strength, X, y, n=n, samples=samples, noise=noise)
    predicted = spread_over(ranking, 24)["advantage"]
    measured = np.array([game.advantage(row) for row in predicted.index])
    errors, rho = np.abs(predicted.to_numpy() - measured), spearmanr(predicted, measured)[0]
    what = f"{name} ({n}, {len(game.penalty)})"
    found = f"{errors.mean():.3f} / {errors.max():.2f} / {rho:.2f}"
    if any("separated" in note for note in ranking.attrs["notes"]):
        return Figure(what, f"{found}; warns of separation")
    if classifier:
        return Figure(what, found, "≤ 0.035 / any / ≥ 0.95", errors.mean() <= 0.035 and rho >= 0.95)
    met = errors.mean() <= 0.02 and errors.max() <= 0.08 and rho >= 0.95
    return Figure(what, found, "≤ 0.02 / ≤ 0.08 / ≥ 0.95", met)


def _speed(name: str, model: Any, X: np.ndarray, y: np.ndarray, n: int) -> Figure:
    start = time.process_time()
    models.rank_canaries(model, X, y, n=n, seed=0)
    ours, start = time.process_time() - start, time.process_time()
    for rows in np.random.default_rng(0).integers(len(y), size=(100, n)):
        model.fit(X[rows], y[rows])
    refits = (time.process_time() - start) * 10 * len(y)
    return Figure(
        f"Ranking all of digits, {name} (n = {n}), beside 1,000 refits a row",
        f"{refits / ours:,.0f} times faster ({ours:.2f} against {refits:,.0f} s)",
        "≥ 1,000",
        refits >= 1000 * ours,
    )


def run() -> Iterator[Figure]:
    X, y = _table(datasets.load_digits)
    yield _speed("ridge", Ridge(10), X, y, 300)
    yield _speed("parity", LogisticRegression(C=0.1), X, y % 2, 300)
    for n in (300, len(y)):
        yield _speed("ten classes", LogisticRegression(C=0.1), X, y, n)
    for setting in _settings():
        yield _accuracy(*setting)
