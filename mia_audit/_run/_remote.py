"""What a worker does with a block."""

import itertools
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mia_audit._core._protocols import MEMBER
from mia_audit._run._blocks import Block
from mia_audit._run._player import Outcome, differing_rounds, player
from mia_audit._run._randomness import ONE_BLOCK
from mia_audit._run._shipping import restore, state_of, thaw
from mia_audit._run._timeout import Limit, alarm
from mia_audit.errors import DependentRoundsError, InputError, MechanismError

THIS_PROCESS = secrets.token_hex(8)
_TRIAL_PHASE = 2**31  # No job has this phase, so trials share no random numbers with one.
# Short trials clear most mechanisms. Independent calls fail each long one with chance at most 1/4.
_TRIAL_SIZES = (1, 4, *[32] * 10)

_ready_for: str | None = None  # The job whose snapshot this worker has restored and checked.


@dataclass(frozen=True)
class Job:
    """What all blocks of a job share. `name` changes with the snapshot."""

    name: str
    caller: str
    limit: Limit | None


def play_remotely(job: Job, snapshot: bytes | Path, frozen: bytes, block: Block) -> Outcome:
    global _ready_for
    if job.limit is not None and job.caller == THIS_PROCESS:
        raise InputError(
            "timeout stops a call by ending its process, and this cluster's workers are threads "
            "of the caller. Start it with processes=True."
        )

    def fresh_copy() -> Any:
        restore(snapshot.read_bytes() if isinstance(snapshot, Path) else snapshot)
        return thaw(frozen)

    with ONE_BLOCK, alarm.enforcing(job.limit):
        if _ready_for == job.name or job.caller == THIS_PROCESS:
            return player(thaw(frozen))(block)
        task = fresh_copy()
        play, mechanism = player(task), getattr(task, "mechanism", None)
        before = state_of(mechanism)
        outcome = play(block)
        alarm.pause()
        if hasattr(task, "on_one_input") and state_of(mechanism) != before:
            _check_noise_is_fresh(fresh_copy, block.seed)
        _ready_for = job.name
        return outcome


def _check_noise_is_fresh(fresh_copy: Callable[[], Any], seed: int) -> None:
    """Refuse a mechanism whose noise comes from state that is copied, such as a call counter.

    Its copies all give the same outputs whatever their generators' seeds, while the outputs of
    any one copy vary. The attack would learn that noise by heart and accuse a correct mechanism.
    """
    indices = itertools.count()

    def outputs(task: Any, size: int) -> Outcome:
        block = Block(seed, _TRIAL_PHASE, next(indices), 0, size)
        outcome = player(task.on_one_input(seed))(block)
        alarm.pause()
        if isinstance(outcome, MechanismError):
            return outcome
        return {key: array for key, array in outcome.items() if key != MEMBER}

    first: dict[int, Outcome] = {}
    for size in _TRIAL_SIZES:
        if size not in first:
            first[size] = outputs(fresh_copy(), size)
        task = fresh_copy()
        if differing_rounds(first[size], outputs(task, size), size):
            return
        if size < _TRIAL_SIZES[-1]:
            continue
        if not differing_rounds(first[size], outputs(task, size), size):  # Merely deterministic.
            return
    raise DependentRoundsError(
        "The mechanism makes its noise from state that it keeps, such as a counter or a key that "
        "it splits. That state is copied to workers, which would repeat the noise, so no bound "
        "would be valid. Draw from the `rng` argument, or pass n_jobs=1 and no timeout."
    )
