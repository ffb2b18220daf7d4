"""Run a command in a child process, so that the audited code cannot choose the exit status.

Code that calls `os._exit(1)` or native `exit(0)` would otherwise read as a verdict.
"""

import mmap
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

from mia_audit._core._processes import end_with_parent
from mia_audit.cli._output import ERROR, STATUS, tell

_UNFINISHED = 255
_STATUSES = {0, ERROR, *STATUS.values()}


def _interrupt_once() -> None:
    """A terminal's Ctrl-C arrives twice: directly, and through the parent."""
    last = -1.0

    def interrupt(*_: Any) -> None:
        nonlocal last
        if time.monotonic() - last > 1:
            last = time.monotonic()
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)


def supervise(command: Callable[[], None]) -> None:
    """Exit with the status that `command` gives `sys.exit`, and with 2 if it ends otherwise."""
    if not hasattr(os, "fork"):
        return command()
    interruptible = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    status, parent = mmap.mmap(-1, 1), os.getpid()  # Memory that both processes see.
    status[0] = _UNFINISHED
    if not (child := os.fork()):
        end_with_parent(parent)
        if interruptible:
            _interrupt_once()
        try:
            command()
        except SystemExit as stop:
            if os.getppid() == parent:  # Not a process that the audited code forked.
                status[0] = int(stop.code or 0) if (stop.code or 0) in _STATUSES else ERROR
            raise
        sys.exit()
    if interruptible:
        signal.signal(signal.SIGINT, lambda *_: os.kill(child, signal.SIGINT))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if status[0] != _UNFINISHED:
        sys.exit(status[0])
    how = f"with status {code}" if code >= 0 else f"by signal {-code} ({signal.strsignal(-code)})"
    tell(
        "Error",
        f"The process ended {how} before there was a result. The audited code may have ended it, "
        "crashed or run out of memory. With --checkpoint, the same command resumes.",
    )
    sys.exit(ERROR)
