"""Find the table among rows of cells: the title, the header, empty rows, totals and notes."""

import itertools
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import Any

from mia_audit._tables.encode._columns import kind_of
from mia_audit._tables.encode._labels import named_like_id
from mia_audit._tables.encode._words import counted, listing, quoted, tidy
from mia_audit._tables.read._source import Source, check_cells
from mia_audit.errors import InputError

Row = tuple[int, list[str]]  # A line number and its cells.

_HEAD_ROWS = 100
_HEAD_COLUMNS = 64
_TAIL_ROWS = 20
_CHUNK_CELLS = 2**12  # Small, so that rows are freed before the garbage collector visits them.
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|合计|合計|итого):?")
_AVERAGE = re.compile(r"(?i)(average|mean):?")
_UNIT = re.compile(r"[-–—]*|\(\D.*\)|\[\D.*\]")


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


class _Head:
    """The first rows that hold anything, judged against the columns that they settle into."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        later = [cells for _, cells in rows[len(rows) // 2 :]]
        widths = Counter(len(cells) for _, cells in rows) + Counter(map(len, later))
        self.width = max(widths, key=lambda width: (widths[width], width))
        body = [cells for _, cells in rows[1:] or rows if len(cells) == self.width]
        self.used = max(map(_filled, body), default=self.width)
        self.typed = []
        for j in range(min(self.width, _HEAD_COLUMNS)):
            kinds = Counter(kind_of(cells[j]) for cells in body[-30:])
            if kinds.total() - kinds["missing"] >= max(1, 2 * kinds["word"]):
                self.typed.append(j)

    def count(self, i: int) -> tuple[int, int]:
        """Row i's words, and its values, in the columns that hold values."""
        cells = self.rows[i][1]
        kinds = Counter(kind_of(cells[j]) for j in self.typed if j < len(cells))
        return kinds["word"], kinds.total() - kinds["word"] - kinds["missing"]

    def is_title(self, i: int) -> bool:
        cells = self.rows[i][1]
        filled = _filled(cells)
        if kind_of(next(cell for cell in cells if cell.strip())) != "word":
            return False
        comment, misfit = cells[0].startswith("#"), len(cells) != self.width
        if (comment or misfit) and self._header_follows(i):
            return True
        if misfit and i + 1 < len(self.rows) and self._after_gap(i + 1) and filled < self.used:
            return True
        if comment:  # NumPy writes its header as one.
            return misfit
        if filled == 1:  # Beside a saved index, one name is a whole header.
            return self.used > 1 and not (self.used == 2 and not cells[0].strip())
        return filled < self.used - 1 and filled <= max(2, self.used / 2)

    def _header_follows(self, i: int) -> bool:
        for k in range(i + 1, len(self.rows)):
            cells = self.rows[k][1]
            if len(cells) == self.width and not cells[0].startswith("#"):
                return self.is_all_words(k) if self.typed else self._after_gap(k)
        return False

    def _after_gap(self, i: int) -> bool:
        return self.rows[i][0] > self.rows[i - 1][0] + 1

    def is_all_words(self, i: int) -> bool:
        words, values = self.count(i)
        return words > 0 and not values

    def numbered_header(self, i: int) -> bool:
        """Whether row i names its columns 0, 1, 2, as pandas does, or by years."""
        cells = [cell.strip() for cell in self.rows[i][1]]
        names = cells if cells[0].isdigit() else cells[1:]
        if not names or not all(re.fullmatch("[0-9]{1,9}", name) for name in names):
            return False
        numbers = list(map(int, names))
        below = [c.strip() for _, row in self.rows[i + 1 :] for c in row[-len(names) :][:64]]
        if numbers == list(range(len(names))):
            if not cells[0]:
                return all(row[0].strip() for _, row in self.rows[i + 1 :])
            unlike = not all(cell.isdigit() or not cell for cell in below)
            return len(names) == len(cells) and len(names) >= (2 if unlike else 6)
        years = sorted(set(numbers)) == numbers and numbers[0] >= 1900 and numbers[-1] <= 2100
        like = sum(bool(re.fullmatch(r"(19|20)\d\d", cell)) for cell in below)
        return years and len(names) > 1 and like < len(below) / 2

    def find(self, verbatim: bool) -> tuple[int | None, int]:
        """The positions of the header, if any, and of the first row of data."""
        count = len(self.rows)
        top = next((i for i in range(count) if not self.is_title(i)), 0)
        cells = self.rows[top][1]
        if not self.typed:
            named = [(j, cell) for j, cell in enumerate(cells[:_HEAD_COLUMNS]) if cell.strip()]
            below = {pair for _, row in self.rows[top + 1 :] for pair in enumerate(row)}
            fresh = all(kind_of(pair[1]) == "word" and pair not in below for pair in named)
            answer = any(cell.strip().lower() in ("yes", "no") for _, cell in named)
            return (top, top + 1) if fresh and not answer else (None, 0)
        if not self.count(top)[0]:
            if self.numbered_header(top) or any(map(named_like_id, cells[:_HEAD_COLUMNS])):
                return top, top + 1
            # With no header below them, sparse rows are records unless their shape says not.
            start = next(i for i in range(top + 1) if i == top or self._may_be_data(i, verbatim))
            return None, start
        end = next((i for i in range(top + 1, count) if not self.count(i)[0]), count)
        # A gap sets export details apart from the table.
        for i in range(top + 1, min(end + 3, count - 1)):
            full = self._after_gap(i) and _filled(self.rows[i][1]) >= self.used
            if full and self.is_all_words(i) and (i < end or self.count(i)[0] > 1):
                top = i
        if top + 2 < count and self._is_units(top + 1):
            first, second = ({c.strip() for c in self.rows[i][1]} - {""} for i in (top, top + 1))
            if len(second) > len(first):  # Group names above the column names.
                return top + 1, top + 2
            if not verbatim:  # Units below them.
                return top, top + 2
        return top, top + 1

    def _may_be_data(self, i: int, verbatim: bool) -> bool:
        return len(self.rows[i][1]) == self.width and (verbatim or self.count(i)[1] > 0)

    def _is_units(self, i: int) -> bool:
        cells = [cell.strip() for cell in self.rows[i][1]]
        words, values = self.count(i)
        return not values and (words > 1 or all(map(_UNIT.fullmatch, cells)))


