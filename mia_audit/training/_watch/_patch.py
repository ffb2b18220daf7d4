"""Wrap a method of one object for a while, and leave the object as it was found."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def wrapped(owner: Any, name: str, around: Callable[..., Any]) -> Iterator[None]:
    """Send calls of the method through `around(method, *args, **kwargs)`."""
    own, live = vars(owner).get(name), True

    @functools.wraps(getattr(owner, name))
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        # Looked up at each call, so that a later change to the class is audited, not hidden.
        method = own or functools.partial(getattr(type(self), name), self)
        return around(method, *args, **kwargs) if live else method(*args, **kwargs)

    # A bound method, since learning-rate schedulers wrap `step.__func__`.
    bound = vars(owner)[name] = types.MethodType(wrapper, owner)
    try:
        yield
    finally:
        live = False  # Whoever has wrapped this wrapper keeps a plain pass-through.
        if vars(owner).get(name) is bound:
            del vars(owner)[name]
            if own is not None:
                vars(owner)[name] = own
