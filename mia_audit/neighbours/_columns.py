"""The values that a made-up record may have in each column."""

import datetime
import functools
import re
import uuid
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._text import shorten
from mia_audit.errors import InputError
from mia_audit.neighbours._compare import is_missing
from mia_audit.neighbours._grid import Grid

_HUGE, _WIDEST = 1e12, 1e150
_MOST_UNNAMED_KEYS = 20  # Whole numbers with no bounds are keys only if they are this few.
_MOST_CATEGORIES = 50
_FEWEST_TO_HIDE = 10
_MOST_ROUND_VALUES = 20


def _representable(low: float, high: float, dtype: Any) -> tuple[float, float]:
    """The widest range within the bounds whose ends the column's own type can hold."""
    dtype = getattr(dtype, "numpy_dtype", dtype)
    if dtype is None or dtype.kind not in "iuf":
        return low, high
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    low, high = max(low, float(limits.min)), min(high, float(limits.max))
    if dtype.kind != "f":
        return low, high
    ends = np.array([low, high], dtype)
    ends = np.where(
        [float(ends[0]) < low, float(ends[1]) > high], np.nextafter(ends, ends[::-1]), ends
    )
    return float(ends[0]), float(ends[1])


class Numbers:
    """A numeric column, between its bounds."""

    def __init__(
        self, name: Any, cells: list[Any], bounds: tuple[float, float], dtype: Any
    ) -> None:
        low, high = bounds
        present = [cell for cell in cells if not is_missing(cell)]
        self.name, self.bounds = name, (low, high)
        typed_whole = all(isinstance(cell, int) for cell in present)
        self.whole = typed_whole and bool(np.ceil(low) <= np.floor(high))
        self._limits = _representable(low, high, dtype)
        self.low, self.high = self.clip(low), self.clip(high)
        finite = [cell for cell in present if abs(cell) < np.inf]
        self.typical = self.at(np.clip((np.median(finite or [low]) - low) / (high - low), 0, 1))

    def clip(self, value: float) -> Any:
        low, high = self._limits
        if self.whole:
            return int(min(max(round(value), int(np.ceil(low))), int(np.floor(high))))
        return float(min(max(value, low), high))

    def at(self, share: float) -> Any:
        """The value at this share of the range, in few digits."""
        low, high = self.bounds
        digits = 3 - int(np.floor(np.log10(high - low)))
        return self.clip(round(float(low + share * (high - low)), digits))

    @functools.cached_property
    def round_values(self) -> list[Any]:
        """Where code tends to put a bin's edge or a cut-off, the roundest values first."""
        low, high = self.bounds
        power = int(np.ceil(np.log10(high - low)))
        found: dict[Any, None] = {}
        for step in (10.0**power / parts for parts in (1, 2, 10, 20, 100)):
            if (high - low) / step <= _MOST_ROUND_VALUES:
                multiples = np.arange(np.ceil(low / step), high / step).tolist()
                found |= dict.fromkeys(self.clip(round(k * step, 2 - power)) for k in multiples)
        return [value for value in found if self.low < value < self.high]

    def draw(self, rng: np.random.Generator) -> Any:
        usual = self.low, self.high, self.clip(0)
        kind = rng.choice(4, p=(0.3, 0.3, 0.05, 0.35))
        return usual[kind] if kind < 3 else self.at(rng.random())

    def opposite(self, value: Any) -> Any:
        return self.high if value < (self.low + self.high) / 2 else self.low

    def hostile(self) -> dict[str, Any]:
        low, high = self.bounds
        huge = _HUGE * max(1.0, abs(low), abs(high))
        found = {"missing": np.nan, "above": high + 10 * (high - low)}
        found |= {"below": low - 10 * (high - low), "huge": huge, "infinite": np.inf}
        found |= {"minus infinite": -np.inf, "minus huge": -huge, "zero": 0.0}
        return found | {"fraction": self.low + 0.5} if self.whole else found

    def allows(self, value: Any) -> bool:
        if is_missing(value) or not self.bounds[0] <= value <= self.bounds[1]:
            return False
        return not self.whole or value == self.clip(value)

    def show(self, value: Any) -> str:
        return (
            "NaN" if is_missing(value) else f"{value:.7g}" if abs(value) < 1e3 else f"{value:.12g}"
        )


