"""Where rewards come from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._core._protocols import check_callable
from mia_audit._core._text import shorten
from mia_audit.bandits.theory import checked_means
from mia_audit.errors import InputError

Bounds = tuple[float, float]
_MOST_DRAWS = 2**16


class Stretch(NamedTuple):
    """Consecutive steps, with one row each and one column per arm."""

    rewards: np.ndarray
    gaps: np.ndarray  # What each arm adds to the regret.
    contexts: np.ndarray | None = None


def _words(means: np.ndarray) -> str:
    return shorten(", ".join(f"{mean:g}" for mean in means[:40]), 70)


def _signs(means: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rewards of ±1 with these means."""
    return np.where(rng.uniform(-1, 1, (size, means.shape[-1])) < means, 1.0, -1.0)


def _check_linear_means(means: np.ndarray) -> None:
    if (largest := np.abs(means).max()) > 1 + 1e-6:
        raise InputError(
            f"Mean rewards ⟨theta, features⟩ must lie in [-1, 1], but one has size {largest:.4g}. "
            "Scale theta and the features to a norm of at most 1."
        )


class Environment:
    n_arms: int
    _range: Bounds
    _has_features = False
    _width = 1  # Numbers drawn per arm and step.

    def _stretch(self, start: int, size: int, rng: np.random.Generator) -> Stretch:
        raise NotImplementedError

    def _first(self, name: str, steps: int) -> Environment:
        """The environment as a run of this many steps meets it."""
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self}>"


