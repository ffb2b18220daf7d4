"""`mia-audit audit`."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from mia_audit.cli import _common as common
from mia_audit.errors import InputError


def _tables(paths: list[Path], as_frames: bool) -> list[Any]:
    """Read files into one common type, so that the type cannot tell two datasets apart."""
    import pandas as pd

    frames = [pd.read_csv(path) for path in paths]
    if as_frames or any(dtype.kind not in "biuf" for frame in frames for dtype in frame.dtypes):
        return frames
    arrays = [frame.to_numpy(dtype=float) for frame in frames]
    return [array[:, 0] if array.shape[1] == 1 else array for array in arrays]


def _pair_of(arguments: tuple[str, str], as_frames: bool) -> list[Any]:
    import numpy as np

    if all(os.path.isfile(a) and not a.lower().endswith(".json") for a in arguments):
        return _tables([Path(argument) for argument in arguments], as_frames)
    values = []
    for argument in arguments:
        try:
            values.append(
                json.loads(Path(argument).read_bytes() if os.path.isfile(argument) else argument)
            )
        except ValueError:
            raise InputError(
                f"--pair takes two table files or two JSON values such as '[0, 1]'; {argument!r} "
                "is not JSON, and the two are not both files."
            ) from None
    try:
        if all(isinstance(v, list) and np.array(v).dtype.kind in "iuf" for v in values):
            return [np.array(value, dtype=float) for value in values]
    except ValueError:  # Ragged lists stay lists.
        pass
    return values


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
) -> None:
    """Try to refute a function's privacy claim.

    A numeric table reaches the function as a NumPy array (one-dimensional for one column), and
    any other as a DataFrame.
    """
    with common.working(report, save, scheduler=scheduler):
        import mia_audit as mia
        from mia_audit.cli._user_code import load_callable

        claim = common.claim_from(epsilon, delta, mu, rho, relation)
        game: Any
        if pair is not None and data is None and bounds is None:
            game = mia.Pair(*_pair_of(pair, dataframe), relation=relation)
        elif pair is None and data is not None and relation is not None:
            (base,) = _tables([data], dataframe)
            game = mia.neighbours.of_records(base, bounds=bounds, relation=relation)
        else:
            raise InputError(
                "Give either --pair A B, or --data TABLE --bounds LOW HIGH --relation R."
            )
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
    common.finish(result, as_json, report, save)
