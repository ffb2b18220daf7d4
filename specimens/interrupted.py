"""Run a checkpointed audit in a process of its own, stop it with a signal, and resume it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import mia_audit as mia

ROUNDS = 1000
_LOG = "MIA_AUDIT_CALL_LOG"


def logged_count(data, rng):
    """Appends a byte per call to a file, which outlives a killed process."""
    if path := os.environ.get(_LOG):
        with open(path, "ab") as log:
            log.write(b".")
        time.sleep(0.001)
    return {"count": sum(data) + rng.laplace(scale=0.5), "noise": rng.normal()}


def uninterrupted(**options) -> mia.AuditResult:
    pairs = [mia.Pair([0, 0], [0, x]) for x in (0.1, 1, 0.5)]
    return mia.audit(logged_count, pairs, mia.DP(1), rounds=ROUNDS, seed=3, **options)


def interrupt_and_resume(
    folder: Path, how: str, after: int, n_jobs: int = 1
) -> tuple[mia.AuditResult, int]:
    """Send the signal `how` after about `after` calls. Return the result and all calls made."""
    log = folder / "calls"
    log.touch()
    command = [sys.executable, "-m", __name__, str(folder), str(n_jobs)]
    options = {"cwd": Path(__file__).parents[1], "env": {**os.environ, _LOG: str(log)}}
    with subprocess.Popen(
        command, start_new_session=True, stderr=subprocess.DEVNULL, **options
    ) as run:
        while log.stat().st_size < after and run.poll() is None:
            time.sleep(0.002)
        os.killpg(run.pid, getattr(signal, how))  # Its own group, so its workers too.
    if (folder / "result").exists():
        raise RuntimeError("The run finished before it was interrupted.")
    subprocess.run(command, check=True, **options)
    return mia.load(folder / "result"), log.stat().st_size


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    home = Path(sys.argv[1])
    uninterrupted(checkpoint=home / "checkpoint", n_jobs=int(sys.argv[2])).save(home / "result")
