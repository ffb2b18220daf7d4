"""The game that a ranking predicts, played for each of its rows."""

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
