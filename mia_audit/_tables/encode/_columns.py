"""Decide what each column of text holds. Files and DataFrames both come through here."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._tables.encode._dates import read_date, read_time, tightest_century
from mia_audit._tables.encode._labels import named_like_id
from mia_audit._tables.encode._numbers import read_number
from mia_audit._tables.encode._words import MISSING, as_text, counted, listing, quoted
from mia_audit.errors import InputError

_BOOLEANS = {"true": True, "false": False}
_BARE = re.compile(r"(?: *[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? *\n)++")
_SWAPPED = str.maketrans(".,", ",.")
# A mark that cannot be a thousands separator.
_SURELY_DECIMAL = re.compile(r"\.(?!\d{3}(?![\deE]))|(?<![\d])0?\.|\d{4}\.")
_ALREADY_TYPED = (pd.CategoricalDtype, pd.PeriodDtype)
_NO_PLAIN_ID = re.compile(r"\n(0\d|\d{19})")  # As a number it would lose zeros or digits.
_SAMPLE, _MANY_VALUES = 200, 20
_FEW = 0.1  # The share of odd cells up to which a column keeps its type.
_READERS: dict[str, Callable[[str], Any]] = {
    "number": read_number,
    "boolean": lambda cell: _BOOLEANS.get(cell.lower()),
    "date": read_date,
    "time": read_time,
}


def kind_of(cell: str) -> str:
    """One of missing, number, boolean, date, time and word."""
    if (cell := cell.strip()).lower() in MISSING:
        return "missing"
    return next((kind for kind, read in _READERS.items() if read(cell) is not None), "word")


def bare_numbers(cells: list[str]) -> tuple[str | None, set[str]]:
    """The dtype of numbers that need no rule of ours, if they are such, and the missing marks."""
    missing = {cell for cell in cells if cell.lower() in MISSING}
    text = "".join([cell + "\n" for cell in cells if cell not in missing])
    if not _BARE.fullmatch(text):
        return None, missing
    if not re.search("[.eE]", text):
        return "Int64" if missing or re.search(r"\d{19}", text) else "int64", missing
    return "float64" if _SURELY_DECIMAL.search(text) else None, missing


@dataclass(frozen=True)
class _Column:
    """A column's distinct cells, and each row's place among them."""

    name: Any
    cells: Any
    codes: np.ndarray
    place: Callable[[int], str]

    def cite(self, i: int) -> str:
        return f"{self.place(int((self.codes == i).argmax()))} has {quoted(self.cells[i])}"


class _Undecided(Exception):
    """The column reads two ways; the other columns may settle it."""


class _Mixed(InputError):
    """The column's cells cannot all be read in one way."""


