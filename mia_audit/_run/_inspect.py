"""Walk what a callable holds: its code, closures, globals and attributes.

The walk finds the random generators that would be duplicated in workers.
"""

import dis
import functools
import importlib.util
import random
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import Any

import numpy as np

ATOMS = frozenset({bool, int, float, complex, str, bytes, type(None)})
_MOST_NODES = 200_000
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_ours(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] == "mia_audit"


def _is_installed(file: str) -> bool:
    return file.startswith(_LIBRARY_FOLDERS) or "-packages" in file


def is_users(module_name: str | None) -> bool:
    if is_ours(module_name) or module_name in sys.builtin_module_names:
        return False
    file = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
    return module_name == "__main__" or not _is_installed(file)


def _imported_inside(code: types.CodeType) -> Iterator[types.ModuleType]:
    """Import now what the code imports when it runs, if that is the user's own or is torch.

    Torch must be loaded before a block starts, or its generator would not be seeded.
    """
    for name in _names(code)[3]:
        package = name.partition(".")[0]
        try:
            origin = getattr(importlib.util.find_spec(package), "origin", None) or ""
            if package == "torch" or (origin.endswith(".py") and not _is_installed(origin)):
                yield importlib.import_module(name)
        except Exception:  # The mechanism's own import will report it.
            continue


def is_generator(value: Any) -> bool:
    kinds: tuple[type, ...] = (np.random.BitGenerator, np.random.RandomState, random.Random)
    if torch_kind := getattr(sys.modules.get("torch"), "Generator", None):
        kinds += (torch_kind,)
    return isinstance(value, kinds) and not isinstance(value, random.SystemRandom)


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[tuple[str, ...], ...]:
    """All that the code names, the globals it reads, what it rebinds, and what it imports."""
    steps = [step for inner in code_objects(code) for step in dis.get_instructions(inner)]
    return (
        tuple(dict.fromkeys(name for inner in code_objects(code) for name in inner.co_names)),
        tuple(dict.fromkeys(s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME"))),
        tuple(s.argval for s in steps if s.opname in ("STORE_GLOBAL", "STORE_DEREF")),
        tuple(s.argval for s in steps if s.opname == "IMPORT_NAME"),
    )


def _function_children(function: types.FunctionType) -> Iterator[tuple[Any, bool]]:
    names, read, rebound, _ = _names(function.__code__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield cell.cell_contents, name not in rebound
        except ValueError:  # Not assigned yet.
            continue
    yield from ((value, False) for value in vars(function).values())
    if not is_users(function.__module__):
        return
    yield function.__code__, True
    yield function.__defaults__, True
    yield tuple((function.__kwdefaults__ or {}).values()), True
    used = [function.__globals__.get(name) for name in read]
    yield from ((value, name not in rebound) for name, value in zip(read, used, strict=True))
    for value in (*used, *_imported_inside(function.__code__)):
        if isinstance(value, types.ModuleType) and is_users(value.__name__):
            yield from ((vars(value)[attr], False) for attr in names if attr in vars(value))


def is_data(value: Any) -> bool:
    named = type(value).__name__ in ("DataFrame", "Series", "Tensor", "Parameter")
    return named or isinstance(value, np.ndarray | np.generic)


def _children(value: Any) -> Iterator[tuple[Any, bool | None]]:
    """What `value` holds, each with whether it stays the same during a run (None: never rely)."""
    if isinstance(value, types.FunctionType):
        yield from _function_children(value)
    elif isinstance(value, type):
        for base in value.__mro__:
            if is_users(base.__module__):
                kept = (v for k, v in vars(base).items() if callable(v) or not k.startswith("__"))
                yield from ((v, callable(v)) for v in kept)
    elif isinstance(value, np.random.Generator):
        yield value.bit_generator, False
    elif isinstance(value, functools.partial):
        yield (value.func, value.args, tuple(value.keywords.items())), True
    elif isinstance(value, list | tuple | deque):
        if not set(map(type, value)) <= ATOMS:
            yield from ((item, isinstance(value, tuple)) for item in value)
    elif isinstance(value, dict):
        yield list(value), False
        yield list(value.values()), False
    elif hasattr(type(value), "py_func") or "py_func" in getattr(value, "__dict__", ()):
        yield value.py_func, True  # A Numba function; the rest is compiler state.
    elif hasattr(type(value), "__self__") or hasattr(type(value), "__func__"):
        yield (getattr(value, "__self__", None), getattr(value, "__func__", None)), True
    elif not (isinstance(value, types.ModuleType) or is_generator(value) or is_data(value)):
        yield type(value), True
        slots = getattr(type(value), "__slots__", ())
        held = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
        held |= getattr(value, "__dict__", {})
        if not is_ours(type(value).__module__):
            yield from ((item, False) for item in held.values())
            return
        # Only public attributes are the same in every release; the rest is checked by replay.
        for name in sorted(held):
            yield held[name], None if name[0] == "_" or name == "label" else True


def walk(root: Any, *, frozen: bool = False) -> Iterator[tuple[Any, bool]]:
    """Everything reachable from `root`, nearest first, in an order that survives pickling.

    Each comes with whether it is fixed. In a `frozen` root, such as a dataset, containers are too.
    """
    queue, seen = deque([(root, True)]), dict[int, Any]()
    while queue and (frozen or len(seen) < _MOST_NODES):
        value, fixed = queue.popleft()
        if type(value) in ATOMS:
            yield value, fixed
        elif id(value) not in seen:
            seen[id(value)] = value  # Holding the value keeps its id from being reused.
            mutable = isinstance(value, list | deque | set) or (is_data(value) and value.ndim > 0)
            yield value, fixed and (frozen or not mutable)
            # The user's code is fixed wherever it is held.
            fixed |= isinstance(value, types.FunctionType | type) and is_users(value.__module__)
            for child, stays in _children(value):
                queue.append((child, fixed and stays is not None and (stays or frozen)))


def held_generators(root: Any) -> list[Any]:
    return [value for value, _ in walk(root) if is_generator(value)]


def unimportable_modules(root: Any) -> list[types.ModuleType]:
    """The user's modules behind `root` that a worker could not import by name."""
    homes = {v.__module__ for v, _ in walk(root) if isinstance(v, type | types.FunctionType)}
    return [
        sys.modules[name]
        for name in homes & sys.modules.keys() - {"__main__"}
        if is_users(name) and PathFinder.find_spec(name.partition(".")[0]) is None
    ]
