"""Options, output and exit statuses that all commands share."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mia_audit._records import Summary, printable
from mia_audit.errors import AuditWarning, InputError, MiaAuditError

if TYPE_CHECKING:
    from mia_audit._claims import Claim

ERROR = 2
STATUS = {"violated": 1, "inconclusive": 3}

Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write an HTML report.")]
Save = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Save the result, for mia_audit.load.")
]
Seed = Annotated[int | None, typer.Option(help="By default one is drawn and printed.")]
Rounds = Annotated[int, typer.Option(help="Rounds to play, search and learning included.")]
Confidence = Annotated[float, typer.Option(help="Confidence of the bound.")]
Epsilon = Annotated[float | None, typer.Option(help="The claimed epsilon.")]
Delta = Annotated[float, typer.Option(help="The claimed delta.")]
Mu = Annotated[float | None, typer.Option(help="Test a Gaussian DP claim instead.")]
Rho = Annotated[float | None, typer.Option(help="Test a zCDP claim instead.")]
Noise = Annotated[
    float, typer.Option(metavar="G", help="Noise N(0, G^2/n) on each mean, in its column's units.")
]
Subsample = Annotated[
    float, typer.Option(metavar="RHO", help="The share of the records that is averaged.")
]
Jobs = Annotated[int | None, typer.Option("--n-jobs", help="Worker processes; -1 for all cores.")]
Checkpoint = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Keep finished blocks here, and resume.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
]


def tell(label: str, text: object) -> None:
    """Write to standard error, with control characters spelled out."""
    typer.echo("\n".join(map(printable, f"{label}: {text}".split("\n"))), err=True)


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Divert what the user's code prints, from compiled code and worker processes too."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    import joblib

    from mia_audit._checks import import_extra

    try:
        client = import_extra("distributed", "dask").Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). "
            "Start one with `dask scheduler`."
        ) from error
    with client, joblib.parallel_config(backend="dask"):
        yield


def _check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    taken = {os.path.realpath(path) for path in inputs if path and os.path.isfile(path)}
    for path in filter(None, outputs):
        if path.is_dir() or not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
            raise InputError(
                f"Cannot write {path}: name a file in a folder that exists and is writable."
            )
        if os.path.realpath(path) in taken:
            raise InputError(f"This command already uses {path}. Write to another file.")
        taken.add(os.path.realpath(path))


@contextlib.contextmanager
def working(
    *outputs: Path | None, scheduler: str | None = None, inputs: Iterable[str | Path | None] = ()
) -> Iterator[None]:
    """Do a command's work. Any failure exits with status 2, since 1 would read as "violated".

    The files in `outputs` are checked first, so that a typing slip costs neither a long run nor
    one of the `inputs`.
    """
    try:
        _check_outputs(outputs, inputs)
        with _stdout_to_stderr(), _cluster(scheduler), warnings.catch_warnings():
            # Results print their own notes; other warnings need no source line.
            warnings.simplefilter("default", AuditWarning)
            warnings.showwarning = lambda message, *_, **__: tell("Warning", message)
            yield
    except MiaAuditError as error:
        tell("Error", error)
        raise typer.Exit(ERROR) from None
    except KeyboardInterrupt:
        tell("Error", "Interrupted. With --checkpoint, the same command resumes.")
        raise typer.Exit(ERROR) from None
    except (Exception, SystemExit):
        tell("Error", traceback.format_exc())
        raise typer.Exit(ERROR) from None


def show(text: object) -> None:
    """Print a command's output. A closed pipe or a narrow encoding must not change its status."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(str(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def write_report(
    path: Path,
    summary: Summary,
    figure: Any,
    decisions: Sequence[str] = (),
    flags: Mapping[str, Any] | None = None,
) -> None:
    """Write a report that also says how the input was read."""
    from mia_audit.report._html import page

    given = {f"--{name}": repr(value) for name, value in (flags or {}).items() if value is not None}
    facts = summary.facts | ({"Input": " ".join(decisions)} if decisions else {})
    summary = dataclasses.replace(summary, facts=facts, repeat=given | summary.repeat)
    page(summary.title, [(summary, [figure])], path)


def finish(
    result: Any,
    as_json: bool,
    report: Path | None,
    save: Path | None = None,
    *,
    decisions: Sequence[str] = (),
    flags: Mapping[str, Any] | None = None,
) -> None:
    """Print a result, write its files, and exit with its verdict's status."""
    from mia_audit.files._json import to_json

    with working():
        text = to_json(result) if as_json else str(result)
    show(text)
    with working():
        if save is not None:
            result.save(save)
        if report is not None and decisions:
            write_report(report, result._summary(), result.plot(), decisions, flags)
        elif report is not None:
            result.to_html(report)
    raise typer.Exit(STATUS.get(getattr(result, "verdict", ""), 0))


def claim_from(
    epsilon: float | None,
    delta: float,
    mu: float | None,
    rho: float | None,
    relation: str | None = None,
) -> Claim:
    from mia_audit._claims import DP, GDP, ZCDP

    if sum(value is not None for value in (epsilon, mu, rho)) != 1 or (delta and epsilon is None):
        raise InputError("State one claim: --epsilon (with or without --delta), --mu or --rho.")
    if epsilon is not None:
        return DP(epsilon, delta, relation=relation)
    return GDP(mu, relation=relation) if mu is not None else ZCDP(rho or 0.0, relation=relation)
