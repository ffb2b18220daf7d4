"""What a benchmark reports, and ways to measure it.

A benchmark is a module with a `TITLE`, a docstring that states its method, and `run()`, which
yields `Figure`s.
"""

from __future__ import annotations

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Figure:
    what: str
    measured: str
    target: str = ""
    met: bool | None = None  # None where there is no target.


def seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """The best of `repeats` wall-clock timings."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        timings.append(time.perf_counter() - start)
    return min(timings)


def peak_gb() -> float:
    """This process's peak resident memory (Linux)."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def _with_peak(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    return work(*args), peak_gb()


def in_fresh_process(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """Run a module-level function alone. Return its value and the process's peak memory in GB."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *args).result()
