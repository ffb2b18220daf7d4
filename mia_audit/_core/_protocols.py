"""How mechanisms, crafters and scores are called."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from mia_audit._core._payload import Payload
from mia_audit.errors import InputError

Mechanism = Callable[..., Any]
Score = Callable[[Any], Any]

# Payload keys: the hidden bits, the scores, and the names of exceptions that count as outputs.
MEMBER, SCORE, RAISED = "member", "score", "raised"


@dataclass(frozen=True)
class Raised:
    """The output of a round in which the mechanism raised, under errors="outcome"."""

    name: str


class EventWords(NamedTuple):
    """An event in words, and how vague they are."""

    text: str
    alternatives: int = 0  # Cases beyond the first; a catch-all counts as one more.
    covers_missing: bool = False


def comparison(name: str, threshold: float, above: bool) -> EventWords:
    return EventWords(f"{name} {'>' if above else '<'} {threshold + 0.0:.15g}")


class Adversary(Protocol):
    """Turns outputs into a payload: scores, or the features that a score is learned from."""

    def take(self, output: Any) -> Any:
        """Keep what is needed of one output, which the mechanism may overwrite afterwards."""

    def cells(self, taken: Any) -> int:
        """Roughly how many numbers `take` kept."""

    def finish(self, taken: list[Any]) -> Payload: ...

    def batch(self, outputs: Any) -> Payload:
        """The same for a stack of outputs: an array, or a dict of arrays."""


class _Batched:
    is_batched = True

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


def batched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a mechanism or a score as working on many rounds in one call.

    A batched mechanism is ``f(data, rng, size)`` and returns `size` independent outputs along
    the first axis. A batched score takes such a stack and returns one number per output.

    >>> import mia_audit as mia
    >>> @mia.batched
    ... def count(data, rng, size):
    ...     return sum(data) + rng.laplace(size=size)
    >>> mia.audit(count, mia.Pair([0], [1]), mia.DP(1.0), seed=0).verdict
    'not refuted'
    """
    check_callable("batched's argument", function)
    return _Batched(function)


def is_batched(function: object) -> bool:
    if isinstance(function, functools.partial):
        return is_batched(function.func)
    return getattr(function, "is_batched", False) is True


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature`, even if an annotation names what only a type checker imports."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _parameters(function: Callable[..., Any]) -> set[str]:
    try:
        return set(signature_of(function).parameters)
    except (TypeError, ValueError):  # Some built-ins have no signature.
        return set()


def takes_rng(function: Callable[..., Any]) -> bool:
    return "rng" in _parameters(function)


def batch_caller(function: Callable[..., Any], rng: Any) -> Callable[[Any, int], Any]:
    """Return a batched mechanism as a function of the data and the size."""
    if {"rng", "size"} <= _parameters(function):
        return lambda data, size: function(data, rng=rng, size=size)
    return lambda data, size: function(data, rng, size)


def with_rng(function: Callable[..., Any], rng: Any) -> Callable[[Any], Any]:
    """Return `function` as a function of its first argument alone, giving one output."""
    if is_batched(function):
        call = batch_caller(function, rng)
        return lambda data: call(data, 1)[0]
    return functools.partial(function, rng=rng) if takes_rng(function) else function


def check_callable(name: str, function: object) -> None:
    if not callable(function):
        raise InputError(f"{name} must be callable, got {type(function).__name__}.")


def check_mechanism(mechanism: Any) -> None:
    """Refuse a mechanism that could not be called, before its TypeError passes for an outcome."""
    check_callable("mechanism", mechanism)
    if isinstance(mechanism, type) and "__call__" in dir(mechanism):
        raise InputError(f"mechanism is the class {mechanism.__name__}; pass an instance of it.")
    try:
        signature = signature_of(mechanism)
    except (TypeError, ValueError):
        return
    try:
        if not is_batched(mechanism):
            signature.bind(None, **({"rng": None} if takes_rng(mechanism) else {}))
        elif {"rng", "size"} <= _parameters(mechanism):
            signature.bind(None, rng=None, size=1)
        else:
            signature.bind(None, None, 1)
    except TypeError as error:
        raise InputError(
            f"{name_of(mechanism)}{signature} cannot be called as a mechanism: {error}. It must "
            "be f(data) or f(data, rng), or f(data, rng, size) marked with mia_audit.batched. "
            "Fix other arguments with functools.partial."
        ) from None


def name_of(function: object) -> str:
    """A short name that is the same in every process."""
    if isinstance(function, functools.partial):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))
