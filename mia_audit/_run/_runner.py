"""Plays phases block by block: here or on workers, with or without a checkpoint."""

from __future__ import annotations

import contextlib
import hashlib
import os
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._payload import Payload
from mia_audit._core._progress import Progress
from mia_audit._run._blocks import Block, Phase
from mia_audit._run._fingerprint import fingerprint
from mia_audit._run._workers import Outcome, freeze, play_remotely, player, worker_count
from mia_audit.errors import CheckpointError, MechanismError

Folder = str | os.PathLike[str] | None


class Runner:
    """One job's rounds. Use it as a context manager.

    Parameters
    ----------
    plan
        The job's options, as JSON values. A checkpoint made with other ones is refused.
    code
        The user's callables by name. Their code and constants must match a checkpoint's; if
        only changeable state differs (a counter, say), a sample of blocks must replay exactly.
    data
        Inputs by name, which must match a checkpoint's in full.
    """

    def __init__(
        self,
        title: str,
        rounds: int,
        *,
        seed: int | None,
        n_jobs: int | None = None,
        checkpoint: Folder = None,
        progress: bool | None = None,
        plan: dict[str, Any] | None = None,
        code: dict[str, Any] | None = None,
        data: dict[str, Any] | None = None,
    ) -> None:
        self.seed = _checks.seed_or_fresh(seed)
        self._workers = worker_count(n_jobs)
        self._store, self._trusted = None, True
        self._rounds, self._replayed = rounds, 0
        with contextlib.ExitStack() as stack:
            self._progress = stack.enter_context(Progress(title, rounds, progress))
            if checkpoint is not None:
                from mia_audit._run._checkpoint import Checkpoint

                self._store = stack.enter_context(contextlib.closing(Checkpoint(checkpoint)))
                if seed is None and (stored := self._store.manifest()):
                    self.seed = int(stored["seed"])
                prints = {name: fingerprint(value) for name, value in (code or {}).items()}
                prints |= {name: fingerprint(x, frozen=True) for name, x in (data or {}).items()}
                plan = {"job": title, "rounds": rounds, **(plan or {})}
                plan |= {name: fixed for name, (fixed, _) in prints.items()}
                state = hashlib.sha256("".join(s for _, s in prints.values()).encode()).hexdigest()
                self._trusted = self._store.adopt(self.seed, plan, state)
            self._resources = stack.pop_all()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._resources.__exit__(*exception)

    def payloads(self, phase: Phase) -> Iterator[Payload]:
        """The payload of each block of one phase, in order. The first error is raised."""
        for _, outcome in self.outcomes([phase]):
            if isinstance(outcome, MechanismError):
                raise outcome
            yield outcome

    def stored(self, phase: Phase) -> list[Payload]:
        """The blocks of a phase that the checkpoint holds, as they are."""
        store = self._store
        found = (store.load(block, phase.tag) for block in phase.blocks(self.seed)) if store else ()
        return [payload for payload in found if payload is not None]

    def outcomes(self, phases: Sequence[Phase]) -> Iterator[tuple[Phase, Outcome]]:
        """Each block's payload or error, in order, however the work was spread."""
        return self._resources.enter_context(contextlib.closing(self._outcomes(phases)))

    def _outcomes(self, phases: Sequence[Phase]) -> Generator[tuple[Phase, Outcome], None, None]:
        plan = [(phase, block) for phase in phases for block in phase.blocks(self.seed)]
        stored = {block for phase, block in plan if self._is_stored(phase, block)}
        missing = [(phase, block) for phase, block in plan if block not in stored]
        play = self._on_workers if self._workers > 1 and missing else self._here
        early: dict[Block, Outcome] = {}
        with contextlib.closing(play(missing)) as arrivals:
            for phase, block in plan:
                if block in stored:
                    outcome = self._store.load(block, phase.tag) if self._store else None
                    early[block] = player(phase.task)(block) if outcome is None else outcome
                while block not in early:
                    early.update([next(arrivals)])
                self._progress.advance(block.size)
                yield phase, early.pop(block)

    def _is_stored(self, phase: Phase, block: Block) -> bool:
        if self._store is None or (payload := self._store.load(block, phase.tag)) is None:
            return False
        if not self._trusted and self._is_sampled(phase, block):
            self._replayed += block.size
            again = player(phase.task)(block)
            if isinstance(again, MechanismError) or not _same(again, payload):
                raise CheckpointError(
                    f"The checkpoint {self._store.folder} was made with another mechanism, game "
                    "or score: the code is the same, but it holds other values and a stored block "
                    "does not replay. Restore those values, or name a new folder."
                )
        return True

    def _is_sampled(self, phase: Phase, block: Block) -> bool:
        """Replay the start of the last phase and of each pilot, within a seventh of the job."""
        if phase.number == 0:
            return block.start <= min(1000, self._rounds / 25)
        return block.index == 0 and self._replayed <= self._rounds / 16

    def _keep(self, phase: Phase, block: Block, outcome: Outcome) -> tuple[Block, Outcome]:
        if self._store is not None and not isinstance(outcome, MechanismError):
            self._store.save(block, phase.tag, outcome)
        return block, outcome

    def _here(
        self, work: list[tuple[Phase, Block]]
    ) -> Generator[tuple[Block, Outcome], None, None]:
        players: dict[int, Callable[[Block], Outcome]] = {}
        for phase, block in work:
            if phase.number not in players:
                players[phase.number] = player(phase.task)
            yield self._keep(phase, block, players[phase.number](block))

    def _on_workers(
        self, work: list[tuple[Phase, Block]]
    ) -> Generator[tuple[Block, Outcome], None, None]:
        import joblib

        phases = {phase.number: phase for phase, _ in work}
        tasks = {number: freeze(phase.task) for number, phase in phases.items()}
        enough = threading.Event()
        calls = (
            joblib.delayed(play_remotely)(tasks[block.phase], block)
            for _, block in work
            if not enough.is_set()
        )
        # One block per dispatch: joblib's batching would hold finished blocks back from the disk.
        arrivals = joblib.Parallel(self._workers, return_as="generator_unordered", batch_size=1)(
            calls
        )
        try:
            for block, outcome in arrivals:
                yield self._keep(phases[block.phase], block, outcome)
        except GeneratorExit:  # Stopped early: let the blocks under way finish, and keep them.
            enough.set()
            for block, outcome in arrivals:
                self._keep(phases[block.phase], block, outcome)
        except BaseException as error:  # Have joblib stop its workers.
            arrivals.throw(error)


def _same(a: Payload, b: Payload) -> bool:
    return a.keys() == b.keys() and all(
        np.array_equal(a[key], b[key], equal_nan=a[key].dtype.kind == "f") for key in a
    )
