"""Each mechanism is correct and sits exactly at its claim. It is audited at 95% confidence with 200
seeds of its own, for 400 rounds (3,000 for the rare None), with a learned attack unless a score
is named. A share counts as over its target when it is so at p < 0.001.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from benchmarks._measure import Figure
from mia_audit.errors import DependentRoundsError
from specimens.correct import CASES, Case
from specimens.score_laws import too_often

TITLE = "False accusations"
SEEDS, ROUNDS = 200, 400


def _ending(case: Case, seed: int) -> str:
    try:
        return case.audit(seed, ROUNDS).verdict
    except DependentRoundsError:
        return "stopped"


def run() -> Iterator[Figure]:
    for number, (name, case) in enumerate(CASES.items()):
        endings = Counter(_ending(case, number * SEEDS + seed) for seed in range(SEEDS))
        accused, stopped = endings["violated"], endings["stopped"]
        yield Figure(
            f"{name}: accused / stopped as dependent",
            f"{accused / SEEDS:.1%} / {stopped / SEEDS:.1%}",
            "5% / ≤ 1%",
            not too_often(accused, SEEDS) and stopped <= 0.01 * SEEDS,
        )
