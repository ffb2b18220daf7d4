"""Play one block, in whichever process this is."""

from collections.abc import Callable

import numpy as np

from mia_audit._core._payload import Payload
from mia_audit._run._blocks import Block
from mia_audit._run._inspect import held_generators
from mia_audit._run._randomness import block_streams
from mia_audit.errors import MechanismError

Outcome = Payload | MechanismError

# A difference below this share of a column's spread is rounding, as from other BLAS threads.
_ROUNDING = 1e-4


def player(task: Callable[[Block], Payload]) -> Callable[[Block], Outcome]:
    held = held_generators(getattr(task, "user_code", task))

    def play(block: Block) -> Outcome:
        # Errors travel as values, so that the first in block order is raised on any machine.
        try:
            with block_streams(block, held):
                return task(block)
        except MechanismError as error:
            return error

    return play


def _unequal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind != "f" or b.dtype.kind != "f" or not a.size:
        return np.asarray(a != b)
    with np.errstate(all="ignore"):
        # Quartiles, since one huge value would hide every difference from a variance.
        low, high = np.quantile(a, [0.25, 0.75], axis=0, method="nearest")
        tolerance = np.nan_to_num(_ROUNDING * (high - low), posinf=0.0)
        return ~((a == b) | (np.isnan(a) & np.isnan(b)) | (np.abs(a - b) <= tolerance))


def differing_rounds(a: Outcome, b: Outcome, rounds: int) -> int:
    """In how many rounds two outcomes of one block differ. At least 1 if they differ at all."""
    if isinstance(a, MechanismError) or isinstance(b, MechanismError):
        return int(type(a) is not type(b))
    differs, elsewhere = np.zeros(rounds, dtype=bool), a.keys() != b.keys()
    for key in a.keys() & b.keys():
        if a[key].shape != b[key].shape:
            elsewhere = True
        elif a[key].shape[:1] == (rounds,):
            differs |= _unequal(a[key], b[key]).reshape(rounds, -1).any(axis=1)
        else:
            elsewhere |= bool(_unequal(np.atleast_1d(a[key]), np.atleast_1d(b[key])).any())
    return max(int(differs.sum()), int(elsewhere))
