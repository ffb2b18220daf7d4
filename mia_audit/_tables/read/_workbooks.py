"""A workbook's sheet as delimited text, so that it is laid out and typed as a CSV file is."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from mia_audit._core import _checks
from mia_audit._tables.encode._words import cell_text, listing, quoted
from mia_audit._tables.read._cells import Cells
from mia_audit._tables.read._formats import damaged, pick
from mia_audit._tables.read._source import check_cells
from mia_audit.errors import InputError

# A formula without a saved value. One that gives an empty text has the type "str".
_NOT_COMPUTED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def _lines(rows: Iterable[Iterable[Any]]) -> list[list[str]]:
    lines, count = [], 0
    for row in rows:
        cells = [cell_text(cell).replace("\0", "") for cell in row]
        check_cells(count := count + len(cells), bytes_each=80)
        while cells and not cells[-1]:
            cells.pop()
        lines.append(['"' + cell.replace('"', '""').replace("\n", "\r") + '"' for cell in cells])
    return lines


def _largest(sheets: dict[str, list[list[str]]], decisions: list[str]) -> tuple[str, Cells]:
    name = max(sheets, key=lambda name: sum(map(len, sheets[name])))
    if others := [other for other in sheets if other != name and sheets[other]]:
        decisions.append(
            f"Read the largest sheet, {quoted(name)}, and not {listing(others)} (--sheet)."
        )
    rows = sheets[name]
    width, used = max(map(len, rows), default=0), [i for i, row in enumerate(rows) if row] or [-1]
    check_cells(width * len(rows))
    padded = (
        row + [""] * (width - len(row)) * (used[0] <= i <= used[-1]) for i, row in enumerate(rows)
    )
    return name, Cells("\n".join(map(";".join, padded)).encode(), ";")


def read_xlsx(
    path: Path, archive: zipfile.ZipFile, wanted: str | None, decisions: list[str]
) -> Cells:
    openpyxl = _checks.import_extra("openpyxl", "files")
    with damaged("xlsx"), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers record a wrong size.
        shown = [s.title for s in book.worksheets if wanted or s.sheet_state == "visible"]
        name, cells = _largest({n: _lines(book[n].values) for n in pick(shown, wanted)}, decisions)
        parts = (archive.read(n) for n in archive.namelist() if n.startswith("xl/worksheets/"))
        for place in (
            found.decode() for part in parts for found in _NOT_COMPUTED.findall(part)[:1]
        ):
            written = openpyxl.load_workbook(file, read_only=True)[name][place]
            if written.data_type == "f" and book[name][place].value is None:
                raise InputError(
                    f"Cell {place} is a formula with no saved value. Open the workbook in a "
                    "spreadsheet program and save it."
                )
    return cells


def read_xls(path: Path, wanted: str | None, decisions: list[str]) -> Cells:
    xlrd = _checks.import_extra("xlrd", "files")
    with damaged(".xls"):  # A workbook with a password starts alike.
        book = xlrd.open_workbook(path, logfile=io.StringIO())
        shown = pick([s.name for s in book.sheets() if wanted or not s.visibility], wanted)
        frames = pd.read_excel(
            book, shown, header=None, dtype=object, na_filter=False, engine="xlrd"
        )
        return _largest({name: _lines(f.to_numpy()) for name, f in frames.items()}, decisions)[1]
