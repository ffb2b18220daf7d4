"""Send a task to a worker, with the code and state that the caller has.

Pickle sends the functions and classes of an importable module by name. A worker that imports the
module gets what the file says, or said when that worker first read it, and not what the caller
has since assigned, patched or reloaded. So a snapshot of those modules travels with the task.
"""

import contextlib
import functools
import importlib
import operator
import os
import pickle
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from typing import Any, NamedTuple

import cloudpickle

from mia_audit._run._inspect import ATOMS, home, is_ours, is_users, names_in, reachable
from mia_audit._run._static import attributes, class_attributes, is_a
from mia_audit.errors import InputError

_FUNCTION_FIELDS = "__code__", "__defaults__", "__kwdefaults__"
_DEEPEST = 3  # Levels of attributes to look through, below an object that cannot be pickled.
_ABSENT = object()
_CACHED_FUNCTION = type(functools.cache(abs))


def user_code(task: Any) -> Any:
    return getattr(task, "user_code", task)


def _modules(values: list[Any]) -> dict[str, types.ModuleType]:
    """The modules that `values` are, or that define them. The main script is sent whole."""
    names = dict.fromkeys(map(home, values))
    return {n: sys.modules[n] for n in names if n in sys.modules and n != "__main__"}


def _unimportable(values: list[Any]) -> dict[str, types.ModuleType]:
    """The user's modules that define some of `values`, and that a worker could not import."""
    homes = _modules([value for value in values if not is_a(value, types.ModuleType)])
    return {
        name: module
        for name, module in homes.items()
        if is_users(name) and PathFinder.find_spec(name.partition(".")[0]) is None
    }


@contextlib.contextmanager
def _picklable(values: list[Any]) -> Iterator[None]:
    """Have cloudpickle send whole what a worker cannot import, and skip what it cannot read."""
    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as undo:
        for name, module in _unimportable(values).items():
            if name not in registered:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        for function in filter(_has_undefined_annotation, values):
            undo.callback(setattr, function, "__annotate__", function.__annotate__)
            function.__annotations__ = {}
        yield


def _has_undefined_annotation(value: Any) -> bool:
    """From Python 3.14 they are evaluated late, and may name what only a type checker imports."""
    try:
        if is_a(value, types.FunctionType):
            value.__annotations__  # noqa: B018
    except NameError:
        return True
    return False


def _pickled(value: Any) -> bytes | None:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception:
        return None


def freeze(task: Any) -> bytes:
    try:
        with _picklable(reachable(user_code(task))):
            return bytes(cloudpickle.dumps(task))
    except Exception as error:
        raise InputError(
            f"The mechanism, game or score cannot be sent to workers ({error}). Create open "
            "files, locks and native handles inside the function, or pass n_jobs=1 and no timeout."
        ) from error


class _OnWorker:
    """Unpickles as ``function(*arguments)``, so it stands for the worker's own object."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> Any:
        return self._call


class _Binding(NamedTuple):
    """An attribute of `owner`, or an item if it is a dict."""

    owner: Any
    name: Any
    value: Any


def _rebound(values: list[Any], own: set[str]) -> set[str]:
    """The globals of the user's modules that the code assigns as it runs."""
    functions = (v for v in values if is_a(v, types.FunctionType) and home(v) in own)
    return {n for f in functions for n in names_in(f.__code__).rebound if n in f.__globals__}


def _module_bindings(values: list[Any], own: set[str]) -> Iterator[_Binding]:
    reached, rebound = set(map(id, values)), _rebound(values, own)
    for module_name in sorted(own):
        owner = _OnWorker(importlib.import_module, module_name)
        for name, value in list(attributes(sys.modules[module_name]).items()):
            # Such a flag or placeholder records some set-up, which each worker does itself.
            deferred = name in rebound and (value is None or type(value) is bool)
            if (type(value) in ATOMS or id(value) in reached) and name[:2] != "__" and not deferred:
                yield _Binding(owner, name, value)


def _library_constants(values: list[Any]) -> Iterator[_Binding]:
    """A library's internals are its own, but its upper-case numbers may have been set."""
    for module_name, module in _modules(values).items():
        standard = module_name.partition(".")[0] in sys.stdlib_module_names
        if not (standard or is_users(module_name) or is_ours(module_name)):
            owner = _OnWorker(importlib.import_module, module_name)
            for name, value in list(attributes(module).items()):
                if type(value) in (bool, int, float) and name.isupper() and name[0] != "_":
                    yield _Binding(owner, name, value)


