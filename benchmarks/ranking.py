"""Quality: 200 held-out rows are ranked against the rest of the table, and each one's AUC is then
measured over 20,000 rounds of the covariance attack on a mean of 30 reference rows. Speed uses
standard normal tables. Working memory is the peak that `tracemalloc` sees, the result included.
"""

from __future__ import annotations

import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.covariance import LedoitWolf
from sklearn.datasets import load_breast_cancer, load_digits

import mia_audit as mia
from benchmarks._measure import Figure, seconds
from specimens.ranking_game import quality

TITLE = "Ranking canaries"


def _traced(table: np.ndarray) -> tuple[float, float]:
    tracemalloc.start()
    start = time.perf_counter()
    mia.rank_canaries(table)
    taken, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return taken, peak / 1e9


def run() -> Iterator[Figure]:
    for name, load in (("Digits", load_digits), ("Breast cancer", load_breast_cancer)):
        correlation, error = quality(load().data, 200, 20_000)
        yield Figure(
            f"{name}: rank correlation", f"{correlation:.3f}", "≥ 0.95", correlation >= 0.95
        )
        yield Figure(
            f"{name}: mean error of predicted AUC", f"{error:.3f}", "≤ 0.02", error <= 0.02
        )

    rng = np.random.default_rng(0)
    table = rng.normal(size=(20_000, 512))
    ours = seconds(lambda: mia.rank_canaries(table))
    theirs = seconds(lambda: LedoitWolf().fit(table).mahalanobis(table))
    yield Figure(
        "20,000 × 512 beside `LedoitWolf` fit and `mahalanobis`",
        f"{theirs / ours:.1f} times faster ({ours:.2f} against {theirs:.2f} s)",
        "≥ 3",
        theirs >= 3 * ours,
    )
    taken, gb = _traced(rng.standard_normal((2000, 200_000), dtype=np.float32))
    yield Figure("2,000 × 200,000", f"{gb:.2f} GB, {taken:.0f} s", "no d×d matrix (320 GB)", gb < 2)
    with tempfile.TemporaryDirectory() as folder:
        path, shape = Path(folder) / "tall.npy", (5_000_000, 100)
        tall = np.lib.format.open_memmap(path, "w+", np.float32, shape)
        for start in range(0, len(tall), 100_000):
            tall[start : start + 100_000] = rng.standard_normal((100_000, 100), dtype=np.float32)
        taken, gb = _traced(np.load(path, mmap_mode="r"))
    yield Figure("Memory-mapped 5,000,000 × 100", f"{gb:.2f} GB, {taken:.0f} s", "≤ 1 GB", gb <= 1)
