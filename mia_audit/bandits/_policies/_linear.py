"""Linear and contextual policies under zCDP. Rewards are private; the arms' features are public."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._core._claims import ZCDP
from mia_audit._core._compiled import compiled
from mia_audit.bandits._policies._base import CompiledForm, Policy, Rng, built_in, generator
from mia_audit.bandits._policies._elimination import Phased
from mia_audit.errors import InputError

_LARGEST_SQUARED_NORM = 1 + 1e-6  # Room for the rounding of normalised single-precision rows.


def _check_norms(features: np.ndarray) -> None:
    largest = np.einsum("...i,...i->...", features, features).max()
    if largest > _LARGEST_SQUARED_NORM:
        raise InputError(
            f"Each arm's features must have a norm of at most 1, got {math.sqrt(largest):.4g}. "
            "Scale them down."
        )


def _as_features(features: ArrayLike) -> np.ndarray:
    array = _checks.floats("features (one row per arm)", features, ndim=2)
    _check_norms(array)
    return np.array(array, order="C")


def _chi_square_limit(d: int, x: float) -> float:
    """A χ² variable with d degrees of freedom exceeds this with chance at most exp(-x)."""
    return d + 2 * math.sqrt(d * x) + 2 * x


def _variances(arms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """aᵀV⁻¹a for each arm, where V = Σ weight·aaᵀ."""
    return np.einsum("ij,ji->i", arms, np.linalg.solve((arms.T * weights) @ arms, arms.T))


@functools.lru_cache(maxsize=256)
def _design(cells: bytes, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The arms in a basis of their span, and a G-optimal design within 1%, by Frank-Wolfe."""
    basis, lengths, _ = np.linalg.svd(np.frombuffer(cells).reshape(rows, -1), full_matrices=False)
    # Estimated rewards do not depend on the basis, and this one is well conditioned.
    arms, weights = basis[:, lengths > 1e-10 * lengths[0]], np.full(rows, 1 / rows)
    d = arms.shape[1]
    while d and (g := (variances := _variances(arms, weights)).max()) > 1.01 * d:
        step = (g / d - 1) / (g - 1)
        weights *= 1 - step
        weights[variances.argmax()] += step
    return arms, weights


class _Linear(Policy):
    reward_bounds = (-1.0, 1.0)
    _n_arms = 0

    def __init__(self, rho: float, delta: float, rng: Rng) -> None:
        self._rho, self._rng = self._budget(ZCDP, rho), generator(rng)
        self._delta = _checks.number("delta", delta, above=0, below=1)

    def _checked(self, arm: Any, reward: Any) -> tuple[int, float]:
        if not self._n_arms:
            raise InputError("Call select(features) before update: it says what the arms are.")
        return super()._checked(arm, reward)


@built_in
class AdaCGOPE(_Linear, Phased):
    """Phased elimination on a G-optimal design, for fixed linear arms. ρ-Interactive zCDP.

    From Azize and Basu (arXiv:2309.00557). Rewards are clipped to [-1, 1]. The noise is scaled
    to the design that was played, not to the ideal one, so an inexact design costs no privacy.

    Parameters
    ----------
    rho : float
        Infinity gives the same policy without noise, and without a claim.
    delta : float
        The chance of dropping the best arm; no part of the privacy claim.
    rng : Generator or int, optional
    """

    def __init__(self, rho: float, *, delta: float = 0.001, rng: Rng = None) -> None:
        super().__init__(rho, delta, rng)

    def select(self, features: ArrayLike) -> int:
        """The arm to play next. `features` has one row per arm, the same at every step."""
        if not self._n_arms:
            self._features = _as_features(features)
            self._n_arms, self._cells = len(self._features), self._features.tobytes()
            self._begin(list(range(self._n_arms)))
        elif np.asarray(features, dtype=float).tobytes() != self._cells:
            raise InputError(
                "AdaCGOPE needs the same arms at every step, and these changed. For arms that "
                "change use AdaCOFUL."
            )
        return self._arm

    def _quotas(self) -> list[int]:
        self._arms, weights = _design(self._features[self._active].tobytes(), len(self._active))
        d, b = max(self._arms.shape[1], 1), 2.0**-self._phase
        risk = self._delta / (self._n_arms * self._phase * (self._phase + 1))
        length = 8 * d * math.log(4 / risk) / b**2
        length += 2 * d / b * math.sqrt(2 * _chi_square_limit(d, math.log(2 / risk)) / self._rho)
        self._pulls = np.ceil(length * weights)
        return [int(pulls) for pulls in self._pulls]

    def _survivors(self, sums: list[float]) -> list[int]:
        if not self._arms.size:  # Arms that are all zero cannot be told apart.
            return self._active
        # In coordinates where V is the identity, one reward moves Σar by at most 2g.
        root = np.linalg.cholesky((self._arms.T * self._pulls) @ self._arms)
        arms = np.linalg.solve(root, self._arms.T).T
        scale = math.sqrt(2 * (arms**2).sum(axis=1).max() / self._rho)
        rewards = arms @ (arms.T @ sums + self._rng.normal(0.0, scale, arms.shape[1]))
        keep = rewards >= rewards.max() - 2 * 2.0**-self._phase
        return [arm for arm, kept in zip(self._active, keep, strict=True) if kept]


