"""`mia-audit scores`."""

from typing import Annotated

import typer

from mia_audit.cli import _options as options
from mia_audit.cli import _output as output
from mia_audit.cli._options import flag
from mia_audit.cli._reading import announce, reading_from


@options.with_groups
def scores(
    table: options.TablePath,
    *,
    claimed: options.Claimed,
    one_run: Annotated[
        bool,
        typer.Option("--one-run", help="The rows are canaries of one run, not independent rounds."),
    ] = False,
    reverse: Annotated[
        bool, typer.Option("--reverse", help="A lower score means member, as with a loss.")
    ] = False,
    score_column: Annotated[
        str | None, flag("COLUMN", "Holds the scores; or IN,OUT for a column of each class.")
    ] = None,
    member_column: Annotated[
        str | None, flag("COLUMN", "Holds 1/0, 1/-1, true/false, yes/no, in/out or train/test.")
    ] = None,
    confidence: options.Confidence = 0.95,
    seed: Annotated[
        int | None, typer.Option(help="Coins that thin the rows; by default set by the scores.")
    ] = None,
    out: options.Output,
    flags: options.ReaderFlags,
) -> None:
    """Bound epsilon from your own attack's scores, and test a claim if one is given.

    The table has one row per round: a score, higher for members, and the membership.
    """
    with output.working(out.report, inputs=[table]):
        from mia_audit._audit._of_scores import judge
        from mia_audit._tables.read._score_files import read_scores

        claim = claimed.claim() if claimed.stated else None
        values, member, decisions = read_scores(
            table, reading_from(flags), score_column, member_column
        )
    announce(decisions, out.as_json)
    with output.working():
        values = -values if reverse else values
        found = judge(values, member, claim, claimed.delta, confidence, seed, one_run)
        summary = found.summary(table.name)
    given = flags.given() | {"one-run": one_run, "reverse": reverse}
    output.finish(found, out, decisions=decisions, flags=given, summary=summary)