class Categories:
    """Text, keys, classes, flags or dates: the values of the base, commonest first."""

    def __init__(
        self, name: Any, cells: list[Any], allowed: list[Any] | None, closed: bool
    ) -> None:
        self.name, self.first_row = name, dict[str, int]()
        counts: dict[str, int] = {}
        for row, cell in enumerate(cells):
            if not is_missing(cell):
                self.first_row.setdefault(text := repr(cell), row)
                counts[text] = counts.get(text, 0) + 1
        ranked = [cells[self.first_row[text]] for text in sorted(counts, key=lambda t: -counts[t])]
        if allowed is None and ranked and all(isinstance(value, bool) for value in ranked):
            allowed = [False, True]
        if allowed is not None:
            known = set(map(repr, allowed))
            ranked = [v for v in ranked if repr(v) in known or v in allowed]
            ranked += [v for v in allowed if repr(v) not in counts and v not in ranked]
        self._known = set(map(repr, ranked))
        self._private = {t for t, n in counts.items() if n == 1 and len(cells) >= _FEWEST_TO_HIDE}
        self._fresh = Fresh([cell for cell in cells if not is_missing(cell)] + ranked)
        self.values = ranked[: _MOST_CATEGORIES - 1] + ranked[_MOST_CATEGORIES - 1 :][-1:] or [None]
        self.typical = self.high = self.values[0]
        self.low = self.values[-1]
        # Free text and dates have no bounds. A new integer code or class may index past an array.
        self.is_open = (
            allowed is None and not closed and isinstance(self.typical, str | datetime.date)
        )
        self._can_be_missing = not isinstance(self.typical, bool | int)

    def new(self, number: int) -> Any:
        """A value that the base lacks, or None if there can be none."""
        return self._fresh(number)

    def is_new_text(self, value: Any) -> bool:
        return isinstance(value, str) and bool(value) and repr(value) not in self._known

    def draw(self, rng: np.random.Generator) -> Any:
        return self.values[rng.integers(len(self.values))]

    def opposite(self, value: Any) -> Any:
        return self.low if repr(value) != repr(self.low) else self.high

    def hostile(self) -> dict[str, Any]:
        found: dict[str, Any] = {"missing": None} if self._can_be_missing else {}
        if isinstance(self.typical, str):
            found |= {"zero": "", "huge": "x" * 200}
        return found

    def allows(self, value: Any) -> bool:
        if is_missing(value):
            return not self._known
        return repr(value) in self._known or (self.is_open and value not in ("", "x" * 200))

    def show(self, value: Any) -> str:
        if repr(value) in self._private:  # It may identify a real person.
            return f"<as in record {self.first_row[repr(value)]}>"
        return shorten(value if isinstance(value, datetime.date) else repr(value), 30)


class Ids:
    """The user column, or a column of row ids. A made-up record gets a fresh one."""

    typical = high = low = None

    def __init__(self, name: Any, cells: list[Any]) -> None:
        self.name, self.new = name, Fresh(cells)
        if self.new(0) is None:
            raise InputError(
                f"Cannot make up a new id like those in column {name!r}, which are of type "
                f"{type(cells[0]).__name__}. Convert the column to integers or text."
            )


Column = Numbers | Categories | Ids


class Fresh:
    """Values that look like the given ones and are not among them."""

    def __init__(self, cells: list[Any]) -> None:
        like = cells[-1] if cells else None
        self._like: Any = like
        self._prefix, self._digits, self._next = "new-", 0, 1
        if isinstance(like, str):
            if found := re.fullmatch(r"(.*?)(\d{1,18})", like, re.S | re.A):
                self._prefix, self._digits = found[1], len(found[2])
            pattern = re.compile(re.escape(self._prefix) + r"(\d{1,19})", re.A)
            taken = (pattern.fullmatch(cell) for cell in cells if isinstance(cell, str))
            self._next = max((int(found[1]) for found in taken if found), default=0) + 1
        elif isinstance(like, int | float | datetime.date | uuid.UUID):
            self._like = max(cell for cell in cells if type(cell) is type(like))

    def __call__(self, number: int) -> Any:
        like = self._like
        if isinstance(like, str):
            return f"{self._prefix}{self._next + number:0{self._digits}d}"
        if isinstance(like, datetime.date):
            return like + datetime.timedelta(days=number + 1)
        if isinstance(like, uuid.UUID):
            return uuid.UUID(int=(like.int + number + 1) % 2**128)
        is_number = isinstance(like, int | float) and not isinstance(like, bool)
        return like + number + 1 if is_number else None


