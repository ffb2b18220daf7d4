"""Secure aggregation with each aggregator in a process of its own."""

import contextlib
import importlib.util
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit.errors import InputError, MechanismError
from mia_audit.mechanisms import SecureHistogram
from mia_audit.mechanisms._counting._shamir import recombine

_GRACE_SECONDS = 3.0  # For the others to finish, once an aggregator is lost.
_COMMAND = (sys.executable, "-P", "-m", "mia_audit.local_global._aggregator")


def run_aggregators(histogram: SecureHistogram, data: Any, *, timeout: float = 60.0) -> np.ndarray:
    """Release a `SecureHistogram` with each aggregator in its own MPyC process on loopback.

    This process plays the users, who send each aggregator its shares, and the analyst, who alone
    opens the sum. The aggregators share their noise with each other through MPyC. Shares and noise
    come from the system's cryptographic generator, so there is no seed. Needs the `mpc` extra.

    Parameters
    ----------
    histogram : SecureHistogram
        MPyC needs fewer than half of its aggregators to be `corrupt`.
    data : list or array
        One category for each user.
    timeout : float
        Seconds after which every aggregator is stopped.

    Returns
    -------
    array
        The noisy count of each category, as ``histogram(data)`` returns it.

    Raises
    ------
    errors.MechanismError
        If an aggregator ends or stalls before it has shared its noise. Once all have, any
        corrupt + 1 of them give the correct result.

    Examples
    --------
    >>> release = run_aggregators(SecureHistogram(["no", "yes"], 1.0), ["yes"] * 1000)
    >>> abs(release).round(-3).tolist()
    [0, 1000]
    """
    if not isinstance(histogram, SecureHistogram):
        raise InputError(f"histogram must be a SecureHistogram, got {type(histogram).__name__}.")
    k, t = histogram.aggregators, histogram.corrupt
    if 2 * t >= k:
        raise InputError(
            f"MPyC needs an honest majority, but {t} of {k} aggregators may be corrupt. Use at "
            f"least {2 * t + 1} aggregators."
        )
    timeout = _checks.number("timeout", timeout, above=0, at_most=1e6)
    codes = histogram._categories.codes(data)
    # Importing MPyC here would let it parse this program's arguments and set up its logging.
    if importlib.util.find_spec("mpyc") is None:
        _checks.import_extra("mpyc", "mpc")
    with _started(k, timeout) as group:
        ports = group.replies(k)
        plan = {"users": len(codes), "bins": len(histogram.categories), "rate": histogram._rate}
        settings = {**plan, "corrupt": t, "ports": [ports[i] for i in range(k)]}
        for i in range(k):
            group.send(i, json.dumps({**settings, "index": i}).encode() + b"\n")
        for shares in histogram._share_records(codes, None, 1):
            for i in range(k):
                group.send(i, shares[i].astype("<i4").tobytes())
        sums = group.replies(t + 1)
    return recombine(np.array(list(sums.values())), list(sums))


class _Group:
    """The aggregators' processes. No wait outlasts the deadline, at which all are killed."""

    def __init__(self, timeout: float, stack: contextlib.ExitStack) -> None:
        self._timeout, self._deadline = timeout, time.monotonic() + timeout
        self._stack = stack
        self._processes: list[Any] = []
        self._logs: list[Any] = []
        self._lines: queue.SimpleQueue[tuple[int, bytes | None]] = queue.SimpleQueue()

    def start(self) -> None:
        log = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
        process = subprocess.Popen(
            _COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env={**os.environ, "PYTHONPATH": path},
        )
        self._stack.callback(_stop, process)
        self._processes.append(process)
        self._logs.append(log)
        threading.Thread(target=self._listen, args=(len(self._logs) - 1,), daemon=True).start()

    def _listen(self, i: int) -> None:
        with self._processes[i].stdout as output:
            for line in output:
                if line.endswith(b"\n"):  # Otherwise the process died while writing it.
                    self._lines.put((i, line))
        self._lines.put((i, None))

    def kill(self) -> None:
        for process in self._processes:
            process.kill()

    def send(self, i: int, message: bytes) -> None:
        try:
            self._processes[i].stdin.write(message)
            self._processes[i].stdin.flush()
        except OSError:
            raise self._failure(i) from None

    def replies(self, needed: int) -> dict[int, Any]:
        """The next line of each of the first `needed` aggregators to write one."""
        replies: dict[int, Any] = {}
        lost, deadline = None, self._deadline
        while len(replies) < needed:
            try:
                i, line = self._lines.get(timeout=max(0.0, deadline - time.monotonic()))
            except queue.Empty:
                raise self._failure(lost) from None
            if line is not None:
                try:
                    replies[i] = json.loads(line)
                except ValueError:
                    raise MechanismError(
                        f"Aggregator {i + 1} wrote {line!r:.200}, which is not part of the "
                        "protocol. Nothing was released."
                    ) from None
            elif needed == len(self._processes):
                raise self._failure(i)
            elif lost is None:
                lost, deadline = i, min(deadline, time.monotonic() + _GRACE_SECONDS)
        return replies

    def _failure(self, lost: int | None) -> MechanismError:
        if lost is None or time.monotonic() >= self._deadline:
            return MechanismError(
                f"The aggregators did not finish within {self._timeout:g} seconds, and were "
                "stopped. Nothing was released. For a large input or a busy machine, raise timeout."
            )
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._processes[lost].wait(1)
        self._logs[lost].seek(0)
        last = self._logs[lost].read().decode(errors="replace").strip().splitlines()[-1:]
        cause = ": ".join([f"exit status {self._processes[lost].returncode}", *last])
        return MechanismError(
            f"Aggregator {lost + 1} of {len(self._processes)} was lost ({cause:.300}) before the "
            "sum could be opened. Nothing was released."
        )


def _stop(process: Any) -> None:
    process.kill()
    process.wait()
    with contextlib.suppress(OSError):  # Closing flushes what a lost process never read.
        process.stdin.close()


@contextlib.contextmanager
def _started(aggregators: int, timeout: float) -> Iterator[_Group]:
    with contextlib.ExitStack() as stack:
        group = _Group(timeout, stack)
        # Killing the readers is what ends a write that is blocked on a stalled one.
        watchdog = threading.Timer(timeout, group.kill)
        stack.callback(watchdog.cancel)
        for _ in range(aggregators):
            group.start()
        watchdog.start()
        yield group
