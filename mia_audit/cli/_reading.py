"""The flags that override the table reader, and the printing of its decisions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mia_audit._records import Summary
from mia_audit.cli import _common as common

if TYPE_CHECKING:
    from mia_audit._encoding import Encoded
    from mia_audit.files._source import Reading

Flags = dict[str, Any]
TablePath = Annotated[
    Path,
    typer.Argument(
        metavar="TABLE", help="A CSV, TSV, JSON Lines, Parquet, xlsx, .npy or .npz file."
    ),
]
Ids = Annotated[
    list[str] | None,
    typer.Option("--id", metavar="COLUMN", help="Labels the rows; or none. May be repeated."),
]

_FLAGS = {
    "separator": (str, "CHAR", "Between cells: one character, or tab, space or none."),
    "encoding": (str, "NAME", "The text encoding, such as cp1251."),
    "header": (int, "LINE", "The line of the column names, from 1; 0 if there is none."),
    "decimal": (str, "MARK", "The decimal mark: . or ,"),
    "dates": (str, "ORDER", "day-first or month-first."),
    "sheet": (str, "NAME", "The sheet of a workbook, or the array of an .npz file."),
    "missing": (list[str], "WORD", "Marks a missing cell. May be repeated."),
    "text": (list[str], "COLUMN", "Holds categories, not numbers. May be repeated."),
    "ignore": (list[str], "COLUMN", "Leave this column out. May be repeated."),
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `flags` parameter with the reader's flags, listed last in its help."""
    signature = inspect.signature(command, eval_str=True)
    parameters = [p for p in signature.parameters.values() if p.name != "flags"]
    for name, (kind, metavar, text) in _FLAGS.items():
        option = typer.Option(f"--{name}", metavar=metavar, help=text)
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )

    @functools.wraps(command)
    def run(**options: Any) -> None:
        given = {name: options.pop(name) for name in _FLAGS}
        command(**options, flags={k: v for k, v in given.items() if v not in (None, [], ())})

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def reading_from(flags: Flags) -> Reading:
    from mia_audit.files._source import Reading

    return Reading(**flags)


def encoded_table(path: Path, ids: list[str] | None, flags: Flags) -> Encoded:
    """A file as features and row labels, with the decisions of both steps."""
    import dataclasses

    from mia_audit._encoding import encode
    from mia_audit._encoding._words import find_column
    from mia_audit.files._tables import read_table

    named = [] if ids == ["none"] else list(dict.fromkeys(ids or ()))
    table = read_table(path, reading_from(flags), labels=named)
    columns = [find_column(list(table.frame.columns), name, "--id") for name in named]
    encoded = encode(table.frame, ids=columns if ids else None)
    return dataclasses.replace(encoded, decisions=table.decisions + encoded.decisions)


def announce(decisions: Iterable[str], as_json: bool) -> None:
    """Print what the reader decided: before the result, or on standard error under --json."""
    for decision in decisions:
        if as_json:
            common.tell("Read", decision)
        else:
            common.show(Summary("", f"Read: {decision}"))
