"""How a command works, prints and exits."""

import contextlib
import dataclasses
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import typer

from mia_audit._core._text import encodable, printable
from mia_audit._results._summary import Summary
from mia_audit.cli._options import Output
from mia_audit.errors import AuditWarning, InputError, MiaAuditError

ERROR = 2
STATUS = {"violated": 1, "flagged": 1, "inconclusive": 3}


def tell(label: str, text: object) -> None:
    """Write to standard error, with control characters spelled out."""
    with contextlib.suppress(OSError):  # With nowhere to complain, the exit status must do.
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

    from mia_audit._core._checks import import_extra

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
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only. Name another file.")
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
        with (
            contextlib.chdir("."),  # Outputs go where they were named, if the user's code moves.
            _stdout_to_stderr(),
            _cluster(scheduler),
            warnings.catch_warnings(),
        ):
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
    except BaseException:
        tell("Error", traceback.format_exc())
        raise typer.Exit(ERROR) from None


def show(text: object) -> None:
    """Print a command's output. A closed pipe or a narrow encoding must not change its status."""
    try:
        print(encodable(text, sys.stdout.encoding), flush=True)
    except OSError as error:
        # Python would try the write again as it exits, and then choose the status itself.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            tell("Error", f"Cannot write to standard output ({error.strerror or error}).")
            raise typer.Exit(ERROR) from None


def deliver(text: object, *files: tuple[Path | None, Callable[[Path], object]]) -> None:
    """Print `text`, and write each file that has a path with its function.

    Each is tried whatever became of the others, since the result may have taken hours.
    """
    with contextlib.ExitStack() as later:
        for path, write in reversed(files):
            if path is not None:
                later.callback(working()(write), path)
        show(text)


def write_report(
    path: Path,
    summary: Summary,
    figure: Any,
    decisions: Sequence[str] = (),
    flags: Mapping[str, Any] | None = None,
) -> None:
    """Write a report that also says how the input was read."""
    from mia_audit._results._html import page

    given = {f"--{name}": repr(value) for name, value in (flags or {}).items() if value is not None}
    facts = summary.facts | ({"Input": " ".join(decisions)} if decisions else {})
    summary = dataclasses.replace(summary, facts=facts, repeat=given | summary.repeat)
    page(summary.title, [(summary, [figure])], path)


def finish(
    result: Any,
    out: Output,
    save: Path | None = None,
    *files: tuple[Path | None, Callable[[Path], object]],
    decisions: Sequence[str] = (),
    flags: Mapping[str, Any] | None = None,
    summary: Summary | None = None,
    as_json: Any = None,
) -> None:
    """Print a result, write its files, and exit with its verdict's status.

    A command with more to say gives its own `files`, `summary` and value to print `as_json`.
    """
    from mia_audit._results._base import summary_of
    from mia_audit.cli._json import to_json

    with working():
        summary = summary or summary_of(result)
        text = to_json(as_json or result) if out.as_json else str(summary)
    deliver(
        text,
        (save, lambda path: result.save(path)),
        (out.report, lambda path: write_report(path, summary, result.plot(), decisions, flags)),
        *files,
    )
    raise typer.Exit(STATUS.get(getattr(result, "verdict", ""), 0))
