"""Each audit has 6,000 calls, no score and 99.9% confidence, against a claim of ε = 1. The faults
are publicly reported: diffprivlib 0.6.6 (its reports 105, 80 and 94) and Opacus 1.6.0 (its report
571). Entries give the bound and the witness's event.
"""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks._library_faults import audit_all, other_cases
from benchmarks._measure import Figure
from benchmarks._peers import ROOT, run_beside

TITLE = "Faults in released libraries"


def run() -> Iterator[Figure]:
    requirements = ["diffprivlib==0.6.6", "scikit-learn==1.6.*", "--editable", str(ROOT)]
    found = run_beside("diffprivlib", requirements, "benchmarks._library_faults")
    for name, faulty, violated, bound, event in [*found, *audit_all(other_cases())]:
        measured = f"{bound:.2f}" + (f": `{event}`" if violated else "")
        yield Figure(name, measured, "violated" if faulty else "not refuted", violated == faulty)
