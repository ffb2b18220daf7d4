"""Find the table in delimited text: its header, and no titles, empty rows, totals or notes."""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._tables.encode._columns import bare_numbers, kind_of
from mia_audit._tables.encode._words import counted, listing
from mia_audit._tables.read._cells import Cells, Row, next_line
from mia_audit._tables.read._header import Head, column_names, count_filled
from mia_audit._tables.read._source import Source
from mia_audit.errors import InputError

# From the columns' names to those whose cells are needed as written, even if they are numbers.
AsWritten = Callable[[list[Any]], Collection[Any]]

_HEAD_ROWS, _TAIL_ROWS = 100, 20
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|合计|合計|итого):?")
_AVERAGE = re.compile(r"(?i)(average|mean):?")


def _split_head(
    head: list[Row], source: Source, header: int | None, verbatim: bool
) -> tuple[Row | None, int, int]:
    """The header if there is one, the records' usual width, and the line on which they begin."""
    rows = [row for row in head if count_filled(row[1])][:_HEAD_ROWS]
    unit, decisions = source.unit, source.decisions
    if header and (not rows or rows[0][0] != header):
        raise InputError(f"--header {header} names no {unit} that holds anything.")
    if not rows and not (verbatim and head):
        raise InputError("It holds no cells.")
    if not rows:
        return None, max(1, *(len(cells) for _, cells in head)), head[0][0]
    shape = Head(rows)
    top, start = shape.find(verbatim) if header is None else (0, 1) if header else (None, 0)
    if skipped := [f"{rows[i][0]}" for i in range(start) if i != top]:
        decisions.append(
            f"Skipped as titles or headings, not data: {unit} {listing(skipped)} (--header)."
        )
    first = next_line(rows[start - 1]) if start else head[0][0]
    if top is None:
        if header is None:
            decisions.append(
                f"No header was found, so {unit} {rows[start][0]} is a record (--header)."
            )
        return None, shape.width, first
    line, cells = rows[top]
    if header is None and (verbatim or not shape.is_all_words(top)):
        decisions.append(f"{unit.title()} {line} is the header, not a record (--header 0).")
    body = [row for _, row in rows[start:]]
    one_more = all(len(row) == len(cells) + 1 and row[-1].strip() for row in body)
    if one_more and len(cells) > 1 and len({row[0] for row in body}) == len(body) > 2:
        cells = ["", *cells]  # R leaves its row names without a heading.
    return (line, cells), shape.width, first


def _is_total(cells: list[str], columns: list[np.ndarray]) -> bool:
    j, word = next(((j, cell.strip()) for j, cell in enumerate(cells) if cell.strip()), (0, ""))
    if not (_TOTAL.fullmatch(word) or (_AVERAGE.fullmatch(word) and "" in cells)):
        return False
    # Either word can be a category too, and then other rows have it.
    return j < len(columns) and sum(cell.strip() == word for cell in columns[j]) == 1


def _edges(
    cells: Cells, columns: list[np.ndarray], bounds: np.ndarray, filled: np.ndarray, verbatim: bool
) -> dict[int, str]:
    """Which of the `filled` rows at either end are totals, or notes that follow a gap."""
    found: dict[int, str] = {}
    ends = np.r_[filled[:1], filled[2:][-_TAIL_ROWS:]]
    rows = dict(zip(ends, cells.rows(bounds[ends], bounds[ends + 1]), strict=False))
    last_record = max((i for i, row in rows.items() if count_filled(row) > 1), default=bounds[-1])
    for i in ends[:0:-1]:
        apart = i - last_record > np.count_nonzero((filled > last_record) & (filled <= i))
        if _is_total(row := rows.get(i, []), columns):
            found[i] = "a row of totals"
        elif apart and count_filled(row) == 1 and kind_of("".join(row)) == "word":
            found[i] = "a note below the table"
        else:
            break
    if not verbatim and len(ends) > 1 and _is_total(rows.get(ends[0], []), columns):
        found[ends[0]] = "a row of totals"
    return found


