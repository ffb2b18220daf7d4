"""What the studies of utility against the number of users share."""

from __future__ import annotations

from typing import Any

import numpy as np

from mia_audit import _checks
from mia_audit.errors import InputError
from mia_audit.mechanisms._categories import as_records

_MOST_USERS = 10**12


def user_counts(users: Any) -> np.ndarray:
    """The distinct numbers of users, in rising order."""
    sizes = sorted({_checks.count("users", n) for n in as_records(users)})
    if not sizes or sizes[-1] > _MOST_USERS:
        raise InputError(f"users must list numbers from 1 to {_MOST_USERS:,}, got {users!r:.60}.")
    return np.array(sizes)


def stream(seed: int, *key: int) -> np.random.Generator:
    """A generator for one point, which is then the same whatever other points are asked for."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the first axis, the repeats, and its standard error."""
    return values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(values))
