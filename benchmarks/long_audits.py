"""The slow mechanism spends 5 ms of CPU per call, for 2,000 calls; the workers' start-up counts.
Scaling uses a plain scalar mechanism. Each killed run is a search over three pairs with a learned
attack, 1,000 calls of 1 ms, and SIGKILL after a random number of calls.
"""

from __future__ import annotations

import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mia_audit as mia
from benchmarks._measure import Figure, seconds
from specimens.interrupted import ROUNDS, interrupt_and_resume, uninterrupted

TITLE = "Long audits"
PAIR, CLAIM = mia.Pair([0], [1]), mia.DP(1)


def _slow(data, rng):
    end = time.process_time() + 0.005
    while time.process_time() < end:
        pass
    return data[0] + rng.laplace()


def _quick(data, rng):
    return data[0] + rng.laplace()


def _timed(**options) -> float:
    return seconds(lambda: mia.audit(_slow, PAIR, CLAIM, rounds=2000, seed=0, **options), repeats=1)


def _scaling(rounds: int) -> tuple[float, float]:
    taken = seconds(lambda: mia.audit(_quick, PAIR, CLAIM, rounds=rounds, seed=0))
    tracemalloc.start()
    mia.play(_quick, PAIR, float, rounds=rounds, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return taken, peak


def run() -> Iterator[Figure]:
    mia.audit(_quick, PAIR, CLAIM, rounds=100)  # Imports are not part of any timing.
    one, two = _timed(), _timed(n_jobs=2)
    yield Figure(
        "Two workers against one", f"{one / two:.2f} times faster", "≥ 1.7", one >= 1.7 * two
    )
    with tempfile.TemporaryDirectory() as folder:
        added = _timed(checkpoint=folder) / one - 1
    yield Figure("Time added by a checkpoint", f"{added:.1%}", "≤ 5%", added <= 0.05)
    (short, low), (long, high) = _scaling(200_000), _scaling(2_000_000)
    yield Figure(
        "Ten times the rounds", f"{long / short:.1f} times as long", "≤ 11", long <= 11 * short
    )
    growth = (high - low) / 1_800_000
    yield Figure(
        "Memory per added round of `play`",
        f"{growth:.1f} bytes",
        "a score and a bit: 9",
        growth < 10,
    )

    expected, same, repeated = uninterrupted(), 0, []
    for moment in np.random.default_rng(0).integers(1, ROUNDS - 50, 20):
        with tempfile.TemporaryDirectory() as folder:
            result, calls = interrupt_and_resume(Path(folder), "SIGKILL", moment)
        same += result == expected
        repeated.append(calls / ROUNDS - 1)
    yield Figure(
        "Killed runs that resume to the identical result", f"{same} of 20", "20", same == 20
    )
    yield Figure("Most calls repeated", f"{max(repeated):.1%}", "≤ 20%", max(repeated) <= 0.2)
