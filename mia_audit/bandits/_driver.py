"""Build policies from a factory and play them, through their public methods or a quicker form."""

import contextlib
import numbers
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._core._claims import Claim
from mia_audit._core._protocols import signature_of
from mia_audit._core._text import shorten
from mia_audit.bandits._policies._base import BlockForm, CompiledForm, is_arm, is_unchanged
from mia_audit.errors import InputError, MechanismError, MiaAuditError

Factory = Callable[..., Any]
NO_ANSWER = -1
# What an interactive adversary does at a step, besides naming an arm.
FOLLOW, NEXT_ARM = -1, -2

_NAMES_FOR_FEATURES = "features", "context", "contexts"
_IN_USE: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_SAME_OBJECT = (
    "The factory returned the same policy object twice, so one run would continue from another. "
    "Build a new policy inside it: lambda rng: MyPolicy(..., rng=rng)."
)


class PolicyError(MechanismError):
    """The policy or its factory broke the protocol."""


@contextlib.contextmanager
def blaming(name: str, hint: str = "") -> Iterator[None]:
    """Report whatever users' code raises as a MechanismError, which also crosses processes."""
    try:
        yield
    except MiaAuditError:
        raise
    except (Exception, SystemExit) as error:
        raise MechanismError(
            f"{name} raised {type(error).__name__}.{hint}\n\n{traceback.format_exc()}"
        ) from error


def _takes_features(select: Any, offered: bool) -> bool:
    """Whether `select` needs an argument, or has an optional one for features that are on offer."""
    try:
        first = next(iter(signature_of(select).parameters.values()))
    except (TypeError, ValueError, StopIteration):
        return False
    if first.kind not in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD):
        return False
    return first.default is first.empty or (offered and first.name in _NAMES_FOR_FEATURES)


def _rng_passing(factory: Factory, leading: tuple[Any, ...]) -> str:
    if not callable(factory) or (hasattr(factory, "select") and not isinstance(factory, type)):
        raise InputError(
            f"make_policy must be a function that builds a new policy, got {type(factory).__name__}"
            ". Every run starts fresh, so pass lambda rng: MyPolicy(..., rng=rng)."
        )
    try:
        signature = signature_of(factory)
    except (TypeError, ValueError):
        return "position"
    with contextlib.suppress(TypeError):
        if "rng" in signature.parameters:
            signature.bind(*leading, rng=None)
            return "keyword"
    # A class's first argument is far more likely to be its number of arms than a generator.
    ways: list[tuple[str, Any]] = [("position", (None,))] * (not isinstance(factory, type))
    if "rng" not in signature.parameters:
        ways.insert(0, ("none", ()))
    for way, extra in ways:
        with contextlib.suppress(TypeError):
            signature.bind(*leading, *extra)
            return way
    wanted = "epsilon, rng" if leading else "rng"
    raise InputError(
        f"make_policy{signature} cannot be called as make_policy({wanted}). Fix its other "
        f"arguments: lambda {wanted}: MyPolicy(..., rng=rng)."
    )


@dataclass(frozen=True)
class Traits:
    """What a policy says about itself through public attributes."""

    name: str
    takes_features: bool
    stops: bool
    n_arms: int | None
    claim: Claim | None
    reward_bounds: Any
    delta: float | None

    def check_arms(self, n_arms: int, source: str) -> None:
        if self.n_arms not in (None, n_arms):
            raise InputError(
                f"{self.name} was built for {self.n_arms} arms but {source} has {n_arms}. "
                "Make the two agree."
            )


class Maker:
    """A checked factory.

    `leading` are its arguments before the generator, and `features` says that the arms have some.
    `on_sample` is shown one policy. Checkpoints fingerprint a maker, so it keeps no more traits.
    """

    def __init__(
        self,
        factory: Factory,
        *leading: Any,
        features: bool = False,
        on_sample: Callable[[Any], None] | None = None,
    ) -> None:
        self.factory, self._leading = factory, leading
        self._passing = _rng_passing(factory, leading)
        with blaming("make_policy"):
            first, second = (self._build(np.random.default_rng(seed)) for seed in (0, 1))
            if not all(callable(getattr(first, name, None)) for name in ("select", "update")):
                raise InputError(
                    f"make_policy returned {shorten(repr(first))}, which is not a policy. A "
                    "policy has the methods select() and update(arm, reward)."
                )
            if first is second:
                raise InputError(_SAME_OBJECT)
            if on_sample is not None:
                on_sample(first)
            n_arms, claim, delta = (getattr(first, n, None) for n in ("n_arms", "claim", "delta"))
            self.traits = Traits(
                type(first).__name__,
                _takes_features(first.select, features),
                callable(getattr(first, "recommend", None))
                and ("stopped" in dir(first) or hasattr(first, "stopped")),
                int(n_arms) if isinstance(n_arms, numbers.Integral) else None,
                claim if isinstance(claim, Claim) else None,
                getattr(first, "reward_bounds", None),
                delta if isinstance(delta, float) and 0 < delta < 1 else None,
            )

    def _build(self, rng: np.random.Generator) -> Any:
        if self._passing == "keyword":
            return self.factory(*self._leading, rng=rng)
        return self.factory(*self._leading, *[rng] * (self._passing == "position"))

    def __call__(self, rng: np.random.Generator) -> Any:
        policy = self._build(rng)
        if id(policy) in _IN_USE:
            raise PolicyError(_SAME_OBJECT)
        with contextlib.suppress(TypeError):  # Objects with slots may take no weak reference.
            _IN_USE[id(policy)] = policy
        return policy