@dataclass
class ColumnReader:
    """Types columns of text, and collects in `decisions` whatever was not obvious.

    `place` words a row's position. `verbatim` reads numbers and booleans only, and refuses an
    odd cell among them. `marks` are the decimal marks that columns have shown beyond doubt.
    """

    place: Callable[[int], str]
    verbatim: bool = False
    separator: str = ","
    from_file: bool = False
    decimal: str | None = None
    dates: str | None = None
    missing: Collection[str] = ()
    text: Collection[Any] = ()
    labels: Collection[Any] = ()
    marks: set[str] = field(default_factory=set)
    _last_try: bool = False
    _orders: set[str] = field(default_factory=set)
    _notes: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def decisions(self) -> list[str]:
        return [f"{note}: {listing(names)}." for note, names in self._notes.items()]

    def read_frame(self, frame: Any, only: Collection[Any] | None = None) -> Any:
        """The frame with its text and object columns typed. It is never changed in place."""
        kinds = "OSUiuf" if self.missing else "OSU"
        loose = [
            name
            for name, dtype in zip(frame.columns.tolist(), frame.dtypes, strict=True)
            if (dtype.kind in kinds and not isinstance(dtype, _ALREADY_TYPED)) or name in self.text
            if only is None or name in only
        ]
        if not loose:
            return frame
        columns, problems = dict[Any, Any](), dict[Any, str]()
        for self._last_try in (False, True):
            for name in [name for name in loose if name not in columns and name not in problems]:
                try:
                    columns[name] = self._column(name, frame[name])
                except _Undecided:
                    continue
                except InputError as problem:
                    problems[name] = str(problem)
        if problems:
            more = [f"And so on in {listing(list(problems)[10:])}."] * (len(problems) > 10)
            raise InputError("\n".join([*list(problems.values())[:10], *more]))
        typed = pd.DataFrame({j: columns[name] for j, name in enumerate(loose)}, copy=False)
        typed.index, typed.columns = frame.index, pd.Index(loose, tupleize_cols=False)
        return pd.concat([frame.drop(columns=loose), typed], axis=1)[frame.columns]

    def _note(self, note: str, name: Any) -> None:
        self._notes.setdefault(note, []).append(name)

    def _column(self, name: Any, column: Any) -> Any:
        if not isinstance(column.dtype, pd.StringDtype):
            column = pd.Series(as_text(column, name), dtype=object)
        codes, distinct = column.factorize(use_na_sentinel=False)
        cells = distinct.fillna("").tolist()
        if self.missing:
            cells = ["" if cell.strip() in self.missing else cell for cell in cells]
        found = _Column(name, [cell.strip() for cell in cells], codes, self.place)
        is_id = name in self.labels or named_like_id(name)
        coded = is_id and not self.verbatim and _NO_PLAIN_ID.search("\n".join(["", *found.cells]))
        try:
            values = None if coded or name in self.text else self._values(found, is_id)
        except _Mixed:
            if not is_id:
                raise
            values = None
        if values is not None:
            return values[codes]
        words = pd.Series([cell or np.nan for cell in (cells if self.verbatim else found.cells)])
        words = words.astype("category") if name in self.text and not self.verbatim else words
        return words.array.take(codes)

    def _bare(self, column: _Column) -> np.ndarray | None:
        """The quick way, for bare numbers whose decimal mark is beyond doubt."""
        mark = self.decimal or ("," if "," in "".join(column.cells[:_SAMPLE]) else ".")
        cells = [cell.translate(_SWAPPED) for cell in column.cells] if mark == "," else column.cells
        dtype, missing = bare_numbers(cells) if "\n" not in "".join(cells) else (None, set())
        if dtype is None:
            return None
        values = np.array([np.nan if c in missing else float(c) for c in cells])
        if dtype == "float64":
            self._settle(mark, column)
        elif not missing and abs(values).max() < 2**63:
            return np.array(list(map(int, cells)))
        elif 2**53 <= np.nanmax(abs(values)) < 2**64:  # Floats would merge long ids.
            return np.array([np.nan if c in missing else int(c) for c in cells], dtype=object)
        return values

    def _settle(self, mark: str, column: _Column) -> None:
        self.marks.add(mark)
        if mark == ",":
            self._note("Read with a decimal comma (--decimal)", column.name)
        elif "," in "".join(column.cells):
            self._note("Commas read as thousands separators (--decimal)", column.name)

    def _values(self, column: _Column, is_id: bool) -> Any:
        """Typed values of a column's distinct cells, or None if it is text."""
        if (bare := self._bare(column)) is not None:
            return bare
        name, cells, codes = column.name, np.array(column.cells, dtype=object), column.codes
        given = np.array([cell.lower() not in MISSING for cell in cells], dtype=bool)
        if not given.any():
            return np.full(len(cells), np.nan)
        rows = codes[given[codes]]
        sample = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE), dtype=int)]
        votes, half = Counter(map(kind_of, cells[sample])), len(sample) / 2
        kind = max(_READERS, key=votes.__getitem__)
        if (self.verbatim and kind in ("date", "time")) or votes[kind] < _FEW * len(sample):
            return None
        read = list(map(_READERS[kind], cells)) if votes[kind] > half else [None] * len(cells)
        if kind == "number" and sum(bool(read[i] and not read[i].unit) for i in sample) > half:
            read = [None if n and n.unit.isalpha() else n for n in read]  # As "6 mo" among ages.
        fits = np.array([value is not None for value in read]) & given
        odd = np.flatnonzero((given & ~fits)[codes])
        # A word or two among many different numbers means "missing", however frequent it is.
        codewords = (given & ~fits).sum() <= 2 and fits.sum() > _MANY_VALUES
        if not fits.any() or (len(odd) > max(1, _FEW * len(rows)) and not codewords):
            self._note(f"Read as text, though some cells are {kind}s (--missing)", name)
            return None
        if len(odd) and (self.verbatim or is_id):
            raise _Mixed(
                f"Column {quoted(name)} holds mostly {kind}s, but {column.cite(codes[odd[0]])}. "
                "Correct the cell, or pass --missing WORD if it marks a missing value, "
                "--text COLUMN if the column holds categories, --header LINE or --ignore COLUMN."
            )
        known = _Column(name, cells[fits], np.where(fits, fits.cumsum() - 1, -1)[codes], self.place)
        found: Any = [value for value, fit in zip(read, fits, strict=True) if fit]
        if kind in ("number", "date"):
            found = self._numbers(known, found) if kind == "number" else self._dates(known, found)
        else:
            found = np.array(pd.to_timedelta(found, unit="s") if kind == "time" else found)
        if found is None or fits.all():
            return found
        if len(odd):  # Their places are given, since the cells themselves may be sensitive.
            note = f"In {listing([name])}, {counted(len(odd), 'cell')} that held no {kind}"
            self._notes[f"{note} became missing (--text)"] = list(map(self.place, odd.tolist()))
        full = np.full(len(cells), None, dtype=found.dtype if found.dtype.kind in "mM" else float)
        full[fits] = found
        return full

    def _fix(self, flag: str) -> str:
        return f"Pass {flag}." if self.from_file else "Convert the column first."

    def _choose(self, column: _Column, ways: Any, forced: str | None, flag: str) -> list[str]:
        """The ways of reading under which every cell has a value."""
        allowed = [forced] if forced else list(ways)
        if possible := [way for way in allowed if None not in ways[way]]:
            return possible
        cited = " and ".join(column.cite(ways[way].index(None)) for way in allowed)
        if forced:
            raise InputError(f"Column {quoted(column.name)} does not fit {flag} {forced}: {cited}.")
        what = "decimal marks" if flag == "--decimal" else "orders of day and month"
        raise _Mixed(f"Column {quoted(column.name)} mixes {what}: {cited}. Use one way throughout.")

    def _numbers(self, column: _Column, numbers: list[Any]) -> np.ndarray | None:
        units = [number.unit for number in numbers]
        named = {number.unit for number in numbers if number.point != 0}
        if len(named) > 1 and all(map(str.isalpha, named)):
            codes = all(len(unit) == 1 and unit.isupper() for unit in named)  # As in seat 12 A.
            if codes or len(units) <= min(10, len(column.codes) / 4):  # Or a few set answers.
                return None
        if len(named - {""}) > 1 or (len(named) > 1 and re.search(r"[\w%]", "".join(named))):
            cited = " and ".join(column.cite(units.index(unit)) for unit in sorted(named)[:2])
            fix = self._fix("--text COLUMN if they are categories, or use one unit throughout")
            raise _Mixed(f"Column {quoted(column.name)} mixes units: {cited}. {fix}")
        ways = {".": [n.point for n in numbers], ",": [n.comma for n in numbers]}
        possible = self._choose(column, ways, self.decimal, "--decimal")
        mark = possible[0]
        if len(possible) == 1:
            self._settle(mark, column)
        elif ways["."] != ways[","]:
            mark = self._doubtful_mark(column, ways)
        if unit := "".join(named):
            note = "Percentages read as shares" if unit == "%" else f"Read as numbers of {unit}"
            self._note(note, column.name)
        return np.array(ways[mark], dtype=float) / (100 if unit == "%" else 1)

    def _doubtful_mark(self, column: _Column, ways: dict[str, list[Any]]) -> str:
        """For a column in which every mark is followed by three digits, as in 1.234."""
        if not self._last_try:
            raise _Undecided
        differs = [a != b for a, b in zip(*ways.values(), strict=True)]
        first = differs.index(True)
        written = "," if "," in column.cells[first] else "."
        if len(self.marks) == 1:
            (mark,) = self.marks
        elif self.separator == "," or (written == "." and self.separator != ";"):
            mark = "."
        elif all(differs):  # Then the choice only sets the column's unit.
            mark = written
        else:
            doubt = f"which may be {ways['.'][first]:g} or {ways[','][first]:g}"
            fix = self._fix("--decimal '.' or --decimal ','")
            raise InputError(
                f"In column {quoted(column.name)}, {column.cite(first)}, {doubt}. {fix}"
            )
        if (mark, written) != (".", ".") or (self.separator == ";" and not self.marks):
            value = "1.234" if mark == written else "1234"
            self._note(f"Numbers like 1{written}234 read as {value} (--decimal)", column.name)
        return mark

    def _dates(self, column: _Column, dates: list[Any]) -> np.ndarray:
        if short := [(d.day_first or d.month_first).year for d in dates if d.short_year]:
            start = tightest_century(short)
            dates = [read_date(c, start) or d for c, d in zip(column.cells, dates, strict=True)]
            self._note(f"Two-digit years read as the {start // 10}0s or later", column.name)
        ways = {"day-first": [d[0] for d in dates], "month-first": [d[1] for d in dates]}
        possible = self._choose(column, ways, self.dates, "--dates")
        if ways["day-first"] != ways["month-first"]:
            if len(possible) == 1:
                self._orders.add(possible[0])
            elif not self._last_try:
                raise _Undecided
            elif len(self._orders) == 1:
                possible = list(self._orders)
            else:
                first = next(i for i, date in enumerate(dates) if date[0] != date[1])
                doubt = f"{column.cite(first)}, and no date shows whether the day comes first"
                fix = self._fix("--dates day-first or --dates month-first")
                raise InputError(f"In column {quoted(column.name)}, {doubt}. {fix}")
            self._note(f"Dates read {possible[0]} (--dates)", column.name)
        return pd.array(ways[possible[0]], dtype="datetime64[us]").to_numpy()
