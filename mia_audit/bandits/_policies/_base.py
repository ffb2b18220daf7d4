"""What the built-in policies share: argument checks, clipping, and their quicker forms."""

import math
import numbers
from typing import Any, TypeVar

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._claims import DP, ZCDP, Claim
from mia_audit.errors import InputError

Rng = np.random.Generator | int | None
FOREVER = 2**62
_Class = TypeVar("_Class", bound=type)
_ORIGINAL_METHODS: dict[type, tuple[Any, Any]] = {}


def built_in(cls: _Class) -> _Class:
    """Allow the quicker forms for this exact class, as it is now."""
    _ORIGINAL_METHODS[cls] = cls.select, cls.update  # type: ignore[attr-defined]
    return cls


def is_unchanged(policy: Any) -> bool:
    """False for users' policies, for subclasses, and where `select` or `update` was patched."""
    cls = type(policy)
    return (
        cls in _ORIGINAL_METHODS
        and _ORIGINAL_METHODS[cls] == (cls.select, cls.update)
        and "select" not in vars(policy)
        and "update" not in vars(policy)
    )


def generator(rng: Rng) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(f"rng must be a NumPy Generator, a seed or None, got {rng!r}.") from None


def is_arm(arm: Any, n_arms: int) -> bool:
    return (
        isinstance(arm, numbers.Integral) and not isinstance(arm, bool) and 0 <= int(arm) < n_arms
    )


class Policy:
    """The base of the built-in policies."""

    reward_bounds = (0.0, 1.0)
    _n_arms: int
    _claim: Claim | None = None

    @property
    def claim(self) -> Claim | None:
        """The privacy of the actions with respect to the rewards, or None."""
        return self._claim

    def _budget(self, kind: type[DP | ZCDP], value: Any) -> float:
        """Check a privacy parameter and claim it. Infinity switches off noise and claim."""
        if isinstance(value, float) and value == math.inf:
            return math.inf
        self._claim = kind(_checks.number(kind.parameter, value, above=0))
        return self._claim.value

    def _checked(self, arm: Any, reward: Any) -> tuple[int, float]:
        """The arguments of `update`, with the reward clipped."""
        low, high = self.reward_bounds
        plain = type(arm) is int and type(reward) is float
        if plain and 0 <= arm < self._n_arms and low <= reward <= high:
            return arm, reward
        if not is_arm(arm, self._n_arms):
            raise InputError(
                f"arm must be a whole number from 0 to {self._n_arms - 1}, got {arm!r}."
            )
        if not isinstance(reward, numbers.Real | np.bool_) or math.isnan(reward):
            raise InputError(
                f"The reward of arm {arm} must be a number, got {reward!r}. Replace missing "
                "rewards by a fixed value before calling update."
            )
        return int(arm), min(max(float(reward), low), high)


class FixedArms(Policy):
    """A policy that is told the number of arms when it is built."""

    def __init__(self, n_arms: int) -> None:
        self._n_arms = _checks.count("n_arms", n_arms, at_least=2)

    @property
    def n_arms(self) -> int:
        return self._n_arms


class BlockForm(Policy):
    """A policy that keeps to one arm for many steps, and uses only the sum of their rewards."""

    def update(self, arm: int, reward: float) -> None:
        """Learn that `arm` paid `reward`. It need not be the arm that was selected."""
        arm, reward = self._checked(arm, reward)
        self._absorb(arm, 1, reward)

    def _steps_left(self, arm: int) -> int:
        """How many more times the selected arm is played, whatever it pays."""
        raise NotImplementedError

    def _absorb(self, arm: int, steps: int, total: float) -> None:
        """Take in at most `_steps_left` clipped rewards of one arm."""
        raise NotImplementedError


class CompiledForm(Policy):
    """A policy whose `select` and `update` are kernels that a compiled loop can call too."""

    def _play(self, rewards: np.ndarray, contexts: Any, stop: bool) -> np.ndarray:
        """Play one step per row and return the arms. With `stop`, end once it has stopped."""
        raise NotImplementedError
