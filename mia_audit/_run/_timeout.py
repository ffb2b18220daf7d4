"""A limit on the time of one call of the user's code, in a worker process.

The alarm is faulthandler's watchdog: a native thread, which runs even while a call holds the
interpreter's lock. Tasks mark where calls start; without a limit that does nothing.
"""

import contextlib
import faulthandler
import itertools
import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Setting the alarm starts a thread, so quick calls share one that is this much late.
_SLACK = 0.05
_STDERR = 2


@dataclass(frozen=True)
class Limit:
    """An overdue call writes its stack into the folder `reports`, for the caller to act on.

    A worker that shares no folder with the caller prints the stack and exits.
    """

    seconds: float
    reports: Path | None


class _Alarm:
    def __init__(self) -> None:
        self._limit: Limit | None = None
        self._file, self._set_at = _STDERR, -math.inf

    @contextlib.contextmanager
    def enforcing(self, limit: Limit | None) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            self._limit, self._file = limit, _STDERR
            if limit is not None and limit.reports is not None:
                report = limit.reports / str(os.getpid())
                self._file = stack.enter_context(report.open("ab")).fileno()
            try:
                yield
            finally:
                self.pause()
                self._limit = None

    def start(self) -> None:
        """Allow the full time from now."""
        limit, now = self._limit, time.monotonic()
        if limit is not None and now - self._set_at > _SLACK * limit.seconds:
            self._set_at = now
            seconds = (1 + _SLACK) * limit.seconds
            faulthandler.dump_traceback_later(seconds, file=self._file, exit=limit.reports is None)

    def pause(self) -> None:
        """Stop the clock until the next `start`, for work that is not the user's."""
        if self._limit is not None:
            faulthandler.cancel_dump_traceback_later()
            self._set_at = -math.inf

    def timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, with the clock restarted at each call. Without a limit, itself."""
        if self._limit is None:
            return function

        def call(*arguments: Any) -> Any:
            self.start()
            return function(*arguments)

        return call


alarm = _Alarm()


def overdue_stack(reports: Path) -> str | None:
    """Where a worker was when its alarm rang, innermost frame first; None if none has."""
    report = next((path for path in reports.iterdir() if path.stat().st_size), None)
    if report is None:
        return None
    time.sleep(0.05)  # The watchdog writes line by line.
    threads = report.read_text(errors="replace").split("\n\n")
    playing = next((text for text in threads if "in play_remotely" in text), "")
    frames = (line for line in playing.splitlines() if line.startswith("  File"))
    ours = str(Path(__file__).parents[1])
    return "\n".join(itertools.takewhile(lambda line: ours not in line, frames))