def cells_of(column: Any) -> list[Any]:
    """A column's cells as Python's own values."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "Mm":
        column = column.astype(f"{column.dtype.kind}8[us]")
    cells = column.tolist() if hasattr(column, "tolist") else column
    return [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]


def _named_like_id(name: Any) -> bool:
    from mia_audit._tables.encode._labels import named_like_id  # It loads pandas.

    return named_like_id(name)


def _stated(grid: Grid, bounds: Any, ids: Set[int]) -> dict[int, Any]:
    """The bounds that were given for each column, by position."""
    if bounds is None:
        return {}
    if isinstance(bounds, Mapping):
        if unknown := [name for name in bounds if not grid.positions(name)]:
            raise InputError(
                f"bounds names {unknown[0]!r}, which is no column of base. Its columns are "
                f"{shorten(grid.names, 200)}."
            )
        # A column's own bounds come after those of its part, such as "X", and so replace them.
        names = sorted(bounds, key=lambda name: -len(grid.positions(name)))
        return {j: bounds[name] for name in names for j in grid.positions(name)}
    low, high = _checks.interval("bounds", bounds)
    measured = [j for j in grid.numeric if j not in ids]
    for covered in (measured, grid.numeric):
        if low.shape in ((), (len(covered),)):
            sides = zip(*(np.broadcast_to(side, len(covered)) for side in (low, high)), strict=True)
            return {j: side for j, side in zip(covered, sides, strict=True) if j not in ids}
    raise InputError(
        f"bounds cover {low.size} columns, but the numeric ones are "
        f"{shorten([grid.names[j] for j in measured], 200)}. Give a (low, high) by column name."
    )


def _is_range(stated: Any) -> bool:
    if isinstance(stated, Set | range | str | bytes) or not isinstance(stated, Iterable):
        return False
    return len(sides := list(stated)) == 2 and not any(isinstance(s, str | bool) for s in sides)


def _categories(name: Any, stated: Any, cells: list[Any]) -> list[Any]:
    if isinstance(stated, Iterable) and not isinstance(stated, str | bytes):
        allowed = cells_of(sorted(stated, key=repr) if isinstance(stated, Set) else list(stated))
        is_text = {isinstance(cell, str) for cell in cells if not is_missing(cell)}
        if allowed and (not is_text or {isinstance(value, str) for value in allowed} <= is_text):
            return allowed
    raise InputError(
        f"bounds[{name!r}] is {shorten(repr(stated))}, which does not fit that column. Give "
        "(low, high) for numbers, and a set of the allowed values for categories. If the column "
        "holds numbers as text, convert it."
    )


def _dates_between(name: Any, ends: Any, dates: list[Any]) -> list[Any]:
    """The ends of a range of dates, and those of the base that lie within it."""
    first, last = ends
    try:
        return [first, *(date for date in dict.fromkeys(dates) if first < date < last), last]
    except TypeError:
        raise InputError(
            f"bounds[{name!r}] must be of the same type and time zone as that column's dates."
        ) from None


def _column(grid: Grid, j: int, stated: dict[int, Any], cells: list[Any]) -> Column:
    given: Any = stated.get(j)
    name, dtype = grid.names[j], getattr(grid.columns[j], "dtype", None)
    present = [cell for cell in cells if not is_missing(cell)]
    numeric = j in grid.numeric or (j in grid.labels and not isinstance(present[0], str | bool))
    if given is not None and numeric and _is_range(given):
        low, high = _checks.interval(f"bounds[{name!r}]", given)
        if low.ndim:
            raise InputError(f"bounds[{name!r}] must be two numbers; name each column instead.")
        if max(abs(low), abs(high)) > _WIDEST:
            raise InputError(f"The bounds of column {name!r} must lie within ±{_WIDEST:g}.")
        return Numbers(name, cells, (float(low), float(high)), dtype)
    if _is_range(given) and all(isinstance(day, datetime.date) for day in (*given, *present)):
        given = _dates_between(name, given, present)
    if given is not None:
        return Categories(name, cells, _categories(name, given, cells), closed=True)
    if j in grid.numeric and j not in stated and not _named_like_id(name):
        distinct = set(present)
        few = len(distinct) <= min(_MOST_UNNAMED_KEYS, len(present) / 2)
        if not (few and all(isinstance(cell, int) for cell in distinct)):
            raise InputError(
                f"The numeric column {name!r} has no bounds. Give the range that the mechanism "
                f"assumes, as in bounds={{{name!r}: (0, 100)}}, or bounds={{{name!r}: None}} if it "
                "holds keys. On the command line, use --bounds or --column-bounds."
            )
    declared = list(dtype.categories) if hasattr(dtype, "categories") else None  # type: ignore[union-attr]
    return Categories(name, cells, declared, closed=j in grid.labels)


def columns_for(grid: Grid, bounds: Any, user: int | None) -> list[Column]:
    """What each column of the base may hold. `user` is the position of the user column."""
    named = {j for j, name in enumerate(grid.names) if _named_like_id(name)}
    stated = _stated(grid, bounds, named | ({user} if user is not None else set()))
    columns: list[Column] = []
    for j, name in enumerate(grid.names):
        cells = cells_of(grid.columns[j])
        is_row_id = j in named and stated.get(j) is None and len(grid.names) > 1
        if j == user or (is_row_id and _are_distinct(cells)):
            columns.append(Ids(name, cells))
        else:
            columns.append(_column(grid, j, stated, cells))
    return columns


def _are_distinct(cells: list[Any]) -> bool:
    return not any(map(is_missing, cells)) and len(set(map(repr, cells))) == len(cells)


def check_inside(grid: Grid, columns: list[Column]) -> None:
    """Refuse a base that breaks its own bounds. Missing cells are its own affair."""
    for column, cells in zip(columns, grid.columns, strict=True):
        if isinstance(column, Ids):
            continue
        if stray := sum(not (is_missing(c) or column.allows(c)) for c in cells_of(cells)):
            raise InputError(
                f"{stray:,} value(s) of column {column.name!r} in base are outside its bounds, and "
                "outside=False promises that no record is. Clip or drop them, or widen the bounds."
            )
