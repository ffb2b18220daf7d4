"""Read a command's table, and print what the reader decided."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from mia_audit._results._summary import Summary
from mia_audit.cli import _output as output
from mia_audit.cli._options import ReaderFlags

if TYPE_CHECKING:
    from mia_audit._tables.encode import Encoded
    from mia_audit._tables.read._source import Reading


def reading_from(flags: ReaderFlags) -> Reading:
    from mia_audit._tables.read._source import Reading

    return Reading(**flags.given())


def encoded_table(path: Path, ids: list[str] | None, flags: ReaderFlags) -> Encoded:
    """A file as features and row labels, with the decisions of both steps."""
    import dataclasses

    from mia_audit._tables.encode import encode
    from mia_audit._tables.encode._words import find_column
    from mia_audit._tables.read._reader import read_table

    named = [] if ids == ["none"] else list(dict.fromkeys(ids or ()))
    table = read_table(path, reading_from(flags), labels=named)
    columns = [find_column(list(table.frame.columns), name, "--id") for name in named]
    encoded = encode(table.frame, ids=columns if ids else None)
    return dataclasses.replace(encoded, decisions=table.decisions + encoded.decisions)


def announce(decisions: Iterable[str], as_json: bool) -> None:
    """Print what the reader decided: before the result, or on standard error under --json."""
    for decision in decisions:
        if as_json:
            output.tell("Read", decision)
        else:
            output.show(Summary("", f"Read: {decision}"))
