"""Sixteen Laplace sums share ε = 1, and a fault touches one of them. Both tools get a search of 30
ordinary rows and no pair. `trace` has 400 calls. `audit` has 100,000 calls at 99.9% confidence, and
stops once it refutes the claim. The correct pipelines are in `specimens/traced.py`. Times are
medians of CPU time.
"""

from __future__ import annotations

import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import mia_audit as mia
from benchmarks._measure import Figure
from specimens import traced

TITLE = "Tracing a composed release"
AUDIT_ROUNDS = 100_000
_FAULTS = {
    "short": "One sum 10% short of noise",
    "clip": "A loose clip",
    "scale": "A scale read from the data",
    "branch": "A branch on the data",
    "exact": "An exact value in the output",
    "reuse": "One draw used twice",
}


def _faults() -> Iterator[Figure]:
    for fault, words in _FAULTS.items():
        case = (
            functools.partial(traced.sixteen_sums, fault=fault),
            traced.table_search(),
            traced.PURE,
        )
        result = mia.trace(*case, seed=0)
        right = [finding.line for finding in result.findings] == [traced.line_of(fault)]
        audited = mia.audit(*case, rounds=AUDIT_ROUNDS, confidence=0.999, stop_early=True, seed=0)
        yield Figure(
            words,
            f"{result.verdict}{' at its line' * right} in {result.calls} calls; "
            f"`audit`: {audited.verdict} after {audited.rounds:,}",
            "flagged at its line within 400",
            right,
        )


def _textbook() -> Iterator[Figure]:
    game = mia.neighbours.search(traced.TABLE[:, 0], relation="add-remove", bounds=(0, 1))
    for words, scale, wanted in (
        ("The textbook Gaussian scale, claiming ε = 16", None, "flagged"),
        ("Its exact calibration", 0.345, "nothing flagged"),
    ):
        release = functools.partial(traced.textbook_gaussian, scale=scale)
        result = mia.trace(release, game, mia.DP(16, 1e-5), seed=0)
        measured = f"{result.verdict}, ε = {result.spent:.2f}"
        yield Figure(words, measured, wanted, result.verdict == wanted)


def _ways() -> Iterator[Figure]:
    def verdicts(b: float) -> list[str]:
        return [
            mia.trace(functools.partial(way, b=b), traced.narrow_search(), claim, seed=0).verdict
            for way, claim in traced.WAYS.values()
        ]

    correct, short = verdicts(4), verdicts(3.6)
    flagged, followed = correct.count("flagged"), correct.count("nothing flagged")
    yield Figure(
        f"{len(correct)} correct ways to add noise",
        f"{flagged} flagged, {followed} followed in full",
        "none flagged, 90% followed",
        not flagged and followed >= 0.9 * len(correct),
    )
    yield Figure("The same, 10% short of noise", f"{short.count('flagged')} flagged")
    keys = mia.neighbours.search(traced.PAGES, relation="add-remove", outside=False)
    marked = [
        functools.partial(traced.selection, select=select)
        for select in (traced.noisy_max, traced.sparse_vector)
    ]
    for words, releases, game, claim in (
        ("Noisy max and sparse vector, each marked", marked, traced.narrow_search(), traced.PURE),
        ("Thresholded keys, in three styles", traced.THRESHOLDED, keys, traced.APPROXIMATE),
    ):
        seen = {mia.trace(release, game, claim, seed=0).verdict for release in releases}
        yield Figure(words, ", ".join(sorted(seen)), "nothing flagged", seen == {"nothing flagged"})


def _overhead(words: str, release: Callable[..., Any], data: np.ndarray) -> Iterator[Figure]:
    pair, rng = mia.Pair(data[:-1], data), np.random.default_rng(0)
    seconds: list[float] = []

    def timed(data: np.ndarray, rng: np.random.Generator) -> Any:
        start = time.process_time()
        output = release(data, rng)
        seconds.append(time.process_time() - start)
        return output

    calls, wholes = [], []
    for _ in range(7):  # In turns, since the machine's speed drifts.
        seconds.clear()
        for _ in range(400):
            timed(data, rng)
        plain, start = statistics.median(seconds), time.process_time()
        seconds.clear()
        result = mia.trace(timed, pair, traced.PURE, seed=0)
        wholes.append((time.process_time() - start) / result.calls / plain)
        calls.append(statistics.median(seconds) / plain)
    ratio, whole = statistics.median(calls), statistics.median(wholes)
    yield Figure(
        f"A traced call over a plain one: {words}",
        f"{ratio:.1f}, of {plain * 1e6:,.0f} µs; {whole:.1f} with setup and comparisons",
        "at most 3",
        ratio <= 3,
    )


def run() -> Iterator[Figure]:
    yield from _faults()
    yield from _textbook()
    yield from _ways()
    large = np.random.default_rng(0).random((1000, traced.SUMS))
    yield from _overhead("16 sums of 30 rows", traced.sixteen_sums, traced.TABLE)
    yield from _overhead("16 sums of 1,000 rows", traced.sixteen_sums, large)
    in_pandas = functools.partial(traced.LAPLACE_WAYS["a column in place"], b=4)
    yield from _overhead("four sums in pandas", in_pandas, traced.NARROW)
