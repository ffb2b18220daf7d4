"""`mia-audit rank`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from mia_audit.cli import _common as common
from mia_audit.cli._reading import Flags, Ids, TablePath, announce, encoded_table, reads_tables

_SHOWN = 10


@reads_tables
def rank(
    table: TablePath,
    n: Annotated[
        int | None, typer.Option("--n", help="Records in the released mean; by default all rows.")
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(
            metavar="K", help=f"Rows to give; by default {_SHOWN}, and all in JSON or CSV."
        ),
    ] = None,
    noise: common.Noise = 0.0,
    subsample: common.Subsample = 1.0,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the ranking as CSV.")
    ] = None,
    as_json: common.Json = False,
    report: common.Report = None,
    ids: Ids = None,
    *,
    flags: Flags,
) -> None:
    """Rank a table's rows by how much its released mean would expose them.

    Rows are named by their labels; their cells are never shown.
    """
    with common.working(csv, report, inputs=[table]):
        from mia_audit import _checks
        from mia_audit._canaries import rank_canaries
        from mia_audit.files._export import write_csv
        from mia_audit.files._json import to_json
        from mia_audit.report import _ranking

        top = None if top is None else _checks.count("--top", top)
        encoded = encoded_table(table, ids, flags)
    announce(encoded.decisions, as_json)
    with common.working():
        ranking = rank_canaries(encoded, n=n, noise=noise, subsample=subsample)
        if noise:
            ranking.attrs["noise"] = noise
        summary = _ranking.ranking_summary(ranking, top or _SHOWN, table.name)
        rows = _ranking.labelled(ranking.iloc[:top])
        text = to_json(rows) if as_json else _ranking.ranking_text(summary)
    common.show(text)
    with common.working():
        if csv is not None:
            write_csv(rows, csv)
        if report is not None:
            from mia_audit.report._plots import ranking_figure

            common.write_report(report, summary, ranking_figure(ranking), flags=flags | {"id": ids})
