"""Tie a child process's life to its parent's."""

import ctypes
import os
import signal
import sys
import threading
import time

_PR_SET_PDEATHSIG = 1


def end_with_parent(parent: int) -> None:
    """End this process when `parent` ends, even by SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(2)

    if sys.platform == "linux":  # The kernel does it, so native code cannot delay it.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(2)
    elif os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
