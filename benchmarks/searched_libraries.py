"""Real library code, searched from ordinary data with no score, `stop_early` and 99.9% confidence.
The queries group 40 visits of 20 people by page, and claim (1, 1e-5)-DP per person. Their faults
are in how we call PipelineDP 0.3.1 (local backend) and OpenDP 0.14 (`count_by` with a threshold),
not in those libraries. smartnoise-sql is 1.0.10. The faults of diffprivlib 0.6.6 are its own, and
its models are returned as fitted objects. These libraries ignore our seed, so runs differ.
"""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks._measure import Figure
from benchmarks._peers import ROOT, run_beside

TITLE = "Searching real libraries"
REQUIREMENTS = [
    *("pipeline-dp==0.3.1", "opendp==0.14.*", "smartnoise-sql==1.0.10"),
    *("diffprivlib==0.6.6", "scikit-learn==1.6.*", "--editable", str(ROOT)),
]


def run() -> Iterator[Figure]:
    for row in run_beside("queries", REQUIREMENTS, "benchmarks._searched_libraries"):
        violated = row["verdict"] == "violated"
        yield Figure(
            row["name"],
            f"{row['verdict']}, {row['calls']:,} calls" + f": `{row['event']}`" * violated,
            f"violated within {row['most']:,}" if row["faulty"] else "not accused",
            violated == row["faulty"],
        )