@compiled()
def _most_optimistic(features: np.ndarray, theta: np.ndarray, spread: np.ndarray) -> int:
    """The arm with the largest ⟨θ, a⟩ + √(aᵀ·spread·a)."""
    best, largest = 0, -math.inf
    for arm in range(len(features)):
        mean = variance = 0.0
        for i in range(len(theta)):
            mean += theta[i] * features[arm, i]
            for j in range(len(theta)):
                variance += features[arm, i] * spread[i, j] * features[arm, j]
        index = mean + math.sqrt(max(variance, 0.0))
        if index > largest:
            best, largest = arm, index
    return best


@compiled()
def _add(
    a: np.ndarray, reward: float, sums: np.ndarray, inverse: np.ndarray, work: np.ndarray
) -> float:
    """Add one pull to Σar and to V⁻¹ (Sherman-Morrison). Return the factor by which det V grows."""
    factor = 1.0
    for i in range(len(a)):
        sums[i] += a[i] * reward
        work[i] = 0.0
        for j in range(len(a)):
            work[i] += inverse[i, j] * a[j]
        factor += a[i] * work[i]
    for i in range(len(a)):
        for j in range(len(a)):
            inverse[i, j] -= work[i] * work[j] / factor
    return factor


@compiled()
def _play_until_grown(
    contexts: np.ndarray,
    rewards: np.ndarray,
    arms: np.ndarray,
    frozen: tuple[np.ndarray, np.ndarray],
    running: tuple[np.ndarray, np.ndarray, np.ndarray],
    grown: float,
    limit: float,
) -> tuple[int, float]:
    for step in range(len(arms)):
        arm = arms[step] = _most_optimistic(contexts[step], *frozen)
        grown *= _add(contexts[step, arm], rewards[step, arm], *running)
        if grown > limit:
            return step + 1, grown
    return len(arms), grown


@built_in
class AdaCOFUL(_Linear, CompiledForm):
    """Optimism for linear arms that change at every step, with rare updates. ρ-zCDP in rewards.

    From Azize and Basu (arXiv:2309.00557). Rewards are clipped to [-1, 1]. Contexts are public:
    the policy is not Joint DP, and an audit with ``privacy="joint"`` shows that.

    Parameters
    ----------
    rho, rng
        As in `AdaCGOPE`.
    horizon : int
        The number of steps that the confidence set must hold for.
    delta : float
        The chance that the confidence set fails; no part of the privacy claim.
    growth : float
        The estimate is renewed when det V has grown by a factor of 1 + growth.
    ridge : float
        V starts as this multiple of the identity.
    """

    def __init__(
        self,
        rho: float,
        *,
        horizon: int,
        delta: float = 0.001,
        growth: float = 1.0,
        ridge: float = 0.1,
        rng: Rng = None,
    ) -> None:
        super().__init__(rho, delta, rng)
        self._horizon = _checks.count("horizon", horizon)
        self._limit = 1 + _checks.number("growth", growth, above=0)
        self._ridge = _checks.number("ridge", ridge, above=0)
        self._d, self._updates = 0, 0

    def select(self, features: ArrayLike) -> int:
        """The arm to play next. `features` has one row per arm."""
        self._meet(_as_features(features))
        return int(_most_optimistic(self._features, *self._frozen))

    def update(self, arm: int, reward: float) -> None:
        """Learn that `arm`, of those last shown to `select`, paid `reward`."""
        arm, reward = self._checked(arm, reward)
        self._grown *= _add(self._features[arm], reward, *self._running)
        self._renew_if_grown()

    def _meet(self, features: np.ndarray) -> None:
        n_arms, d = features.shape
        if not self._d:
            self._d, self._running = d, (np.zeros(d), np.eye(d) / self._ridge, np.empty(d))
            self._freeze(np.zeros(d))
        elif d != self._d:
            raise InputError(f"features must keep their {self._d} columns, got {d}.")
        self._n_arms, self._features = n_arms, features

    def _renew_if_grown(self) -> None:
        if self._grown > self._limit:
            # The noise stays in the running sum, so each reward is covered by one draw.
            sums, inverse, _ = self._running
            sums += self._rng.normal(0.0, math.sqrt(2 / self._rho), self._d)
            self._updates += 1
            self._freeze(inverse @ sums)

    def _freeze(self, theta: np.ndarray) -> None:
        inverse, delta = self._running[1], self._delta
        spectrum = np.linalg.eigvalsh(inverse).tolist()
        volume = -sum(math.log(value * self._ridge) for value in spectrum)
        noise = 2 * self._updates * _chi_square_limit(self._d, math.log(self._horizon / delta))
        width = math.sqrt(2 * math.log(1 / delta) + volume) + math.sqrt(self._ridge)
        width += math.sqrt(noise * spectrum[-1] / self._rho)
        self._frozen, self._grown = (theta, width**2 * inverse), 1.0

    def _play(self, rewards: np.ndarray, contexts: Any, stop: bool) -> np.ndarray:
        _check_norms(contexts)
        self._meet(contexts[-1])
        arms, done = np.empty(len(rewards), dtype=np.int64), 0
        while done < len(arms):
            rest = contexts[done:], rewards[done:], arms[done:]
            steps, self._grown = _play_until_grown(
                *rest, self._frozen, self._running, self._grown, self._limit
            )
            done += steps
            self._renew_if_grown()
        return arms
