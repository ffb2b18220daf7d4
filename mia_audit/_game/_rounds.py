"""The round loop. A round is `mechanism(crafter(bit))`, shown to the adversary."""

import asyncio
import copy
import math
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mia_audit._core._arrays import dense, is_tensor
from mia_audit._core._payload import Payload, concatenate, select
from mia_audit._core._protocols import (
    MEMBER,
    RAISED,
    Adversary,
    Mechanism,
    Raised,
    batch_caller,
    is_batched,
    name_of,
    with_rng,
)
from mia_audit._game._crafters import Game, crafter_of, label_of
from mia_audit._run._blocks import Block, Role
from mia_audit._run._inspect import held_generators
from mia_audit._run._randomness import block_streams
from mia_audit._run._timeout import alarm
from mia_audit.errors import DependentRoundsError, MechanismError
from mia_audit.neighbours._pair import Pair

_CHUNK_CELLS = 2**21
# A mechanism that calls sys.exit, or whose task is cancelled, has failed like any other.
_FAILURES = (Exception, SystemExit, asyncio.CancelledError)


class MechanismRaised(MechanismError):
    """The mechanism itself raised. A search survives this, unlike other errors."""

    calls = 0  # Made in the block, the failing one included.
    brief = ""


def _as_stack(outputs: Any, size: int, mechanism: Mechanism) -> Any:
    """A batched mechanism's return value as an array, a list, or a dict of arrays."""
    if is_tensor(outputs):
        outputs = dense(outputs)
    elif hasattr(outputs, "columns"):
        outputs = {name: outputs[name].to_numpy() for name in outputs.columns}
    elif hasattr(outputs, "__array__"):
        outputs = np.asanyarray(outputs)
    if isinstance(outputs, Mapping):
        outputs = {name: np.asanyarray(dense(column)) for name, column in outputs.items()}
    for part in outputs.values() if isinstance(outputs, dict) and outputs else [outputs]:
        sized = isinstance(part, list | tuple) or getattr(part, "ndim", 0) > 0
        if not sized or len(part) != size:
            raise MechanismError(
                f"{name_of(mechanism)} is batched and was called with size={size}, but returned "
                f"{f'{len(part)} output(s)' if sized else 'a single value'}. It must return "
                "`size` independent outputs along the first axis; otherwise drop `batched`."
            )
    return outputs


