"""Neighbouring datasets built around the records that most often break a mechanism."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._moments._reference import Reference
from mia_audit._moments._shrunk import SampleMoments
from mia_audit.errors import InputError
from mia_audit.neighbours._compare import is_missing, same
from mia_audit.neighbours._grid import Grid
from mia_audit.neighbours._pair import Pair

_HUGE = 1e12
_NEW_CATEGORY = "(new category)"
_NEW_CLASS = "a record of a new class"
_MOST_COLUMN_PROBES = 8


def _limits(grid: Grid, bounds: Any) -> dict[int, tuple[float, float]]:
    """Low and high for each numeric column, by position."""
    numeric = grid.numeric
    if not numeric:
        return {}
    if bounds is None:
        raise InputError("bounds=(low, high) must give the range that the mechanism assumes.")
    if isinstance(bounds, Mapping):
        named = {j: name for name in bounds for j in grid.positions(name)}
        if set(named) - set(grid.labels) != set(numeric) or not all(map(grid.positions, bounds)):
            names = [grid.names[j] for j in numeric]
            raise InputError(f"bounds must name the numeric columns {names}, got {list(bounds)}.")
        sides = [_checks.interval(f"bounds[{named[j]!r}]", bounds[named[j]]) for j in numeric]
        return {j: (float(low), float(high)) for j, (low, high) in zip(numeric, sides, strict=True)}
    low, high = _checks.interval("bounds", bounds)
    if low.shape not in ((), (len(numeric),)):
        raise InputError(f"bounds cover {low.size} columns, but {len(numeric)} are numeric.")
    low, high = np.broadcast_to(low, len(numeric)), np.broadcast_to(high, len(numeric))
    return {j: (float(a), float(b)) for j, a, b in zip(numeric, low, high, strict=True)}


def _most_exposed(grid: Grid) -> int | None:
    values = grid.numbers()
    if len(values) < 3 or not values.size or min(values.shape) > 5000:
        return None
    metric = SampleMoments(Reference(values, "base")).metric(
        np.zeros(values.shape[1]), leave_out=True
    )
    return int(metric.exposure(values, lambda share: None).squared_distance.argmax())


def _zero_words(limits: dict[int, tuple[float, float]]) -> str:
    if any(low > 0 for low, _ in limits.values()):
        return "of zero (below the bounds)"
    return "of zero (above the bounds)" if any(h < 0 for _, h in limits.values()) else "of zero"


def _in_range(record: list[Any], limits: dict[int, tuple[float, float]]) -> bool:
    return all(
        not is_missing(record[j]) and low <= record[j] <= high for j, (low, high) in limits.items()
    )


def _proposals(grid: Grid, limits: dict[int, tuple[float, float]]) -> dict[str, list[Any]]:
    """Records by description. Cells that a proposal does not set are those of the last row."""
    last = grid.row(grid.rows - 1)

    def record(cells: dict[int, Any], start: list[Any] = last) -> list[Any]:
        return [cells.get(j, cell) for j, cell in enumerate(start)]

    found: dict[str, list[Any]] = {}
    if limits:
        recipes = {
            "at the lower bound": lambda low, high: low,
            "at the upper bound": lambda low, high: high,
            _zero_words(limits): lambda low, high: 0.0,
            "below the bounds": lambda low, high: low - 10 * (high - low),
            "above the bounds": lambda low, high: high + 10 * (high - low),
            "that is huge": lambda low, high: _HUGE * max(1.0, abs(low), abs(high)),
            "of NaN": lambda low, high: np.nan,
            "of infinity": lambda low, high: np.inf,
            "of minus infinity": lambda low, high: -np.inf,
        }
        for words, recipe in recipes.items():
            found[f"a record {words}"] = record({j: recipe(*side) for j, side in limits.items()})
    if 1 < len(limits) <= _MOST_COLUMN_PROBES:
        # All columns at one bound can cancel, in a difference of columns for instance.
        for j, (_, high) in limits.items():
            words = f"a record with only {grid.names[j]} at the upper bound"
            found[words] = record({j: high}, found["a record at the lower bound"])
    others = [j for j in range(len(last)) if j not in grid.numeric]
    if text := [j for j in others if isinstance(last[j], str)]:
        found["a record of a new category"] = record(dict.fromkeys(text, _NEW_CATEGORY))
    if others:
        found["a record of other categories"] = record({j: grid.other_value(j) for j in others})
    for j in grid.labels:
        if not isinstance(last[j], str | bool | np.bool_):
            found[_NEW_CLASS] = record({j: max(grid.columns[j]) + 1})
    if (row := _most_exposed(grid)) is not None:
        found[f"a copy of {grid.row_name(row)}, the most exposed"] = grid.row(row)
    return found


def of_records(base: Any, *, bounds: Any = None, relation: str) -> list[Pair]:
    """Pairs that put an extreme or hostile record into `base`.

    The records lie at each bound and beyond it, or are zero, huge, NaN, infinite, of a new
    category, or a copy of the row with the highest Mahalanobis distance. Under "add-remove"
    they also join tiny datasets, where a private size leaks most. A mechanism whose claim covers
    only data within the bounds should be given only the pairs whose `in_range` is true.

    Parameters
    ----------
    base : array, list, Series, DataFrame or (X, y)
        Typical data, one record per row. The pairs have the same type. Integer columns become
        floats, on both sides, only in pairs whose record needs it.
    bounds : (low, high) or dict
        The range that the mechanism assumes: two numbers, two vectors over the numeric
        columns, or a (low, high) per column name. Not needed without numeric columns.
    relation : {"replace", "add-remove"}

    Examples
    --------
    >>> of_records([0.2, 0.7, 0.4], bounds=(0, 1), relation="add-remove")[0]
    <Pair (add-remove): a record at the upper bound is added>
    """
    _checks.one_of("relation", relation, ("replace", "add-remove"))
    grid = Grid(base)
    limits = _limits(grid, bounds)
    proposals = _proposals(grid, limits)
    low, high = "a record at the lower bound", "a record at the upper bound"
    everything = np.arange(grid.rows)
    # Each plan is the rows of `base` to keep, the records appended to each side, and its words.
    plans: list[tuple[np.ndarray, list[str], list[str], str]] = []
    last = grid.row_name(grid.rows - 1)
    records = {**proposals, last: grid.row(grid.rows - 1)}
    for words in sorted(proposals, key=lambda words: words != high):
        if relation == "add-remove":
            plans.append((everything, [], [words], f"{words} is added"))
        else:
            # Each record is set against the far end of the range, for the widest gap.
            far_end = high if words.startswith(("a record below", "a record of minus")) else low
            old = far_end if low in proposals else last
            plans.append((everything[:-1], [old], [words], f"{words} replaces {old}"))
    if relation == "add-remove":  # Under "replace" the size is public, and a mechanism may fix it.
        ends = (
            [(low, high), (high, low)] if low in proposals else [(last, new) for new in proposals]
        )
        for (old, new), size in itertools.product(ends, (1, 2)):
            words = f"{new} joins {size} other record(s), each like {old}"
            plans.append((everything[:0], [old] * size, [old] * size + [new], words))
        plans.append((everything[:0], [], [ends[0][1]], f"{ends[0][1]} joins an empty dataset"))

    pairs: list[Pair] = []
    seen: list[Any] = []
    for kept, old_names, new_names, words in plans:
        old_rows, new_rows = ([records[name] for name in side] for side in (old_names, new_names))
        key = len(kept), old_rows, new_rows
        if same(old_rows, new_rows) or any(same(key, other) for other in seen):
            continue
        seen += [key, (len(kept), new_rows, old_rows)]
        sides = [grid.build(kept, rows, old_rows + new_rows) for rows in (old_rows, new_rows)]
        in_range = _NEW_CLASS not in new_names and all(
            _in_range(record, limits) for record in old_rows + new_rows
        )
        pairs.append(Pair(*sides, relation=relation, label=words, in_range=in_range))
    return pairs
