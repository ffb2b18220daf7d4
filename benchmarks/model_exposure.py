"""Coverage: `models.exposure` is repeated 50 times with its defaults and new seeds, and each 95%
interval is held against the mean of the other 49 runs, whose models are all fresh. Time is CPU
time, and a model's predictions count as part of its fit. Memory is the whole process's peak, for
logistic regression on 20 columns.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeRegressor

from benchmarks._measure import Figure, in_fresh_process
from mia_audit import models

TITLE = "Intervals and cost of a model's exposure"
_REPEATS = 50


def _coverage(name: str, model: Any, load: Any) -> Figure:
    X, y = load(return_X_y=True)
    runs = [models.exposure(model, scale(X), y, seed=seed) for seed in range(_REPEATS)]
    shares = []
    for found in zip(
        *((r.auc, r.power(0.01), r.power(0.001), r.top_auc) for r in runs), strict=True
    ):
        fresh = (sum(found) - np.array(found)) / (_REPEATS - 1)
        shares.append(np.mean([x.low <= v <= x.high for x, v in zip(found, fresh, strict=True)]))
    return Figure(
        f"{name}: coverage of the AUC, the power at 1% and 0.1%, and the top 20's AUC",
        ", ".join(f"{share:.0%}" for share in shares),
        "≥ 90%",
        min(shares) >= 0.9,
    )


def _overhead(references: int) -> Figure:
    X, y = datasets.load_digits(return_X_y=True)
    fitting = []

    def forest(rows: np.ndarray, labels: np.ndarray) -> Any:
        start = time.process_time()
        said = RandomForestClassifier(50).fit(rows, labels).predict_proba(X)
        fitting.append(time.process_time() - start)
        return lambda _: said

    start = time.process_time()
    str(models.exposure(forest, X, y, references=references, seed=0))
    whole = time.process_time() - start
    share = 1 - sum(fitting) / whole
    what = f"Time beyond the fits, for a forest on digits with {references} references"
    return Figure(what, f"{share:.0%} of {whole:.1f} s", "≤ 20%", share <= 0.2)


def _large() -> float:
    X, y = datasets.make_classification(100_000, 20, random_state=0)
    start = time.process_time()
    models.exposure(LogisticRegression(), X, y, seed=0).to_html()
    return time.process_time() - start


def run() -> Iterator[Figure]:
    yield _coverage("Logistic, breast cancer", LogisticRegression(), datasets.load_breast_cancer)
    tree = DecisionTreeRegressor(min_samples_leaf=5)
    yield _coverage("Regression tree, diabetes", tree, datasets.load_diabetes)
    yield _overhead(16)
    yield _overhead(64)
    taken, gb = in_fresh_process(_large)
    what = "100,000 rows with 16 references, and the report"
    yield Figure(what, f"{gb:.2f} GB, {taken:.0f} s", "≤ 1 GB", gb <= 1)