@dataclass(frozen=True, eq=False)
class Rounds:
    """The task that plays one block of a game.

    With `twins`, each two rounds play both sides with the same `rng` state. Such rounds
    are for choosing an attack and must never reach a bound.
    """

    mechanism: Mechanism
    game: Game
    adversary: Adversary
    errors: str = "raise"
    twins: bool = False

    @property
    def user_code(self) -> tuple[Any, ...]:
        crafter = None if isinstance(self.game, Pair) else self.game
        return self.mechanism, crafter, getattr(self.adversary, "score", None)

    @property
    def vectorised(self) -> bool:
        # One exception would decide a whole batch, so outcomes are collected a round at a time.
        return is_batched(self.mechanism) and isinstance(self.game, Pair) and self.errors == "raise"

    def on_one_input(self, seed: int) -> "Rounds":
        """Rounds that all get the same data, so that only the mechanism's noise varies."""
        block = Block(seed, 0, 0, 0, 1)
        with block_streams(block, held_generators(self.user_code)):
            data = crafter_of(self.game, block.rng(Role.CRAFTER))(1)
        return replace(self, game=lambda bit: copy.deepcopy(data), twins=False)

    def __call__(self, block: Block) -> Payload:
        bits = block.rng(Role.BIT).random(block.size) < 0.5
        if self.twins:
            bits[1::2] = ~bits[::2]
        if self.vectorised:
            grouped = concatenate(list(self._in_batches(block, bits)))
            place = np.empty(block.size, dtype=np.int64)
            place[np.argsort(bits, kind="stable")] = np.arange(block.size)
            return {MEMBER: bits, **select(grouped, place)}
        raised = [""] * block.size
        payload = {MEMBER: bits, **concatenate(list(self._one_by_one(block, bits, raised)))}
        return payload if self.errors == "raise" else {**payload, RAISED: np.array(raised)}

    def _one_by_one(self, block: Block, bits: np.ndarray, raised: list[str]) -> Iterator[Payload]:
        craft = alarm.timed(crafter_of(self.game, block.rng(Role.CRAFTER)))
        mechanism, rng = self.mechanism, block.rng(Role.MECHANISM)
        batched = is_batched(mechanism)
        call = alarm.timed((batch_caller if batched else with_rng)(mechanism, rng))
        take, taken, room = self.adversary.take, [], 0
        for i, bit in enumerate(bits.view(np.uint8).tolist()):
            data = craft(bit)
            if self.twins and i % 2 == 0:
                state = rng.bit_generator.state
            elif self.twins:
                rng.bit_generator.state = state
            try:
                output = call(data, 1) if batched else call(data)
            except _FAILURES as error:
                if self.errors == "raise":
                    raise self._failure(error, block.start + i, bit, i + 1) from error
                raised[i] = type(error).__name__
                output = Raised(raised[i])
            else:
                if batched:
                    stack = _as_stack(output, 1, mechanism)
                    output = (
                        {k: v[0] for k, v in stack.items()} if isinstance(stack, dict) else stack[0]
                    )
            taken.append(take(output))
            room = room or max(1, _CHUNK_CELLS // self.adversary.cells(taken[0]))
            if len(taken) >= room:
                alarm.pause()
                yield self.adversary.finish(taken)
                taken, room = [], 0
        alarm.pause()
        if taken:
            yield self.adversary.finish(taken)

    def _in_batches(self, block: Block, bits: np.ndarray) -> Iterator[Payload]:
        craft = crafter_of(self.game, block.rng(Role.CRAFTER))
        calls = 0
        for bit in (0, 1):
            if self.twins or not bit:
                call = alarm.timed(batch_caller(self.mechanism, block.rng(Role.MECHANISM)))
            left = int(np.count_nonzero(bits == bit))
            # A small first call shows how wide the outputs are. Two calls per side also let
            # the guard see a mechanism that draws one noise value for a whole batch.
            room = min(16, (left + 1) // 2)
            shapes = set()
            while left:
                size = min(room, left)
                calls += size
                try:
                    outputs = call(craft(bit), size)
                except _FAILURES as error:
                    raise self._failure(error, block.start + calls - size, bit, calls) from error
                alarm.pause()
                stack = _as_stack(outputs, size, self.mechanism)
                if isinstance(stack, list | tuple):
                    taken = [self.adversary.take(output) for output in stack]
                    width = math.prod(getattr(stack[0], "shape", ()))
                    cells = max(self.adversary.cells(taken[0]), width)
                    yield self.adversary.finish(taken)
                else:
                    arrays = stack.values() if isinstance(stack, dict) else [stack]
                    cells = sum(array[:1].size for array in arrays)
                    shapes.add(tuple(array.shape[1:] for array in arrays))
                    if len(shapes) > 1:
                        raise DependentRoundsError(
                            f"{name_of(self.mechanism)} returned different shapes for one input, "
                            "so an output's shape depends on the rest of its batch. Pad to a "
                            "fixed width, or return a list of outputs that each have their own."
                        )
                    yield self.adversary.batch(stack)
                left, room = left - size, max(1, _CHUNK_CELLS // max(cells, 1))

    def _failure(self, error: BaseException, round_: int, bit: int, calls: int) -> MechanismRaised:
        side = "with the target" if bit else "without the target"
        trace = traceback.format_exception(type(error), error, error.__traceback__.tb_next)  # type: ignore[union-attr]
        failure = MechanismRaised(
            f"{name_of(self.mechanism)} raised {type(error).__name__} in round {round_ + 1:,}, on "
            f"the input {side} ({label_of(self.game)}). If users of the mechanism can see this "
            f"exception, pass errors='outcome' to audit it as an output.\n\n{''.join(trace)}"
        )
        failure.calls, failure.brief = calls, f"{type(error).__name__} {side}"
        return failure
