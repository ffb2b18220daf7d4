"""Compare the outputs of two calls, part by part."""

import datetime
import enum
import math
import numbers
import types
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mia_audit._core._arrays import dense, is_pandas
from mia_audit._trace._follow._noise import Noise
from mia_audit._trace._follow._steps import NotFollowedError
from mia_audit.neighbours._compare import is_missing

_RELATIVE = 1e-9  # Frozen values may be summed in another order on the other side.
_MOST_DEPTH, _MOST_CHANGES = 40, 8
_SIMPLE = frozenset({int, float, bool, str, bytes, type(None), np.float64, np.int64})
_ATOMS = (
    numbers.Number,
    str,
    np.generic,
    enum.Enum,
    range,
    type,
    datetime.date,
    datetime.timedelta,
)
_CODE = (types.FunctionType, types.MethodType)


class Attribute(str):
    """A step of a path that is an attribute, and no key."""

    __slots__ = ()


Path = tuple[Any, ...]
Parts = dict[Path, Any]  # Each is one value, or an array of numbers.


class Change(NamedTuple):
    """A value that differs. Both sides are None if the part is missing or has another shape."""

    path: Path
    position: int | None = None  # In an array, flattened.
    sides: tuple[Any, Any] = (None, None)


def parts_of(output: Any) -> Parts:
    """Copy an output into its parts. Lazy ones are read to the end."""
    parts: Parts = {}
    _collect(output, (), parts)
    return parts


def _collect(value: Any, path: Path, parts: Parts) -> None:
    if type(value) in _SIMPLE or isinstance(value, _ATOMS):
        parts[path] = value
    elif isinstance(value, Noise):
        _collect(value.lose("is released without being added to anything"), path, parts)
    elif len(path) > _MOST_DEPTH:
        raise NotFollowedError("refers to itself, or is nested too deeply")
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.size:
        parts[path] = np.array(value)
    elif isinstance(value, np.ndarray) and value.size and _holds_floats(value):
        parts[path] = value.astype(float)  # pandas sums an empty table to objects.
    elif isinstance(value, set | frozenset):
        parts[path] = frozenset(value)
    elif type(value).__name__ == "NAType":
        parts[path] = None
    else:
        before = len(parts)
        for key, item in _members(value):
            if type(item) in _SIMPLE:
                parts[*path, key] = item
            else:
                _collect(item, (*path, key), parts)
        if len(parts) == before:
            parts[path] = ()


def _holds_floats(objects: np.ndarray) -> bool:
    return all(isinstance(item, float) for item in objects.flat)


def _members(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, list | tuple):
        return enumerate(value)
    if type(value) is dict and {str, int}.issuperset(map(type, value)):
        return value.items()
    if isinstance(value, Mapping):
        return ((None if is_missing(key) else key, item) for key, item in value.items())
    if is_pandas(value):
        if value.ndim == 1:
            return [
                (Attribute("index"), value.index.to_numpy()),
                (Attribute("values"), value.to_numpy()),
            ]
        columns = [column.to_numpy() for _, column in value.items()]
        names = value.columns if value.columns.is_unique else enumerate(value.columns)
        return [(Attribute("index"), value.index.to_numpy()), *zip(names, columns, strict=True)]
    if isinstance(value, np.ndarray):
        return enumerate(np.atleast_1d(value).tolist())
    if hasattr(value, "get_params") and hasattr(value, "fit"):
        # What an estimator learned. Its other attributes are settings, generators or ledgers.
        fitted = {k: v for k, v in vars(value).items() if k.endswith("_") or k == "steps"}
        return [(Attribute(name), item) for name, item in fitted.items()]
    if hasattr(array := dense(value), "__array__"):
        return [(Attribute("values"), np.asarray(array))]
    if isinstance(value, Iterable):
        return enumerate(value)
    if not isinstance(value, _CODE):
        state = value.__getstate__()
        held = [s for s in (state if isinstance(state, tuple) else [state]) if isinstance(s, dict)]
        if held:
            return [(Attribute(name), item) for one in held for name, item in one.items()]
    raise NotFollowedError(f"holds a {type(value).__name__}, whose contents cannot be compared")


def close(a: Any, b: Any) -> bool:
    if isinstance(a, float | np.floating) and isinstance(b, numbers.Real):
        return math.isclose(a, b, rel_tol=_RELATIVE) or (a != a and b != b)
    return bool(a == b or (a != a and b != b))


def changes(first: Parts, second: Parts) -> list[Change]:
    """The first few parts that differ. The order of a dict's keys is no part of its value."""
    found: list[Change] = []
    for path, a in first.items():
        b = second.get(path, first)  # `first` marks a part that is missing.
        if type(a) is type(b) and type(a) in _SIMPLE and a == b:
            continue
        if b is first or isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
            if b is first or np.shape(a) != np.shape(b) or type(a) is not type(b):
                found.append(Change(path))
            elif not np.array_equal(a, b):
                differs = ~np.isclose(a, b, rtol=_RELATIVE, atol=0, equal_nan=True)
                for at in np.flatnonzero(differs)[:2].tolist():
                    found.append(Change(path, at, (a.flat[at].item(), b.flat[at].item())))
        elif a != b and not close(a, b):
            found.append(Change(path, None, (a, b)))
    if found or len(second) != len(first):
        found += [Change(path) for path in second if path not in first]
    return found[:_MOST_CHANGES]


def equal(a: Any, b: Any) -> bool:
    """Whether two settings are the same. Those that cannot be read are taken to be."""
    try:
        return not changes(parts_of(a), parts_of(b))
    except NotFollowedError:
        return True


def contents(parts: Parts, *, keys: bool) -> Counter[Any]:
    """The values of an output in no order: with its text keys, or only its numbers."""
    found: Counter[Any] = Counter()
    for path, part in parts.items():
        values = part.ravel().tolist() if isinstance(part, np.ndarray) else [part]
        if keys:
            found.update(key for key in path if not isinstance(key, int))
        found.update(
            f"{value:.9g}" if isinstance(value, float) else value
            for value in values
            if keys or isinstance(value, numbers.Number)
        )
    return found


def name_of_part(change: Change, public: set[str]) -> str:
    """A part in words. A key may be private data, so it is named only if the code spells it."""
    words = ["output"]
    for key in change.path:
        if isinstance(key, Attribute):
            words.append(f".{key}")
        elif type(key) is int and 0 <= key < 100:
            words.append(f"[{key}]")
        else:
            words.append(f"[{str(key)!r}]" if isinstance(key, str) and key in public else "[...]")
    return "".join(words) + ("" if change.position is None else f"[{change.position}]")
