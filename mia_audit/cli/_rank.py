"""`mia-audit rank`."""

from pathlib import Path
from typing import Annotated

import typer

from mia_audit.cli import _options as options
from mia_audit.cli import _output as output
from mia_audit.cli._options import flag
from mia_audit.cli._reading import announce, encoded_table

_SHOWN = 10


@options.with_groups
def rank(
    table: options.TablePath,
    *,
    n: Annotated[
        int | None, typer.Option("--n", help="Records in the released mean; by default all rows.")
    ] = None,
    top: Annotated[
        int | None, flag("K", f"Rows to give; by default {_SHOWN}, and all in JSON or CSV.")
    ] = None,
    noise: options.Noise = 0.0,
    subsample: options.Subsample = 1.0,
    csv: Annotated[Path | None, flag("FILE", "Write the ranking as CSV.")] = None,
    out: options.Output,
    ids: options.Ids = None,
    flags: options.ReaderFlags,
) -> None:
    """Rank a table's rows by how much its released mean would expose them.

    Rows are named by their labels; their cells are never shown.
    """
    with output.working(csv, out.report, inputs=[table]):
        from mia_audit._core import _checks
        from mia_audit._leakage import _ranking_report as words
        from mia_audit._leakage._ranking import rank_canaries
        from mia_audit._tables._export import write_csv
        from mia_audit.cli._json import to_json

        top = None if top is None else _checks.count("--top", top)
        encoded = encoded_table(table, ids, flags)
    announce(encoded.decisions, out.as_json)
    with output.working():
        ranking = rank_canaries(encoded, n=n, noise=noise, subsample=subsample)
        if noise:
            ranking.attrs["noise"] = noise
        summary = words.ranking_summary(ranking, top or _SHOWN, table.name)
        rows = words.labelled(ranking.iloc[:top])
        text = to_json(rows) if out.as_json else words.ranking_text(summary)
    output.show(text)
    with output.working():
        if csv is not None:
            write_csv(rows, csv)
        if out.report is not None:
            given = flags.given() | {"id": ids}
            output.write_report(out.report, summary, words.ranking_plot(ranking), flags=given)
