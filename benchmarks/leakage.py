"""The reference experiment is a mean of n = 1,000 records of d = 5,000 Bernoulli columns, with p
uniform on [0.25, 0.75], played for 20,000 rounds. The easy target is 1{p ≤ ½}, the hard one its
complement, the medium one a draw from the population. Entries are measured / predicted advantage.
The literal game draws the dataset with NumPy, averages it and scores the mean.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

import mia_audit as mia
from benchmarks._measure import Figure, in_fresh_process, seconds

TITLE = "Measured against predicted leakage"
N = 1000
P = np.random.default_rng(0).uniform(0.25, 0.75, 5000)
EASY = 1.0 * (P <= 0.5)


def _cases() -> Iterator[tuple[str, np.ndarray, dict]]:
    rng = np.random.default_rng(1)
    yield "Easy", EASY, {}
    yield "Medium", 1.0 * (rng.random(len(P)) < P), {}
    yield "Hard", 1 - EASY, {}
    for noise in (0.5, 1, 2):
        yield f"Easy, noise γ = {noise}", EASY, {"noise": noise}
    for sampling, rates in (("rows", (0.1, 0.5, 0.9)), ("columns", (0.1, 0.5))):
        for rate in rates:
            yield (
                f"Easy, {sampling} sampled at {rate}",
                EASY,
                {"subsample": rate, "sampling": sampling},
            )
    for share in (0.1, 0.3):
        assumed = np.where(rng.random(len(P)) < share, 1 - EASY, EASY)
        yield f"Easy, {share:.0%} of the assumed target flipped", EASY, {"assumed_target": assumed}


def _million_rounds() -> float:
    population = mia.populations.Bernoulli(P)
    game, score = (
        mia.RandomDataset(population, EASY, n=N),
        mia.scores.Covariance(population, EASY, n=N),
    )
    mia.play(mia.mechanisms.Mean(), game, score, rounds=100, shortcut=True)  # Compiles it.
    start = time.perf_counter()
    mia.play(mia.mechanisms.Mean(), game, score, rounds=10**6, seed=0, shortcut=True)
    return 10**6 / (time.perf_counter() - start)


def _literal(rounds: int) -> None:
    rng, weights = np.random.default_rng(0), (EASY - P) / (P * (1 - P))
    for _ in range(rounds):
        data = rng.random((N, len(P))) < P
        if rng.random() < 0.5:
            data[rng.integers(N)] = EASY
        weights @ (data.mean(axis=0) - P)


def run() -> Iterator[Figure]:
    population = mia.populations.Bernoulli(P)
    for seed, (name, target, options) in enumerate(_cases()):
        curves = mia.leakage_curves(population, target, n=N, rounds=20_000, seed=seed, **options)
        measured, predicted = curves.empirical_advantage, curves.predicted_advantage
        yield Figure(
            name,
            f"{measured:.3f} / {predicted:.3f}",
            "within 0.02",
            abs(measured - predicted) <= 0.02,
        )
    rate, gb = in_fresh_process(_million_rounds)
    literal = 50 / seconds(lambda: _literal(50))
    yield Figure(
        "Exact sampler, a million rounds",
        f"{rate / literal:,.0f} times the literal rate ({rate:,.0f} against {literal:.0f}/s)",
        "≥ 1,000",
        rate >= 1000 * literal,
    )
    yield Figure("Its peak memory", f"{gb:.2f} GB", "< 1 GB", gb < 1)
