"""`mia-audit audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mia_audit.cli import _options as options
from mia_audit.cli import _output as output
from mia_audit.cli._options import flag
from mia_audit.cli._reading import announce, reading_from
from mia_audit.errors import InputError


@options.with_groups
def audit(
    mechanism: Annotated[
        str, typer.Argument(metavar="FILE.py:NAME", help="The function to audit.")
    ],
    *,
    pair: Annotated[
        tuple[str, str] | None, flag("A B", "Neighbouring datasets: two files, or two JSON values.")
    ] = None,
    data: Annotated[Path | None, flag("TABLE", "Search neighbours of this table.")] = None,
    bounds: Annotated[
        tuple[float, float] | None,
        flag("LOW HIGH", "With --data: the range that the mechanism assumes."),
    ] = None,
    relation: Annotated[str | None, typer.Option(help="replace, add-remove or custom.")] = None,
    claimed: options.Claimed,
    auditing: options.Auditing,
    score: Annotated[
        str | None, flag("FILE.py:NAME", "A score to use; by default one is learned.")
    ] = None,
    dataframe: Annotated[
        bool, typer.Option("--dataframe", help="Pass tables as DataFrames even when all numeric.")
    ] = False,
    float_bits: Annotated[
        bool, typer.Option("--float-bits", help="Attack low-order bits too.")
    ] = False,
    running: options.Running,
    out: options.Output,
    save: options.Save = None,
    flags: options.ReaderFlags,
) -> None:
    """Try to refute a function's privacy claim.

    A numeric table reaches the function as a NumPy array (one-dimensional for one column), and
    any other as a DataFrame.
    """
    inputs = [*(pair or ()), data, mechanism.rpartition(":")[0]]
    with output.working(out.report, save, inputs=inputs):
        import mia_audit as mia
        from mia_audit.cli._datasets import base_table, pair_of
        from mia_audit.cli._user_code import load_callable

        claim = claimed.claim(relation)
        if pair is not None and data is None and bounds is None:
            datasets, decisions = pair_of(pair, reading_from(flags), dataframe)
        elif pair is None and data is not None and relation is not None:
            base, decisions = base_table(data, reading_from(flags), dataframe)
        else:
            raise InputError(
                "Give either --pair A B, or --data TABLE --bounds LOW HIGH --relation R."
            )
    announce(decisions, out.as_json)
    with output.working(scheduler=running.scheduler):
        game: Any
        if pair is None and relation is not None:
            game = mia.neighbours.of_records(base, bounds=bounds, relation=relation)
        else:
            game = mia.Pair(*datasets, relation=relation)
        result = mia.audit(
            load_callable(mechanism),
            game,
            claim,
            score=None if score is None else load_callable(score),
            float_bits=float_bits,
            **vars(auditing),
            **running.keywords(),
        )
    output.finish(result, out, save, decisions=decisions, flags=flags.given())
