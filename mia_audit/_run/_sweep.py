"""Repeat a job over several settings, on the runner's blocks, workers and checkpoints."""

from collections.abc import Callable, Sequence
from typing import Any

from mia_audit._core._payload import Payload, concatenate
from mia_audit._run._blocks import Block, Phase, block_size
from mia_audit._run._runner import Runner
from mia_audit.errors import MechanismError


def sweep(
    title: str,
    tasks: Sequence[Callable[[Block], Payload]],
    repeats: int,
    *,
    least_block: int = 1,
    on_block: Callable[[Payload], None] | None = None,
    **options: Any,
) -> tuple[list[Payload], int]:
    """Play each setting's task `repeats` times. Return a payload for each, and the seed.

    Raise `least_block` for very quick tasks. `on_block` sees each block as it arrives.
    `options` are the Runner's.
    """
    sizes = [block_size(repeats, vectorised=getattr(task, "vectorised", False)) for task in tasks]
    phases = [Phase(i, task, repeats, max(sizes[i], least_block)) for i, task in enumerate(tasks)]
    parts: list[list[Payload]] = [[] for _ in tasks]
    with Runner(title, repeats * len(tasks), **options) as runner:
        for phase, outcome in runner.outcomes(phases):
            if isinstance(outcome, MechanismError):
                raise outcome
            parts[phase.number].append(outcome)
            if on_block is not None:
                on_block(outcome)
    return [concatenate(part) for part in parts], runner.seed
