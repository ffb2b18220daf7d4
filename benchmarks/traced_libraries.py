"""Unchanged diffprivlib 0.6.6, OpenDP 0.14 and PipelineDP 0.3.1, each traced from a search of
ordinary data with 400 calls. The code is in `specimens/traced_libraries.py`. Entries give the kinds
of the findings. The branch in `LogisticRegression` is its reading of the labels from the data.
"""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks._measure import Figure
from benchmarks._peers import run_beside
from benchmarks.searched_libraries import REQUIREMENTS

TITLE = "Tracing real libraries"


def run() -> Iterator[Figure]:
    for row in run_beside("queries", REQUIREMENTS, "benchmarks._traced_libraries"):
        kinds = ", ".join(dict.fromkeys(row["kinds"]))
        measured = f"{row['verdict']}{f' ({kinds})' * bool(kinds)}, {row['calls']} calls"
        if row["expected"] is None:
            yield Figure(
                row["name"], measured, "nothing flagged", row["verdict"] == "nothing flagged"
            )
        else:
            yield Figure(row["name"], measured, "flagged", row["expected"] in row["kinds"])
