"""Trace real library code. Runs as a program, in the environment that has the libraries."""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import mia_audit as mia
from specimens.traced_libraries import CASES

NAMES = {"diffprivlib": "diffprivlib", "opendp": "OpenDP", "pipeline_dp": "PipelineDP"}


def trace_all() -> Iterator[dict[str, Any]]:
    for library, cases in CASES.items():
        for name, mechanism, game, claim, kind in cases():
            with warnings.catch_warnings(action="ignore"):
                result = mia.trace(mechanism, game, claim, seed=0)
            yield {
                "name": f"{NAMES[library]}, {name}",
                "expected": kind,
                "verdict": result.verdict,
                "kinds": [finding.kind for finding in result.findings],
                "calls": result.calls,
            }


if __name__ == "__main__":
    json.dump(list(trace_all()), sys.stdout)