def _names(cells: list[str], decisions: list[str]) -> list[Any]:
    cells = [re.sub(r"^# (?=\S)(?!of\b)", "", cells[0]), *cells[1:]]
    names: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for j, cell in enumerate(cells):
        name = stem = tidy(cell) or f"Unnamed: {j}"
        while name in names:
            copies[stem] += 1
            name = f"{stem}.{copies[stem]}"
        names[name] = None
    if copies:
        decisions.append(f"Repeated column names got .1, .2 and so on: {listing(copies)}.")
    return list(names)


def _without_footer(rows: list[Row], earlier: list[list[str]], source: Source) -> list[Row]:
    """Drop notes that follow a gap, and rows of totals, from a table's last rows."""
    full = [i for i, (_, cells) in enumerate(rows) if _filled(cells)]
    end = len(rows)
    while len(full) > 2 and len(earlier) > 1:
        line, cells = rows[full[-1]]
        first = next(j for j, cell in enumerate(cells) if cell.strip())
        word = cells[first].strip()
        # Either word can be a category too, and then other rows have it.
        totals = _TOTAL.fullmatch(word) or (_AVERAGE.fullmatch(word) and "" in cells)
        above = (cell for i in full[:-1] for cell in rows[i][1][first : first + 1])
        runs = itertools.chain(above, *earlier[first : first + 1])
        if totals and not any(cells[first] in run.split("\0") for run in runs):
            what = f"its {quoted(word)} marks a row of totals"
        else:
            last_record = max((i for i in full if _filled(rows[i][1]) > 1), default=len(rows))
            apart = any(not _filled(cells) for _, cells in rows[last_record : full[-1]])
            if not (apart and _filled(cells) == 1 and kind_of(word) == "word"):
                break
            what = "it is a note below the table"
        source.decisions.append(f"{source.unit.title()} {line} was skipped: {what}.")
        end = full.pop()
    return rows[:end]


def _split_head(
    head: list[Row], source: Source, header: int | None, verbatim: bool
) -> tuple[list[Any] | None, int, int]:
    """The column names if there are any, the width, and the line after which data begins."""
    rows = [row for row in head if _filled(row[1]) and row[0] >= (header or 0)]
    unit, decisions = source.unit, source.decisions
    if header and (not rows or rows[0][0] != header):
        raise InputError(f"--header {header} names no {unit} that holds anything.")
    if not rows and verbatim:
        return None, max(1, *(len(cells) for _, cells in head)), 0
    if not rows:
        raise InputError("It holds no cells.")
    shape = _Head(rows)
    top, start = shape.find(verbatim) if header is None else (0, 1) if header else (None, 0)
    if skipped := [f"{rows[i][0]}" for i in range(start) if i != top]:
        decisions.append(
            f"Skipped as a title or units, not data: {unit} {listing(skipped)} (--header)."
        )
    if top is None:
        if header is None:
            decisions.append(
                f"No header was found, so {unit} {rows[start][0]} is a record (--header)."
            )
        return None, shape.width, rows[start - 1][0] if start else 0
    line, cells = rows[top]
    if header is None and (verbatim or not shape.is_all_words(top)):
        decisions.append(f"{unit.title()} {line} is the header, not a record (--header 0).")
    body = [row for _, row in rows[start:]]
    one_more = all(len(row) == len(cells) + 1 and row[-1].strip() for row in body)
    if one_more and len(cells) > 1 and len({row[0] for row in body}) == len(body) > 2:
        cells = ["", *cells]  # R leaves its row names without a heading.
    return _names(cells, decisions), len(cells), rows[start - 1][0]


