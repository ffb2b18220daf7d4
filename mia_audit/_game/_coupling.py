"""Ways to give several calls the same noise. They serve to choose, and never reach a bound."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._core._payload import Payload
from mia_audit._core._protocols import Mechanism, name_of, with_rng
from mia_audit._game._rounds import Rounds
from mia_audit._run._blocks import Block
from mia_audit._run._inspect import held_generators
from mia_audit._run._randomness import block_streams

_COMMON_PHASE = 2**31 + 1  # No job has a phase of this number, so no bound sees these streams.


@dataclass(frozen=True, eq=False)
class CommonRounds(Rounds):
    """Rounds whose noise depends on `stream`, a count of rounds, and not on the phase.

    Games that are compared then get the same noise, and luck does not decide between them.
    """

    stream: int = 0

    @classmethod
    def of(cls, task: Rounds, **changes: Any) -> "CommonRounds":
        return cls(**{f.name: getattr(task, f.name) for f in dataclasses.fields(task)} | changes)

    def __call__(self, block: Block) -> Payload:
        index = self.stream + block.start
        return super().__call__(dataclasses.replace(block, phase=_COMMON_PHASE, index=index))


class SeededFromRng:
    """A mechanism whose global and captured generators are seeded from `rng` before each call.

    Two calls with the same `rng` state then share their noise, wherever it is drawn.
    """

    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism, self.__name__ = mechanism, name_of(mechanism)
        self._held: list[Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": None}  # A worker has generators of its own.

    def __call__(self, data: Any, rng: np.random.Generator) -> Any:
        if self._held is None:
            self._held = held_generators(self.mechanism)
        with block_streams(Block(int(rng.integers(2**63)), 0, 0, 0, 1), self._held):
            return with_rng(self.mechanism, rng)(data)
