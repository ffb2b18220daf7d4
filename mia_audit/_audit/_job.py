"""Audit a mechanism's claim."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from mia_audit._audit._advice import trace_advice
from mia_audit._audit._choose import choose
from mia_audit._audit._conclude import Played, conclude
from mia_audit._audit._measure import measure_all
from mia_audit._audit._result import AuditResult
from mia_audit._audit._resume import stale_blocks_note
from mia_audit._audit._setup import Setup
from mia_audit._core import _checks
from mia_audit._core._claims import Claim, check_claim
from mia_audit._core._protocols import Mechanism, Score, check_callable, check_mechanism
from mia_audit._game._crafters import Game
from mia_audit._game._games import checked_games
from mia_audit._game._play import check_rounds, identity
from mia_audit._run._runner import Folder, Runner
from mia_audit.errors import InputError
from mia_audit.neighbours._search import Search


def audit(
    mechanism: Mechanism,
    game: Search | Game | Sequence[Game],
    claim: Claim,
    *,
    score: Score | None = None,
    rounds: int = 20_000,
    confidence: float = 0.95,
    seed: int | None = None,
    float_bits: bool = False,
    errors: str = "raise",
    stop_early: bool = False,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
    timeout: float | None = None,
) -> AuditResult:
    """Try to refute a privacy claim by playing the membership game against the real code.

    Parameters
    ----------
    mechanism : callable
        ``f(data)``, ``f(data, rng)`` or a `batched` ``f(data, rng, size)``.
    game : `neighbours.search`; or a Pair, a RandomDataset, a crafter, or a list of those
        A crafter is ``f(bit)`` or ``f(bit, rng)``, and returns the round's data.
    claim : DP, GDP or ZCDP
    score : callable, optional
        Maps an output to a number that is higher when the target is in. By default the attack
        is learned on pilot rounds that the bound never sees.
    rounds : int
        The most calls of the mechanism, search and learning included.
    confidence : float
        A true claim is called violated at most 1 - confidence of the time.
    seed : int, optional
        By default one is drawn, and recorded in the result.
    float_bits : bool
        Let the learned attack read low-order bits, which break most textbook float noise.
    errors : {"raise", "outcome"}
        Whether an exception in the mechanism ends the audit, or counts as its output.
    stop_early : bool
        Stop as soon as the claim is refuted. The bound stays valid, but is less tight.
    n_jobs : int, optional
        Worker processes, through joblib; -1 uses all cores. The result does not depend on it.
    checkpoint : path, optional
        A folder for finished blocks. The same call resumes from it.
    progress : bool, optional
        By default a bar appears on long work in a terminal.
    timeout : float, optional
        Seconds for one call. A slower one ends the audit with an error. The mechanism then runs
        in another process, as with `n_jobs`.

    Examples
    --------
    >>> import numpy as np
    >>> import mia_audit as mia
    >>> def private_mean(data, rng):  # wrong: the sensitivity is 2 / n
    ...     return np.clip(data, -1, 1).mean() + rng.laplace(scale=1 / len(data))
    >>> pair = mia.Pair([-1.0] + [0.0] * 99, [1.0] + [0.0] * 99)
    >>> print(mia.audit(private_mean, pair, mia.DP(1.0), seed=0))
    Violated: epsilon >= 1.9...
    """
    check_mechanism(mechanism)
    if score is not None:
        check_callable("score", score)
        if float_bits:
            raise InputError("float_bits is for the learned attack; drop it or drop `score`.")
    _checks.error_level(confidence)
    setup = Setup(
        mechanism,
        checked_games(game, check_claim(claim)),
        claim,
        score,
        check_rounds(rounds),
        float(confidence),
        bool(float_bits),
        _checks.one_of("errors", errors, ("raise", "outcome")),
        bool(stop_early),
        search=game if isinstance(game, Search) else None,
    )
    running = {"n_jobs": n_jobs, "checkpoint": checkpoint, "progress": progress, "timeout": timeout}
    played = play_audit(setup, seed=seed, **running)
    result = conclude(played)
    return dataclasses.replace(result, advice=trace_advice(result, played.choice))


def play_audit(setup: Setup, **run_options: Any) -> Played:
    held = identity(setup.mechanism, setup.games, setup.score)
    if (search := setup.search) is not None:
        held["data"] = {"game": search.arguments}
    with Runner(
        "audit",
        setup.rounds,
        plan={**setup.options, "claim": repr(setup.claim), "confidence": setup.confidence},
        **held,
        **run_options,
    ) as runner:
        choices, phases = choose(setup, runner)
        (choice, found), *further = measure_all(setup, choices, runner, phases)
        notes = *choice.notes, *stale_blocks_note(run_options.get("checkpoint"), phases)
        choice = dataclasses.replace(choice, notes=notes)
        return Played(setup, choice, found, runner.seed, runner.reused_rounds, tuple(further))
