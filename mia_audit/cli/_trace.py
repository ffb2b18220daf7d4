"""`mia-audit trace`."""

from typing import Annotated

import typer

from mia_audit.cli import _options as options
from mia_audit.cli import _output as output
from mia_audit.cli._games import GameFlags
from mia_audit.cli._reading import announce


@options.with_groups
def trace(
    mechanism: Annotated[
        str, typer.Argument(metavar="FILE.py:NAME", help="The function to trace.")
    ],
    *,
    neighbours: GameFlags,
    claimed: options.Claimed,
    rounds: Annotated[int, typer.Option(help="The most calls of the function.")] = 400,
    errors: Annotated[
        str, typer.Option(help="raise, or outcome to trace exceptions as outputs.")
    ] = "raise",
    seed: options.Seed = None,
    out: options.Output,
    save: options.Save = None,
    flags: options.ReaderFlags,
) -> None:
    """Find the line of a many-step release that breaks its privacy claim.

    The function gets its data as in `audit`. A flag exits with status 1, and is no refutation.
    """
    with output.working(out.report, save, inputs=[*neighbours.files, mechanism.rpartition(":")[0]]):
        import mia_audit as mia
        from mia_audit.cli._user_code import load_callable

        claim = claimed.claim(neighbours.relation)
        datasets, decisions = neighbours.read(flags)
    announce(decisions, out.as_json)
    with output.working():
        function, game = load_callable(mechanism), neighbours.game(datasets)
        result = mia.trace(function, game, claim, rounds=rounds, errors=errors, seed=seed)
    # A pair's words may quote real records, so they are in no report or saved result.
    for number, pair in {one.pair_number: one.pair for one in result.findings}.items():
        output.tell(f"Pair {number}", pair and pair.label)
    output.finish(result, out, save, decisions=decisions, flags=flags.given())
