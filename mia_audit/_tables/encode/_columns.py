"""Decide what each column of text holds. Files and DataFrames both come through here."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._tables.encode._dates import read_date, read_time, tightest_century
from mia_audit._tables.encode._labels import named_like_id
from mia_audit._tables.encode._numbers import read_number
from mia_audit._tables.encode._words import as_text, listing, quoted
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


class _Undecided(Exception):
    """The column reads two ways; the other columns may settle it."""


class _Mixed(InputError):
    """Most cells are of one kind, and some are not."""


@dataclass
class ColumnReader:
    """Types columns of text, and collects in `decisions` whatever was not obvious.

    `place` words a row's position. `verbatim` reads numbers and booleans only.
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
    _marks: set[str] = field(default_factory=set)
    _orders: set[str] = field(default_factory=set)
    _notes: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def decisions(self) -> list[str]:
        return [f"{note}: {listing(names)}." for note, names in self._notes.items()]

    def read(self, columns: Mapping[Any, Callable[[], list[str]]]) -> dict[Any, Any]:
        """Each column as an array. Cells are fetched one column at a time, to spare memory."""
        typed: dict[Any, Any] = dict.fromkeys(columns)
        for last_try in (False, True):
            for name in [name for name, values in typed.items() if values is None]:
                try:
                    typed[name] = self._column(name, columns[name](), last_try)
                except _Undecided:
                    continue
        return typed

    def read_frame(self, frame: Any) -> Any:
        """The frame with its text and object columns typed. It is never changed in place."""
        loose = [
            name
            for name, dtype in zip(frame.columns.tolist(), frame.dtypes, strict=True)
            if (dtype.kind in "OSU" and not isinstance(dtype, _ALREADY_TYPED))
            or name in self.text
            or (self.missing and dtype.kind in "iuf")
        ]
        if not loose:
            return frame

        def cells(name: Any) -> Callable[[], list[str]]:
            return lambda: as_text(frame[name], name)

        typed = pd.DataFrame(self.read({name: cells(name) for name in loose}))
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
        try:
            values = self._distinct(name, [cell.strip() for cell in numbering], codes, last_try)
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
        self._marks |= marks
        if marks == {","}:
            self._note("Read with a decimal comma (--decimal)", name)
        return values

    def _distinct(self, name: Any, cells: list[str], codes: np.ndarray, last_try: bool) -> Any:
        """Typed values of a column's distinct cells, or None if it is text."""
        given = np.array([cell.lower() not in MISSING for cell in cells], dtype=bool)
        if not given.any():
            return np.full(len(cells), np.nan)
        rows = codes[given[codes]]
        sample = Counter(rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE), dtype=int)])
        votes: Counter[str] = Counter()
        for code, count in sample.items():
            votes[kind_of(cells[code])] += count
        kind = max(("number", "boolean", "date", "time"), key=lambda kind: votes[kind])
        if self.verbatim and kind in ("date", "time"):
            return None
        if 2 * votes[kind] <= votes.total():
            if 10 * votes[kind] >= votes.total():
                self._note(f"Read as text, though some cells are {kind}s (--missing)", name)
            return None
        present = [cell for cell, there in zip(cells, given, strict=True) if there]
        column = _Column(name, present, np.flatnonzero(given), codes, self.place)
        if kind == "number":
            values = self._numbers(column, last_try)
        elif kind == "date":
            values = self._dates(column, last_try)
        elif kind == "time":
            values = pd.to_timedelta(self._all(column, read_time, "times"), unit="s").to_numpy()
        else:
            values = np.array(
                self._all(column, lambda c: _BOOLEANS.get(c.lower()), "true or false")
            )
        if values is None or given.all():
            return values
        kept = values if values.dtype.kind in "mM" else values.astype(float)
        full = np.full(len(cells), None, dtype=kept.dtype)
        full[given] = kept
        return full

    def _all(self, column: _Column, read: Callable[[str], Any], what: str) -> list[Any]:
        values = [read(cell) for cell in column.cells]
        if None in values:
            fix = (
                "Correct the cell, or pass --missing WORD if it marks a missing value, "
                "--text COLUMN if the column holds categories, --header LINE if the table starts "
                "further down, or --ignore COLUMN."
                if self.from_file
                else "Correct the cell, drop the column, or convert it with astype('category')."
            )
            raise _Mixed(
                f"Column {quoted(column.name)} holds mostly {what}, but "
                f"{column.cite(values.index(None))}. {fix}"
            )
        return values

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

    def _numbers(self, column: _Column, last_try: bool) -> np.ndarray | None:
        numbers = self._all(column, read_number, "numbers")
        units = [number.unit for number in numbers]
        named = {number.unit for number in numbers if number.point != 0}
        if any(unit.isalpha() for unit in named) and "" not in named and len(named) > 1:
            return None
        if len(named - {""}) > 1 or (len(named) > 1 and re.search(r"[\w%]", "".join(named))):
            cited = " and ".join(column.cite(units.index(unit)) for unit in sorted(named)[:2])
            raise _Mixed(f"Column {quoted(column.name)} mixes units: {cited}. Use one throughout.")
        ways = {".": [n.point for n in numbers], ",": [n.comma for n in numbers]}
        possible = self._choose(column, ways, self.decimal, "decimal marks", "--decimal")
        mark = possible[0]
        if len(possible) == 1:
            self._marks.add(mark)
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
        if len(self._marks) == 1:
            (mark,) = self._marks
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
        if (mark, written) != (".", ".") or (self.separator == ";" and not self._marks):
            value = "1.234" if mark == written else "1234"
            self._note(f"Numbers like 1{written}234 read as {value} (--decimal)", column.name)
        return mark

    def _dates(self, column: _Column, last_try: bool) -> np.ndarray:
        dates = self._all(column, read_date, "dates")
        if short := [(d.day_first or d.month_first).year for d in dates if d.short_year]:
            start = tightest_century(short)
            dates = self._all(column, lambda cell: read_date(cell, start), "dates")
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
            self._note(f"Two-digit years read as {start} or later", column.name)
        return pd.array(ways[possible[0]], dtype="datetime64[us]").to_numpy()


@dataclass(frozen=True)
class _Column:
    """A column's distinct cells, missing ones aside, and the way back to their rows."""

    name: Any
    cells: Sequence[str]
    own_codes: np.ndarray
    codes: np.ndarray
    place: Callable[[int], str]

    def cite(self, i: int) -> str:
        row = int((self.codes == self.own_codes[i]).argmax())
        return f"{self.place(row)} has {quoted(self.cells[i])}"