def arrange(
    cells: Cells, source: Source, header: int | None, verbatim: bool, as_written: AsWritten
) -> Source:
    """Fill `source` with the table's columns.

    With `verbatim`, a row of empty cells is a record whose cells are missing, and so is a blank
    line inside a single column.
    """
    head, unit, said = cells.head(header or cells.first_line), source.unit, source.decisions
    heading, usual, first = _split_head(head, source, header, verbatim)
    names = column_names(heading[1], said) if heading else list(range(usual))
    width, sample = len(names), [row for line, row in head if line >= first]
    written = set(as_written(names))
    numbers = {
        j: kind
        for j, name in enumerate(names)
        if name not in written and (kind := bare_numbers([r[j] for r in sample if len(r) > j]))
    }
    # Spaces belong to a cell (RFC 4180), unless the file's style is one after every separator.
    span = (heading[0], next_line(heading)) if heading else (first, next_line(head[-1]))
    style, mark = cells.raw(*span), cells.separator.encode()
    source.padded = mark == b" " or 0 < style.count(mark) == style.count(mark + b" ")
    columns, bounds, fits = cells.columns(
        first, max(width, usual), numbers, source.padded or not verbatim
    )

    lines, blank = bounds[:-1], cells.blank[bounds[:-1]]
    empty = np.isin(lines, cells.empty_lines())
    edges = np.logical_and.accumulate(blank[::-1])[::-1]
    edges |= np.logical_and.accumulate(blank) & (heading is None)
    source.blank_edges = int(edges.sum()) if verbatim and width == 1 else 0
    keep = ~edges & ~empty
    for i in np.flatnonzero(empty & ~edges) if verbatim else ():
        keep[i] = width == 1 or mark in cells.raw(*bounds[i : i + 2]).strip(b" ")
    if skipped := int((~keep & ~edges).sum()) + source.blank_edges:
        said.append(f"Skipped {counted(skipped, 'empty ' + unit)}.")
    if kept := int((keep & empty).sum()):
        said.append(f"Kept {counted(kept, 'empty ' + unit)} as missing records.")
    if header != 0 and width > 1:
        for i, what in _edges(cells, columns, bounds, np.flatnonzero(~empty), verbatim).items():
            said.append(f"{unit.title()} {lines[i]} was skipped: it is {what}.")
            keep[i] = False
        if heading and not verbatim and all(column.dtype == object for column in columns):
            again = np.all([c == name for c, name in zip(columns, heading[1], strict=False)], 0)
            keep &= ~again
            said += [f"Skipped {counted(again.sum(), unit)} with the header again."] * bool(
                again.any()
            )

    unnamed = [heading is None or name == f"Unnamed: {j}" for j, name in enumerate(names)]
    least = max(j + 1 for j in range(width) if heading is None or not j or not unnamed[j])
    for extra in columns[width:]:
        fits = fits & (extra == "")
    odd = np.flatnonzero(keep & ~empty & ~fits)
    for i, row in zip(odd, cells.rows(bounds[odd], bounds[odd + 1]), strict=True):
        if len(row) < least or count_filled(row[width:]):
            raise InputError(
                f"{unit.title()} {lines[i]} has {counted(len(row), 'cell')} where the table has "
                f"{width}. Quote cells that hold the separator and write missing ones as empty, "
                "or pass --separator or --header."
            )
    table: dict[Any, Any] = {}
    for j, column in enumerate(columns[:width]):
        column = column if keep.all() else column[keep]
        # Unnamed empty columns are margins. Verbatim, they may be one record's missing cells.
        margin = unnamed[j] and j not in numbers and not (verbatim and heading is None)
        if not margin or any(map(str.strip, column)):
            name = len(table) if heading is None else names[j]
            name = "Unnamed: 0" if heading and unnamed[j] and not table else name
            table[name] = pd.Series(column, dtype=column.dtype, copy=False)
    source.frame, source.lines = pd.DataFrame(table, copy=False), lines[keep]
    return source
