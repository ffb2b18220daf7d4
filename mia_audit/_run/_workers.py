"""Spread a job's blocks over workers."""

from __future__ import annotations

import concurrent.futures
import numbers
import secrets
import sys
from collections import deque
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

from mia_audit._core import _checks
from mia_audit._run._blocks import Block, Phase
from mia_audit._run._player import Outcome, player
from mia_audit.errors import InputError, MechanismError

if TYPE_CHECKING:
    from mia_audit._run._pools import DaskPool, LocalPool

Work = list[tuple[Phase, Block]]
Keep = Callable[[Phase, Block, Outcome], None]
Arrivals = Generator[tuple[Block, Outcome], None, None]

_POLL_SECONDS = 0.1
_LONGEST_TIMEOUT = 1e9


def _configured(n_jobs: int | None) -> tuple[int, Any]:
    """The number of local workers, and joblib's Dask backend if `parallel_config` chose it."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise InputError(
            f"n_jobs must be a number of workers, or -1 for all cores; got {n_jobs!r}."
        )
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return 1, None
    import joblib

    backend, configured = joblib.parallel.get_active_backend()
    if "Dask" in type(backend).__name__:
        return 1, backend
    if getattr(backend, "uses_threads", False):  # Threads share the global generators.
        return 1, None
    return int(joblib.effective_n_jobs(n_jobs or configured or 1)), None


def check_timeout(timeout: Any) -> float | None:
    if timeout is None:
        return None
    return min(_checks.number("timeout", timeout, above=0), _LONGEST_TIMEOUT)


class Workers:
    """Plays blocks in this process, or in others if there are several or a call has a timeout."""

    def __init__(self, n_jobs: int | None, timeout: float | None) -> None:
        self._count, self._dask = _configured(n_jobs)
        self._timeout = check_timeout(timeout)
        self._pool: LocalPool | DaskPool | None = None
        self._shared: tuple[bytes, str, Any] | None = None  # A snapshot, its name and its handle.

    def play(self, work: Work, keep: Keep | None = None) -> Arrivals:
        """Each block's outcome, as it arrives. `keep` also gets those that arrive after a stop."""
        alone = self._count == 1 and self._dask is None and self._timeout is None
        play = _here if alone or not work else self._elsewhere
        return play(work, keep or (lambda *_: None))

    def close(self, *, reusable: bool = True) -> None:
        if self._pool is not None:
            pool, self._pool, self._shared = self._pool, None, None
            pool.close(reusable=reusable)

    def _prepare(self, work: Work) -> tuple[LocalPool | DaskPool, Callable[[Block], Any]]:
        """The pool, and a function that sends it a block."""
        from mia_audit._run._pools import DaskPool, LocalPool
        from mia_audit._run._remote import THIS_PROCESS, Job, play_remotely
        from mia_audit._run._shipping import Snapshot, freeze, user_code

        tasks = {phase.number: phase.task for phase, _ in work}
        frozen = {number: freeze(task) for number, task in tasks.items()}
        code = [user_code(task) for task in tasks.values()]
        snapshot = Snapshot.of(code, same_machine=self._dask is None)
        pool = self._pool = self._pool or (
            LocalPool(self._count, self._timeout, snapshot)
            if self._dask is None
            else DaskPool(self._dask, self._timeout)
        )
        if self._shared is None or self._shared[0] != snapshot.content:
            self._shared = snapshot.content, secrets.token_hex(8), pool.share(snapshot.content)
        _, name, handle = self._shared
        job = Job(name, THIS_PROCESS, pool.limit)
        return pool, lambda block: pool.executor.submit(
            play_remotely, job, handle, frozen[block.phase], block
        )

    def _elsewhere(self, work: Work, keep: Keep) -> Arrivals:
        pool, submit = self._prepare(work)
        waiting, running = deque(work), dict[Any, tuple[Phase, Block]]()

        def arrivals() -> list[tuple[Block, Outcome]]:
            while waiting and len(running) < 2 * pool.size:
                running[submit(waiting[0][1])] = waiting[0]
                waiting.popleft()
            done, _ = concurrent.futures.wait(running, _POLL_SECONDS, "FIRST_COMPLETED")
            finished = [(*running.pop(future), future.result()) for future in done]
            for arrival in finished:
                keep(*arrival)
            pool.check()
            return [(block, outcome) for _, block, outcome in finished]

        try:
            try:
                while waiting or running:
                    yield from arrivals()
            except GeneratorExit:  # Stopped early: let the blocks under way finish, and keep them.
                waiting.clear()
                while running and self._pool is pool:
                    arrivals()
        except BaseException as error:
            self.close(reusable=False)
            if isinstance(error, pool.lost):
                raise MechanismError(pool.explain(error)) from None
            raise


def _here(work: Work, keep: Keep) -> Arrivals:
    players: dict[int, Callable[[Block], Outcome]] = {}
    for phase, block in work:
        if phase.number not in players:
            players[phase.number] = player(phase.task)
        outcome = players[phase.number](block)
        keep(phase, block, outcome)
        yield block, outcome