def has_block_form(policy: Any) -> bool:
    return isinstance(policy, BlockForm) and is_unchanged(policy)


def has_compiled_form(policy: Any) -> bool:
    return isinstance(policy, CompiledForm) and is_unchanged(policy)


def _checked_arm(policy: Any, method: str, arm: Any, n_arms: int) -> int:
    if isinstance(arm, np.ndarray) and arm.ndim == 0:
        arm = arm.item()
    if not is_arm(arm, n_arms):
        raise PolicyError(
            f"{type(policy).__name__}.{method} returned {shorten(repr(arm))}, but an arm is a "
            f"whole number from 0 to {n_arms - 1}. Check the policy's number of arms, and map "
            "any other labels to these."
        )
    return int(arm)


def has_stopped(policy: Any) -> bool:
    stopped = policy.stopped
    return bool(stopped() if callable(stopped) else stopped)


def answer_of(policy: Any, n_arms: int) -> int:
    """The recommendation. It is released, and so asked for, only once the policy has stopped."""
    if not has_stopped(policy):
        return NO_ANSWER
    return _checked_arm(policy, "recommend", policy.recommend(), n_arms)


class Steps:
    """Rewards with one row per step, ready to be played by any number of policies."""

    def __init__(
        self,
        rewards: np.ndarray,
        contexts: np.ndarray | None,
        traits: Traits,
        queries: Sequence[int] | None = None,
    ) -> None:
        self.rewards, self.n_arms, self._queries = rewards, rewards.shape[1], queries
        self.contexts = None
        if traits.takes_features:  # Arms without features are orthonormal ones.
            contexts = np.eye(self.n_arms) if contexts is None else contexts
            self.contexts = np.broadcast_to(contexts, (len(rewards), *contexts.shape[-2:]))
        self._rows: list[list[float]] | None = None

    def play(self, policy: Any, stop: bool) -> np.ndarray:
        """The arms that the policy selects. With `stop`, they end where it has stopped."""
        # Each run gets its own copy, which the policy is free to change.
        contexts = None if self.contexts is None else np.array(self.contexts, order="C")
        if self._queries is None and has_compiled_form(policy):
            return policy._play(self.rewards.clip(*policy.reward_bounds), contexts, stop)
        if self._rows is None:
            self._rows = self.rewards.tolist()
        select, update, n_arms, queries = policy.select, policy.update, self.n_arms, self._queries
        arms: list[int] = []
        for step, row in enumerate(self._rows):
            arm = select() if contexts is None else select(contexts[step])
            if type(arm) is not int or not 0 <= arm < n_arms:
                usual = type(arm) is np.int64 and 0 <= int(arm) < n_arms
                arm = int(arm) if usual else _checked_arm(policy, "select", arm, n_arms)
            arms.append(arm)
            if queries is not None:
                arm = queried(queries[step], arm, n_arms)
            update(arm, row[arm])
            if stop and has_stopped(policy):
                break
        return np.fromiter(arms, np.int64, len(arms))


def queried(query: int, selected: int, n_arms: int) -> int:
    """The arm that an interactive adversary pulls, having seen the selected one."""
    if query >= 0:
        return query
    return selected if query == FOLLOW else (selected + 1) % n_arms


def play_blocks(
    policy: Any,
    horizon: int,
    features: np.ndarray | None,
    total: Callable[[int, int, int], float],
    stop: bool,
) -> tuple[list[int], list[int]]:
    """Play a policy in block form, and return each block's arm and length.

    `total(arm, start, size)` gives the sum of the clipped rewards.
    """
    arms, lengths, done = [], [], 0
    while done < horizon and not (stop and policy.stopped):
        arm = policy.select() if features is None else policy.select(features)
        size = min(policy._steps_left(arm), horizon - done)
        policy._absorb(arm, size, total(arm, done, size))
        arms.append(arm)
        lengths.append(size)
        done += size
    return arms, lengths
