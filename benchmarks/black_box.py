"""No audit here is given a score. The noisy max (RNM) and sparse vector (SVT) variants claim
ε = 0.1, and are searched over `of_queries` within the stated calls, on one core, at 95%
confidence. DP-Sniper's bounds are from its authors' logs (Bichsel et al., 2021; about 1.26 billion
calls, 90% confidence). Those rows use one seed.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

import mia_audit as mia
from benchmarks._measure import Figure, in_fresh_process, seconds
from specimens.counts import PAIR, laplace_count
from specimens.noisy_queries import SUITE
from specimens.score_laws import too_often

TITLE = "Black-box audits"


def _laplace_counts() -> Iterator[Figure]:
    for truth, calls in ((2, 300), (1.25, 5000)):
        runs = [
            mia.audit(laplace_count(truth), PAIR, mia.DP(1), rounds=calls, seed=s)
            for s in range(200)
        ]
        share = np.mean([result.violated for result in runs])
        what = f"Laplace count, claimed 1, true {truth}, {calls:,} calls: refuted"
        yield Figure(what, f"{share:.1%} of 200 runs", "≥ 90%", share >= 0.9)
    pairs = [PAIR, mia.Pair([1, 1], [1, 0]), mia.Pair([0, 0], [0, 0.5])]
    for stop_early in (True, False):
        accused = sum(
            mia.audit(
                laplace_count(1), pairs, mia.DP(1), rounds=2000, stop_early=stop_early, seed=s
            ).violated
            for s in range(1000)
        )
        what = f"True claim, with search and learning{' and early stop' * stop_early}: accused"
        yield Figure(
            what, f"{accused / 1000:.1%} of 1,000 runs", "≤ 5%", not too_often(accused, 1000)
        )


def _suite() -> Iterator[Figure]:
    for name, (mechanism, queries, private, published) in SUITE.items():
        game, start = mia.neighbours.of_queries(queries, differ="all"), time.perf_counter()
        bound = mia.audit(mechanism, game, mia.DP(0.1), rounds=10**7, seed=0).epsilon_lower
        taken = time.perf_counter() - start
        yield Figure(
            f"{name}, ten million calls",
            f"{bound:.3f} (DP-Sniper {published:.3f}), {taken:.0f} s",
            f"{'≤ 0.1' if private else f'≥ {0.9 * published:.3f}'}, ≤ 60 s",
            (bound <= 0.1 if private else bound >= 0.9 * published) and taken <= 60,
        )


def _ten_million() -> None:
    count = mia.batched(lambda data, rng, size: sum(data) + rng.laplace(size=size))
    mia.audit(count, PAIR, mia.DP(1), rounds=10**7, seed=0)


def _engine() -> Iterator[Figure]:
    count, rng, calls = laplace_count(1), np.random.default_rng(0), 200_000
    bare = seconds(lambda: [count([0, 1], rng) for _ in range(calls)])
    whole = seconds(lambda: mia.audit(count, PAIR, mia.DP(1), rounds=calls, seed=0))
    added = (whole - bare) / calls * 1e6
    yield Figure(
        "Added to a plain scalar call, learning and bound included",
        f"{added:.1f} µs",
        "≤ 10 µs",
        added <= 10,
    )
    _, gb = in_fresh_process(_ten_million)
    yield Figure("Ten million batched rounds, peak memory", f"{gb:.2f} GB", "≤ 1 GB", gb <= 1)


def run() -> Iterator[Figure]:
    with threadpool_limits(1):
        yield from _laplace_counts()
        yield from _engine()
        yield from _suite()
