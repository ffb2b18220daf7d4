"""The game that a ranking predicts, played for each of its rows."""

import warnings
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import mia_audit as mia


def quality(table: np.ndarray, candidates: int, rounds: int) -> tuple[float, float]:
    """Rank correlation of the distance with measured AUC, and the predicted AUC's mean error."""
    held, reference = np.split(np.random.default_rng(0).permutation(table), [candidates])
    ranking = mia.rank_canaries(reference, held, n=30)
    population, measured = mia.populations.Empirical(reference), []
    for row in ranking.index:
        game = mia.RandomDataset(population, held[row], n=30)
        score = mia.scores.Covariance(population, held[row], n=30)
        scores = mia.play(
            mia.mechanisms.Mean(), game, score, rounds=rounds, seed=row, shortcut=True
        )
        measured.append(scores.auc())
    error = np.abs(ranking["auc"] - measured).mean()
    return spearmanr(ranking["mahalanobis"], measured).statistic, error


def rare_rows(table: np.ndarray, n: int, rounds: int) -> np.ndarray:
    """(Ranked, asymptotic, measured) advantages of the ten rows that strain the limit most.

    They are chosen by the gap between the two predictions, before any game is played.
    """
    ranking = mia.rank_canaries(table, n=n).query("not perfectly_exposed")
    limit = mia.theory.advantage(ranking["leakage_score"])
    found = []
    for row in (ranking["advantage"] - limit).abs().nlargest(10).index:
        curves = _curves(table, row, n, 0.0, rounds)
        found.append(
            (ranking["advantage"][row], curves.predicted_advantage, curves.empirical_advantage)
        )
    return np.array(found)


def worst_with_calibrated_noise(table: np.ndarray, n: int, limit: float, rounds: int) -> float:
    """The highest measured advantage among the three rows that are predicted to be worst off."""
    noise = mia.calibrate_noise(table, advantage=limit, n=n)
    rows = mia.rank_canaries(table, n=n, noise=noise)["advantage"].nlargest(3).index
    return max(_curves(table, row, n, noise, rounds).empirical_advantage for row in rows)


def _curves(table: np.ndarray, row: int, n: int, noise: Any, rounds: int) -> mia.LeakageCurves:
    with warnings.catch_warnings(action="ignore", category=mia.errors.AuditWarning):
        others = np.delete(table, row, 0)
        return mia.leakage_curves(others, table[row], n=n, noise=noise, rounds=rounds, seed=row)
