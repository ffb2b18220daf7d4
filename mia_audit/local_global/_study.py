"""What the studies of utility against the number of users share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._payload import Payload
from mia_audit._run._blocks import Block
from mia_audit._run._sweep import sweep
from mia_audit.errors import InputError
from mia_audit.mechanisms._counting._categories import as_records

_MOST_USERS = 10**12

Measure = Callable[[int, np.random.Generator], Any]  # One repeat's figures for so many users.


def user_counts(users: Any) -> np.ndarray:
    """The distinct numbers of users, in rising order."""
    sizes = sorted({_checks.count("users", n) for n in as_records(users)})
    if not sizes or sizes[-1] > _MOST_USERS:
        raise InputError(f"users must list numbers from 1 to {_MOST_USERS:,}, got {users!r:.60}.")
    return np.array(sizes)


def stream(seed: int, *key: int) -> np.random.Generator:
    """A generator for one point, which is then the same whatever other points are asked for."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


@dataclass(frozen=True, eq=False)
class _Repeats:
    measure: Measure
    users: int

    def __call__(self, block: Block) -> Payload:
        repeats = range(block.start, block.start + block.size)
        rows = [self.measure(self.users, stream(block.seed, self.users, r)) for r in repeats]
        return {"figures": np.array(rows, dtype=float)}


def study(
    title: str, measure: Measure, sizes: np.ndarray, repeats: int, **options: Any
) -> tuple[np.ndarray, int]:
    """The figures by repeat and number of users, and the seed. `options` are the Runner's."""
    tasks = [_Repeats(measure, users) for users in sizes.tolist()]
    options["plan"] |= {"users": sizes.tolist()}
    played, seed = sweep(title, tasks, repeats, least_block=20, **options)
    return np.stack([part["figures"] for part in played], axis=1), seed


def mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the first axis, the repeats, and its standard error."""
    return values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(values))
