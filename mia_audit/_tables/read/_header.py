"""Find the header among a table's first rows, and the rows around it that are no records."""

import re
from collections import Counter
from typing import Any

from mia_audit._tables.encode._columns import kind_of
from mia_audit._tables.encode._labels import named_like_id
from mia_audit._tables.encode._words import listing, tidy
from mia_audit._tables.read._cells import Row

_COLUMNS_JUDGED = 64
_UNIT = re.compile(r"[-–—]*|\(\D.*\)|\[\D.*\]")


def count_filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


class Head:
    """The first rows that hold anything, judged against the columns that they settle into."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        later = [cells for _, cells in rows[len(rows) // 2 :]]
        widths = Counter(len(cells) for _, cells in rows) + Counter(map(len, later))
        self.width = max(widths, key=lambda width: (widths[width], width))
        body = [cells for _, cells in rows[1:] or rows if len(cells) == self.width]
        self.used = max(map(count_filled, body), default=self.width)
        self.typed = []
        for j in range(min(self.width, _COLUMNS_JUDGED)):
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
        filled = count_filled(cells)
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
            start = self._first_record(top, verbatim)
            named = [(j, cell) for j, cell in enumerate(cells[:_COLUMNS_JUDGED]) if cell.strip()]
            below = {pair for _, row in self.rows[start:] for pair in enumerate(row)}
            fresh = all(kind_of(pair[1]) == "word" and pair not in below for pair in named)
            answer = any(cell.strip().lower() in ("yes", "no") for _, cell in named)
            return (top, start) if fresh and not answer else (None, 0)
        if not self.count(top)[0]:
            if self.numbered_header(top) or any(map(named_like_id, cells[:_COLUMNS_JUDGED])):
                return top, top + 1
            # With no header below them, sparse rows are records unless their shape says not.
            start = next(i for i in range(top + 1) if i == top or self._may_be_data(i, verbatim))
            return None, start
        end = next((i for i in range(top + 1, count) if not self.count(i)[0]), count)
        # A gap sets export details apart from the table.
        for i in range(top + 1, min(end + 3, count - 1)):
            full = self._after_gap(i) and count_filled(self.rows[i][1]) >= self.used
            if full and self.is_all_words(i) and (i < end or self.count(i)[0] > 1):
                top = i
        if top + 2 < count and self._is_misfit(top + 1):
            first, second = ({c.strip() for c in self.rows[i][1]} - {""} for i in (top, top + 1))
            top += len(second) > len(first)  # Group names stand above the column names.
        return top, self._first_record(top, verbatim)

    def _first_record(self, top: int, verbatim: bool) -> int:
        start = top + 1
        while not verbatim and start + 1 < len(self.rows) and self._is_misfit(start):
            start += 1
        return start

    def _may_be_data(self, i: int, verbatim: bool) -> bool:
        return len(self.rows[i][1]) == self.width and (verbatim or self.count(i)[1] > 0)

    def _is_misfit(self, i: int) -> bool:
        """Whether row i is unlike the rows below, as units, questions and further headings are."""
        cells = [cell.strip() for cell in self.rows[i][1]]
        words, fitting = self.count(i)
        if not fitting and all(map(_UNIT.fullmatch, cells)):
            return True
        below = [row for _, row in self.rows[i + 1 :] if len(row) >= len(cells)]
        gaps = 0
        for j, cell in enumerate(cells[:_COLUMNS_JUDGED] if len(below) >= 8 else ()):
            seen = {row[j].strip() for row in below}
            if not cell:
                gaps += "" not in seen
            elif j not in self.typed and cell in seen:
                fitting += 1
            elif j not in self.typed:  # Only a column of categories can tell.
                words += 3 * len(seen) <= len(below)
        return words > 3 * fitting and words + gaps > 1


def column_names(cells: list[str], decisions: list[str]) -> list[Any]:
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
