"""Measure regret and stopping times over independent runs."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._core._claims import DP, Claim, pure_epsilon
from mia_audit._core._payload import Payload
from mia_audit._run._runner import Folder
from mia_audit.bandits import theory
from mia_audit.bandits._driver import NO_ANSWER, Factory, Maker, Traits
from mia_audit.bandits._environments import (
    BernoulliArms,
    ContextualArms,
    Environment,
    FixedMeans,
    GaussianArms,
    RewardTable,
    check_environment,
)
from mia_audit.bandits._studies._intervals import mean_of, median_of, share_of
from mia_audit.bandits._studies._result import BestArm, PrivacyCost, Regret
from mia_audit.bandits._studies._runs import Runs, play_runs
from mia_audit.errors import AuditWarning, InputError

_LONGEST_RUN = 10**15  # Counts and sums of rewards stay exact in floating point.
_DEFAULT_CAP = 10**7


def _steps(name: str, value: Any) -> int:
    if (steps := _checks.count(name, value)) > _LONGEST_RUN:
        raise InputError(f"{name} must be at most {_LONGEST_RUN:.0e}, got {steps:.3g}.")
    return steps


def _pure(claim: Claim | None) -> DP | None:
    """The claim if the lower bounds know it. The non-private bound holds under any other."""
    return DP(epsilon) if (epsilon := pure_epsilon(claim)) else None


def _family(environment: Environment) -> tuple[np.ndarray, str, float] | None:
    """Means, family and the unit of reward, where a problem-dependent bound is known."""
    if isinstance(environment, BernoulliArms):
        return environment.means, "bernoulli", 1.0
    if isinstance(environment, GaussianArms):
        return environment.means / environment.sigma, "gaussian", environment.sigma
    return None


def _lower_bound(environment: Environment, claim: Claim | None, horizon: int) -> float | None:
    if (known := _family(environment)) is None:
        return None
    means, family, unit = known
    return unit * theory.regret_lower_bound(means, _pure(claim), horizon=horizon, family=family)


def _notes(traits: Traits, environment: Environment) -> Iterator[str]:
    if traits.reward_bounds is not None:
        low, high = map(float, _checks.interval("reward_bounds", traits.reward_bounds))
        if environment._range[0] < low or environment._range[1] > high:
            yield (
                f"{traits.name} takes rewards in [{low:g}, {high:g}], and these go beyond that. "
                "Arms are judged by their unclipped rewards."
            )
    if isinstance(environment, ContextualArms) and not traits.takes_features:
        yield f"{traits.name}.select takes no features, so it did not see the contexts."


def _described(
    traits: Traits, environment: Environment, runs: int, confidence: float, seed: int, notes: Any
) -> dict[str, Any]:
    """The fields that every result of runs has."""
    fields = {"policy": traits.name, "environment": str(environment), "notes": tuple(notes)}
    return fields | {"runs": runs, "confidence": float(confidence), "seed": seed}


def regret(
    make_policy: Factory,
    environment: Environment,
    *,
    horizon: int,
    runs: int = 100,
    confidence: float = 0.95,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
) -> Regret:
    """Measure a policy's regret: the sum, over its pulls, of the gap to the best arm's mean.

    The built-in episodic and phased policies are paid one sum of rewards per episode, so on
    Bernoulli and linear arms their time hardly grows with the horizon. Memory never does.

    Parameters
    ----------
    make_policy : callable
        ``f(rng)`` or ``f()``; returns a new object with ``select()``, or ``select(features)``,
        and ``update(arm, reward)``.
    environment : BernoulliArms, GaussianArms, LinearArms, ContextualArms or RewardTable
    horizon, runs : int
        The steps in each run, and the number of independent runs.
    confidence : float
        Of the intervals around the mean.
    seed, n_jobs, checkpoint, progress
        As in `mia_audit.audit`.

    Examples
    --------
    >>> from mia_audit import bandits
    >>> arms = bandits.BernoulliArms([0.75, 0.625, 0.5, 0.375, 0.25])
    >>> make_policy = lambda rng: bandits.AdaPUCB(n_arms=5, epsilon=1.0, rng=rng)
    >>> result = bandits.regret(make_policy, arms, horizon=10**7, seed=0)
    >>> 2000 < result.mean < 2400
    True
    """
    horizon, runs = _steps("horizon", horizon), _checks.count("runs", runs)
    alpha = _checks.error_level(confidence)
    environment = check_environment(environment)._first("horizon", horizon)
    maker = Maker(make_policy, features=environment._has_features)
    grid = np.r_[np.geomspace(1, horizon, 80), np.linspace(1, horizon, 21)]
    marks = np.unique(np.r_[grid.round().astype(np.int64).clip(1, horizon), horizon])
    notes = tuple(_notes(traits := maker.traits, environment))
    options = {"seed": seed, "n_jobs": n_jobs, "checkpoint": checkpoint, "progress": progress}
    task = Runs(maker, environment, tuple(marks.tolist()))
    (played,), seed = play_runs("regret", [task], runs, {}, **options)
    curve = [mean_of(column, alpha) for column in played["regret"].T]
    return Regret(
        mean=curve[-1],
        regrets=played["regret"][:, -1].copy(),
        pulls=played["pulls"].mean(axis=0),
        lower_bound=_lower_bound(environment, maker.traits.claim, horizon),
        claim=maker.traits.claim,
        horizon=horizon,
        **_described(traits, environment, runs, confidence, seed, notes),
        _table=np.column_stack([marks, [(m, m.low, m.high) for m in curve]]),
    )


def privacy_cost(
    make_policy: Factory,
    environment: Environment,
    epsilons: ArrayLike,
    *,
    horizon: int,
    runs: int = 100,
    confidence: float = 0.95,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
) -> PrivacyCost:
    """Measure regret at several privacy levels.

    Parameters
    ----------
    make_policy : callable
        ``f(epsilon, rng)``.
    epsilons : sequence of float
        Values of epsilon; or of rho, for a policy whose `claim` is zCDP.
    environment, horizon, runs, confidence, seed, n_jobs, checkpoint, progress
        As in `regret`. `runs` is per value.

    Examples
    --------
    >>> from mia_audit import bandits
    >>> make_policy = lambda epsilon, rng: bandits.AdaPUCB(2, epsilon, rng=rng)
    >>> arms = bandits.BernoulliArms([0.75, 0.5])
    >>> cost = bandits.privacy_cost(make_policy, arms, [0.1, 10], horizon=10**6, runs=20, seed=0)
    >>> cost.table["regret"].is_monotonic_decreasing
    True
    """
    horizon, runs = _steps("horizon", horizon), _checks.count("runs", runs)
    alpha = _checks.error_level(confidence)
    environment = check_environment(environment)._first("horizon", horizon)
    levels = np.unique(_checks.floats("epsilons", epsilons, ndim=1)).tolist()
    _checks.number("Each of epsilons", levels[0], above=0)
    makers = [Maker(make_policy, e, features=environment._has_features) for e in levels]
    traits = makers[0].traits
    notes = list(_notes(traits, environment))
    for level, maker in zip(levels, makers, strict=True):
        if (claim := maker.traits.claim) is not None and not math.isclose(claim.value, level):
            notes.append(f"make_policy({level:g}, rng) built a policy that claims {claim}.")
            break
    options = {"seed": seed, "n_jobs": n_jobs, "checkpoint": checkpoint, "progress": progress}
    tasks = [Runs(maker, environment, (horizon,)) for maker in makers]
    played, seed = play_runs("privacy cost", tasks, runs, {"epsilons": levels}, **options)
    means = [mean_of(part["regret"][:, 0], alpha) for part in played]
    # A policy that states no claim is taken at the caller's word: pure DP at each epsilon.
    pure, known = traits.claim is None or _pure(traits.claim) is not None, _family(environment)
    grid = np.union1d(np.geomspace(levels[0], levels[-1], 100), levels)
    bounds = [_lower_bound(environment, DP(e) if pure else None, horizon) for e in grid]
    return PrivacyCost(
        boundary=theory.regime_boundary(known[0], family=known[1]) if pure and known else None,
        parameter="epsilon" if traits.claim is None else traits.claim.parameter,
        horizon=horizon,
        **_described(traits, environment, runs, confidence, seed, notes),
        _table=np.column_stack([levels, [(m, m.low, m.high) for m in means]]),
        _bounds=np.column_stack([grid, np.array(bounds, dtype=float)]),
    )


def best_arm(
    make_policy: Factory,
    environment: Environment,
    *,
    runs: int = 100,
    max_steps: int | None = None,
    confidence: float = 0.95,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
) -> BestArm:
    """Measure how long a policy takes to name the best arm, and how often it is wrong.

    Parameters
    ----------
    make_policy : callable
        As in `regret`. The policy also has `stopped`, which turns true when it is done, and
        ``recommend()``, which then returns an arm.
    max_steps : int, optional
        Runs are cut off here, and the result says how many were. By default ten million steps,
        or the rows of a `RewardTable`.
    environment, runs, confidence, seed, n_jobs, checkpoint, progress
        As in `regret`. There must be one best arm.

    Examples
    --------
    >>> from mia_audit import bandits
    >>> make_policy = lambda rng: bandits.DPSE(n_arms=2, epsilon=1.0, delta=0.01, rng=rng)
    >>> result = bandits.best_arm(make_policy, bandits.BernoulliArms([0.9, 0.5]), seed=0)
    >>> float(result.median), float(result.error_rate)
    (1890.0, 0.0)
    """
    runs, alpha = _checks.count("runs", runs), _checks.error_level(confidence)
    if max_steps is None:
        recorded = environment.rewards if isinstance(environment, RewardTable) else None
        max_steps = _DEFAULT_CAP if recorded is None else len(recorded)
    max_steps = _steps("max_steps", max_steps)
    environment = check_environment(environment)._first("max_steps", max_steps)
    maker = Maker(make_policy, features=environment._has_features)
    traits = maker.traits
    if not isinstance(environment, FixedMeans):
        raise InputError("Contextual arms have no one best arm. Measure their regret instead.")
    best = theory.only_best(environment.means)
    if not traits.stops:
        raise InputError(
            f"{traits.name} never stops: a best-arm policy has the attribute `stopped` and the "
            "method recommend(). Add them, or measure this policy with bandits.regret."
        )
    notes = list(_notes(traits, environment))
    options = {"seed": seed, "n_jobs": n_jobs, "checkpoint": checkpoint, "progress": progress}
    task = Runs(maker, environment, (max_steps,), stop=True)
    unwarned = [f"{traits.name} had not stopped after max_steps={max_steps:,}."]

    def warn(block: Payload) -> None:
        """At once, since every further run of such a policy takes as long."""
        if unwarned and (block["answer"] == NO_ANSWER).any():
            message = f"{unwarned.pop()} Such runs are cut off there."
            warnings.warn(message, AuditWarning, stacklevel=5)

    (played,), seed = play_runs("best arm", [task], runs, {}, on_block=warn, **options)
    times, answers = played["pulls"].sum(axis=1), played["answer"]
    stopped = answers != NO_ANSWER
    if not stopped.all():
        notes.append(
            f"{np.sum(~stopped):,} of {runs:,} runs had not stopped at the cap of {max_steps:,} "
            "steps. They count as that long, so the times are too low, and they may yet name a "
            "wrong arm, which the error rate's interval allows for. Raise max_steps."
        )
    bound = None
    if isinstance(environment, BernoulliArms) and traits.delta is not None:
        claim = _pure(traits.claim)
        bound = theory.sample_lower_bound(environment.means, claim, delta=traits.delta)
    wrong = int(np.sum(stopped & (answers != best)))
    return BestArm(
        mean=mean_of(times, alpha, capped=not stopped.all()),
        median=median_of(times, alpha, cap=math.inf if stopped.all() else max_steps),
        error_rate=share_of(wrong, int(np.sum(~stopped)), runs, alpha),
        stopping_times=times,
        recommendations=answers,
        stopped=stopped,
        best=best,
        pulls=played["pulls"].mean(axis=0),
        lower_bound=bound,
        claim=traits.claim,
        max_steps=max_steps,
        **_described(traits, environment, runs, confidence, seed, notes),
    )
