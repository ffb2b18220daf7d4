"""Best-arm identification by a leader and its challenger."""

import functools
import math
from typing import Any

import numpy as np
from scipy import special

from mia_audit._core import _checks
from mia_audit._core._claims import DP
from mia_audit._core._compiled import compiled
from mia_audit.bandits._policies._base import CompiledForm, FixedArms, Rng, built_in, generator

# Rows of the state, which has one column per arm.
_PULLS, _OPEN_SUM, _MEAN, _SIZE, _EPISODES, _LED, _PULLED_AS_LEADER, _PENALTY, _CLEARED = range(9)
# Entries of the status.
_NEXT, _LEADER, _ANSWER, _STEPS, _HELD_BACK = range(5)
_MOST_EPISODES = 48  # Enough for 2^47 pulls of one arm.
_ZETA = math.pi**2 / 6


def _gaussian_calibration(y: Any) -> Any:
    """Kaufmann and Koolen's C_G(y) ≈ y + ln y. Any s gives a valid value, so a grid is safe."""
    s = 1 - np.geomspace(1e-4, 0.49, 400)
    g = 2 * s - 2 * s * np.log(4 * s) + np.log(special.zeta(2 * s)) - np.log(1 - s) / 2
    return ((np.asarray(y)[..., None] + g) / s).min(axis=-1)


@functools.lru_cache(maxsize=64)
def _thresholds(n_arms: int, delta: float, epsilon: float, episodic: bool) -> np.ndarray:
    """The stopping threshold's term for sampling, and its term for noise.

    Both are indexed by two arms' episodes so far. Each arm's ln(4 + ln n) term is left out.
    """
    if not episodic:
        sampling = 2 * _gaussian_calibration(math.log((n_arms - 1) / delta) / 2)
        return np.array([[[sampling]], [[0.0]]])
    sizes = 2.0 ** np.maximum(np.arange(_MOST_EPISODES + 1) - 2, 0)
    k = np.log2(sizes) + 2
    risk = delta / (2 * _ZETA**2 * np.outer(k, k) ** 2)
    noise = 4 / epsilon**2 * np.log(2 * n_arms * _ZETA * k**2 / delta) ** 2 / sizes
    sampling = 4 * _gaussian_calibration(np.log((n_arms - 1) / risk) / 2)
    return np.stack([sampling, noise + noise[:, None]])


@compiled()
def _evidence(state: np.ndarray, a: int, b: int, weights: int) -> float:
    lead = max(state[_MEAN, a] - state[_MEAN, b], 0.0)
    return 2 * lead * lead / (1 / state[weights, a] + 1 / state[weights, b])  # type: ignore[no-any-return]


@compiled()
def _observe(
    state: np.ndarray,
    status: np.ndarray,
    noise: np.ndarray,
    thresholds: np.ndarray,
    epsilon: float,
    arm: int,
    reward: float,
) -> None:
    """Take in one reward and choose the next arm. With no `noise` columns, this is TTUCB."""
    n_arms, episodic, leader = state.shape[1], noise.shape[1] > 0, status[_LEADER]
    if status[_ANSWER] >= 0:
        return
    if leader >= 0:
        state[_LED, leader] += 1
        state[_PULLED_AS_LEADER, leader] += arm == leader
    status[_STEPS] += 1
    state[_PULLS, arm] += 1
    state[_OPEN_SUM, arm] += reward
    pulls = int(state[_PULLS, arm])
    fresh = not episodic or pulls & (pulls - 1) == 0
    if fresh:
        total, size = state[_OPEN_SUM, arm], pulls
        if episodic:
            total, size = total + noise[arm, int(state[_EPISODES, arm])], (pulls + 1) // 2
            state[_OPEN_SUM, arm] = 0.0
            state[_EPISODES, arm] += 1
        state[_MEAN, arm], state[_SIZE, arm] = total / size, size
        state[_PENALTY, arm] = (4 if episodic else 2) * math.log(4 + math.log(size))
        log, largest, top = math.log(status[_STEPS]), -math.inf, 0
        for a in range(n_arms):
            n = state[_SIZE, a]
            if n == 0:
                status[_NEXT] = a
                return
            # The bonus grows with time, or one unlucky episode could starve an arm for ever.
            bonus = math.sqrt((0.5 if episodic else 1.5) * log / n) + log / (epsilon * n)
            if state[_MEAN, a] + bonus > largest:
                leader, largest = a, state[_MEAN, a] + bonus
            if state[_MEAN, a] > state[_MEAN, top]:
                top = a
        status[_LEADER], status[_HELD_BACK], certain = leader, -1, True
        for b in range(n_arms):
            i, j = int(state[_EPISODES, top]), int(state[_EPISODES, b])
            spare = _evidence(state, top, b, _SIZE) - thresholds[0, i, j]
            spare -= state[_PENALTY, top] + state[_PENALTY, b]
            state[_CLEARED, b] = spare >= thresholds[1, i, j]
            if b != top and not state[_CLEARED, b]:
                certain = False
                if spare >= 0 and leader == top:
                    status[_HELD_BACK] = b
        if certain:
            status[_ANSWER] = status[_NEXT] = top
            return
    if leader < 0:
        return
    status[_NEXT] = leader
    if 2 * state[_PULLED_AS_LEADER, leader] > state[_LED, leader] + 1:
        least = math.inf
        for b in range(n_arms):
            evidence = _evidence(state, leader, b, _PULLS)
            if b != leader and evidence < least:
                status[_NEXT], least = b, evidence
        # The evidence ignores the noise term, so an arm that only that term holds back would
        # wait for millions of steps behind arms that need no more pulls.
        if status[_HELD_BACK] >= 0 and state[_CLEARED, status[_NEXT]]:
            status[_NEXT] = status[_HELD_BACK]


