"""`mia-audit leakage`."""

from __future__ import annotations

import dataclasses
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mia_audit.cli import _options as options
from mia_audit.cli import _output as output
from mia_audit.cli._options import flag
from mia_audit.cli._reading import announce, encoded_table
from mia_audit.cli._user_code import load_callable
from mia_audit.errors import AuditWarning, InputError

if TYPE_CHECKING:
    from mia_audit._tables.encode import Encoded

_FEWEST_ROWS = 4


def _find_row(encoded: Encoded, wanted: str) -> int:
    from mia_audit._tables.encode._words import cell_text, listing

    labels = [cell_text(label) for label in encoded.labels]
    found = [row for row, label in enumerate(labels) if label == wanted]
    if not found and re.fullmatch("#[0-9]{1,18}", wanted) and int(wanted[1:]) < len(labels):
        return int(wanted[1:])
    if len(found) > 1:
        raise InputError(
            f"Several rows are labelled {wanted!r}. Give one by its position, in quotes: "
            f"{listing(f'#{row}' for row in found)}."
        )
    if not found:
        raise InputError(
            f"No row is labelled {wanted!r}. Give a label as `mia-audit rank` prints it "
            f"({listing(labels[:3])}, ...), or a position from '#0' to '#{len(labels) - 1}'."
        )
    return found[0]


def _most_exposed(
    encoded: Encoded, n: int, noise: float, subsample: float
) -> tuple[int, list[str]]:
    """The most exposed row that has a curve to draw, and a note on those that are worse off."""
    from mia_audit._leakage._ranking import rank_canaries
    from mia_audit._tables.encode._words import cell_text, listing

    ranking = rank_canaries(encoded.reference, n=n, noise=noise, subsample=subsample)
    perfect = ranking.index[ranking["perfectly_exposed"]]
    if len(perfect) in (0, len(ranking)):
        return int(ranking["advantage"].idxmax()), []
    note = (
        f"{len(perfect):,} row(s) are worse off than this one: each alone differs in some column, "
        f"so it is perfectly exposed ({listing(map(cell_text, encoded.labels[perfect]))})."
    )
    return int(ranking["advantage"].drop(perfect).idxmax()), [note]


@options.with_groups
def leakage(
    table: options.TablePath,
    *,
    n: Annotated[int, typer.Option("--n", help="Records in the released mean.")],
    target: Annotated[
        str | None,
        flag("ROW", "A row's label, or '#K' for a position; by default the most exposed."),
    ] = None,
    noise: options.Noise = 0.0,
    subsample: options.Subsample = 1.0,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Vary n, noise, sampling rate and target in turn.")
    ] = False,
    mechanism: Annotated[
        options.Text, flag("FILE.py:NAME", "Your own release, played in place of the mean.")
    ] = None,
    rounds: Annotated[int, typer.Option(help="Rounds to play, for each setting.")] = 10_000,
    seed: options.Seed = None,
    n_jobs: options.Jobs = None,
    checkpoint: Annotated[
        Path | None, flag("DIR", "Keep finished blocks here, and resume.")
    ] = None,
    out: options.Output,
    save: options.Save = None,
    ids: options.Ids = None,
    flags: options.ReaderFlags,
) -> None:
    """Measure how much a released mean leaks about one row, beside the prediction.

    The other records are drawn from the rest of the table.
    """
    with output.working(
        out.report, save, inputs=[table, mechanism and mechanism.rpartition(":")[0]]
    ):
        import numpy as np

        import mia_audit as mia
        from mia_audit._core import _checks
        from mia_audit._results._base import summary_of
        from mia_audit.cli._json import plain_form

        release = None if mechanism is None else load_callable(mechanism)
        encoded = encoded_table(table, ids, flags)
    announce(encoded.decisions, out.as_json)
    with output.working():
        rows = encoded.reference
        if len(rows) < _FEWEST_ROWS:
            raise InputError(f"{table} has {len(rows)} rows; a target and 3 others are needed.")
        if target is None:
            row, notes = _most_exposed(encoded, n, noise, subsample)
        else:
            row, notes = _find_row(encoded, target), []
        _checks.fits_in_memory(2 * rows.nbytes, "The population", "Use a sample of the rows.")
        job: Any = mia.leakage_sweep if sweep else mia.leakage_curves
        with warnings.catch_warnings(action="ignore", category=AuditWarning):  # Kept as notes.
            curves = job(
                np.delete(rows, row, axis=0),
                rows[row],
                n=n,
                noise=noise,
                subsample=subsample,
                mechanism=release,
                rounds=rounds,
                seed=seed,
                n_jobs=n_jobs,
                checkpoint=checkpoint,
            )
        curves = dataclasses.replace(curves, notes=(*notes, *curves.notes))
        label, summary = encoded.labels[row], summary_of(curves)
        why = "" if target is not None else f", the most exposed{' of the rest' if notes else ''}"
        facts = {
            "Target": f"row {label}{why}",
            "Population": f"the other {len(rows) - 1:,} rows of {table.name}",
        }
        summary = dataclasses.replace(summary, facts=facts | summary.facts)
        fields = {"row": label, **plain_form(curves)}
    given = flags.given() | {"id": ids, "target": target, "mechanism": mechanism}
    output.finish(
        curves, out, save, decisions=encoded.decisions, flags=given, summary=summary, as_json=fields
    )
