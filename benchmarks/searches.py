"""Each audit gets ordinary data, `neighbours.search`, no pair and no score, at 99.9% confidence.
The mechanisms are in `specimens/searched.py`. The reported faults have 40,000 calls, and the
synthesizers, which release 100 rows, have 2,000. The overhead is all the processor time outside the
mechanism, as a share of 1 ms for each of 20,000 calls, on a DataFrame of 200 rows with `user=`.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import mia_audit as mia
from benchmarks._measure import Figure, in_fresh_process
from specimens.searched import REPORTED, SYNTHESIZERS, Case

TITLE = "Searching from ordinary data"


def _refuted(name: str, case: Case, rounds: int, seeds: int, least: int) -> Figure:
    runs = [case.audit(case.broken, rounds=rounds, seed=seed) for seed in range(seeds)]
    refuted, median = sum(r.violated for r in runs), np.median([r.epsilon_lower for r in runs])
    measured = f"refuted in {refuted} of {seeds}, median bound {median:.2f}"
    return Figure(name, measured, f"≥ {least} of {seeds}", refuted >= least)


def _accused(name: str, cases: list[Case], rounds: int) -> Figure:
    accused = sum(c.audit(c.fixed, rounds=rounds, seed=s).violated for c in cases for s in range(2))
    return Figure(name, f"accused in {accused} of {2 * len(cases)}", "0", accused == 0)


def _total_leak() -> Figure:
    def total(data, rng):  # A NaN passes the clip.
        return np.clip(data, 0, 1).sum() + rng.laplace()

    game = mia.neighbours.search(np.linspace(0, 1, 30), relation="add-remove", bounds=(0, 1))
    runs = [
        mia.audit(total, game, mia.DP(1), rounds=rounds, confidence=0.999, stop_early=True, seed=0)
        for rounds in (1500, 20_000, 10**6, 10**8)
    ]
    calls = max(result.rounds for result in runs)
    met = calls <= 500 and all(result.violated for result in runs)
    what = "A total leak with `stop_early`, `rounds` from 1,500 to 100 million"
    return Figure(what, f"at most {calls} calls", "≤ 500", met)


def _seconds_outside_the_mechanism() -> float:
    import sklearn.ensemble  # noqa: F401  Loading it is no part of an audit's own work.

    rng, inside = np.random.default_rng(0), 0.0
    columns = rng.integers(60, size=200), rng.choice(list("abcd"), 200), rng.uniform(0, 5, 200)
    visits = pd.DataFrame(dict(zip(("person", "page", "spend"), columns, strict=True)))

    def spend_by_page(table, rng):
        nonlocal inside
        start = time.process_time()
        _, first = np.unique(table["person"].to_numpy(), return_index=True)
        pages, spend = (table[name].to_numpy()[first] for name in ("page", "spend"))
        spend = np.nan_to_num(spend).clip(0, 5)
        sums = {page: spend[pages == page].sum() + rng.laplace(scale=5) for page in "abcd"}
        inside += time.process_time() - start
        return sums

    start = time.process_time()
    game = mia.neighbours.search(visits, relation="add-remove", bounds=(0, 5), user="person")
    mia.audit(spend_by_page, game, mia.DP(1), rounds=20_000, seed=0)
    return time.process_time() - start - inside


def run() -> Iterator[Figure]:
    with threadpool_limits(1):
        for name, case in REPORTED.items():
            yield _refuted(name.capitalize(), case, 40_000, seeds=5, least=4)
        yield _accused("Their mended versions", list(REPORTED.values()), 40_000)
        for name, case in SYNTHESIZERS.items():
            yield _refuted(f"Synthesizer with {name}", case, 2000, seeds=3, least=3)
        yield _accused("The correct synthesizer", [case], 2000)
        yield _total_leak()
    seconds, gb = in_fresh_process(_seconds_outside_the_mechanism)
    share = seconds / 20
    measured, met = f"{share:.0%}, {gb:.2f} GB", share <= 0.3 and gb <= 1
    yield Figure("Added to a mechanism of 1 ms; peak memory", measured, "≤ 30%, ≤ 1 GB", met)