@compiled()
def _play_steps(
    state: np.ndarray,
    status: np.ndarray,
    noise: np.ndarray,
    thresholds: np.ndarray,
    epsilon: float,
    rewards: np.ndarray,
    arms: np.ndarray,
    stop: bool,
) -> int:
    for step in range(len(arms)):
        arm = arms[step] = status[_NEXT]
        _observe(state, status, noise, thresholds, epsilon, arm, rewards[step, arm])
        if stop and status[_ANSWER] >= 0:
            return step + 1
    return len(arms)


class _TopTwo(FixedArms, CompiledForm):
    def _start(self, delta: float, epsilon: float, noise: np.ndarray) -> None:
        self.delta, self._epsilon = _checks.number("delta", delta, above=0, below=1), epsilon
        self._status = np.array([0, -1, -1, 0, -1], dtype=np.int64)
        thresholds = _thresholds(self.n_arms, self.delta, epsilon, noise.size > 0)
        self._kernel = np.zeros((9, self.n_arms)), self._status, noise, thresholds, epsilon

    @property
    def stopped(self) -> bool:
        """Whether it is sure of the best arm. From then on it plays that arm."""
        return bool(self._status[_ANSWER] >= 0)

    def recommend(self) -> int | None:
        """The arm that it takes for the best, or None until it has stopped."""
        return int(self._status[_ANSWER]) if self.stopped else None

    def select(self) -> int:
        """The arm to play next."""
        return int(self._status[_NEXT])

    def update(self, arm: int, reward: float) -> None:
        """Learn that `arm` paid `reward`. It need not be the arm that was selected."""
        _observe(*self._kernel, *self._checked(arm, reward))

    def _play(self, rewards: np.ndarray, contexts: Any, stop: bool) -> np.ndarray:
        arms = np.empty(len(rewards), dtype=np.int64)
        return arms[: _play_steps(*self._kernel, rewards, arms, stop)]


@built_in
class TTUCB(_TopTwo):
    """Top two with a UCB leader, after Jourdan and Degenne. Not private.

    It names a wrong arm with chance at most `delta`. `rng` is not used.
    """

    def __init__(self, n_arms: int, *, delta: float = 0.01, rng: Rng = None) -> None:
        super().__init__(n_arms)
        self._start(delta, math.inf, np.empty((self.n_arms, 0)))


@built_in
class AdaPTT(_TopTwo):
    """Top two on the noisy mean of each arm's last episode. ε-Interactive DP.

    After Azize, Jourdan, Al Marjani and Basu, with their proven stopping threshold. The claim
    covers the actions, the stopping time and the recommendation.

    The choice of arms departs from theirs twice, so that no arm starves. The leader's bonus grows
    with time. A challenger that the stopping rule has already cleared gives way to an arm that
    only the threshold's noise term holds back. Neither touches the privacy or the error rate.

    Parameters
    ----------
    n_arms, epsilon, rng
        As in `AdaPUCB`.
    delta : float
        The chance of naming a wrong arm; no part of the privacy claim.
    """

    def __init__(
        self, n_arms: int, epsilon: float, *, delta: float = 0.01, rng: Rng = None
    ) -> None:
        super().__init__(n_arms)
        epsilon = self._budget(DP, epsilon)
        # One draw for every episode that can ever end, so the compiled step needs no generator.
        noise = generator(rng).laplace(0.0, 1 / epsilon, (self.n_arms, _MOST_EPISODES))
        self._start(delta, epsilon, noise)
