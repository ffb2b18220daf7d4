"""Rank records by how much a released regression would expose them."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mia_audit._core import _checks
from mia_audit._core._hints import DataFrame
from mia_audit._core._progress import Progress
from mia_audit._leakage._predictions import LAWS
from mia_audit._leakage._ranking import predicted_columns
from mia_audit.errors import AuditWarning
from mia_audit.models._influence._formula import Influence
from mia_audit.models._influence._predict import Prediction, predict
from mia_audit.models._influence._problem import Problem, problem_of

_TOP_COLUMNS = 3
_MOST_EXPLAINED = 1000


def rank_canaries(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    n: int | None = None,
    noise: float = 0.0,
    seed: int | None = None,
    progress: bool | None = None,
) -> DataFrame:
    """Predict which records a model's coefficients give away, without playing the game.

    Parameters
    ----------
    estimator : LinearRegression, Ridge, LogisticRegression or PoissonRegressor
        Alone, or at the end of a pipeline of scalers.
    X, y : array or DataFrame, and array
        The population. A DataFrame is encoded as docs/tables.md says.
    n : int, optional
        The number of records that the model is fitted on; by default as many as the table has.
    noise : float
        The deviation of normal noise on each released coefficient and intercept.
    seed : int, optional
        For the refits that classifiers and rare columns need. By default the answer repeats.

    Returns
    -------
    DataFrame
        The columns of `mia_audit.rank_canaries`, most exposed first. `mahalanobis` is that of the
        record's influence on the fit, and `leakage_score` is the m at which a mean would give the
        same advantage. ``attrs["notes"]`` repeats any warnings.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.random.default_rng(0).normal(size=(500, 4))
    >>> y = X.sum(axis=1) + np.random.default_rng(1).normal(size=500)
    >>> y[7] += 10
    >>> rank_canaries(Ridge(), X, y, n=100).index[0].item()
    7
    """
    noise, seed = _checks.number("noise", noise, at_least=0), _checks.seed_or_fresh(seed or 0)
    problem = problem_of(estimator, X, y, n)
    with Progress("ranking", 1.0, progress) as bar:
        found = predict(Influence(problem), np.arange(len(problem.y)), [noise], seed, bar.advance)
    for doubt in found.doubts:
        warnings.warn(doubt, AuditWarning, stacklevel=2)
    lone = lone_columns(problem.X) if noise == 0 else np.full(len(problem.y), -1)
    exposed = lone >= 0
    figures = np.where(exposed, 1.0, found.figures)
    curves = dict(zip(("advantage", "power", "auc"), figures, strict=True))
    squared = np.where(exposed, np.inf, problem.n * found.first_order)
    order = np.lexsort((-squared, -curves["advantage"]))
    reasons = np.full(len(order), "", dtype=object)
    for row in order[:_MOST_EXPLAINED]:
        chosen = [lone[row]] if exposed[row] else _top_columns(problem, found, row)
        reasons[row] = ", ".join(dict.fromkeys(problem.columns[j] for j in chosen))
    columns = predicted_columns(squared, equivalent_score(curves["advantage"]), 1.0) | curves
    words = {"top_columns": pd.Categorical(reasons), "law": pd.Categorical(found.law, LAWS)}
    ranking = pd.DataFrame({**columns, "perfectly_exposed": exposed, **words}, problem.index)
    ranking = ranking.iloc[order]
    ranking.attrs = {"n": problem.n, "subsample": 1.0, "noise": noise, "seed": seed}
    ranking.attrs |= {"decisions": list(problem.decisions), "notes": list(found.doubts)}
    return ranking


def equivalent_score(advantage: np.ndarray) -> np.ndarray:
    """The leakage score at which a released mean gives this advantage."""
    return 8 * special.erfinv(advantage) ** 2


def lone_columns(X: np.ndarray) -> np.ndarray:
    """Per row, a column that is constant without it, or -1. Its coefficient gives the row away."""
    differs = np.median(X[:3], axis=0) != X
    columns = np.flatnonzero(differs.sum(0) == 1)
    lone = np.full(len(X), -1)
    lone[differs[:, columns].argmax(0)] = columns
    return lone


def _top_columns(problem: Problem, found: Prediction, row: int) -> np.ndarray:
    """The columns whose coefficients add most to the linear attack's signal."""
    k = problem.family.outputs
    weights = found.weights[row].reshape(k, -1) @ problem.to_design
    terms = (weights * (found.move[row].reshape(k, -1) @ problem.from_design.T)).sum(0)[:-1]
    best = np.argsort(-terms)[:_TOP_COLUMNS]
    return best[terms[best] > max(terms[best[0]] / 10, 0)]
