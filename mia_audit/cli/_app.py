"""The list of commands."""

from typing import Annotated

import typer

from mia_audit._core._version import __version__
from mia_audit.cli import _audit, _bandit, _demo, _leakage, _model, _rank, _scores, _trace
from mia_audit.cli._supervisor import supervise

app = typer.Typer(
    help="Test privacy claims by playing membership inference games.",
    epilog="Exit status: 0 done or not refuted, 1 violated or flagged, 2 error, 3 inconclusive.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(_demo.demo)
app.command()(_audit.audit)
app.command()(_trace.trace)
app.command()(_scores.scores)
app.command()(_rank.rank)
app.command()(_leakage.leakage)
app.command()(_model.model)
app.add_typer(_bandit.app, name="bandit")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"mia-audit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", is_eager=True, callback=_print_version
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    supervise(lambda: app(prog_name="mia-audit"))
