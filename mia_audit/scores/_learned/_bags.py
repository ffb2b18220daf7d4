"""Read a table as a bag of rows: features that do not depend on the order of the rows."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mia_audit._core._arrays import is_pandas
from mia_audit.scores._learned._row import KINDS, NAN, NUMBER_TYPES, Row, atom, floats, key_text

FEWEST_ROWS = 16  # Shorter lists and arrays are read well enough by position.
_MOST_COLUMNS, _MOST_CROSSED_COLUMNS = 32, 5
_MOST_VALUES, _MOST_CROSSED_VALUES = 64, 12
_MOST_JOINED_ROWS = 64
_LONGEST_VECTOR = 20_000
_BINS = 8
_WINDOWS = (0.0, 0.02, 0.1)  # Around the target's value, as shares of the column's range.
_WHOSE = ("the target", "the replaced record")

# A column is an array of numbers, or a list of the texts of other cells. The name None is the
# only column of a flat list.
Columns = dict[Any, Any]


def read_table(row: Row, value: Any, path: str) -> bool:
    """Add the order-free features of whatever has rows, and leave the rest to other readers."""
    if not is_pandas(value):  # Its reader calls `add_pandas_bag`, with the cells that it fetches.
        _add_bag(row, _columns(value), path)
    return False


def add_pandas_bag(row: Row, table: Any, arrays: list[np.ndarray], path: str) -> None:
    """`arrays` are the columns of a DataFrame, or the one of a Series."""
    index, columns = table.index, dict[Any, Any]()
    if table.ndim == 1:  # With labels it is read by key already.
        if index.dtype.kind in "iu" and len(index) >= FEWEST_ROWS:
            columns[None] = _column(arrays[0])
    elif len(arrays) <= _MOST_COLUMNS:
        if index.dtype.kind not in "iu" or index.name is not None:  # The keys of a group-by.
            for level, name in enumerate(index.names):
                columns[name or f"index {level}"] = _column(
                    index.get_level_values(level).to_numpy()
                )
        columns |= zip(table.columns.tolist(), map(_column, arrays), strict=True)
    _add_bag(row, columns, path)


def _add_bag(row: Row, columns: Columns | None, path: str) -> None:
    if not columns or len(columns) > _MOST_COLUMNS or not len(next(iter(columns.values()))):
        return
    paths = {name: path if name is None else f"{path}[{key_text(name)}]" for name in columns}
    if _add_joined(row, columns, path):
        return
    discrete = {}
    for name, column in columns.items():
        if (cells := _add_counts(row, column, paths[name])) is not None:
            discrete[name] = cells
        if isinstance(column, np.ndarray):
            _add_distribution(row, column, paths[name])
    _add_two_way_counts(row, discrete, path)
    _add_closeness(row, columns, paths, path)


def _columns(value: Any) -> Columns | None:
    if isinstance(value, np.ndarray):
        if value.dtype.names and value.ndim == 1:
            return {name: _column(value[name]) for name in value.dtype.names}
        if value.ndim == 1 and FEWEST_ROWS <= len(value) <= _LONGEST_VECTOR:
            return {None: _column(value)}
        if value.ndim == 2 and value.shape[1] <= _MOST_COLUMNS:
            is_table = len(value) >= FEWEST_ROWS or value.dtype.kind not in KINDS
            return dict(enumerate(map(_column, value.T))) if is_table else None
    elif isinstance(value, list | tuple) and value:
        return _columns_of_records(value)
    elif hasattr(value, "get_columns"):  # Polars.
        return {column.name: _column(column.to_numpy()) for column in value.get_columns()}
    return None


def _cells(record: Any) -> dict[Any, Any] | None:
    if isinstance(record, Mapping):
        return dict(record)
    if isinstance(record, list | tuple):
        return dict(zip(getattr(record, "_fields", range(len(record))), record, strict=True))
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return None


def _flat_cells(record: Any) -> dict[Any, Any] | None:
    """A record's cells, with those of a nested record, as in (key, metrics), among them."""
    if (cells := _cells(record)) is None or len(cells) > _MOST_COLUMNS:
        return None
    flat = {}
    for name, cell in cells.items():
        if type(cell) in NUMBER_TYPES or type(cell) is str or (inner := _cells(cell)) is None:
            flat[name] = cell
        else:
            flat |= {
                k if isinstance(k, str) and k not in cells else (name, k): v
                for k, v in inner.items()
            }
    return flat


