"""Generated tables of 8 real, 1 whole, 2 text and 1 date column, with an id and 2% of one column
missing, are read from CSV, encoded and ranked in one process; the best of two runs counts. Start-up
times are the best of five fresh interpreters. Refusals are timed from the call to the error.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks._measure import Figure, seconds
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


def _rank_file(path: Path) -> None:
    rank_canaries(read_table(path).frame, progress=False)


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

    time = seconds(refused, 1)
    return Figure(f"Refusing {what}", f"{time:.3f} s", "under 2 s", time < 2)


def run() -> Iterator[Figure]:
    helped, imported = _python("-m", "mia_audit", "--help"), _python("-c", "import scipy.stats")
    yield Figure(
        "`mia-audit --help`",
        f"{helped:.2f} s",
        f"at most importing `scipy.stats`, {imported:.2f} s",
        helped <= imported,
    )
    with tempfile.TemporaryDirectory() as folder:
        path, times = Path(folder, "table.csv"), []
        for rows in (30_000, 300_000):
            _people(rows).to_csv(path, index=False)
            times.append(seconds(partial(_rank_file, path), 2))
        yield Figure(
            "Reading and ranking a CSV of 300,000 rows, against 30,000",
            f"{times[1]:.2f} s against {times[0]:.2f} s, {times[1] / times[0]:.1f} times",
            "about 10 times; at most 13",
            times[1] / times[0] <= 13,
        )
        ours, theirs = (seconds(partial(read, path), 2) for read in (read_table, pd.read_csv))
        yield Figure("Reading those 300,000 rows", f"{ours:.2f} s (`read_csv`: {theirs:.2f} s)")
        with path.open("ab") as file:
            file.truncate(MOST_BYTES + 1)
        yield _refusal("a CSV over 1 GB", partial(read_table, path))
    notes = pd.DataFrame({"x": 0.5, "comment": [f"remark {i}" for i in range(200_000)]})
    yield _refusal("200,000 different texts in a DataFrame", partial(rank_canaries, notes))
    wide = pd.DataFrame(np.random.default_rng(0).random((200, 200_000))).add_prefix("x")
    time = seconds(partial(encode, wide), 2)
    yield Figure("Encoding a float DataFrame of 200 × 200,000", f"{time:.2f} s")
