"""Generated tables of 8 real, 1 whole, 2 text and 1 date column, with an id and 2% of one column
missing, are read from CSV in one process. Reading is timed in processor seconds, in turn with
`pandas.read_csv`, and the best of five runs counts. pandas 3.1 spreads its time over cores.
Memory is a fresh process's peak. Start-up times are the best of five fresh interpreters. Refusals
are timed from the call to the error.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks._measure import Figure, in_fresh_process, seconds
from mia_audit import rank_canaries
from mia_audit._tables.encode import encode
from mia_audit._tables.read._reader import read_table
from mia_audit._tables.read._source import MOST_BYTES
from mia_audit.errors import InputError

TITLE = "Tables and the command line"


def _people(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 8)).round(4), columns=list("abcdefgh"))
    return frame.assign(
        a=frame["a"].mask(rng.random(rows) < 0.02),
        id=np.arange(rows),
        age=rng.integers(18, 90, rows),
        town=rng.choice([f"town {k}" for k in range(20)], rows),
        smokes=rng.choice(["yes", "no"], rows),
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, rows), "D"),
    )


def _rank_file(path: Path) -> float:
    return _cpu_seconds(lambda: rank_canaries(read_table(path).frame, progress=False))


def _cpu_seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _reading(folder: str) -> Iterator[Figure]:
    small, large = Path(folder, "small.csv"), Path(folder, "large.csv")
    _people(40_000).to_csv(small, index=False)
    _people(400_000).to_csv(large, index=False)
    jobs = partial(read_table, small), partial(read_table, large), partial(pd.read_csv, large)
    tenth, ours, theirs = np.min([[_cpu_seconds(job) for job in jobs] for _ in range(5)], axis=0)
    yield Figure(
        "Reading a CSV of 400,000 × 13, against `pandas.read_csv`",
        f"{ours:.2f} s against {theirs:.2f} s, {ours / theirs:.1f} times",
        "at most 3 times",
        ours <= 3 * theirs,
    )
    waited, peer = np.min([[seconds(job, 1) for job in jobs[1:]] for _ in range(5)], axis=0)
    yield Figure(
        "The same, by the clock",
        f"{waited:.2f} s against {peer:.2f} s, {waited / peer:.1f} times",
        "at most 3 times",
        waited <= 3 * peer,
    )
    yield Figure(
        "Reading 400,000 rows, against 40,000",
        f"{ours / tenth:.1f} times",
        "at most 11 times",
        ours <= 11 * tenth,
    )
    yield Figure("Reading and ranking those 400,000 rows", f"{_rank_file(large):.1f} s")


def _many_categories(path: Path) -> Figure:
    rng = np.random.default_rng(0)
    towns = rng.choice([f"t{k}" for k in range(999)], 500_000)
    pd.DataFrame({"town": towns, "age": rng.integers(18, 90, len(towns))}).to_csv(path, index=False)
    took, peak = in_fresh_process(_rank_file, path)
    what = "Ranking 500,000 rows with 999 categories"
    return Figure(what, f"{peak:.2f} GB, {took:.0f} s", "within 1.5 GB", peak <= 1.5)


def _python(*words: str) -> float:
    return seconds(
        lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True), 5
    )


def _refusal(what: str, work: Callable[[], Any]) -> Figure:
    def refused() -> None:
        try:
            work()
        except InputError:
            return
        raise AssertionError(f"{what} was not refused")

    took = seconds(refused, 1)
    return Figure(f"Refusing {what}", f"{took:.3f} s", "under 2 s", took < 2)


def run() -> Iterator[Figure]:
    helped, imported = _python("-m", "mia_audit", "--help"), _python("-c", "import scipy.stats")
    yield Figure(
        "`mia-audit --help`",
        f"{helped:.2f} s",
        f"at most importing `scipy.stats`, {imported:.2f} s",
        helped <= imported,
    )
    with tempfile.TemporaryDirectory() as folder:
        yield from _reading(folder)
        yield _many_categories(path := Path(folder, "table.csv"))
        with path.open("ab") as file:
            file.truncate(MOST_BYTES + 1)
        yield _refusal("a CSV over 1 GB", partial(read_table, path))
    towns = pd.DataFrame({"x": 0.5, "town": [f"town {i // 4}" for i in range(200_000)]})
    yield _refusal("50,000 categories in a DataFrame", partial(rank_canaries, towns))
    wide = pd.DataFrame(np.random.default_rng(0).random((200, 200_000))).add_prefix("x")
    took = seconds(partial(encode, wide), 2)
    yield Figure("Encoding a float DataFrame of 200 × 200,000", f"{took:.2f} s")
