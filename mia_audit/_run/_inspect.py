"""Walk what a callable holds: its code, closures, globals and attributes.

The walk finds the generators to seed, the state that workers need, and what a checkpoint's
fingerprint covers. It runs no property or hook of the objects that it meets.
"""

import dis
import functools
import importlib.util
import itertools
import random
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mia_audit._run._static import (
    attributes,
    bases,
    class_attribute,
    class_attributes,
    is_a,
    slots,
    stored,
)

ATOMS = frozenset({bool, int, float, complex, str, bytes, type(None)})
SEQUENCES = list, tuple, deque
_MOST_NODES = 200_000
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))

# A value that another holds, and whether it stays the same during a run (None: never rely on it).
_Child = tuple[Any, bool | None]


def is_ours(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] == "mia_audit"


def _is_installed(file: str) -> bool:
    return file.startswith(_LIBRARY_FOLDERS) or "-packages" in file


def is_users(module_name: str | None) -> bool:
    if is_ours(module_name) or module_name in sys.builtin_module_names:
        return False
    file = attributes(sys.modules.get(module_name or "")).get("__file__") or ""
    return module_name == "__main__" or not _is_installed(file)


def home(value: Any) -> str | None:
    """The name of a module, or of the one that defines a function or a class."""
    if is_a(value, types.ModuleType):
        name = attributes(value).get("__name__")
    elif is_a(value, type):
        name = type.__dict__["__module__"].__get__(value)
    else:
        name = value.__module__ if is_a(value, types.FunctionType) else None
    return name if is_a(name, str) else None


def is_users_code(value: Any) -> bool:
    return is_a(value, types.FunctionType | type) and is_users(home(value))


def is_generator(value: Any) -> bool:
    kinds: tuple[type, ...] = (np.random.BitGenerator, np.random.RandomState, random.Random)
    if torch_kind := attributes(sys.modules.get("torch")).get("Generator"):
        kinds += (torch_kind,)
    return is_a(value, kinds) and not is_a(value, random.SystemRandom)


def is_data(value: Any) -> bool:
    named = type(value).__name__ in ("DataFrame", "Series", "Tensor", "Parameter")
    if named and class_attribute(type(value), "__array__") is not None:
        return True
    return is_a(value, np.ndarray | np.generic)


def items_of(sequence: Any) -> list[Any]:
    """The items of a list, a tuple or a deque, whatever a subclass does on iteration."""
    kind: Any = next(kind for kind in SEQUENCES if is_a(sequence, kind))
    return list(kind.__iter__(sequence))


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


class Names(NamedTuple):
    """What a function's code refers to."""

    mentioned: tuple[str, ...]
    read: tuple[str, ...]  # Globals.
    rebound: tuple[str, ...]
    imported: tuple[str, ...]
    always_imported: tuple[str, ...]  # Before the first branch, so by every call.


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType) -> Names:
    def operands(steps: Iterable[dis.Instruction], *operations: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(step.argval for step in steps if step.opname in operations))

    steps = [step for inner in code_objects(code) for step in dis.get_instructions(inner)]
    opening = itertools.takewhile(lambda s: s.opcode not in dis.hasjrel, dis.get_instructions(code))
    return Names(
        tuple(dict.fromkeys(name for inner in code_objects(code) for name in inner.co_names)),
        operands(steps, "LOAD_GLOBAL", "LOAD_NAME"),
        operands(steps, "STORE_GLOBAL", "STORE_DEREF"),
        tuple(step.argval for step in steps if step.opname == "IMPORT_NAME"),
        operands(opening, "IMPORT_NAME"),
    )


def _import_now(names: Iterable[str]) -> Iterator[types.ModuleType]:
    """Make a function's own imports ahead of its call, if they are the user's modules or torch.

    Their generators must exist before a block starts, or they would not be seeded.
    """
    for name in names:
        package = name.partition(".")[0]
        try:
            origin = getattr(importlib.util.find_spec(package), "origin", None) or ""
            if package == "torch" or (origin.endswith(".py") and not _is_installed(origin)):
                yield importlib.import_module(name)
        except Exception:  # The mechanism's own import will report it.
            continue


