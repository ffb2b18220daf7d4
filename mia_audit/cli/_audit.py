"""`mia-audit audit`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from mia_audit.cli import _common as common
from mia_audit.cli._reading import Flags, announce, reading_from, reads_tables
from mia_audit.errors import InputError


@reads_tables
def audit(
    mechanism: Annotated[
        str, typer.Argument(metavar="FILE.py:NAME", help="The function to audit.")
    ],
    pair: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="Neighbouring datasets: two files, or two JSON values."),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Search neighbours of this table.")
    ] = None,
    bounds: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="With --data: the range that the mechanism assumes."),
    ] = None,
    relation: Annotated[str | None, typer.Option(help="replace, add-remove or custom.")] = None,
    epsilon: common.Epsilon = None,
    delta: common.Delta = 0.0,
    mu: common.Mu = None,
    rho: common.Rho = None,
    rounds: common.Rounds = 20_000,
    confidence: common.Confidence = 0.95,
    score: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:NAME", help="A score to use; by default one is learned."),
    ] = None,
    dataframe: Annotated[
        bool, typer.Option("--dataframe", help="Pass tables as DataFrames even when all numeric.")
    ] = False,
    float_bits: Annotated[
        bool, typer.Option("--float-bits", help="Attack low-order bits too.")
    ] = False,
    errors: Annotated[
        str, typer.Option(help="raise, or outcome to audit exceptions as outputs.")
    ] = "raise",
    stop_early: Annotated[
        bool, typer.Option("--stop-early", help="Stop once the claim is refuted.")
    ] = False,
    seed: common.Seed = None,
    n_jobs: common.Jobs = None,
    checkpoint: common.Checkpoint = None,
    scheduler: common.Scheduler = None,
    as_json: common.Json = False,
    report: common.Report = None,
    save: common.Save = None,
    *,
    flags: Flags,
) -> None:
    """Try to refute a function's privacy claim.

    A numeric table reaches the function as a NumPy array (one-dimensional for one column), and
    any other as a DataFrame.
    """
    inputs = [*(pair or ()), data, mechanism.rpartition(":")[0]]
    with common.working(report, save, inputs=inputs):
        import mia_audit as mia
        from mia_audit.cli._datasets import base_table, pair_of
        from mia_audit.cli._user_code import load_callable

        claim = common.claim_from(epsilon, delta, mu, rho, relation)
        if pair is not None and data is None and bounds is None:
            datasets, decisions = pair_of(pair, reading_from(flags), dataframe)
        elif pair is None and data is not None and relation is not None:
            base, decisions = base_table(data, reading_from(flags), dataframe)
        else:
            raise InputError(
                "Give either --pair A B, or --data TABLE --bounds LOW HIGH --relation R."
            )
    announce(decisions, as_json)
    with common.working(scheduler=scheduler):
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
            rounds=rounds,
            confidence=confidence,
            seed=seed,
            float_bits=float_bits,
            errors=errors,
            stop_early=stop_early,
            n_jobs=n_jobs,
            checkpoint=checkpoint,
        )
    common.finish(result, as_json, report, save, decisions=decisions, flags=flags)