def _columns_of_records(items: Any) -> Columns | None:
    if atom(items[0]) is not None:
        is_bag = FEWEST_ROWS <= len(items) <= _LONGEST_VECTOR
        return {None: _column(items)} if is_bag else None
    records: list[dict[Any, Any]] = []
    for item in items:
        if (cells := _flat_cells(item)) is None or (records and cells.keys() != records[0].keys()):
            return None
        records.append(cells)
    names, first = list(records[0]), list(records[0].values())
    if len(records) > 1 and _all_text(first) and not _all_text(records[1].values()):
        # A row of headings, as SQL drivers return.
        return {h: _column([r[n] for r in records[1:]]) for h, n in zip(first, names, strict=True)}
    return {name: _column([record[name] for record in records]) for name in names}


def _all_text(cells: Any) -> bool:
    return all(isinstance(cell, str) for cell in cells)


def _text(cell: Any) -> str:
    if (found := atom(cell)) is None:
        return f"a {type(cell).__name__}"
    return found[0] if isinstance(cell, str) or found[1] != found[1] else _number_text(found[1])


def _number_text(number: float) -> str:
    return "NaN" if number == NAN else f"{number:.15g}"


def _column(cells: Any) -> Any:
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind in KINDS and cells.ndim == 1:
            return floats(np.ma.filled(cells.astype(np.float64), np.nan))
        cells = list(cells) if cells.dtype.kind in "Mm" else cells.tolist()
    kinds = set(map(type, cells))
    if kinds == {str}:
        return list(map(repr, cells))
    if kinds <= NUMBER_TYPES.keys():
        return floats(cells)
    atoms = list(map(atom, cells))
    if all(found is not None and found[0] == "a time" for found in atoms):
        return np.array([found[1] for found in atoms])  # type: ignore[index]
    if kinds <= NUMBER_TYPES.keys() | {type(None)}:
        return floats([np.nan if cell is None else cell for cell in cells])
    return list(map(_text, cells))


def _add_joined(row: Row, columns: Columns, path: str) -> bool:
    """Read a result with one row per key by key. Return whether it is too short to be a bag."""
    first, size = next(iter(columns)), len(next(iter(columns.values())))
    if size > _MOST_JOINED_ROWS or len(columns) < 2:
        return False
    keys = {name: column for name, column in columns.items() if isinstance(column, list)}
    if not keys or len(set(zip(*keys.values(), strict=True))) < size:
        if first in keys or (columns[first] != np.floor(columns[first])).any():
            return False
        keys = {first: list(map(_number_text, columns[first].tolist())), **keys}
    names = [", ".join(cells) for cells in zip(*keys.values(), strict=True)]
    if len(set(names)) < size or len(keys) == len(columns):
        return False
    for name in (name for name in columns if name not in keys):
        for key, cell in zip(names, columns[name].tolist(), strict=True):
            row.fields[f"summary|{path}[{key}][{key_text(name)}]"] = cell
    return size < FEWEST_ROWS


def _add_counts(row: Row, column: Any, path: str) -> list[str] | None:
    """Count each value of a discrete column. Return its cells if it has few enough to cross."""
    is_text = isinstance(column, list)
    counts = Counter(column if is_text else column.tolist())
    row.fields[f"summary|count of distinct values in {path}"] = len(counts)
    row.fields[f"summary|count of the commonest value in {path}"] = max(counts.values())
    # Values that hardly repeat, such as ids and measurements, would each make a field.
    if len(counts) > min(_MOST_VALUES, max(len(column) / 2, FEWEST_ROWS * is_text)):
        return None
    if not is_text and any(value * 1024 % 1 for value in counts) and len(counts) > len(column) / 8:
        return None
    texts = {value: value if is_text else _number_text(value) for value in counts}
    for value, count in counts.items():
        row.fields[f"count|count of {texts[value]} in {path}"] = count
    if len(counts) > _MOST_CROSSED_VALUES:
        return None
    return column if is_text else [texts[value] for value in column.tolist()]


