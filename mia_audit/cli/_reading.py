"""Read a command's table, and print what the reader decided."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mia_audit._results._summary import Summary
from mia_audit.cli import _output as output
from mia_audit.cli._options import ReaderFlags
from mia_audit.errors import InputError

if TYPE_CHECKING:
    from mia_audit._tables.encode import Encoded
    from mia_audit._tables.read._source import Reading


def reading_from(flags: ReaderFlags) -> Reading:
    from mia_audit._tables.read._source import Reading

    return Reading(**flags.given())


def encoded_table(path: Path, ids: list[str] | None, flags: ReaderFlags) -> Encoded:
    """A file as features and row labels, with the decisions of both steps."""
    return grouped_table(path, ids, flags, [], sparse=False)[0]


def grouped_table(
    path: Path, ids: list[str] | None, flags: ReaderFlags, by: list[str], sparse: bool = True
) -> tuple[Encoded, list[Any]]:
    """The same, less the columns of each --by, which come back as a frame each."""
    import dataclasses

    from mia_audit._tables.encode import encode
    from mia_audit._tables.encode._words import find_column
    from mia_audit._tables.read._reader import read_table

    named = [] if ids == ["none"] else list(dict.fromkeys(ids or ()))
    table = read_table(path, reading_from(flags), labels=named)
    names = list(table.frame.columns)
    columns = [find_column(names, name, "--id") for name in named]
    crossed = ([text] if text in names else text.split(",") for text in by)
    groups = [list(dict.fromkeys(find_column(names, n, "--by") for n in one)) for one in crossed]
    aside = {name for group in groups for name in group} - set(columns)
    if len(aside) == len(names):
        raise InputError("Every column is named by --by, so none is left to average.")
    frame = table.frame.drop(columns=list(aside)) if aside else table.frame
    encoded = encode(frame, ids=columns if ids else None, sparse=sparse)
    decisions = tuple(dict.fromkeys(table.decisions + encoded.decisions))
    encoded = dataclasses.replace(encoded, decisions=decisions)
    return encoded, [table.frame[group] for group in groups]


def announce(decisions: Iterable[str], as_json: bool) -> None:
    """Print what the reader decided: before the result, or on standard error under --json."""
    for decision in decisions:
        if as_json:
            output.tell("Read", decision)
        else:
            output.show(Summary("", f"Read: {decision}"))