def _definition_bindings(definition: Any) -> Iterator[_Binding]:
    """The parts of a function or a class that is sent by name."""
    if is_a(definition, type):
        for name, value in class_attributes(definition).items():
            if is_a(value, types.FunctionType) or not name.startswith("__"):
                yield _Binding(definition, name, value)
        return
    parts = {name: getattr(definition, name) for name in _FUNCTION_FIELDS} | vars(definition)
    yield from (_Binding(definition, name, value) for name, value in parts.items())
    for index, cell in enumerate(definition.__closure__ or ()):
        owner = _OnWorker(operator.getitem, _OnWorker(getattr, definition, "__closure__"), index)
        with contextlib.suppress(ValueError):  # Not assigned yet.
            yield _Binding(owner, "cell_contents", cell.cell_contents)


def _is_sent_by_name(value: Any) -> bool:
    """Lambdas, closures and replaced definitions are instead sent whole, with their globals."""
    if not is_a(value, types.FunctionType | type):
        return is_a(value, types.ModuleType)
    found: Any = sys.modules.get(home(value) or "")
    for name in value.__qualname__.split("."):
        found = (class_attributes if is_a(found, type) else attributes)(found).get(name)
        found = found.__func__ if is_a(found, staticmethod | classmethod) else found
    return found is value or is_a(found, _CACHED_FUNCTION)


def _sendable(binding: _Binding, depth: int = 0) -> Iterator[_Binding]:
    """The binding, if it can be pickled. Otherwise the worker's import makes its own lock or
    connection, and gets the caller's values for what the user's objects hold beside it."""
    owner, name, value = binding
    if _pickled(value) is not None:
        yield binding
    elif depth < _DEEPEST and (type(value) is dict or is_users(home(type(value)))):
        inner = _OnWorker(_current, owner, name)
        for part in (value if type(value) is dict else attributes(value)).items():
            yield from _sendable(_Binding(inner, *part), depth + 1)


@dataclass(frozen=True)
class Snapshot:
    """The modules behind some code.

    `sources` changes when one of them is edited or reloaded. It is None if the code assigns to
    their globals, since a worker that has run it then holds state that no snapshot undoes.
    """

    content: bytes
    sources: frozenset[tuple[Any, ...]] | None

    @classmethod
    def of(cls, code: Any, *, same_machine: bool = True) -> "Snapshot":
        """On another machine a library's constants may rightly differ, so they are left."""
        values = reachable(code)
        named = [value for value in values if is_users(home(value)) and _is_sent_by_name(value)]
        modules = _modules(named)
        own = modules.keys() - _unimportable(values) - cloudpickle.list_registry_pickle_by_value()
        bindings = list(_module_bindings(values, own))
        bindings += _library_constants(values) if same_machine else ()
        for value in named:
            if home(value) in own and not is_a(value, types.ModuleType):
                bindings += _definition_bindings(value)
        with _picklable(values):
            sendable = [part for binding in bindings for part in _sendable(binding)]
            content = cloudpickle.dumps(sendable)
        sources = frozenset(_source(modules[name]) for name in own)
        return cls(content, None if _rebound(values, own) else sources)


def _source(module: types.ModuleType) -> tuple[Any, ...]:
    file, spec = (attributes(module).get(name) for name in ("__file__", "__spec__"))
    return file, id(spec), os.stat(file).st_mtime_ns if file and os.path.exists(file) else None


def _current(owner: Any, name: Any) -> Any:
    if type(owner) is dict:
        return owner.get(name, _ABSENT)
    if is_a(owner, type):
        return class_attributes(owner).get(name, _ABSENT)
    return getattr(owner, name, _ABSENT)


def _assign(owner: Any, name: Any, value: Any) -> None:
    if type(owner) is dict:
        owner[name] = value
    elif is_a(owner, type):
        type.__setattr__(owner, name, value)
    elif owner is not None and owner is not _ABSENT:  # Else the worker has yet to create it.
        object.__setattr__(owner, name, value)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"A worker cannot import what the mechanism needs ({error}). Install it on every "
            "worker, or pass n_jobs=1 and no timeout."
        ) from error
    except Exception as error:
        raise InputError(
            f"A worker cannot rebuild the mechanism as this process has it ({error!r}). If a file "
            "was edited, reload it and restart any Dask workers; or pass n_jobs=1 and no timeout."
        ) from error


def restore(snapshot: bytes) -> None:
    """Make this worker's modules match the caller's."""
    with _explained():
        for owner, name, value in pickle.loads(snapshot):
            own = _current(owner, name)
            if is_a(own, _CACHED_FUNCTION):  # It may hold what an earlier job read.
                own.cache_clear()
            # An equal value stays, since other code may rely on its identity.
            if own is not value and (own is _ABSENT or _pickled(own) != _pickled(value)):
                _assign(owner, name, value)


def thaw(frozen: bytes) -> Any:
    with _explained():
        return pickle.loads(frozen)


def state_of(code: Any) -> tuple[bytes | None, bytes]:
    """A value that changes when anything does that `freeze` and `Snapshot` copy."""
    return _pickled(code), Snapshot.of(code).content
