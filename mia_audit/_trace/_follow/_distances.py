"""How far a step's input moved between the sides."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mia_audit._core._arrays import is_pandas, to_numpy
from mia_audit._trace._follow._steps import DOUBLE, NotFollowedError
from mia_audit.neighbours._compare import same

_ROUNDING = 16  # A sum of many terms is off by a few units in the last place.


def shifts(a: Any, b: Any, precision: Any = DOUBLE) -> np.ndarray:
    """|a - b|, or zero where rounding explains it. No noise hides a step to NaN or infinity."""
    with np.errstate(invalid="ignore", over="ignore"):
        moved = np.abs(a - b)
        if not math.isfinite(moved.sum()):
            alike = (a == b) | (np.isnan(a) & np.isnan(b))
            a, b = np.nan_to_num([a, b], posinf=0, neginf=0)
            moved = np.where(alike, 0.0, np.where(np.isnan(moved), np.inf, moved))
        slack = _ROUNDING * precision * np.maximum(np.abs(a), np.abs(b))
    # In double precision the slack is below the tolerance of every later comparison.
    return np.where(moved > slack, moved - slack * (precision > DOUBLE), 0.0)


def _coordinates(a: Any, b: Any) -> np.ndarray:
    """The shift of each number. A key that one side lacks counts as zero there."""
    if is_pandas(a) and is_pandas(b):
        a, b = a.align(b, fill_value=0)
    elif isinstance(a, Mapping) and isinstance(b, Mapping):
        keys = list({**a, **b})
        a, b = [a.get(key, 0) for key in keys], [b.get(key, 0) for key in keys]
    try:
        a, b = to_numpy(a), to_numpy(b)
        precision = np.finfo(a.dtype if a.dtype.kind == "f" else float).eps
        a, b = a.astype(float), b.astype(float)
    except (TypeError, ValueError):
        raise NotFollowedError("has an input that is not numbers, so no norm measures it") from None
    return shifts(a.ravel(), b.ravel(), precision) if a.shape == b.shape else np.array([np.inf])


def l0(a: Any, b: Any) -> int:
    return int(np.count_nonzero(_coordinates(a, b)))


def l1(a: Any, b: Any) -> float:
    return float(_coordinates(a, b).sum())


def l2(a: Any, b: Any) -> float:
    return math.hypot(*_coordinates(a, b).tolist())


def linf(a: Any, b: Any) -> float:
    return float(_coordinates(a, b).max(initial=0))


def _rows(data: Any) -> list[str]:
    if isinstance(data, str):  # A CSV file's text.
        return data.splitlines()
    if isinstance(data, Mapping):  # Columns by name.
        return list(map(repr, zip(*map(_rows, data.values()), strict=False)))
    if isinstance(data, tuple) and data and all(hasattr(part, "shape") for part in data):
        return list(map(repr, zip(*map(_rows, data), strict=True)))
    rows = to_numpy(data).tolist() if hasattr(data, "shape") else data
    try:
        return [repr(row.tolist() if hasattr(row, "tolist") else row) for row in rows]
    except TypeError:
        raise NotFollowedError("has an input that is not a list of records") from None


def added_and_removed(a: Any, b: Any) -> tuple[int, int]:
    first, second = Counter(_rows(a)), Counter(_rows(b))
    return (second - first).total(), (first - second).total()


def records(a: Any, b: Any) -> int:
    """How many records were added, removed or replaced, in any order."""
    return max(added_and_removed(a, b))


def positions(a: Any, b: Any) -> float:
    first, second = _rows(a), _rows(b)
    return sum(map(str.__ne__, first, second)) if len(first) == len(second) else math.inf


def discrete(a: Any, b: Any) -> int:
    return int(not same(a, b))


NORMS: dict[str, Callable[[Any, Any], float]] = {
    "l1": l1,
    "l2": l2,
    "linf": linf,
    "records": records,
}
