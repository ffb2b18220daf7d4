"""Replace functions and generators for a while, wherever the mechanism keeps them."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

from mia_audit._run._inspect import is_users, walk
from mia_audit._trace._follow._call import current


class Patches(contextlib.ExitStack):
    """Everything that is changed through this object is put back when it closes."""

    def __init__(self) -> None:
        super().__init__()
        self._replaced: dict[int, tuple[Any, Any]] = {}

    def set(self, owner: Any, name: str, new: Any) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, old := vars(owner)[name])
            if isinstance(owner, types.ModuleType):
                self._replaced[id(old)] = old, new
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, new)

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """While a call is traced, send it through `around(call, original, *args, **kwargs)`."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if (call := current()) is None:
                return original(*args, **kwargs)
            return around(call, original, *args, **kwargs)

        self.set(owner, name, wrapper)

    def reach_into(self, mechanism: Any, stand_in: Callable[[Any], Any]) -> None:
        """Replace what the mechanism holds: names imported with `from`, and its generators.

        `stand_in` returns the replacement of a value, or the value itself.
        """

        def replacement(value: Any) -> Any:
            if id(value) in self._replaced:
                return self._replaced[id(value)][1]
            if type(value) is tuple and len(value) < 100:
                parts = tuple(map(replacement, value))
                return (
                    parts if any(a is not b for a, b in zip(parts, value, strict=True)) else value
                )
            if isinstance(value, functools.partial):
                function, args = replacement(value.func), replacement(value.args)
                if function is not value.func or args is not value.args:
                    return functools.partial(function, *args, **value.keywords)
            return stand_in(value)

        for holder in [value for value, _ in walk(mechanism)]:
            for read, write in _references(holder):
                if (new := replacement(old := read())) is not old:
                    write(new)
                    self.callback(_put_back, read, write, old, new)


def _put_back(read: Callable[[], Any], write: Callable[[Any], Any], old: Any, new: Any) -> None:
    with contextlib.suppress(LookupError, AttributeError):
        if read() is new:  # The mechanism may have moved on to another value.
            write(old)


Reference = tuple[Callable[[], Any], Callable[[Any], Any]]
_ATOMS = (int, float, str, bool, type(None))


def _items(container: Any, keys: Any) -> Iterator[Reference]:
    for key in list(keys):
        if type(container[key]) not in _ATOMS:
            yield (
                functools.partial(container.__getitem__, key),
                functools.partial(container.__setitem__, key),
            )


def _attribute(owner: Any, name: str) -> Reference:
    assign = setattr if isinstance(owner, type) else object.__setattr__  # Frozen dataclasses too.
    return functools.partial(getattr, owner, name, None), functools.partial(assign, owner, name)


def _references(holder: Any) -> Iterator[Reference]:
    """How to read and to overwrite each value that `holder` refers to."""
    if isinstance(holder, types.FunctionType):
        if holder.__code__.co_filename == __file__:
            return  # A wrapper must keep its original.
        yield from (_attribute(cell, "cell_contents") for cell in _filled(holder.__closure__))
        if is_users(holder.__module__):
            yield _attribute(holder, "__defaults__")
            yield from _items(holder.__kwdefaults__, holder.__kwdefaults__ or ())
            yield from _items(holder.__globals__, holder.__globals__)
            for value in list(holder.__globals__.values()):
                if isinstance(value, types.ModuleType) and is_users(value.__name__):
                    yield from _items(vars(value), vars(value))
    elif isinstance(holder, functools.partial):
        yield from _items(holder.keywords, holder.keywords)
        yield (
            lambda: holder.args,
            lambda args: holder.__setstate__((holder.func, args, holder.keywords, vars(holder))),  # type: ignore[attr-defined]
        )
    elif isinstance(holder, dict | list):
        yield from _items(holder, holder if isinstance(holder, dict) else range(len(holder)))
    elif isinstance(holder, type):
        if is_users(holder.__module__):
            yield from (_attribute(holder, name) for name in list(vars(holder)) if name[:2] != "__")
    elif not isinstance(holder, types.ModuleType):
        yield from _items(held := getattr(holder, "__dict__", {}), held)
        yield from (_attribute(holder, name) for name in getattr(type(holder), "__slots__", ()))


def _filled(cells: tuple[types.CellType, ...] | None) -> list[types.CellType]:
    return [cell for cell in cells or () if cell != types.CellType()]
