"""Policies with no privacy, to compare with."""

import math
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._compiled import compiled
from mia_audit.bandits._policies._base import CompiledForm, FixedArms, Rng, built_in, generator
from mia_audit.bandits._policies._kl import divergence, upper_limit

_KL = -1.0  # In place of α, this selects the KL index.


@compiled()
def _largest_index(sums: np.ndarray, counts: np.ndarray, alpha: float) -> int:
    steps = 1.0
    for arm in range(len(counts)):
        if counts[arm] == 0:
            return arm
        steps += counts[arm]
    log, best, largest = math.log(steps), 0, -1.0
    for arm in range(len(counts)):
        mean, level = sums[arm] / counts[arm], log / counts[arm]
        if alpha != _KL:
            index = mean + math.sqrt(alpha * level / 2)
        elif mean < largest < 1 and divergence(mean, largest, math.inf) > level:
            continue  # It cannot win, which is far cheaper to find out than its index.
        else:
            index = upper_limit(mean, level, math.inf)
        if index > largest:
            best, largest = arm, index
    return best


@compiled()
def _play_indices(
    sums: np.ndarray, counts: np.ndarray, alpha: float, rewards: np.ndarray, arms: np.ndarray
) -> None:
    for step in range(len(arms)):
        arm = arms[step] = _largest_index(sums, counts, alpha)
        sums[arm] += rewards[step, arm]
        counts[arm] += 1


@compiled()
def _largest_draw(sums: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> int:
    best, largest = 0, -1.0
    for arm in range(len(counts)):
        if counts[arm] == 0:
            return arm
        draw = rng.beta(1 + sums[arm], 1 + counts[arm] - sums[arm])
        if draw > largest:
            best, largest = arm, draw
    return best


@compiled()
def _play_draws(
    sums: np.ndarray,
    counts: np.ndarray,
    rng: np.random.Generator,
    rewards: np.ndarray,
    arms: np.ndarray,
) -> None:
    for step in range(len(arms)):
        arm = arms[step] = _largest_draw(sums, counts, rng)
        sums[arm] += rewards[step, arm]
        counts[arm] += 1


class _RunningMeans(FixedArms, CompiledForm):
    _alpha = _KL

    def __init__(self, n_arms: int, *, rng: Rng = None) -> None:
        super().__init__(n_arms)
        self._sums, self._counts = np.zeros(self.n_arms), np.zeros(self.n_arms)

    def select(self) -> int:
        """The arm to play next."""
        return int(_largest_index(self._sums, self._counts, self._alpha))

    def update(self, arm: int, reward: float) -> None:
        """Learn that `arm` paid `reward`. It need not be the arm that was selected."""
        arm, reward = self._checked(arm, reward)
        self._sums[arm] += reward
        self._counts[arm] += 1

    def _play(self, rewards: np.ndarray, contexts: Any, stop: bool) -> np.ndarray:
        arms = np.empty(len(rewards), dtype=np.int64)
        _play_indices(self._sums, self._counts, self._alpha, rewards, arms)
        return arms


@built_in
class UCB(_RunningMeans):
    """Plays the largest mean + √(α ln t / 2N). Not private.

    `rng` is not used; every policy takes it, so that all are built alike.

    >>> policy = UCB(2)
    >>> policy.update(0, 0.2), policy.update(1, 0.9)
    (None, None)
    >>> policy.select()
    1
    """

    def __init__(self, n_arms: int, *, alpha: float = 3.1, rng: Rng = None) -> None:
        super().__init__(n_arms)
        self._alpha = _checks.number("alpha", alpha, at_least=0)


@built_in
class KLUCB(_RunningMeans):
    """Plays the arm with the largest q such that N·kl(mean, q) <= ln t. Not private."""


@built_in
class Thompson(_RunningMeans):
    """Plays the largest draw of Beta(1 + rewards, 1 + pulls - rewards). It claims no privacy."""

    def __init__(self, n_arms: int, *, rng: Rng = None) -> None:
        super().__init__(n_arms)
        self._rng = generator(rng)

    def select(self) -> int:
        """The arm to play next."""
        # Handing a Generator to compiled code costs more than one step does in Python.
        return int(_largest_draw.py_func(self._sums, self._counts, self._rng))

    def _play(self, rewards: np.ndarray, contexts: Any, stop: bool) -> np.ndarray:
        arms = np.empty(len(rewards), dtype=np.int64)
        _play_draws(self._sums, self._counts, self._rng, rewards, arms)
        return arms
