"""Rounds are played in seeded blocks, whose boundaries depend on the plan alone."""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mia_audit._core._payload import Payload

_BLOCKS_PER_JOB = 64


class Role(enum.IntEnum):
    """Independent random streams within a block. The values fix every seeded result."""

    BIT = 0
    CRAFTER = 1
    MECHANISM = 2
    SHARED = 3  # Seeds for global generators, and for those that the user's code holds.
    SPAWNED = 4  # Seeds for the generators that it spawns from those.


@dataclass(frozen=True)
class Block:
    seed: int
    phase: int
    index: int
    start: int
    size: int

    def rng(self, role: Role) -> np.random.Generator:
        key = self.phase, self.index, int(role)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))


@dataclass(frozen=True)
class Phase:
    """`rounds` rounds of one task. Phases of a job differ in `number`.

    `tag` identifies whatever the task learned from earlier phases, so that a stored block is
    never reused for another attack. Stored blocks need not be `rechecked` by a replay if they
    only guide later phases.
    """

    number: int
    task: Callable[[Block], Payload]
    rounds: int
    block_size: int
    tag: str = ""
    rechecked: bool = True

    def blocks(self, seed: int) -> Iterator[Block]:
        for index, start in enumerate(range(0, self.rounds, self.block_size)):
            yield Block(seed, self.number, index, start, min(self.block_size, self.rounds - start))


def block_size(rounds: int, *, vectorised: bool) -> int:
    """About 1/64 of a job, so that an interruption loses little and workers stay busy."""
    size = -(-rounds // _BLOCKS_PER_JOB)
    if vectorised:  # Batches must be long enough for the guard to see dependence within them.
        return min(max(size, min(32, rounds // 12)), 2**16)
    return min(size, 2**10)
