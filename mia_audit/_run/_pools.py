"""Where workers come from: processes on this machine, or a Dask cluster.

Both are used as executors, not through `joblib.Parallel`, which cannot kill a call, waits for
ever on a block that Dask has given up, and plays in the caller when there is one worker.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import BrokenExecutor, CancelledError
from pathlib import Path
from typing import Any

import joblib
from joblib.externals.loky import ProcessPoolExecutor

from mia_audit._core._processes import end_with_parent
from mia_audit._run._shipping import Snapshot
from mia_audit._run._timeout import Limit, overdue_stack
from mia_audit.errors import MechanismError

_IDLE_SECONDS = 300
_LEAST_PATIENCE_SECONDS = 20  # Time for Dask to restart a worker.
_THREAD_LIMITS = joblib.parallel.ParallelBackendBase.MAX_NUM_THREADS_VARS

_idle: list[tuple[Any, ProcessPoolExecutor]] = []  # Workers left by the last job, and their key.


class LocalPool:
    """Processes that die with this one. They serve the next job too, if nothing has changed."""

    lost: tuple[type[BaseException], ...] = (BrokenExecutor,)

    def __init__(self, size: int, timeout: float | None, snapshot: Snapshot) -> None:
        self.size = size
        self._folder = tempfile.TemporaryDirectory(prefix="mia-audit-")
        self._reports = Path(tempfile.mkdtemp(dir=self._folder.name))
        self.limit = None if timeout is None else Limit(timeout, self._reports)
        share = str(max(1, joblib.cpu_count() // size))
        threads = {name: os.environ.get(name, share) for name in _THREAD_LIMITS}
        # All that a worker takes from the caller when it starts. On Linux it also ends with the
        # thread that started it.
        inherited = dict(os.environ), os.getcwd(), list(sys.path), threading.current_thread()
        self._key = size, inherited, object() if snapshot.sources is None else snapshot.sources
        self.executor = _reused(self._key) or ProcessPoolExecutor(
            size,
            timeout=_IDLE_SECONDS,
            initializer=end_with_parent,
            initargs=(os.getpid(),),
            env=threads,
        )

    def share(self, content: bytes) -> Path:
        """Make `content` available to workers without sending it with every block."""
        with tempfile.NamedTemporaryFile(dir=self._folder.name, delete=False) as file:
            file.write(content)
        return Path(file.name)

    def check(self) -> None:
        """Raise if it is no use waiting."""
        if self.limit is not None and (stack := overdue_stack(self._reports)) is not None:
            raise MechanismError(
                f"A call took longer than the timeout of {self.limit.seconds:g} s and was stopped, "
                "so there is no verdict. Mend the hang, or raise timeout if the call is only slow."
                + f"\n\nIt was here (most recent call first):\n{stack}"
                * bool(stack)
            )

    def explain(self, error: BaseException) -> str:
        return (
            "A worker process died, so there is no verdict. The mechanism may have ended the "
            "process, crashed in native code or run out of memory. With a checkpoint, the same "
            f"call resumes.\n\n{error}"
        )

    def close(self, *, reusable: bool) -> None:
        if reusable:
            _idle.append((self._key, self.executor))
        else:
            self._suspend()
            self.executor.shutdown(kill_workers=True)
        self._folder.cleanup()

    def _suspend(self) -> None:
        """A worker's own children are killed before it is, and it must not start others then."""
        timed = {path.name for path in self._reports.iterdir()}
        for process in multiprocessing.active_children():
            if os.name == "posix" and process.pid and str(process.pid) in timed:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGSTOP)


def _reused(key: Any) -> ProcessPoolExecutor | None:
    """The last job's workers, if they are alive and started as new ones would."""
    try:
        last_key, executor = _idle.pop()
    except IndexError:
        return None
    try:
        if last_key == key and executor.submit(os.getpid).result():
            return executor
    except BrokenExecutor:  # One was killed while it waited.
        pass
    executor.shutdown(kill_workers=True)
    return None


class DaskPool:
    """The cluster of joblib's Dask backend. Dask itself plays a lost worker's blocks again."""

    def __init__(self, backend: Any, timeout: float | None) -> None:
        from distributed import KilledWorker

        self._client = backend.client
        self._patience = max(backend.wait_for_workers_timeout, _LEAST_PATIENCE_SECONDS)
        self._seen_at = time.monotonic()
        self.executor = self._client.get_executor(pure=False)
        self.limit = None if timeout is None else Limit(timeout, None)
        self.lost: tuple[type[BaseException], ...] = (KilledWorker, CancelledError)
        self.size = max(1, self._threads())

    def _threads(self) -> int:
        try:
            if self._client.status == "running":
                return sum(self._client.nthreads().values())
        except OSError:
            pass
        return 0

    def share(self, content: bytes) -> Any:
        # Unlike scattered data, a task's result is made again when its worker is lost.
        return self._client.submit(bytes, content, pure=False)

    def check(self) -> None:
        if time.monotonic() - self._seen_at < 1:
            return
        if threads := self._threads():
            self.size, self._seen_at = threads, time.monotonic()
        elif time.monotonic() - self._seen_at > self._patience:
            raise MechanismError(self.explain(f"No worker for {self._patience:g} s."))

    def explain(self, error: object) -> str:
        late = "" if self.limit is None else f"passed the timeout of {self.limit.seconds:g} s, "
        return (
            "The Dask cluster lost its workers or its scheduler, so there is no verdict. A call "
            f"may have {late}ended its process, crashed or run out of memory; the workers' logs "
            f"say which. With a checkpoint, the same call resumes.\n\n{error}"
        )

    def close(self, *, reusable: bool) -> None:
        if self._client.status == "running":
            self.executor.shutdown(wait=False)
