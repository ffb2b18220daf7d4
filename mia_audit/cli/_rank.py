"""`mia-audit rank`."""

from pathlib import Path
from typing import Annotated

import typer

from mia_audit.cli import _options as options
from mia_audit.cli import _output as output
from mia_audit.cli._options import flag
from mia_audit.cli._reading import announce, grouped_table
from mia_audit.errors import InputError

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
    by: Annotated[
        options.Texts,
        flag("COLUMN", "Release each group's mean. A,B crosses columns; repeat it for margins."),
    ] = None,
    calibrate: Annotated[
        float | None, flag("ADVANTAGE", "Find the least noise that holds every row to this.")
    ] = None,
    csv: Annotated[Path | None, flag("FILE", "Write the ranking as CSV.")] = None,
    out: options.Output,
    ids: options.Ids = None,
    flags: options.ReaderFlags,
) -> None:
    """Rank a table's rows by how much its released means would expose them.

    Rows are named by their labels; their cells are never shown.
    """
    with output.working(csv, out.report, inputs=[table]):
        from mia_audit._core import _checks
        from mia_audit._core._progress import Progress
        from mia_audit._leakage import _calibration
        from mia_audit._leakage import _ranking_report as words
        from mia_audit._leakage._exposure import release_of
        from mia_audit._leakage._ranking import ranking_of
        from mia_audit._tables._export import check_csv_name, write_csv
        from mia_audit.cli._json import to_json

        check_csv_name(csv)
        top = None if top is None else _checks.count("--top", top)
        if calibrate is not None:
            _calibration.check_limit("--calibrate", calibrate)
            if noise:
                raise InputError("--calibrate chooses the noise, so leave --noise out.")
        encoded, groupings = grouped_table(table, ids, flags, by or [])
    announce(encoded.decisions, out.as_json)
    with output.working(), Progress("ranking", 1.0 + (calibrate is not None), None) as bar:
        release = release_of(encoded, n=n, subsample=subsample, releases=groupings or None)
        bar.advance(0.45)
        found = None if calibrate is None else _calibration.calibrate(release, calibrate, bar)
        gamma = noise if found is None else found.noise
        ranking = ranking_of(release, gamma, lambda share: bar.advance(0.55 * share))
    announce(ranking.attrs["decisions"][len(encoded.decisions) :], out.as_json)
    with output.working():
        if noise:
            ranking.attrs["noise"] = noise
        summary = words.ranking_summary(ranking, top or _SHOWN, table.name)
        printed = rows = words.labelled(ranking.iloc[:top])
        if found is not None:
            fields = words.calibration_fields(release, found, ranking)
            summary, printed = words.calibrated(summary, fields), fields | {"rows": rows}
        text = to_json(printed) if out.as_json else words.ranking_text(summary)
    given = flags.given() | {"id": ids, "by": by, "calibrate": calibrate}
    output.deliver(
        text,
        (csv, lambda path: write_csv(rows, path)),
        (
            out.report,
            lambda path: output.write_report(
                path, summary, words.ranking_plot(ranking, encoded.labels), flags=given
            ),
        ),
    )
