"""Find the table among rows of cells: the title, the header, empty rows, totals and notes."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._tables.encode._columns import bare_numbers, kind_of
from mia_audit._tables.encode._labels import named_like_id
from mia_audit._tables.encode._words import counted, listing, tidy
from mia_audit._tables.read._delimited import Cells, Row, next_line
from mia_audit._tables.read._source import Source
from mia_audit.errors import InputError

# From the columns' names to those whose cells are needed as written, even if they are numbers.
AsWritten = Callable[[list[Any]], Collection[Any]]

_HEAD_ROWS, _HEAD_COLUMNS, _TAIL_ROWS = 100, 64, 200
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|合计|合計|итого):?")
_AVERAGE = re.compile(r"(?i)(average|mean):?")
_YEAR = re.compile(r"((19|20)\d\d|2100)$")
_UNIT = re.compile(r"[-–—]*|\(\D.*\)|\[\D.*\]")


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


class _Head:
    """The first rows that hold anything, judged against the columns that they settle into."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = [[cell.strip() for cell in cells] for _, cells in rows]
        self.after_gap = [False, *(b[0] > next_line(a) for a, b in itertools.pairwise(rows))]
        widths = Counter(map(len, self.rows + self.rows[len(rows) // 2 :]))
        widths[1] //= 3  # Notes can outnumber the records.
        self.width = max(widths, key=lambda width: (widths[width], width))
        body = [cells for cells in self.rows[1:] or self.rows if len(cells) == self.width]
        self.used = max(map(_filled, body), default=self.width)
        self.typed = []
        for j in range(min(self.width, _HEAD_COLUMNS)):
            kinds = Counter(kind_of(cells[j]) for cells in body[-30:])
            if kinds.total() - kinds["missing"] >= max(1, 2 * kinds["word"]):
                self.typed.append(j)

    def count(self, i: int) -> tuple[int, int]:
        """Row i's words, and its values, in the columns that hold values."""
        kinds = Counter(kind_of(self.rows[i][j]) for j in self.typed if j < len(self.rows[i]))
        return kinds["word"], kinds.total() - kinds["word"] - kinds["missing"]

    def is_all_words(self, i: int) -> bool:
        return self.count(i)[0] > 0 == self.count(i)[1]

    def is_title(self, i: int) -> bool:
        cells, filled = self.rows[i], _filled(self.rows[i])
        if kind_of(next(filter(None, cells))) != "word":
            return False
        comment, ragged = cells[0].startswith("#"), len(cells) != self.width
        if (comment or ragged) and self._header_follows(i):
            return True
        if ragged and any(self.after_gap[i + 1 : i + 2]) and filled < self.used:
            return True
        if comment:  # NumPy writes its header as one.
            return ragged
        if filled == 1:  # Beside a saved index, one name is a whole header.
            return self.used > 1 and not (self.used == 2 and not cells[0])
        return filled < self.used - 1 and filled <= max(2, self.used / 2)

    def _header_follows(self, i: int) -> bool:
        for k in range(i + 1, len(self.rows)):
            if len(self.rows[k]) == self.width and not self.rows[k][0].startswith("#"):
                return self.is_all_words(k) if self.typed else self.after_gap[k]
        return False

    def is_numbered(self, i: int) -> bool:
        """Whether row i names its columns 0, 1, 2, as pandas does, or by years."""
        cells = self.rows[i]
        names = [cell for cell in cells if kind_of(cell) not in ("word", "missing")]
        if not names or not all(re.fullmatch("[0-9]{1,9}", name) for name in names):
            return False
        numbers, at = list(map(int, names)), cells.index(names[0])
        below = [c for row in self.rows[i + 1 :] for c in row[at : at + len(names)][:_HEAD_COLUMNS]]
        if numbers == list(range(len(cells) - (not cells[0]))):
            unlike = not all(cell.isdigit() or not cell for cell in below)
            indexed = not cells[0] and all(row[0] for row in self.rows[i + 1 :])
            return indexed or (bool(cells[0]) and len(names) >= (2 if unlike else 6))
        years = sorted(set(numbers)) in (numbers, numbers[::-1]) and all(map(_YEAR.match, names))
        return years and len(names) > 1 and 2 * len(list(filter(_YEAR.match, below))) < len(below)

    def is_heading(self, i: int) -> bool:
        """Whether row i is unlike the rows below it, as units, questions and codes are."""
        cells, (unlike, values), alike, gaps = self.rows[i], self.count(i), 0, 0
        below = [row for row in self.rows[i + 1 :] if len(row) >= len(cells)]
        for j, cell in enumerate(cells[:_HEAD_COLUMNS] if len(below) >= 8 else ()):
            seen = {row[j] for row in below}
            gaps += not cell and "" not in seen
            if cell and j not in self.typed:  # Only among categories is a new word unusual.
                alike += cell in seen and len(seen - {""}) > 1
                unlike += cell not in seen and 3 * len(seen) <= len(below)
        units = not alike and all(map(_UNIT.fullmatch, cells))
        misfit = unlike > 3 * values and unlike + gaps > max(1, 2 * alike)
        return i + 1 < len(self.rows) and (units or misfit)

    def find(self, verbatim: bool) -> tuple[int | None, int]:
        """The positions of the header, if any, and of the first row of data."""
        count = len(self.rows)
        top = next((i for i in range(count) if not self.is_title(i)), 0)
        cells = self.rows[top][:_HEAD_COLUMNS]
        if self.typed and not self.count(top)[0]:
            if self.is_numbered(top) or any(map(named_like_id, cells)):
                return top, top + 1
            # With no header below them, sparse rows are records unless their shape says not.
            whole = (i for i in range(top) if len(self.rows[i]) == self.width)
            return None, next((i for i in whole if verbatim or self.count(i)[1]), top)
        end = next((i for i in range(top + 1, count) if not self.count(i)[0]), count)
        for i in range(top + 1, min(end + 3, count - 1)):  # A gap sets export details apart.
            full = self.after_gap[i] and _filled(self.rows[i]) >= self.used
            if full and self.is_all_words(i) and (i < end or self.count(i)[0] > 1):
                top = i
        grouped = self.typed and not any(map(named_like_id, self.rows[top][:1]))
        if grouped and top + 1 < count and self.is_heading(top + 1):  # Below group names?
            top += len({"", *self.rows[top + 1]}) > len({"", *self.rows[top]})
        records = (i for i in range(top + 1, count) if verbatim or not self.is_heading(i))
        start = next(records, count)
        if not self.typed:  # Among words, a header is a row whose words never come again.
            below = {pair for row in self.rows[start:] for pair in enumerate(row)}
            for j, cell in filter(lambda pair: pair[1], enumerate(cells)):
                if kind_of(cell) != "word" or (j, cell) in below or cell.lower() in ("yes", "no"):
                    return None, 0
        return top, start


def _names(cells: list[str], decisions: list[str]) -> list[Any]:
    names: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for j, cell in enumerate([re.sub(r"^# (?=\S)(?!of\b)", "", cells[0]), *cells[1:]]):
        name = stem = tidy(cell) or f"Unnamed: {j}"
        while name in names:
            copies[stem] += 1
            name = f"{stem}.{copies[stem]}"
        names[name] = None
    if copies:
        decisions.append(f"Repeated column names got .1, .2 and so on: {listing(copies)}.")
    return list(names)


def _split_head(head: list[Row], source: Source, header: int | None) -> Any:
    """The header's row if there is one, the records' width, and the line on which they begin."""
    rows = [row for row in head if _filled(row[1])][:_HEAD_ROWS]
    unit, say, verbatim = source.unit, source.decisions.append, source.verbatim
    if header and (not rows or rows[0][0] != header):
        raise InputError(f"--header {header} names no {unit} that holds anything.")
    if not rows and not (verbatim and head):
        raise InputError("It holds no cells.")
    if not rows:
        return None, max(1, *(len(cells) for _, cells in head)), head[0][0]
    shape = _Head(rows)
    top, start = shape.find(verbatim) if header is None else (0, 1) if header else (None, 0)
    if skipped := [f"{rows[i][0]}" for i in range(start) if i != top]:
        say(f"Skipped as titles or headings, not data: {unit} {listing(skipped)} (--header).")
    first = next_line(rows[start - 1]) if start else head[0][0]
    if top is None:
        if header is None:
            say(f"No header was found, so {unit} {rows[start][0]} is a record (--header).")
        return None, shape.width, first
    (line, cells), body = rows[top], shape.rows[start:]
    if header is None and (verbatim or not shape.is_all_words(top)):
        say(f"{unit.title()} {line} is the header, not a record (--header 0).")
    if start > top + 1:  # A question over several columns has its options in the row below.
        options = shape.rows[top + 1] + [""] * len(cells)
        cells = [cell or options[j] * bool(j) for j, cell in enumerate(cells)]
    one_more = all(len(row) == len(cells) + 1 and row[-1] for row in body)
    if one_more and len(cells) > 1 and len({row[0] for row in body}) == len(body) > 2:
        cells = ["", *cells]  # R leaves its row names without a heading.
    return (line, cells), shape.width, first


def _is_total(cells: list[str], columns: list[Any]) -> bool:
    j, word = next(((j, cell.strip()) for j, cell in enumerate(cells) if cell.strip()), (0, ""))
    marked = _TOTAL.fullmatch(word) or (_AVERAGE.fullmatch(word) and "" in cells)
    # Either word can be a category too, and then other rows have it.
    return bool(marked) and j < len(columns) and (columns[j].str.strip() == word).sum() == 1


def _footer(rows: dict[int, list[str]], columns: list[Any], verbatim: bool) -> Iterator[int]:
    """Which of the last filled rows are totals, or notes: words apart from the table, or short."""
    records = (i for i, row in rows.items() if _filled(row) > 1 and len(row) >= len(columns))
    last = max(records, default=max(rows, default=0))
    for i, row in list(rows.items())[:1:-1]:
        apart = any(k not in rows for k in range(last, i))
        note = (apart and _filled(row) == 1) if verbatim else (apart or len(row) == 1)
        if not (_is_total(row, columns) or (note and "word" in map(kind_of, row))):
            break
        yield i


def arrange(cells: Cells, source: Source, header: int | None, as_written: AsWritten) -> Source:
    """Fill `source` with the table's columns.

    Verbatim, a row of empty cells is a record, and so is a blank line inside a single column.
    """
    unit, say, verbatim = source.unit, source.decisions.append, source.verbatim
    head, mark = cells.head(header or cells.first_line), cells.separator.encode()
    heading, usual, first = _split_head(head, source, header)
    names = _names(heading[1], source.decisions) if heading else list(range(usual))
    width, numbers = len(names), {}
    coded = (name for j, name in enumerate(names) if named_like_id(name) and cells.has_zeros(j))
    written = {*as_written(names), *coded}
    for j, name in enumerate(names):
        dtype, marks = bare_numbers([row[j] for at, row in head if at >= first and j < len(row)])
        if dtype in ("int64", "float64") and name not in written:
            numbers[j] = dtype, marks
    # Spaces belong to a cell (RFC 4180), unless the file's style is one after every separator.
    style = cells.raw(heading[0], first) if heading else cells.raw(first, next_line(head[-1]))
    source.padded = mark == b" " or 0 < style.count(mark) == style.count(mark + b" ")
    padded = source.padded or (not verbatim and cells.has_quotes)  # Typing strips other spaces.
    columns, bounds, fits = cells.columns(first, max(width, usual), numbers, padded)

    lines, blank, empty = bounds[:-1], cells.blank[bounds[:-1]], cells.are_empty(bounds[:-1])
    edges = np.logical_and.accumulate(blank[::-1])[::-1]
    edges |= np.logical_and.accumulate(blank) & (heading is None)
    source.blank_edges, keep = int(edges.sum()) if verbatim and width == 1 else 0, ~empty
    for i in np.flatnonzero(empty & ~edges) if verbatim else ():
        keep[i] = width == 1 or mark in cells.raw(*bounds[i : i + 2]).strip(b" ")
    if skipped := int((~keep & ~edges).sum()) + source.blank_edges:
        say(f"Skipped {counted(skipped, 'empty ' + unit)}.")
    if kept := int((keep & empty).sum()):
        say(f"Kept {counted(kept, 'empty ' + unit)} as missing records.")
    if header != 0 and width > 1 and len(filled := np.flatnonzero(~empty)) > 2:
        ends = np.r_[filled[0], filled[1:][-_TAIL_ROWS:]]
        rows = dict(zip(ends, cells.rows(lines[ends], bounds[ends + 1]), strict=False))
        extra = list(_footer(rows, columns[: min(width, usual)], verbatim))[::-1]
        if heading and not verbatim:  # Totals may lead, and joined files repeat their header.
            extra += [ends[0]] if _is_total(rows.get(ends[0], []), columns) else []
            again = (column == name for column, name in zip(columns, heading[1], strict=False))
            extra += [] if numbers else list(np.flatnonzero(np.all(list(again), axis=0)))
        if extra:
            keep[extra] = False
            say(f"Skipped as totals, notes or headings: {unit} {listing(map(str, lines[extra]))}.")

    unnamed = [heading is None or name == f"Unnamed: {j}" for j, name in enumerate(names)]
    least = max(j + 1 for j in range(width) if heading is None or not j or not unnamed[j])
    odd = np.flatnonzero(keep & ~empty & ~np.all([fits, *(c == "" for c in columns[width:])], 0))
    for line, row in zip(lines[odd], cells.rows(lines[odd], bounds[odd + 1]), strict=False):
        if len(row) < least or _filled(row[width:]):
            raise InputError(
                f"{unit.title()} {line} has {counted(len(row), 'cell')} where the table has "
                f"{width}. Quote cells that hold the separator and write missing ones as empty, "
                "or pass --separator or --header."
            )
    table: dict[Any, Any] = {}
    for j, column in enumerate(columns[:width]):
        column = column if keep.all() else column[keep].reset_index(drop=True)
        # Unnamed empty columns are margins. Verbatim, they may be one record's missing cells.
        margin = unnamed[j] and j not in numbers and not (verbatim and heading is None)
        if not margin or (column.str.strip() != "").any():
            name = "Unnamed: 0" if unnamed[j] and not table else names[j]
            table[name if heading else len(table)] = column
    source.frame, source.lines = pd.DataFrame(table, copy=False), lines[keep]
    return source