def _cells(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # Not assigned yet.
            continue


def _module_attributes(values: Iterable[Any], names: Names) -> list[Any]:
    """What code with these names can read from those of `values` that are the user's modules."""
    modules = (attributes(v) for v in values if is_a(v, types.ModuleType) and is_users(home(v)))
    return [module[name] for module in modules for name in names.mentioned if name in module]


def _function_children(function: types.FunctionType, wide: bool) -> Iterator[_Child]:
    names = names_in(function.__code__)
    yield from ((value, name not in names.rebound) for name, value in _cells(function))
    yield from ((value, False) for value in vars(function).values())
    if not is_users(home(function)):
        return
    yield function.__code__, True
    yield function.__defaults__, True
    yield tuple((function.__kwdefaults__ or {}).values()), True
    used = {name: function.__globals__.get(name) for name in names.read}
    yield from ((value, name not in names.rebound) for name, value in used.items())
    imported = list(_import_now(names.always_imported if wide else names.imported))
    yield from ((value, False) for value in _module_attributes([*used.values(), *imported], names))
    if wide:
        found = [*used.values(), *dict(_cells(function)).values(), *_loaded(function, names)]
        for _ in range(4):  # As deep as package.subpackage.module.name.
            yield from ((value, False) for value in found)
            found = _module_attributes(found, names)
        yield from ((value, False) for value in found)


def _loaded(function: types.FunctionType, names: Names) -> list[types.ModuleType]:
    """The modules that the function imports, absolutely or relatively, and that are loaded."""
    package = function.__globals__.get("__package__")
    full = [*names.imported, *(f"{package}.{name}".rstrip(".") for name in names.imported)]
    return [sys.modules[name] for name in full if name in sys.modules]


def _instance_children(value: Any, wide: bool) -> Iterator[_Child]:
    yield type(value), True
    declared = class_attribute(type(value), "__slots__")
    named = declared if type(declared) in (tuple, list, dict, str) else ()
    held = {name: stored(value, name) for name in named if not name.startswith("__")}
    held |= attributes(value)
    if wide:
        held |= slots(value)
    if not is_ours(home(type(value))):
        yield from ((item, False) for item in held.values())
        return
    # Only public attributes are the same in every release; the rest is checked by replay.
    for name in sorted(held):
        yield held[name], None if name[0] == "_" or name == "label" else True


def _children(value: Any, wide: bool) -> Iterator[_Child]:
    if is_a(value, types.FunctionType):
        yield from _function_children(value, wide)
    elif is_a(value, type):
        for base in filter(is_users_code, bases(value)):
            own = class_attributes(base).items()
            yield from ((v, callable(v)) for k, v in own if callable(v) or not k.startswith("__"))
            if wide:
                yield base, True
    elif is_a(value, np.random.Generator):
        yield stored(value, "_bit_generator"), False
    elif is_a(value, functools.partial):
        yield (value.func, value.args, tuple(value.keywords.items())), True
    elif is_a(value, SEQUENCES):
        if not set(map(type, items := items_of(value))) <= ATOMS:
            yield from ((item, is_a(value, tuple)) for item in items)
    elif is_a(value, dict):
        yield list(dict.keys(value)), False
        yield list(dict.values(value)), False
    elif "py_func" in attributes(value):
        yield attributes(value)["py_func"], True  # A Numba function; the rest is compiler state.
    elif any(class_attribute(type(value), name) is not None for name in ("__self__", "__func__")):
        yield (stored(value, "__self__"), stored(value, "__func__")), True
    elif wide and is_a(value, property):
        yield stored(value, "fget"), True
    elif not (is_a(value, types.ModuleType) or is_generator(value) or is_data(value)):
        yield from _instance_children(value, wide)


def walk(root: Any, *, frozen: bool = False, wide: bool = False) -> Iterator[tuple[Any, bool]]:
    """Everything reachable from `root`, nearest first, in an order that survives pickling.

    Each comes with whether it is fixed. In a `frozen` root, such as a dataset, containers are too.
    Fingerprints are stored, so the plain walk must never change. The `wide` one may: it also
    follows properties, inherited slots and nested modules, and makes no conditional import.
    """
    queue, seen = deque([(root, True)]), dict[int, Any]()
    while queue and (frozen or len(seen) < _MOST_NODES):
        value, fixed = queue.popleft()
        if type(value) in ATOMS:
            yield value, fixed
        elif id(value) not in seen:
            seen[id(value)] = value  # Holding the value keeps its id from being reused.
            mutable = is_a(value, list | deque | set) or (is_data(value) and len(value.shape) > 0)
            yield value, fixed and (frozen or not mutable)
            fixed |= is_users_code(value)  # The user's code is fixed wherever it is held.
            for child, stays in _children(value, wide):
                queue.append((child, fixed and stays is not None and (stays or frozen)))


def reachable(root: Any) -> list[Any]:
    return [value for value, _ in walk(root, wide=True) if type(value) not in ATOMS]


def held_generators(root: Any) -> list[Any]:
    """Generators, and the seed sequences that more can be spawned from."""
    return [v for v in reachable(root) if is_generator(v) or is_a(v, np.random.SeedSequence)]