def _add_distribution(row: Row, column: np.ndarray, path: str) -> None:
    values = np.sort(column[np.abs(column) < 1e150])
    row.fields[f"count|count of missing or infinite values in {path}"] = len(column) - len(values)
    if not (size := len(values)):
        return
    mean = values.sum() / size
    found = {
        "minimum": values[0],
        "lower quartile": values[size // 4],
        "median": values[size // 2],
        "upper quartile": values[3 * size // 4],
        "maximum": values[-1],
        "mean": mean,
        "standard deviation": np.sqrt(np.square(values - mean).sum() / size),
    }
    row.fields |= {f"summary|{what} of {path}": value for what, value in found.items()}


def _add_two_way_counts(row: Row, discrete: dict[Any, list[str]], path: str) -> None:
    for a, b in itertools.combinations(list(discrete)[:_MOST_CROSSED_COLUMNS], 2):
        for (x, y), count in Counter(zip(discrete[a], discrete[b], strict=True)).items():
            row.fields[f"count|count of {a}={x}, {b}={y} in {path}"] = count


def _matches(columns: Columns, known: dict[Any, list[Any]]) -> Iterator[tuple[Any, Any]]:
    """Which column of the output stands for which column of the data."""
    if shared := [name for name in columns if name in known]:
        yield from zip(shared, shared, strict=True)
    elif len(columns) == len(known):
        yield from zip(columns, known, strict=True)
    else:  # Some were dropped, but those of one kind may all be there.
        for is_text in (False, True):
            ours = [name for name in columns if isinstance(columns[name], list) == is_text]
            theirs = [name for name in known if isinstance(known[name][0], str) == is_text]
            yield from zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ()


def _add_closeness(row: Row, columns: Columns, paths: dict[Any, str], path: str) -> None:
    """Histograms over the data's range, and how near the rows come to the target."""
    target, gaps = row.target, dict[str, list[np.ndarray]]()
    for name, source in _matches(columns, target.cells):
        column, span = columns[name], target.ranges.get(source)
        if span is not None and isinstance(column, np.ndarray):
            _add_histogram(row, column, span, paths[name])
        for whose, cell in zip(_WHOSE, target.cells[source], strict=False):
            if isinstance(column, list):
                gap = np.array(column, dtype=object) != _text(cell)
            elif (found := atom(cell)) is not None and abs(found[1]) < NAN:
                width = span[1] - span[0] if span else 1.0
                with np.errstate(over="ignore"):
                    gap = np.minimum(np.abs(column - found[1]) / width, 1.0)
            else:
                continue
            for window in _WINDOWS if gap.dtype != bool else _WINDOWS[:1]:
                near = f"within {window:.0%} of" if window else "equal to"
                key = f"count|count of {paths[name]} {near} {whose}'s"
                row.fields[key] = np.count_nonzero(gap <= window)
            gaps.setdefault(whose, []).append(gap)
    for whose, parts in gaps.items():
        distances = np.sort(sum(parts[1:], parts[0].astype(np.float64)))
        row.fields[f"summary|distance from {whose} to the nearest row of {path}"] = distances[0]
        row.fields[f"summary|distance from {whose} to the 5 nearest rows of {path}"] = distances[
            :5
        ].mean()
        if len(parts) > 1:
            row.fields[f"count|count of copies of {whose} in {path}"] = np.sum(distances == 0)


def _add_histogram(row: Row, column: np.ndarray, span: tuple[float, float], path: str) -> None:
    edges = span[0] + (span[1] - span[0]) / _BINS * np.arange(1, _BINS)
    counts = np.bincount(edges.searchsorted(column), minlength=_BINS).tolist()
    limits = [f"{edge:.4g}" for edge in (-np.inf, *edges.tolist(), np.inf)]
    for low, high, count in zip(limits, limits[1:], counts, strict=False):
        row.fields[f"count|count of {path} in ({low}, {high}]"] = count