class FixedMeans(Environment):
    """Arms that stay the same, so that a policy's block of pulls can be paid as one sum."""

    means: np.ndarray
    features: np.ndarray | None = None

    def _adopt(self, means: np.ndarray) -> None:
        self.means, self.n_arms, self._gaps = means, len(means), means.max() - means

    def _stretch(self, start: int, size: int, rng: np.random.Generator) -> Stretch:
        gaps = np.broadcast_to(self._gaps, (size, self.n_arms))
        return Stretch(self._rewards(size, rng), gaps, self.features)

    def _regret(self, arm: int, start: int, stop: int) -> float:
        return float(self._gaps[arm]) * (stop - start)

    def _rewards(self, size: int, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def _total(self, arm: int, start: int, size: int, rng: Any, clip: Bounds) -> float:
        """The sum of `size` rewards of one arm, each clipped."""
        raise NotImplementedError


class BernoulliArms(FixedMeans):
    """Arms that pay 0 or 1, with these means.

    >>> BernoulliArms([0.75, 0.5])
    <BernoulliArms: Bernoulli arms with means 0.75, 0.5>
    """

    _range = (0.0, 1.0)

    def __init__(self, means: ArrayLike) -> None:
        self._adopt(checked_means(means))

    def __str__(self) -> str:
        return f"Bernoulli arms with means {_words(self.means)}"

    def _rewards(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return (rng.random((size, self.n_arms)) < self.means).astype(float)

    def _total(self, arm: int, start: int, size: int, rng: Any, clip: Bounds) -> float:
        return float(rng.binomial(size, self.means[arm]))


class GaussianArms(FixedMeans):
    """Arms that pay N(mean, sigma²). The built-in policies clip what they receive."""

    _range = (-np.inf, np.inf)

    def __init__(self, means: ArrayLike, *, sigma: float = 1.0) -> None:
        self._adopt(checked_means(means, "gaussian"))
        self.sigma = _checks.number("sigma", sigma, above=0)

    def __str__(self) -> str:
        return f"Gaussian arms with means {_words(self.means)} and sigma {self.sigma:g}"

    def _rewards(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return self.means + self.sigma * rng.standard_normal((size, self.n_arms))

    def _total(self, arm: int, start: int, size: int, rng: Any, clip: Bounds) -> float:
        # A sum of clipped Gaussians has no closed form, so every reward is drawn.
        sizes = (min(_MOST_DRAWS, size - done) for done in range(0, size, _MOST_DRAWS))
        draws = (rng.normal(self.means[arm], self.sigma, n) for n in sizes)
        return float(sum(part.clip(*clip).sum() for part in draws))


class LinearArms(FixedMeans):
    """Fixed arms, one per row of `features`, that pay ±1 with mean ⟨theta, features⟩."""

    _range, _has_features = (-1.0, 1.0), True

    def __init__(self, features: ArrayLike, theta: ArrayLike) -> None:
        self.features = _checks.floats("features", features, ndim=2).copy()
        self.theta = _checks.floats("theta", theta, ndim=1).copy()
        self._width = len(self.theta)
        if self.features.shape[1] != len(self.theta):
            raise InputError(
                f"features has {self.features.shape[1]} columns but theta has {len(self.theta)} "
                "entries. Give one row per arm and one column per entry of theta."
            )
        _check_linear_means(means := checked_means(self.features @ self.theta, "gaussian"))
        self._adopt(means.clip(-1, 1))

    def __str__(self) -> str:
        return f"{self.n_arms} linear arms in {len(self.theta)} dimensions"

    def _rewards(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return _signs(self.means, size, rng)

    def _total(self, arm: int, start: int, size: int, rng: Any, clip: Bounds) -> float:
        ones = rng.binomial(size, (1 + self.means[arm]) / 2)
        return float(ones + (size - ones) * max(clip[0], -1))


class ContextualArms(Environment):
    """Arms whose features are drawn afresh at every step, and that pay ±1 with mean ⟨theta, ·⟩.

    Parameters
    ----------
    theta : array of d numbers
    n_arms : int
    contexts : callable, optional
        ``f(rng, size)`` gives the features of `size` steps, with shape (size, n_arms, d). By
        default each arm is drawn from N(1/√d, I/10) and scaled to length 1.
    """

    _range, _has_features = (-1.0, 1.0), True

    def __init__(
        self,
        theta: ArrayLike,
        n_arms: int,
        *,
        contexts: Callable[[np.random.Generator, int], ArrayLike] | None = None,
    ) -> None:
        self.theta = _checks.floats("theta", theta, ndim=1).copy()
        self.n_arms, self._width = _checks.count("n_arms", n_arms, at_least=2), len(self.theta)
        if contexts is None:
            _check_linear_means(np.array(np.linalg.norm(self.theta)))
        else:
            check_callable("contexts", contexts)
        self._contexts = contexts

    def __str__(self) -> str:
        return f"{self.n_arms} contextual arms in {len(self.theta)} dimensions"

    def _stretch(self, start: int, size: int, rng: np.random.Generator) -> Stretch:
        shape = size, self.n_arms, len(self.theta)
        if self._contexts is None:
            contexts = rng.normal(shape[2] ** -0.5, 0.1**0.5, shape)
            contexts /= np.sqrt(np.einsum("tki,tki->tk", contexts, contexts))[..., None]
        elif (contexts := _checks.floats("contexts", self._contexts(rng, size))).shape != shape:
            raise InputError(
                f"contexts(rng, {size}) must have shape {shape}, got {contexts.shape}."
            )
        _check_linear_means(means := np.einsum("tki,i->tk", contexts, self.theta))
        return Stretch(_signs(means, size, rng), means.max(axis=1)[:, None] - means, contexts)


class RewardTable(FixedMeans):
    """Recorded rewards: at step t, arm a pays row t and column a of an array or DataFrame.

    Regret is counted against the best single column over the rows played, so it can be negative.

    >>> RewardTable([[0, 1], [1, 1]]).means.tolist()
    [0.5, 1.0]
    """

    def __init__(self, rewards: ArrayLike) -> None:
        self.rewards = np.array(_checks.floats("rewards", rewards, ndim=2), order="C")
        self._adopt(checked_means(self.rewards.mean(axis=0), "gaussian"))
        self._best = int(self.means.argmax())
        self._range = float(self.rewards.min()), float(self.rewards.max())

    def __str__(self) -> str:
        return f"a table of {len(self.rewards):,} steps and {self.n_arms} arms"

    def _first(self, name: str, steps: int) -> RewardTable:
        if steps > len(self.rewards):
            raise InputError(
                f"{name} is {steps:,} but the reward table has {len(self.rewards):,} rows, one per "
                f"step. Lower {name}, or supply more rows."
            )
        return self if steps == len(self.rewards) else RewardTable(self.rewards[:steps])

    def _stretch(self, start: int, size: int, rng: np.random.Generator) -> Stretch:
        rewards = self.rewards[start : start + size]
        return Stretch(rewards, rewards[:, [self._best]] - rewards)

    def _regret(self, arm: int, start: int, stop: int) -> float:
        return float((self.rewards[start:stop, self._best] - self.rewards[start:stop, arm]).sum())

    def _total(self, arm: int, start: int, size: int, rng: Any, clip: Bounds) -> float:
        return float(self.rewards[start : start + size, arm].clip(*clip).sum())


def check_environment(environment: Any) -> Environment:
    if not isinstance(environment, Environment):
        raise InputError(
            "environment must be BernoulliArms, GaussianArms, LinearArms, ContextualArms or a "
            f"RewardTable, got {type(environment).__name__}. For a list of means pass "
            "bandits.BernoulliArms(means)."
        )
    return environment
