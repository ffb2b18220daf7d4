"""Argument checks whose errors name the argument, the bad value and the fix."""

import importlib
import math
import numbers
import os
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from mia_audit.errors import InputError, MissingExtraError


def number(
    name: str,
    value: Any,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
) -> float:
    """Return `value` as a finite float within the given limits."""
    limits = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not math.isfinite(x := float(value))
        or (at_least is not None and x < at_least)
        or (above is not None and x <= above)
        or (at_most is not None and x > at_most)
        or (below is not None and x >= below)
    ):
        wanted = " and ".join(f"{word} {v:g}" for word, v in limits.items() if v is not None)
        raise InputError(f"{name} must be a finite number {wanted}".strip() + f", got {value!r}.")
    return x


def count(name: str, value: Any, *, at_least: int = 1) -> int:
    """Return `value` as an int. Whole floats such as 1e6 are accepted."""
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < at_least:
        raise InputError(f"{name} must be a whole number of at least {at_least}, got {value!r}.")
    return int(value)


def one_of(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def error_level(confidence: Any) -> float:
    """Return 1 - confidence. Values below one half are nearly always a swapped alpha."""
    try:
        return 1.0 - number("confidence", confidence, at_least=0.5, below=1)
    except InputError as error:
        raise InputError(f"{error} For 95% confidence pass 0.95.") from None


def seed_or_fresh(seed: Any) -> int:
    """Return the seed, or draw one that can be recorded (and that JSON readers keep exact)."""
    if seed is None:
        return int.from_bytes(os.urandom(6))
    return count("seed", seed, at_least=0)


def floats(name: str, value: Any, *, ndim: int | None = None, finite: bool = True) -> np.ndarray:
    """Return `value` as a non-empty float64 array, without copying where possible."""
    try:
        if np.iscomplexobj(value):
            raise TypeError("complex numbers have no order")
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers in a regular shape: {error}") from None
    if ndim is not None and array.ndim != ndim:
        raise InputError(f"{name} must have {ndim} dimension(s), got shape {array.shape}.")
    if array.size == 0:
        raise InputError(f"{name} is empty.")
    bad = ~np.isfinite(array) if finite else np.isnan(array)
    if bad.any():
        first = np.unravel_index(int(bad.argmax()), bad.shape)
        raise InputError(
            f"{name} holds {int(bad.sum()):,} {'NaN or infinite' if finite else 'NaN'} value(s), "
            f"the first at position {', '.join(map(str, first)) or 0}. Replace or remove them."
        )
    return array


def within(name: str, value: Any, high: float) -> np.ndarray:
    array = floats(name, value, finite=False)
    if (bad := (array < 0) | (array > high)).any():
        raise InputError(f"{name} must lie in [0, {high:g}], got {array[bad].flat[0]:g}.")
    return array


def per_column(name: str, value: Any, width: int) -> np.ndarray:
    """Return one non-negative number per column, from a scalar or a vector."""
    array = floats(name, value)
    if array.shape not in ((), (width,)):
        raise InputError(
            f"{name} must be one number or one per column ({width}), got shape {array.shape}."
        )
    if (array < 0).any():
        raise InputError(f"{name} must not be negative, got {array.min():g}.")
    return np.broadcast_to(array, (width,))


def interval(name: str, bounds: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return (low, high), each a scalar or one value per column."""
    try:
        low, high = np.broadcast_arrays(*(floats(name, side) for side in bounds))
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a pair (low, high), got {bounds!r}.") from None
    if low.ndim > 1 or not (low < high).all():
        raise InputError(f"{name} must be (low, high) with low < high, got {bounds!r}.")
    return low.copy(), high.copy()


def _machine_memory() -> float:
    try:
        total = float(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    except (AttributeError, ValueError, OSError):
        return 2.0**40
    try:
        return min(total, float(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return total


def fits_in_memory(size: float, what: str, fix: str) -> None:
    """Refuse work of `size` bytes before it starts, rather than be killed half-way."""
    if size > 2**28 and size > (total := _machine_memory()):
        raise InputError(
            f"{what} needs about {size / 1e9:,.0f} GB of memory and this machine has "
            f"{total / 1e9:,.0f} GB. {fix}"
        )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which comes with the {extra!r} extra. Install it with "
            f'pip install "mia-audit[{extra}]" (from a clone: pip install ".[{extra}]").'
        ) from error
