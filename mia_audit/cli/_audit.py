"""`mia-audit audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mia_audit._core._files import writing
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
    search: Annotated[
        bool, typer.Option("--search", help="With --data: adapt the pairs to the outputs.")
    ] = False,
    user: Annotated[
        str | None, flag("COLUMN", "Whose each row is; neighbours then differ in one person.")
    ] = None,
    column_bounds: Annotated[
        list[str] | None,
        flag("COLUMN=LOW:HIGH", "With --search: one column's range, or =key. May be repeated."),
    ] = None,
    inside: Annotated[
        bool, typer.Option("--inside", help="With --data: try only records within the bounds.")
    ] = False,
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
    witness: Annotated[
        Path | None, flag("FILE.py", "Write code that rebuilds the witness's pair, data included.")
    ] = None,
    flags: options.ReaderFlags,
) -> None:
    """Try to refute a function's privacy claim.

    A numeric table reaches the function as a NumPy array (one-dimensional for one column), and
    any other, or one with --user or --column-bounds, as a DataFrame.
    """
    inputs = [*(pair or ()), data, mechanism.rpartition(":")[0]]
    with output.working(out.report, save, witness, inputs=inputs):
        import mia_audit as mia
        from mia_audit.cli._datasets import base_table, bounds_by_column, pair_of
        from mia_audit.cli._user_code import load_callable

        claim, reading = claimed.claim(relation), reading_from(flags)
        as_frame = dataframe or user is not None or bool(column_bounds)
        if pair is not None and data is None and not (bounds or search or column_bounds or inside):
            datasets, decisions = pair_of(pair, reading, as_frame)
        elif pair is None and data is not None and relation is not None:
            if not search and (user is not None or column_bounds):
                raise InputError("With --data, --user and --column-bounds need --search.")
            base, decisions = base_table(data, reading, as_frame)
        else:
            raise InputError(
                "Give either --data TABLE --search --relation R, with --bounds LOW HIGH for its "
                "numbers, or --pair A B."
            )
    announce(decisions, out.as_json)
    with output.working(scheduler=running.scheduler):
        game: Any
        if pair is not None or relation is None:
            game = mia.Pair(*datasets, relation=relation, user=user)
        elif search:
            ranges = bounds_by_column(base, bounds, column_bounds or [], user)
            game = mia.neighbours.search(
                base, relation=relation, bounds=ranges, user=user, outside=not inside
            )
        else:
            pairs = mia.neighbours.of_records(base, bounds=bounds, relation=relation)
            game = [one for one in pairs if one.in_range or not inside]
        result = mia.audit(
            load_callable(mechanism),
            game,
            claim,
            score=None if score is None else load_callable(score),
            float_bits=float_bits,
            **vars(auditing),
            **running.keywords(),
        )
        if witness is not None:
            with writing(witness, "the witness") as file:
                file.write(result.witness.code().encode())
    output.finish(result, out, save, decisions=decisions, flags=flags.given())
