"""The sweep is the default one on the reference experiment of the section on measured against
predicted leakage, timed in CPU seconds beside `play` without a shortcut (timed over 100 rounds).
Rare rows are the ten whose ranked advantage is furthest from the normal limit; each is played for
40,000 rounds against the rest of its table. Exact epsilons come from binomial laws, at δ = 10⁻⁵
and n = 100.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits

import mia_audit as mia
from benchmarks._measure import Figure
from benchmarks.leakage import EASY, N, P
from specimens.binomial_epsilon import exact_epsilon
from specimens.ranking_game import rare_rows, worst_with_calibrated_noise

TITLE = "Sweeps, the law at finite n, and calibrated noise"
ROUNDS = 40_000


def _sweep() -> Iterator[Figure]:
    population = mia.populations.Bernoulli(P)
    start = time.process_time()
    table = mia.leakage_sweep(population, EASY, n=N, seed=0).table
    taken = time.process_time() - start
    predicted = table["predicted_advantage"]
    outside = max(np.maximum(table["low"] - predicted, predicted - table["high"]).max(), 0)
    gap = (table["empirical_advantage"] - predicted).abs().max()
    yield Figure(
        f"Default sweep, {len(table)} settings",
        f"at most {gap:.3f} from the prediction, and {outside:.3f} beyond the interval",
        "≤ 0.02 beyond it",
        outside <= 0.02,
    )
    game, score = (
        mia.RandomDataset(population, EASY, n=N),
        mia.scores.Covariance(population, EASY, n=N),
    )
    start = time.process_time()
    mia.play(mia.mechanisms.Mean(), game, score, rounds=100, seed=0)
    literal = (time.process_time() - start) / 100
    yield Figure(
        "Its time",
        f"{taken / literal:.0f} literal rounds ({taken:.1f} s)",
        "< 1,000",
        taken < 1000 * literal,
    )


def run() -> Iterator[Figure]:
    yield from _sweep()
    tables = {"Digits": load_digits().data, "Breast cancer": load_breast_cancer().data}
    for name, table in tables.items():
        ranked, limit, measured = rare_rows(table, 100, ROUNDS).T
        error = np.abs(ranked - measured).max()
        yield Figure(
            f"{name}, ten rare rows at n = 100: largest error of the ranked advantage",
            f"{error:.3f} (normal limit: {np.abs(limit - measured).max():.3f})",
            "≤ 0.02",
            error <= 0.02,
        )
    for columns, p, rate in (
        (400, 0.5, 1),
        (400, 0.5, 0.5),
        (100, 0.1, 1),
        (1, 0.5, 1),
        (10, 0.05, 1),
    ):
        population = mia.populations.Bernoulli([p] * columns)
        with warnings.catch_warnings(action="ignore", category=mia.errors.AuditWarning):
            curves = mia.leakage_curves(
                population, [1] * columns, n=100, subsample=rate, rounds=100
            )
        exact = exact_epsilon(columns, p, 100, 1e-5, rate)
        yield Figure(
            f"`finite_epsilon` / exact, {columns} column(s) with p = {p}, ρ = {rate}",
            f"{curves.finite_epsilon:.2f} / {exact:.2f} (limit: {curves.predicted_epsilon:.2f})",
            "within 0.2",
            abs(curves.finite_epsilon - exact) <= 0.2,
        )
    for name, table in tables.items():
        worst = [worst_with_calibrated_noise(table, 100, limit, ROUNDS) for limit in (0.1, 0.5)]
        yield Figure(
            f"{name}, noise calibrated to 0.1 and 0.5: worst measured advantage",
            f"{worst[0]:.3f} and {worst[1]:.3f}",
            "within 0.02",
            np.allclose(worst, (0.1, 0.5), rtol=0, atol=0.02),
        )
