"""Write a table that is safe to open in a spreadsheet."""

import numbers
from pathlib import Path
from typing import Any

from mia_audit._core._files import writing
from mia_audit._core._text import printable
from mia_audit.errors import InputError

_NOT_CSV = {".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl", ".html", ".gz", ".zip"}


def _inert(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, numbers.Real):
        return cell
    text = printable(cell)
    # Where a semicolon is the separator, a spreadsheet starts a new cell after one.
    parts = (f"'{p}" if p.lstrip('"').lstrip()[:1] in tuple("=+-@") else p for p in text.split(";"))
    return ";".join(parts)


def check_csv_name(path: Path | None) -> None:
    if path is not None and path.suffix.lower() in _NOT_CSV:
        raise InputError(f"--csv writes CSV, not {path.suffix}. Name it {path.stem}.csv.")


def write_csv(table: Any, path: Path) -> None:
    check_csv_name(path)
    safe = table.copy(deep=False)
    for name in table.columns:
        if table[name].dtype.kind not in "biuf":
            safe[name] = [_inert(cell) for cell in table[name]]
    with writing(path, "the table") as file:
        safe.to_csv(file, index=False, lineterminator="\n", encoding="utf-8")
