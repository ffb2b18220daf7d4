"""`mia-audit scores`."""

from __future__ import annotations

from typing import Annotated

import typer

from mia_audit.cli import _common as common
from mia_audit.cli._reading import Flags, TablePath, announce, reading_from, reads_tables


@reads_tables
def scores(
    table: TablePath,
    epsilon: common.Epsilon = None,
    delta: common.Delta = 0.0,
    mu: common.Mu = None,
    rho: common.Rho = None,
    one_run: Annotated[
        bool,
        typer.Option("--one-run", help="The rows are canaries of one run, not independent rounds."),
    ] = False,
    reverse: Annotated[
        bool, typer.Option("--reverse", help="A lower score means member, as with a loss.")
    ] = False,
    score_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Holds the scores.")
    ] = None,
    member_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Holds 1/0, true/false, yes/no or in/out.")
    ] = None,
    confidence: common.Confidence = 0.95,
    seed: Annotated[
        int | None, typer.Option(help="Coins that thin the rows; by default set by the scores.")
    ] = None,
    as_json: common.Json = False,
    report: common.Report = None,
    *,
    flags: Flags,
) -> None:
    """Bound epsilon from your own attack's scores, and test a claim if one is given.

    The table has one row per round: a score, higher for members, and the membership.
    """
    with common.working(report, inputs=[table]):
        from mia_audit.cli._findings import judge
        from mia_audit.files._json import to_json
        from mia_audit.files._score_files import scores_and_members
        from mia_audit.files._tables import read_table

        claimed = (epsilon, mu, rho) != (None, None, None)
        claim = common.claim_from(epsilon, delta, mu, rho) if claimed else None
        read = read_table(table, reading_from(flags))
        values, member, decision = scores_and_members(read, score_column, member_column)
        decisions = (*read.decisions, decision)
    announce(decisions, as_json)
    with common.working():
        found = judge(
            -values if reverse else values, member, claim, delta, confidence, seed, one_run
        )
        summary = found.summary(table.name)
        text = to_json(found) if as_json else summary
    common.show(text)
    if report is not None:
        with common.working():
            from mia_audit.report._plots import claim_figure

            figure = claim_figure(found.scores._sides(), claim, confidence, summary.headline)
            given = flags | {"one-run": one_run, "reverse": reverse}
            common.write_report(report, summary, figure, decisions, given)
    raise typer.Exit(common.STATUS.get(found.verdict or "", 0))
