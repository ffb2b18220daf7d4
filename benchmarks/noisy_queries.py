"""The noisy max (RNM) and sparse vector (SVT) variants claim ε = 0.1. Each is searched over
`of_queries` with one million calls and no score, in five seeds, at 95% confidence; the broken
ones also at 99.9%. DP-Sniper's bounds are from its authors' logs (Bichsel et al.,
2021; about 1.26 billion calls, 90% confidence).
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

import mia_audit as mia
from benchmarks._measure import Figure
from specimens.noisy_queries import SUITE

TITLE = "Noisy max and sparse vector in one million calls"


def _row(name: str, confidence: float) -> Figure:
    mechanism, queries, private, published = SUITE[name]
    game = mia.neighbours.of_queries(queries, differ="all")
    runs = [
        mia.audit(mechanism, game, mia.DP(0.1), rounds=10**6, confidence=confidence, seed=seed)
        for seed in range(5)
    ]
    median, refuted = np.median([r.epsilon_lower for r in runs]), sum(r.violated for r in runs)
    return Figure(
        f"{name} ({'private' if private else 'broken'}), {100 * confidence:g}%",
        f"median {median:.3f} (DP-Sniper {published:.3f}), refuted in {refuted} of 5",
        "at most 1 of 5" if private else "5 of 5",
        refuted <= 1 if private else refuted == 5,
    )


def run() -> Iterator[Figure]:
    with threadpool_limits(1):
        yield from (_row(name, 0.95) for name in sorted(SUITE, key=lambda name: SUITE[name][2]))
        yield from (_row(name, 0.999) for name in SUITE if not SUITE[name][2])
