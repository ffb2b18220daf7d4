"""The options that commands share. A dataclass here is a group that a command takes whole."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from mia_audit.errors import InputError

if TYPE_CHECKING:
    from mia_audit._core._claims import Claim

Text = str | None
Texts = list[str] | None


def flag(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


TablePath = Annotated[
    Path,
    typer.Argument(
        metavar="TABLE", help="A CSV, TSV, JSON Lines, Parquet, Excel, .npy or .npz file."
    ),
]
Ids = Annotated[
    Texts,
    Option("--id", metavar="COLUMN", help="Labels the rows; or none. May be repeated."),
]
Save = Annotated[Path | None, flag("FILE", "Save the result, for mia_audit.load.")]
Seed = Annotated[int | None, Option(help="By default one is drawn and printed.")]
Jobs = Annotated[int | None, Option("--n-jobs", help="Worker processes; -1 for all cores.")]
Confidence = Annotated[float, Option(help="Confidence of the bound.")]
Noise = Annotated[float, flag("G", "Noise N(0, G^2/n) on each mean, in its column's units.")]
Subsample = Annotated[float, flag("RHO", "The share of the records that is averaged.")]


@dataclass(frozen=True)
class Output:
    as_json: Annotated[bool, Option("--json", help="Print only JSON on standard output.")] = False
    report: Annotated[Path | None, flag("FILE.html", "Write an HTML report.")] = None


@dataclass(frozen=True)
class Running:
    seed: Seed = None
    n_jobs: Jobs = None
    checkpoint: Annotated[Path | None, flag("DIR", "Keep finished blocks here, and resume.")] = None
    scheduler: Annotated[Text, flag("ADDRESS", "Run on this Dask scheduler.")] = None

    def keywords(self) -> dict[str, Any]:
        return {"seed": self.seed, "n_jobs": self.n_jobs, "checkpoint": self.checkpoint}


@dataclass(frozen=True)
class Auditing:
    """Keyword arguments of every audit."""

    rounds: Annotated[int, Option(help="Rounds to play, search and learning included.")] = 20_000
    confidence: Confidence = 0.95
    errors: Annotated[str, Option(help="raise, or outcome to audit exceptions as outputs.")] = (
        "raise"
    )
    stop_early: Annotated[bool, Option("--stop-early", help="Stop once the claim is refuted.")] = (
        False
    )
    timeout: Annotated[float | None, flag("SECONDS", "The longest that one call may take.")] = None


@dataclass(frozen=True)
class Claimed:
    epsilon: Annotated[float | None, Option(help="The claimed epsilon.")] = None
    delta: Annotated[float, Option(help="The claimed delta.")] = 0.0
    mu: Annotated[float | None, Option(help="Test a Gaussian DP claim instead.")] = None
    rho: Annotated[float | None, Option(help="Test a zCDP claim instead.")] = None

    @property
    def stated(self) -> bool:
        return (self.epsilon, self.mu, self.rho) != (None, None, None)

    def claim(self, relation: str | None = None) -> Claim:
        from mia_audit._core._claims import DP, GDP, ZCDP

        given = sum(value is not None for value in (self.epsilon, self.mu, self.rho))
        if given != 1 or (self.delta and self.epsilon is None):
            raise InputError("State one claim: --epsilon (with or without --delta), --mu or --rho.")
        if self.epsilon is not None:
            return DP(self.epsilon, self.delta, relation=relation)
        return (ZCDP if self.mu is None else GDP)(self.mu or self.rho or 0.0, relation=relation)


@dataclass(frozen=True)
class ReaderFlags:
    """They override what the table reader would decide."""

    separator: Annotated[Text, flag("CHAR", "One character, or tab, space or none.")] = None
    encoding: Annotated[Text, flag("NAME", "The text encoding, such as cp1251.")] = None
    header: Annotated[int | None, flag("LINE", "The names' line, from 1; 0 for none.")] = None
    decimal: Annotated[Text, flag("MARK", "The decimal mark: . or ,")] = None
    dates: Annotated[Text, flag("ORDER", "day-first or month-first.")] = None
    sheet: Annotated[Text, flag("NAME", "A workbook's sheet, or a part of a zip or .npz.")] = None
    missing: Annotated[Texts, flag("WORD", "Marks a missing cell. May be repeated.")] = None
    text: Annotated[Texts, flag("COLUMN", "Holds categories. May be repeated.")] = None
    ignore: Annotated[Texts, flag("COLUMN", "Leave this column out. May be repeated.")] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value not in (None, [], ())}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each parameter that is annotated with a dataclass into that class's options."""
    signature, groups = inspect.signature(command, eval_str=True), {}
    parameters = []
    for parameter in signature.parameters.values():
        if not dataclasses.is_dataclass(group := parameter.annotation):
            parameters.append(parameter)
            continue
        hints = typing.get_type_hints(group, include_extras=True)
        groups[parameter.name] = parameter.annotation, hints
        parameters += [
            parameter.replace(name=name, annotation=hint, default=getattr(group, name))
            for name, hint in hints.items()
        ]

    @functools.wraps(command)
    def run(**options: Any) -> None:
        made = {
            name: group(**{field: options.pop(field) for field in fields})
            for name, (group, fields) in groups.items()
        }
        command(**options, **made)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run
