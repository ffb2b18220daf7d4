"""The records in which a pair differs, for an attack to look for in the output."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from mia_audit._core._arrays import to_numpy
from mia_audit.errors import InputError
from mia_audit.neighbours._compare import parts_of
from mia_audit.neighbours._grid import Grid, take
from mia_audit.neighbours._pair import Pair
from mia_audit.neighbours._relation import Relation

_MOST_COLUMNS = 32  # Wider records are not looked for cell by cell.


class Differing(NamedTuple):
    cells: dict[Any, list[Any]]  # Per column: the first new record's, then the first old one's.
    ranges: dict[Any, tuple[float, float]]
    inputs: Any  # Those records without their labels, in the data's own type.
    direction: np.ndarray | None  # The sum of the new records less the sum of the old.


def differing_records(pair: Pair, bounds: dict[int, tuple[float, float]]) -> Differing | None:
    """None if the data have no records to speak of. `bounds` are by position, where known."""
    if pair.relation == "custom":
        direction = _direction([pair.with_target], [pair.without])
        return None if direction is None else Differing({}, {}, None, direction)
    if not hasattr(pair.with_target, "__len__") or isinstance(pair.with_target, str | bytes):
        return None
    found = Relation(pair.relation, pair.user).check(pair.without, pair.with_target)
    sides = (pair.with_target, found.new_rows), (pair.without, found.old_rows)
    try:
        inputs = [take(_features(data), np.array(rows, dtype=int)) for data, rows in sides]
    except (TypeError, LookupError):  # A container that cannot be cut, such as a sparse one.
        return None
    cells: dict[Any, list[Any]] = {}
    ranges: dict[Any, tuple[float, float]] = {}
    with contextlib.suppress(InputError):  # Records of several shapes have no columns.
        for data, rows in sides:
            if rows and _width(data) <= _MOST_COLUMNS:
                grid = Grid(data)
                for name, cell in zip(grid.names, grid.row(rows[0]), strict=True):
                    cells.setdefault(name, []).append(cell)
                ranges = _ranges(grid, bounds) | ranges
    first = [
        take(side, np.arange(1)) for side, (_, rows) in zip(inputs, sides, strict=True) if rows
    ]
    return Differing(cells, ranges, _joined(first), _direction(*inputs))


def _features(data: Any) -> Any:
    return data[0] if isinstance(data, tuple) and parts_of(data) is not None else data


def _width(data: Any) -> int:
    return int(np.prod(getattr(_features(data), "shape", ())[1:]))


def _ranges(grid: Grid, bounds: dict[int, tuple[float, float]]) -> dict[Any, tuple[float, float]]:
    ranges = {grid.names[j]: span for j, span in bounds.items() if j < len(grid.names)}
    for j in (j for j in grid.numeric if j not in bounds):
        with contextlib.suppress(OverflowError):
            values = grid.floats(j)
            values = values[np.abs(values) < 1e150]
            if len(values) and values.min() < values.max():
                ranges[grid.names[j]] = float(values.min()), float(values.max())
    return ranges


def _joined(records: list[Any]) -> Any:
    if len(records) == 1 or isinstance(records[0], dict):
        return records[0]
    if isinstance(records[0], list | tuple):
        return [*records[0], *records[1]]
    if hasattr(records[0], "iloc"):
        import pandas as pd

        return pd.concat(records, ignore_index=True)
    return np.concatenate([to_numpy(record) for record in records])


def _direction(new: Any, old: Any) -> np.ndarray | None:
    try:
        sums = [to_numpy(side).astype(np.float64) for side in (new, old)]
        with np.errstate(all="ignore"):
            direction = np.ravel(sums[0].sum(axis=0) - sums[1].sum(axis=0))
    except (TypeError, ValueError, OverflowError, RuntimeError):  # Not all numbers.
        return None
    largest = np.abs(direction).max(initial=0)
    return direction / largest if 0 < largest < np.inf else None
