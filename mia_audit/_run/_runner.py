"""Plays phases block by block: here or on workers, with or without a checkpoint."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from mia_audit._core import _checks
from mia_audit._core._payload import Payload
from mia_audit._core._progress import Progress
from mia_audit._run._blocks import Block, Phase
from mia_audit._run._fingerprint import fingerprint
from mia_audit._run._player import Outcome
from mia_audit._run._workers import Work, Workers
from mia_audit.errors import MechanismError

Folder = str | os.PathLike[str] | None


class Runner:
    """One job's rounds. Use it as a context manager.

    Parameters
    ----------
    plan
        The job's options, as JSON values. A checkpoint made with other ones is refused.
    code
        The user's callables by name. Their code and constants must match a checkpoint's, and
        a sample of its blocks must replay.
    data
        Inputs by name, which must match a checkpoint's in full.
    timeout
        Seconds for one call, where the task marks its calls with `_timeout.alarm`. Blocks are
        then played in another process, even with one worker. It is no part of the plan.

    Attributes
    ----------
    reused_rounds
        How many of the rounds given out so far came from the checkpoint.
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
        timeout: float | None = None,
        plan: dict[str, Any] | None = None,
        code: dict[str, Any] | None = None,
        data: dict[str, Any] | None = None,
    ) -> None:
        self.seed = _checks.seed_or_fresh(seed)
        self.reused_rounds = 0
        self._workers = Workers(n_jobs, timeout)
        self._resume = None
        with contextlib.ExitStack() as stack:
            self._progress = stack.enter_context(Progress(title, rounds, progress))
            if checkpoint is not None:
                from mia_audit._run._checkpoint import Checkpoint
                from mia_audit._run._resume import Resume

                store = stack.enter_context(contextlib.closing(Checkpoint(checkpoint)))
                if seed is None and (stored := store.manifest()):
                    self.seed = int(stored["seed"])
                prints = {name: fingerprint(value) for name, value in (code or {}).items()}
                prints |= {name: fingerprint(x, frozen=True) for name, x in (data or {}).items()}
                plan = {"job": title, "rounds": rounds, **(plan or {})}
                plan |= {name: fixed for name, (fixed, _) in prints.items()}
                state = hashlib.sha256("".join(s for _, s in prints.values()).encode()).hexdigest()
                same_state = store.adopt(self.seed, plan, state)
                self._resume = Resume(store, rounds, self._play_now, same_state=same_state)
            stack.callback(self._workers.close)
            self._resources = stack.pop_all()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: Any) -> None:
        if exception[0] is not None:  # Do not wait for blocks under way: one of them may hang.
            self._workers.close(reusable=False)
        self._resources.__exit__(*exception)

    def payloads(self, phase: Phase) -> Iterator[Payload]:
        """The payload of each block of one phase, in order. The first error is raised."""
        for _, outcome in self.outcomes([phase]):
            if isinstance(outcome, MechanismError):
                raise outcome
            yield outcome

    def stored(self, phase: Phase) -> list[Payload]:
        """The blocks of a phase that the checkpoint holds, as they are."""
        resume = self._resume
        found = (resume.load(phase, block) for block in phase.blocks(self.seed)) if resume else ()
        return [payload for payload in found if payload is not None]

    def outcomes(self, phases: Sequence[Phase]) -> Iterator[tuple[Phase, Outcome]]:
        """Each block's payload or error, in order, however the work was spread."""
        return self._resources.enter_context(contextlib.closing(self._outcomes(phases)))

    def _outcomes(self, phases: Sequence[Phase]) -> Generator[tuple[Phase, Outcome], None, None]:
        resume = self._resume
        plan = [(phase, block) for phase in phases for block in phase.blocks(self.seed)]
        stored = resume.reusable(plan) if resume else set()
        missing = [(phase, block) for phase, block in plan if block not in stored]
        keep = resume.keep if resume else None
        early: dict[Block, Outcome] = {}
        with contextlib.closing(self._workers.play(missing, keep)) as arrivals:
            for phase, block in plan:
                if resume and block in stored:
                    if (payload := resume.load(phase, block)) is None:  # Damaged just now.
                        early |= self._play_now([(phase, block)])
                    else:
                        early[block] = payload
                        self.reused_rounds += block.size
                while block not in early:
                    early.update([next(arrivals)])
                self._progress.advance(block.size)
                yield phase, early.pop(block)

    def _play_now(self, work: Work) -> dict[Block, Outcome]:
        return dict(self._workers.play(work))
