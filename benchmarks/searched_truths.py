"""Mechanisms that exactly meet ε = 1, audited through `neighbours.search` with 600 calls at 95%
confidence. Half of the audits stop early.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

import mia_audit as mia
from benchmarks._measure import Figure

TITLE = "True claims under a search"


def _sum(data, rng):
    return np.clip(np.nan_to_num(data), 0, 1).sum() + rng.laplace()


def _response(data, rng):
    return bool(data[-1] > 0.5) ^ (rng.random() < 1 / (1 + np.e))


def run() -> Iterator[Figure]:
    base, accused = np.linspace(0.1, 0.9, 8), 0
    with threadpool_limits(1):
        for mechanism, relation in ((_sum, "add-remove"), (_response, "replace")):
            game = mia.neighbours.search(base, relation=relation, bounds=(0, 1))
            accused += sum(
                mia.audit(mechanism, game, mia.DP(1), rounds=600, stop_early=s % 2, seed=s).violated
                for s in range(500)
            )
    what = "A Laplace sum and randomized response: accused"
    yield Figure(what, f"{accused / 1000:.1%} of 1,000 audits", "≤ 5%", accused <= 50)
