"""Decide what each column of text holds. Files and DataFrames both come through here."""

from __future__ import annotations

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
from mia_audit._tables.encode._words import as_text, column_name, counted, listing, quoted
from mia_audit.errors import InputError

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nat", "<na>", "\\n", "?", "."}
    | {"-", "--", "–", "—", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
_BOOLEANS = {"true": True, "false": False}
_PLAIN = re.compile(r" *[-+]?[0-9.,]+([eE][-+]?[0-9]+)? *")
_NOT_PLAIN = str.maketrans("", "", "0123456789+-eE \n")
# A mark that cannot be a thousands separator.
_SURELY_DECIMAL = re.compile(r"\.(?!\d{3}(?![\deE]))|(?<![\d])0?\.|\d{4}\.")
_ALREADY_TYPED = (pd.CategoricalDtype, pd.PeriodDtype)
_NO_PLAIN_ID = re.compile(r"\n(0\d|\d{19})")  # As a number it would lose zeros or digits.
_SAMPLE = 200
_FEW = 0.1  # The share of odd cells up to which a column keeps its type.
_MANY_VALUES = 20
_READERS: dict[str, Callable[[str], Any]] = {
    "number": read_number,
    "boolean": lambda cell: _BOOLEANS.get(cell.lower()),
    "date": read_date,
    "time": read_time,
}


def kind_of(cell: str) -> str:
    """One of missing, number, boolean, date, time and word."""
    cell = cell.strip()
    if (lower := cell.lower()) in MISSING:
        return "missing"
    if lower in _BOOLEANS:
        return "boolean"
    if read_number(cell):
        return "number"
    return "date" if read_date(cell) else "word" if read_time(cell) is None else "time"


def bare_numbers(cells: list[str]) -> tuple[str, set[str]] | None:
    """The dtype and the missing marks of cells that pandas reads as `ColumnReader` would."""
    marks = {cell for cell in cells if cell.lower() in MISSING}
    text = "\n".join(cell for cell in cells if cell not in marks)
    signs = set(text.translate(_NOT_PLAIN))
    if text and not signs and not marks:
        return "int64", marks
    return ("float64", marks) if signs == {"."} and _SURELY_DECIMAL.search(text) else None


class _Undecided(InputError):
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
    from_file: bool = False
    verbatim: bool = False
    separator: str = ","
    decimal: str | None = None
    dates: str | None = None
    missing: Collection[str] = ()
    text: Collection[Any] = ()
    labels: Collection[Any] = ()
    marks: set[str] = field(default_factory=set)
    _orders: set[str] = field(default_factory=set)
    _notes: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def decisions(self) -> list[str]:
        return [f"{note}: {listing(names)}." for note, names in self._notes.items()]

    def read_frame(self, frame: Any, only: Collection[Any] | None = None) -> Any:
        """The frame with its text and object columns typed. It is never changed in place."""
        loose = [
            name
            for name, dtype in zip(frame.columns.tolist(), frame.dtypes, strict=True)
            if (dtype.kind in "OSU" and not isinstance(dtype, _ALREADY_TYPED))
            or name in self.text
            or (self.missing and dtype.kind in "iuf")
        ]
        loose = [name for name in loose if only is None or name in only]
        if not loose:
            return frame
        columns: dict[Any, Any] = {}
        problems: dict[Any, InputError] = {}
        for last_try in (False, True):
            for name in (
                [n for n in problems if isinstance(problems[n], _Undecided)] if last_try else loose
            ):
                try:
                    columns[name] = self._column(name, as_text(frame[name], name), last_try)
                    problems.pop(name, None)
                except InputError as problem:
                    problems[name] = problem
        if problems:
            more = [f"And so on in {listing(list(problems)[10:])}."] * (len(problems) > 10)
            raise InputError("\n".join([*map(str, list(problems.values())[:10]), *more]))
        typed = pd.DataFrame({j: columns[name] for j, name in enumerate(loose)}, copy=False)
        typed.index, typed.columns = frame.index, pd.Index(loose, tupleize_cols=False)
        return pd.concat([frame.drop(columns=loose), typed], axis=1)[frame.columns]

    def _note(self, note: str, name: Any) -> None:
        self._notes.setdefault(note, []).append(name)

    def _column(self, name: Any, cells: list[str], last_try: bool) -> Any:
        if self.missing:
            cells = ["" if cell.strip() in self.missing else cell for cell in cells]
        if name in self.text:
            return self._as_words(cells) if self.verbatim else pd.Categorical(self._as_words(cells))
        is_id = name in self.labels or named_like_id(name)
        if is_id and not self.verbatim and _NO_PLAIN_ID.search("\n".join(["", *cells])):
            return self._as_words(cells)
        if (plain := self._plain(name, cells)) is not None:
            return plain
        # Not pandas.factorize, which ends a string at its first NUL.
        numbering = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(numbering.__getitem__, cells), int, len(cells))
        column = _Column(name, np.array([c.strip() for c in numbering], object), codes, self.place)
        try:
            values = self._distinct(column, is_id, last_try)
        except _Mixed:
            if not is_id:
                raise
            values = None
        return (self._as_words(list(numbering)) if values is None else values)[codes]

    def _as_words(self, cells: list[str]) -> np.ndarray:
        if not self.verbatim:
            cells = [cell.strip() for cell in cells]
        return np.array([cell or np.nan for cell in cells], dtype=object)

    def _plain(self, name: Any, cells: list[str]) -> np.ndarray | None:
        """The quick way, for bare numbers whose decimal mark is beyond doubt."""
        if not cells or not (_PLAIN.fullmatch(cells[0]) or cells[0].lower() in MISSING):
            return None
        text = "\n".join(cells)
        marks = set(text.translate(_NOT_PLAIN))
        if marks - {".", ","} or "" in cells:
            cells = ["nan" if cell.lower() in MISSING else cell for cell in cells]
            text = "\n".join(cells)
            marks = set(text.replace("nan", "").translate(_NOT_PLAIN))
        if marks not in (set(), {"."}, {","}) or (self.decimal and marks - {self.decimal}):
            return None
        if marks == {","}:
            cells, text = [cell.replace(",", ".") for cell in cells], text.replace(",", ".")
        if marks and not self.decimal and not _SURELY_DECIMAL.search(text):
            return None
        whole = not marks and not any(letter in text for letter in "eEn")
        try:
            values = np.fromiter(map(int if whole else float, cells), np.int64 if whole else float)
        except (ValueError, OverflowError):
            return None
        if not marks and not whole and "e" not in text.lower() and (abs(values) >= 2**53).any():
            return np.array([np.nan if c == "nan" else int(c) for c in cells], object)  # Long ids.
        self.marks |= marks
        if marks == {","}:
            self._note("Read with a decimal comma (--decimal)", name)
        return values

    def _distinct(self, column: _Column, is_id: bool, last_try: bool) -> Any:
        """Typed values of a column's distinct cells, or None if it is text."""
        cells, codes = column.cells, column.codes
        given = np.array([cell.lower() not in MISSING for cell in cells], dtype=bool)
        if not given.any():
            return np.full(len(cells), np.nan)
        rows = codes[given[codes]]
        sample = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE), dtype=int)]
        votes = Counter(map(kind_of, cells[sample]))
        kind = max(_READERS, key=votes.__getitem__)
        if (self.verbatim and kind in ("date", "time")) or votes[kind] < _FEW * len(sample):
            return None
        mostly = 2 * votes[kind] > len(sample)
        read = [_READERS[kind](cell) for cell in cells] if mostly else [None] * len(cells)
        if kind == "number" and 2 * sum(bool(read[c] and not read[c].unit) for c in sample) > len(
            sample
        ):
            read = [None if n and n.unit.isalpha() else n for n in read]  # As "6 mo" among ages.
        fits = np.array([value is not None for value in read]) & given
        odd = np.flatnonzero((given & ~fits)[codes])
        # A word or two among many different numbers is a mark for "missing", however frequent.
        marks = (given & ~fits).sum() <= 2 and fits.sum() > _MANY_VALUES
        if not mostly or (len(odd) > max(1, _FEW * len(rows)) and not marks):
            self._note(f"Read as text, though some cells are {kind}s (--missing)", column.name)
            return None
        if len(odd) and (self.verbatim or is_id):
            raise _Mixed(
                f"Column {quoted(column.name)} holds mostly {kind}s, but "
                f"{column.cite(codes[odd[0]])}. Correct the cell, or pass --missing WORD if it "
                "marks a missing value, --text COLUMN if the column holds categories, "
                "--header LINE if the table starts further down, or --ignore COLUMN."
            )
        known = _Column(
            column.name, cells[fits], np.where(fits, fits.cumsum() - 1, -1)[codes], self.place
        )
        found: Any = [value for value, fit in zip(read, fits, strict=True) if fit]
        if kind == "number":
            found = self._numbers(known, found, last_try)
        elif kind == "date":
            found = self._dates(known, found, last_try)
        else:
            found = (
                pd.to_timedelta(found, unit="s").to_numpy() if kind == "time" else np.array(found)
            )
        if found is None or fits.all():
            return found
        if len(odd):  # Their places, since the cells themselves may be sensitive.
            note = f"In {column_name(column.name)}, {counted(len(odd), 'cell')} that held no {kind}"
            self._notes[f"{note} became missing (--text)"] = [self.place(row) for row in odd]
        full = np.full(len(cells), None, dtype=found.dtype if found.dtype.kind in "mM" else float)
        full[fits] = found
        return full

    def _fix(self, flag: str) -> str:
        return f"Pass {flag}." if self.from_file else "Convert the column first."

    def _choose(
        self, column: _Column, ways: dict[str, list[Any]], forced: str | None, what: str, flag: str
    ) -> list[str]:
        """The ways of reading under which every cell has a value."""
        allowed = [forced] if forced else list(ways)
        if possible := [way for way in allowed if None not in ways[way]]:
            return possible
        cited = " and ".join(column.cite(ways[way].index(None)) for way in allowed)
        if forced:
            raise InputError(f"Column {quoted(column.name)} does not fit {flag} {forced}: {cited}.")
        raise _Mixed(f"Column {quoted(column.name)} mixes {what}: {cited}. Use one way throughout.")

    def _numbers(self, column: _Column, numbers: list[Any], last_try: bool) -> np.ndarray | None:
        units = [number.unit for number in numbers]
        named = {number.unit for number in numbers if number.point != 0}
        if len(named) > 1 and all(map(str.isalpha, named)):
            codes = all(len(unit) == 1 and unit.isupper() for unit in named)  # As in seat 12 A.
            if codes or len(units) <= min(10, len(column.codes) / 4):  # Or a few set answers.
                return None
        if len(named - {""}) > 1 or (len(named) > 1 and re.search(r"[\w%]", "".join(named))):
            cited = " and ".join(column.cite(units.index(unit)) for unit in sorted(named)[:2])
            raise _Mixed(
                f"Column {quoted(column.name)} mixes units: {cited}. Use one throughout. "
                + self._fix("--text COLUMN if they are categories")
            )
        ways = {".": [n.point for n in numbers], ",": [n.comma for n in numbers]}
        possible = self._choose(column, ways, self.decimal, "decimal marks", "--decimal")
        mark = possible[0]
        if len(possible) == 1:
            self.marks.add(mark)
            if mark == ",":
                self._note("Read with a decimal comma (--decimal)", column.name)
            elif any("," in cell for cell in column.cells):
                self._note("Commas read as thousands separators (--decimal)", column.name)
        elif ways["."] != ways[","]:
            mark = self._doubtful_mark(column, ways, last_try)
        if unit := "".join(named):
            note = "Percentages read as shares" if unit == "%" else f"Read as numbers of {unit}"
            self._note(note, column.name)
        return np.array(ways[mark], dtype=float) / (100 if unit == "%" else 1)

    def _doubtful_mark(self, column: _Column, ways: dict[str, list[Any]], last_try: bool) -> str:
        """For a column in which every mark is followed by three digits, as in 1.234."""
        if not last_try:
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
            raise InputError(
                f"In column {quoted(column.name)}, {column.cite(first)}, which may be "
                f"{ways['.'][first]:g} or {ways[','][first]:g}. "
                + self._fix("--decimal '.' or --decimal ','")
            )
        if (mark, written) != (".", ".") or (self.separator == ";" and not self.marks):
            value = "1.234" if mark == written else "1234"
            self._note(f"Numbers like 1{written}234 read as {value} (--decimal)", column.name)
        return mark

    def _dates(self, column: _Column, dates: list[Any], last_try: bool) -> np.ndarray:
        if short := [(d.day_first or d.month_first).year for d in dates if d.short_year]:
            start = tightest_century(short)
            dates = [read_date(c, start) or d for c, d in zip(column.cells, dates, strict=True)]
        ways = {
            "day-first": [date.day_first for date in dates],
            "month-first": [date.month_first for date in dates],
        }
        possible = self._choose(column, ways, self.dates, "orders of day and month", "--dates")
        if ways["day-first"] != ways["month-first"]:
            if len(possible) == 1:
                self._orders.add(possible[0])
            elif not last_try:
                raise _Undecided
            elif len(self._orders) == 1:
                possible = list(self._orders)
            else:
                first = next(i for i, date in enumerate(dates) if date[0] != date[1])
                raise InputError(
                    f"In column {quoted(column.name)}, {column.cite(first)}, and no date shows "
                    "whether the day or the month comes first. "
                    + self._fix("--dates day-first or --dates month-first")
                )
            self._note(f"Dates read {possible[0]} (--dates)", column.name)
        if short:
            self._note(f"Two-digit years read as the {start // 10}0s or later", column.name)
        return pd.array(ways[possible[0]], dtype="datetime64[us]").to_numpy()


@dataclass(frozen=True)
class _Column:
    """A column's distinct cells, and each row's place among them."""

    name: Any
    cells: np.ndarray
    codes: np.ndarray
    place: Callable[[int], str]

    def cite(self, i: int) -> str:
        return f"{self.place(int((self.codes == i).argmax()))} has {quoted(self.cells[i])}"