def _fitted(line: int, cells: list[str], width: int, least: int, source: Source) -> list[str]:
    if len(cells) < least or _filled(cells[width:]):
        raise InputError(
            f"{source.unit.title()} {line} has {counted(len(cells), 'cell')} where the table has "
            f"{width}. Quote cells that hold the separator and write missing ones as empty, or "
            "pass --separator or --header."
        )
    return cells[:width] + [""] * (width - len(cells))


def arrange(rows: Iterator[Row], source: Source, header: int | None, verbatim: bool) -> Source:
    """Fill `source` with the table's columns.

    With `verbatim`, a row of empty cells is a record whose cells are missing, and so is a blank
    line inside a single column.
    """
    head: list[Row] = []
    found = 0
    for row in rows:
        head.append(row)
        found += row[0] >= (header or 0) and any(row[1])
        if found >= min(_HEAD_ROWS, max(12, 2**19 // max(len(row[1]), 1))):
            break
    if not any(cells for _, cells in head):
        raise InputError("It holds no cells.")
    names, width, after = _split_head(head, source, header, verbatim)
    least = width
    while names and least > 1 and names[least - 1] == f"Unnamed: {least - 1}":
        least -= 1
    runs: list[list[str]] = [[] for _ in range(width)]
    source.lines, empty, kept = array("q"), 0, 0

    def add(chunk: list[Row]) -> None:
        nonlocal empty, kept
        records = []
        for line, cells in chunk:
            if not (cells and (cells[0].strip() or _filled(cells))):
                if not verbatim or (len(cells) < 2 and width > 1):
                    empty += 1
                    continue
                cells, kept = [""] * width, kept + 1
            elif len(cells) != width:
                cells = _fitted(line, cells, width, least, source)
            records.append(cells)
            source.lines.append(line)
        check_cells(len(source.lines) * width)
        for run, column in zip(runs, zip(*records, strict=True), strict=False):
            run.append("\0".join(column))

    body: Iterator[Row] = itertools.chain((row for row in head if row[0] > after), rows)
    if names is None:
        leading = next(i for i, row in enumerate(head) if row[0] > after and row[1])
        source.blank_edges = sum(row[0] > after for row in head[:leading])
        body = itertools.islice(body, source.blank_edges, None)
    waiting: list[Row] = []
    while chunk := list(itertools.islice(body, max(_TAIL_ROWS, _CHUNK_CELLS // width))):
        waiting += chunk
        # The last rows that hold anything wait, since they may be a footer.
        if any(_filled(cells) for _, cells in reversed(chunk)):
            last = next(i for i in reversed(range(len(waiting))) if _filled(waiting[i][1]))
            cut = max(0, last - _TAIL_ROWS)
            add(waiting[:cut])
            del waiting[:cut]
    while waiting and not waiting[-1][1]:
        waiting.pop()
        source.blank_edges += 1
    add(waiting if header == 0 else _without_footer(waiting, runs, source))
    if verbatim and width == 1:
        empty += source.blank_edges
    else:
        source.blank_edges = 0
    if empty:
        source.decisions.append(f"Skipped {counted(empty, 'empty ' + source.unit)}.")
    if kept:
        source.decisions.append(f"Kept {counted(kept, 'empty ' + source.unit)} as missing records.")
    unnamed = [names is None or names[j] == f"Unnamed: {j}" for j in range(width)]
    # Unnamed empty columns are margins. Verbatim, they may be one record's missing cells.
    margins = not (verbatim and names is None)
    used = [
        j
        for j in range(width)
        if not (margins and unnamed[j]) or any(run.strip("\0 ") for run in runs[j])
    ]
    if names and used and used[0] and unnamed[used[0]]:
        names[used[0]] = "Unnamed: 0"
    source.packed = {names[j] if names else k: runs[j] for k, j in enumerate(used)}
    return source
