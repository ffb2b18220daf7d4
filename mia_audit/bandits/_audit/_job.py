"""Audit a policy's claim from its actions alone."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._audit._conclude import conclude
from mia_audit._audit._job import play_audit
from mia_audit._audit._result import AuditResult
from mia_audit._audit._setup import Setup
from mia_audit._core import _checks
from mia_audit._core._claims import Claim, check_claim, check_relation
from mia_audit._game._play import check_rounds
from mia_audit._run._blocks import Phase
from mia_audit._run._runner import Folder, Runner
from mia_audit.bandits._audit._design import Design
from mia_audit.bandits._audit._mechanism import PolicyRuns
from mia_audit.bandits._audit._tables import Plan, Tables
from mia_audit.bandits._driver import (
    Factory,
    Maker,
    Traits,
    has_block_form,
    has_compiled_form,
)
from mia_audit.errors import InputError

_PRIVACY = {
    "table": "Table DP was tested: neighbouring reward tables differ in one user's row.",
    "view": "View DP was tested: the policy gets each step's reward whatever it plays, and "
    "neighbouring lists differ in one entry.",
    "interactive": "Interactive DP was tested, against a few adversaries who pick the arms pulled.",
    "joint": "Joint DP was tested: neighbours differ in one user's rewards and context, and the "
    "attacker sees every action but that user's.",
}
_DESIGN_PHASE = 2**30  # No phase of `audit` has this number, so none shares its random numbers.
_FEWEST_ROUNDS, _MOST_DESIGN_RUNS = 100, 1200
# The most pairs for which the search's first stage can spare each a fair trial.
_PAIRS_BY_ROUNDS = ((30_000, 16), (6_000, 8), (0, 4))


def audit_policy(
    make_policy: Factory,
    claim: Claim | None = None,
    *,
    n_arms: int | None = None,
    horizon: int = 1024,
    privacy: str = "table",
    features: ArrayLike | None = None,
    bounds: tuple[float, float] | None = None,
    rows: Sequence[int] | None = None,
    background: ArrayLike | None = None,
    rounds: int = 20_000,
    confidence: float = 0.95,
    seed: int | None = None,
    errors: str = "raise",
    stop_early: bool = False,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
    timeout: float | None = None,
) -> AuditResult:
    """Try to refute a bandit policy's privacy claim, seeing only the arms that it selects.

    The audit designs neighbouring reward tables, searches the canary's row and the background,
    and learns its score from features of the actions. A policy with `stopped` and
    ``recommend()`` also releases its stopping time and its recommendation.

    Parameters
    ----------
    make_policy : callable
        ``f(rng)`` or ``f()``; returns a new object with ``select()``, or ``select(features)``,
        and ``update(arm, reward)``.
    claim : DP, GDP or ZCDP, optional
        By default the policy's attribute `claim`.
    n_arms : int, optional
        By default the policy's attribute `n_arms`, or what `features` or `background` show.
    horizon : int
        The steps of each run. It must reach the decisions that depend on rewards.
    privacy : {"table", "view", "interactive", "joint"}
        What neighbours are, and what the attacker sees and does.
    features : array, optional
        For ``select(features)``: shape (n_arms, d), or (horizon, n_arms, d) for arms that
        change. By default the arms are orthonormal. They are public except under "joint".
    bounds : (low, high), optional
        The rewards that the claim covers. By default the policy's attribute `reward_bounds`,
        or (0, 1). Pass wider ones to test that it clips.
    rows : sequence of int, optional
        Steps to put the canary in, counted from 0, in place of those that the audit picks.
    background : array, optional
        Rewards of your own to search as well: one row per step, and one column per arm (or a
        single column).
    rounds : int
        The most runs of the policy, design and search included.
    confidence, seed, errors, stop_early, n_jobs, checkpoint, progress
        As in `mia_audit.audit`.
    timeout : float, optional
        Seconds for one run of the policy. A slower one ends the audit with an error.

    Examples
    --------
    >>> from mia_audit import DP, bandits
    >>> make_policy = lambda rng: bandits.AdaPUCB(n_arms=4, epsilon=3.0, rng=rng)
    >>> bandits.audit_policy(make_policy, DP(1.0), horizon=32, rounds=1000, seed=0).verdict
    'violated'
    """
    # Made absolute before any of the user's code can change directory.
    checkpoint = None if checkpoint is None else Path(checkpoint).absolute()
    samples: list[Any] = []
    maker = Maker(make_policy, features=features is not None, on_sample=samples.append)
    traits = maker.traits
    if claim is None and traits.claim is None:
        raise InputError(f"{traits.name} states no claim, so pass one, such as mia_audit.DP(1.0).")
    claim = check_claim(traits.claim if claim is None else claim)
    check_relation(claim, "replace")
    rounds = check_rounds(_checks.count("rounds", rounds, at_least=_FEWEST_ROUNDS))
    _checks.error_level(confidence)
    _checks.one_of("errors", errors, ("raise", "outcome"))
    tables = _tables(traits, privacy, horizon, n_arms, bounds, features, background)
    chosen_rows = _rows(rows, tables.horizon)
    mechanism = PolicyRuns(maker, tables.features, tables.privacy == "joint")
    most_pairs = next(pairs for least, pairs in _PAIRS_BY_ROUNDS if rounds >= least)
    if privacy == "interactive":  # Each adversary needs a place.
        most_pairs = max(most_pairs, 8)
    budget = min(max(rounds // 10, min(rounds // 3, 150)), _MOST_DESIGN_RUNS)
    task = Design(mechanism, tables, claim, chosen_rows, budget, most_pairs, errors)
    options = {"n_arms": tables.n_arms, "horizon": tables.horizon, "privacy": privacy}
    options |= {"bounds": tables.bounds, "rows": chosen_rows, "rounds": rounds, "errors": errors}
    # The design is stored too: a policy with its own randomness would not repeat it.
    with Runner(
        "design",
        1,
        seed=seed,
        n_jobs=1,
        checkpoint=None if checkpoint is None else Path(checkpoint, "design"),
        progress=False,
        timeout=timeout,
        plan={**options, "claim": repr(claim)},
        code={"policy": make_policy},
        data={"features": tables.features, "background": tables.given},
    ) as runner:
        (design,) = runner.payloads(Phase(_DESIGN_PHASE, task, 1, 1, rechecked=False))
    schedules = dict(zip(design["gaps"].tolist(), design["schedules"], strict=True))
    plans, spent = [Plan.of(cells) for cells in design["plans"]], int(design["spent"][0])
    setup = Setup(
        dataclasses.replace(mechanism, ending_only=plans[0].steps > 0),
        [tables.pair(plan, schedules.get(plan.gap)) for plan in plans],
        claim,
        score=None,
        rounds=rounds - spent,
        confidence=float(confidence),
        float_bits=False,
        errors=errors,
        stop_early=bool(stop_early),
        name_part=_feature_name,
    )
    folder = None if checkpoint is None else Path(checkpoint, "audit")
    played = play_audit(
        setup,
        seed=runner.seed,
        n_jobs=n_jobs,
        checkpoint=folder,
        progress=progress,
        timeout=timeout,
    )
    notes, doubts = [], []
    if design["binary"][0]:
        notes.append(
            "The policy raised on a reward between the bounds, so it was given only "
            "{:g} and {:g}.".format(*tables.bounds),
        )
    if not design["responsive"][0]:
        doubts.append(
            f"No reward changed any action within {tables.horizon:,} steps, so the policy's use of "
            "rewards was not tested and more rounds will not help. Raise horizon until it reaches "
            "the first decision that depends on them.",
        )
    elif played.found.scores.min() == played.found.scores.max():
        doubts.append(
            "Rewards do change the actions, but no table was found on which one row does. Give "
            "the search more rounds, or guide it with rows= and background=.",
        )
    return conclude(
        played,
        doubts=doubts,
        notes=notes,
        rounds=spent + played.choice.spent + len(played.found.scores),
        reused_rounds=spent * runner.reused_rounds + played.reused_rounds,
        assumptions=(*_assumptions(traits, tables, plans), *_shortcuts(samples[0])),
        options=options | {"stop_early": bool(stop_early)},
    )


def _feature_name(path: str) -> str:
    """A policy releases actions, so their features go by their own names."""
    return path.removeprefix("output['").removesuffix("']")


def _tables(
    traits: Traits, privacy: Any, horizon: Any, n_arms: Any, bounds: Any, features: Any, given: Any
) -> Tables:
    _checks.one_of("privacy", privacy, _PRIVACY)
    horizon = _checks.count("horizon", horizon, at_least=2)
    if features is not None:
        if not traits.takes_features:
            raise InputError(f"{traits.name}.select takes no features; drop `features`.")
        features = _checks.floats("features", features).copy()
        if features.ndim not in (2, 3) or (features.ndim == 3 and len(features) != horizon):
            raise InputError(
                f"features must have shape (n_arms, d) or ({horizon}, n_arms, d), one entry per "
                f"step of the horizon; got {features.shape}."
            )
    if given is not None:
        given = _checks.floats("background", given)
        given = given[:, None] if given.ndim == 1 else given
        if given.ndim != 2 or len(given) != horizon:
            raise InputError(
                f"background must have one row per step of the horizon, {horizon:,}; got shape "
                f"{given.shape}. Set horizon to match."
            )
    counts = {
        "n_arms": None if n_arms is None else _checks.count("n_arms", n_arms, at_least=2),
        f"{traits.name}.n_arms": traits.n_arms,
        "features": None if features is None else features.shape[-2],
        "background": None if given is None or given.shape[1] == 1 else given.shape[1],
    }
    stated = {source: count for source, count in counts.items() if count is not None}
    if not stated:
        raise InputError(f"Pass n_arms, since {traits.name} has no attribute of that name.")
    if len(set(stated.values())) > 1:
        sources = ", ".join(f"{count} by {source}" for source, count in stated.items())
        raise InputError(f"The number of arms is {sources}. Make them agree.")
    n_arms = _checks.count("n_arms", stated.popitem()[1], at_least=2)
    if bounds is None:
        bounds = (0.0, 1.0) if traits.reward_bounds is None else traits.reward_bounds
    low, high = _checks.interval("bounds", bounds)
    if low.ndim:
        raise InputError(f"bounds must be two numbers (low, high), got {bounds!r}.")
    if given is not None:
        if given.min() < low or given.max() > high:
            raise InputError(
                f"background runs from {given.min():g} to {given.max():g}, outside the bounds "
                f"({low:g}, {high:g}) that the claim covers. Rescale it, or pass wider bounds."
            )
        if privacy == "view" and (given != given[:, :1]).any():
            raise InputError("Under View DP all arms pay alike, so give one column of background.")
        given = np.array(np.broadcast_to(given, (horizon, n_arms)), order="C")
    if features is None and traits.takes_features:
        features = np.eye(n_arms)
    width = 1 if features is None else 1 + features.shape[-1]
    size = 600.0 * horizon * n_arms * width
    _checks.fits_in_memory(size, f"Searching tables of {horizon:,} rows", "Shorten the horizon.")
    return Tables(privacy, horizon, n_arms, (float(low), float(high)), features, given)


def _rows(rows: Any, horizon: int) -> tuple[int, ...] | None:
    if rows is None:
        return None
    if np.ndim(rows) != 1 or not len(rows):
        raise InputError(f"rows must be a list of steps, such as [0, 4]; got {rows!r}.")
    checked = tuple(_checks.count("Each of rows", row, at_least=0) for row in rows)
    if max(checked) >= horizon - 1:
        raise InputError(
            f"rows must lie from 0 to {horizon - 2:,}, so that an action follows the canary; got "
            f"{max(checked):,}. Pick earlier rows or a longer horizon."
        )
    return checked


def _assumptions(traits: Traits, tables: Tables, plans: list[Plan]) -> Iterator[str]:
    yield "The bound needs only that runs of the policy are independent of each other."
    yield _PRIVACY[tables.privacy]
    if traits.takes_features and tables.privacy != "joint":
        yield "The arms' features were taken to be public (privacy='joint' tests them)."
    rows = ", ".join(map(str, sorted({plan.row for plan in plans})))
    steps = max(plan.steps or tables.horizon for plan in plans)
    yield (
        f"{len(plans)} pair(s) of tables with {tables.n_arms} arms and {steps:,} steps were "
        f"searched, with the canary in row {rows}. No other tables or later steps were tested."
    )
    yield "Rewards outside [{:g}, {:g}] were not tested.".format(*tables.bounds)
    released = "the actions"
    if traits.stops:
        released += " up to the stop, the stopping time and the recommendation"
    yield f"The attack was learned from a fixed set of features of {released}."
    yield "Timing, memory use and other side channels were not tested."


def _shortcuts(policy: Any) -> Iterator[str]:
    if has_block_form(policy) or has_compiled_form(policy):
        form = "one sum of rewards per episode" if has_block_form(policy) else "a compiled loop"
        yield (
            f"{type(policy).__name__} is built in, so where possible it was played by a shortcut "
            f"({form}) that does not call update(). Audit a subclass to test that method too."
        )
