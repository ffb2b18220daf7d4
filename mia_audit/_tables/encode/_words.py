"""Cells and column names as text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._core._text import shorten
from mia_audit.errors import InputError

_MISSING = "na n/a n.a. nan -nan null none nat <na> \\n ? . .. ... : - -- – — #n/a #div/0! #value!"
MISSING = {"", *_MISSING.split(), "#ref!", "#num!", "#name?", "#null!"}
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_MOST_LISTED = 8


def cell_text(cell: Any) -> str:
    """A typed cell in a spelling that reads back one way only."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, float | np.floating):
        if cell != cell:
            return ""
        number = float(cell)
        cell = int(number) if number.is_integer() and abs(number) < 2**53 else number
    text = str(cell)
    return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text


def as_text(column: Any, name: Any) -> list[str]:
    cells = column.tolist()
    kinds = set(map(type, cells))
    if any(issubclass(kind, list | tuple | dict | set | np.ndarray) for kind in kinds):
        raise InputError(
            f"Column {quoted(name)} holds lists or other nested values. Spread them over columns "
            "of their own, or leave the column out (--ignore)."
        )
    return cells if kinds == {str} else list(map(cell_text, cells))


def tidy(text: str) -> str:
    """One spelling for text that looks the same."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def column_name(name: Any) -> str:
    return f"column {name}" if isinstance(name, int | np.integer) else str(name)


def quoted(value: Any) -> str:
    return repr(shorten(value, 40)) if isinstance(value, str) else str(value)


def listing(names: Iterable[Any]) -> str:
    words = [shorten(column_name(name), 40) for name in names]
    more = f" and {len(words) - _MOST_LISTED:,} more" if len(words) > _MOST_LISTED else ""
    return ", ".join(words[:_MOST_LISTED]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def matching(names: Sequence[Any], wanted: str) -> list[Any]:
    """The columns that a user's word may name. Letter case matters only where it has to."""
    for fold in (str, lambda name: tidy(str(name)).casefold()):
        if found := [n for n in names if fold(wanted) in (fold(n), fold(column_name(n)))]:
            break
    return found


def find_column(names: Sequence[Any], wanted: str, flag: str) -> Any:
    if len(found := matching(names, wanted)) == 1:
        return found[0]
    raise InputError(f"{flag} {quoted(wanted)} names no column. The columns are: {listing(names)}.")
