"""`mia-audit audit`."""

from pathlib import Path
from typing import Annotated

import typer

from mia_audit._core._files import writing
from mia_audit.cli import _options as options
from mia_audit.cli import _output as output
from mia_audit.cli._games import GameFlags
from mia_audit.cli._options import flag
from mia_audit.cli._reading import announce


@options.with_groups
def audit(
    mechanism: Annotated[
        str, typer.Argument(metavar="FILE.py:NAME", help="The function to audit.")
    ],
    *,
    neighbours: GameFlags,
    claimed: options.Claimed,
    auditing: options.Auditing,
    score: Annotated[
        str | None, flag("FILE.py:NAME", "A score to use; by default one is learned.")
    ] = None,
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
    inputs = [*neighbours.files, mechanism.rpartition(":")[0]]
    with output.working(out.report, save, witness, inputs=inputs):
        import mia_audit as mia
        from mia_audit.cli._user_code import load_callable

        claim = claimed.claim(neighbours.relation)
        datasets, decisions = neighbours.read(flags)
    announce(decisions, out.as_json)
    with output.working(scheduler=running.scheduler):
        game = neighbours.game(datasets)
        result = mia.audit(
            load_callable(mechanism),
            game,
            claim,
            score=None if score is None else load_callable(score),
            float_bits=float_bits,
            **vars(auditing),
            **running.keywords(),
        )

    def write_witness(path: Path) -> None:
        with writing(path, "the witness") as file:
            file.write(result.witness.code().encode())

    code = witness, write_witness
    output.finish(result, out, save, code, decisions=decisions, flags=flags.given())
