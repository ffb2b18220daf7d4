"""A table of 600 records and 150 Bernoulli columns is ranked for several designs, with groups whose
probabilities differ by up to 0.3 for each grouping. Entries are the first row's predicted /
measured advantage. The literal game draws all records afresh for 10,000 rounds, and its adversary
knows the true means. Scale is measured on standard normal tables, as the best of three CPU times
and the peak that `tracemalloc` sees.
"""

from __future__ import annotations

import time
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np

import mia_audit as mia
from benchmarks._measure import Figure
from specimens.design_game import DESIGNS, first_row

TITLE = "Group means, margins and running means"
NOISES = [0.0, 0.5]


def _cost(table: np.ndarray, **options: Any) -> tuple[float, float]:
    timings = []
    for _ in range(3):
        start = time.process_time()
        mia.rank_canaries(table, **options)
        timings.append(time.process_time() - start)
    tracemalloc.start()
    mia.rank_canaries(table, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(timings), peak / 1e6


def run() -> Iterator[Figure]:
    for name, design in DESIGNS.items():
        found = first_row(design, NOISES, 10_000)
        pairs = (f"{a:.3f} / {b:.3f} at γ = {x:g}" for x, (a, b) in zip(NOISES, found, strict=True))
        yield Figure(
            name, "; ".join(pairs), "within 0.03", all(abs(a - b) <= 0.03 for a, b in found)
        )
    rng = np.random.default_rng(0)
    table, groups = rng.normal(size=(10**6, 20)), rng.integers(1000, size=10**6)
    costs = zip(_cost(table, by=groups), _cost(table), ("time", "memory"), ("s", "MB"), strict=True)
    for grouped, plain, what, unit in costs:
        yield Figure(
            f"1,000,000 × 20 in 1,000 groups: {what}",
            f"{grouped / plain:.2f} times the ungrouped ({grouped:.3g} against {plain:.3g} {unit})",
            "≤ 2",
            grouped <= 2 * plain,
        )
