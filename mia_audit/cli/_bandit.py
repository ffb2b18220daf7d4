"""`mia-audit bandit`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from mia_audit.cli import _common as common
from mia_audit.cli import _reading as reading
from mia_audit.errors import InputError

app = typer.Typer(
    help="Measure and audit bandit policies.", no_args_is_help=True, rich_markup_mode=None
)

# Each built-in policy's class, and the option that sets its privacy.
_POLICIES = {
    "ucb": ("UCB", None),
    "kl-ucb": ("KLUCB", None),
    "thompson": ("Thompson", None),
    "ttucb": ("TTUCB", None),
    "adap-ucb": ("AdaPUCB", "epsilon"),
    "adap-klucb": ("AdaPKLUCB", "epsilon"),
    "dp-klucb": ("DPKLUCB", "epsilon"),
    "dp-se": ("DPSE", "epsilon"),
    "adap-tt": ("AdaPTT", "epsilon"),
    "adac-ucb": ("AdaCUCB", "rho"),
    "adac-gope": ("AdaCGOPE", "rho"),
    "adac-oful": ("AdaCOFUL", "rho"),
}


def _list_option(text: str) -> Any:
    return typer.Option(metavar="X,Y,...", help=text)


Policy = Annotated[
    str,
    typer.Argument(
        metavar="POLICY",
        help=f"FILE.py:NAME of a function that builds a policy, or one of: {', '.join(_POLICIES)}.",
    ),
]
Means = Annotated[str | None, _list_option("Bernoulli arms with these means.")]
Sigma = Annotated[float | None, typer.Option(help="With --means: Gaussian arms of this spread.")]
Rewards = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="A row per step and a column per arm.")
]
Features = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="Linear arms: a row of features per arm.")
]
Theta = Annotated[
    str | None, _list_option("Linear arms (with --features) or contextual ones (with --arms).")
]
Arms = Annotated[int | None, typer.Option(help="The number of arms.")]
Runs = Annotated[int, typer.Option(help="Independent runs.")]


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"--{option} takes numbers between commas, such as 0.75,0.5; got {text!r}."
        ) from None


def _matrix(path: Path, flags: reading.Flags, decisions: list[str], columns_are: str) -> Any:
    from mia_audit.files._tables import read_table

    table = read_table(path, reading.reading_from(flags))
    for name, column in table.frame.items():
        if column.dtype.kind not in "biuf":
            raise InputError(
                f"Column {name!r} of {path} does not hold numbers. Leave it out with --ignore."
            )
        if (gaps := column.isna().to_numpy()).any():
            raise InputError(
                f"Column {name!r} of {path} has {gaps.sum():,} missing or NaN value(s), the first "
                f"at {table.place(int(gaps.argmax()))}. Fill them in."
            )
    names = [repr(name) for name in table.frame.columns]
    shown = ", ".join(names if len(names) <= 12 else [*names[:10], "...", names[-1]])
    decisions += [*table.decisions, f"The {columns_are}, from 0, are the columns {shown}."]
    return table.frame.to_numpy(dtype=float)


def _environment(
    flags: reading.Flags,
    decisions: list[str],
    means: str | None,
    sigma: float | None,
    rewards: Path | None,
    theta: str | None,
    features: Path | None,
    arms: int | None,
) -> Any:
    from mia_audit import bandits

    given = sum(option is not None for option in (means, sigma, rewards, theta, features, arms))
    if means is not None and given == 1:
        return bandits.BernoulliArms(_numbers("means", means))
    if means is not None and sigma is not None and given == 2:
        return bandits.GaussianArms(_numbers("means", means), sigma=sigma)
    if rewards is not None and given == 1:
        return bandits.RewardTable(_matrix(rewards, flags, decisions, "arms"))
    if theta is not None and features is not None and given == 2:
        rows = _matrix(features, flags, decisions, "features")
        return bandits.LinearArms(rows, _numbers("theta", theta))
    if theta is not None and arms is not None and given == 2:
        return bandits.ContextualArms(_numbers("theta", theta), arms)
    raise InputError(
        "Give the arms in one way: --means (with --sigma for Gaussian ones), --rewards TABLE, "
        "--theta with --features TABLE, or for regret --theta with --arms."
    )


def _factory(
    policy: str, privacy: dict[str, Any], n_arms: int, horizon: Any, delta: float | None = None
) -> Callable[..., Any]:
    """The user's function, or a built-in's. It takes a privacy level first if one was given."""
    from mia_audit import bandits
    from mia_audit.cli._user_code import load_callable

    given = [option for option, value in privacy.items() if value is not None]
    if len(given) > 1:
        raise InputError("Give --epsilon or --rho, not both.")
    if ":" in policy:
        return load_callable(policy)  # type: ignore[no-any-return]
    if policy.lower() not in _POLICIES:
        raise InputError(
            f"There is no policy {policy!r}. Name one of {', '.join(_POLICIES)}, or your own "
            "function as FILE.py:NAME."
        )
    name, option = _POLICIES[policy.lower()]
    if given != [option] * (option is not None):
        raise InputError(
            f"{policy} needs --{option}."
            if option
            else f"{policy} is not private; drop --{given[0]}."
        )
    settings = {}
    if name == "AdaCOFUL" or (name == "DPSE" and delta is None):
        settings["horizon"] = horizon
    if name in ("DPSE", "AdaPTT", "TTUCB") and delta is not None:
        settings["delta"] = delta
    arms = () if name in ("AdaCGOPE", "AdaCOFUL") else (n_arms,)
    return functools.partial(getattr(bandits, name), *arms, **settings)


def _finish(result: Any, decisions: list[str], as_json: bool, *files: Path | None) -> None:
    reading.announce(decisions, as_json)
    common.finish(result, as_json, *files)


@app.command()
@reading.reads_tables
def regret(
    policy: Policy,
    *,
    means: Means = None,
    sigma: Sigma = None,
    rewards: Rewards = None,
    theta: Theta = None,
    features: Features = None,
    arms: Arms = None,
    epsilon: Annotated[str | None, _list_option("The policy's epsilon; or several.")] = None,
    rho: Annotated[str | None, _list_option("The same for a zCDP policy.")] = None,
    horizon: Annotated[
        float | None,
        typer.Option(metavar="STEPS", help="By default 100,000, or the rows of --rewards."),
    ] = None,
    runs: Runs = 100,
    confidence: common.Confidence = 0.95,
    seed: common.Seed = None,
    n_jobs: common.Jobs = None,
    checkpoint: common.Checkpoint = None,
    scheduler: common.Scheduler = None,
    as_json: common.Json = False,
    report: common.Report = None,
    save: common.Save = None,
    flags: reading.Flags,
) -> None:
    """Measure regret against time or, given several epsilons, against epsilon.

    Your own function is called as f(rng), or with --epsilon or --rho as f(value, rng).
    """
    decisions: list[str] = []
    with common.working(report, save, scheduler=scheduler):
        from mia_audit import DP, bandits
        from mia_audit.bandits._driver import Maker

        world = _environment(flags, decisions, means, sigma, rewards, theta, features, arms)
        steps: Any = horizon
        if horizon is None:
            steps = 100_000 if rewards is None else len(world.rewards)
        factory = _factory(policy, {"epsilon": epsilon, "rho": rho}, world.n_arms, steps)
        levels = [] if epsilon is None else _numbers("epsilon", epsilon)
        levels += [] if rho is None else _numbers("rho", rho)
        options = {"horizon": steps, "runs": runs, "confidence": confidence, "seed": seed}
        options |= {"n_jobs": n_jobs, "checkpoint": checkpoint}
        result: Any
        if len(levels) > 1:
            parameter = "epsilon" if rho is None else "rho"
            if (Maker(factory, levels[0]).traits.claim or DP(1))._parameter != parameter:
                raise InputError(
                    f"--{parameter} does not match the policy. --rho is for one whose attribute "
                    "`claim` is ZCDP, and --epsilon for one with a DP claim or none."
                )
            result = bandits.privacy_cost(factory, world, levels, **options)
        else:
            result = bandits.regret(functools.partial(factory, *levels), world, **options)
    _finish(result, decisions, as_json, report, save)


@app.command()
@reading.reads_tables
def best_arm(
    policy: Policy,
    *,
    means: Means = None,
    sigma: Sigma = None,
    rewards: Rewards = None,
    theta: Annotated[str | None, _list_option("Linear arms, with --features.")] = None,
    features: Features = None,
    epsilon: Annotated[float | None, typer.Option(help="The policy's epsilon.")] = None,
    risk: Annotated[
        float | None, typer.Option(help="A built-in policy's chance of error; by default 0.01.")
    ] = None,
    max_steps: Annotated[
        float | None,
        typer.Option(metavar="STEPS", help="The cap; by default 1e7, or the rows of --rewards."),
    ] = None,
    runs: Runs = 100,
    confidence: common.Confidence = 0.95,
    seed: common.Seed = None,
    n_jobs: common.Jobs = None,
    checkpoint: common.Checkpoint = None,
    scheduler: common.Scheduler = None,
    as_json: common.Json = False,
    report: common.Report = None,
    save: common.Save = None,
    flags: reading.Flags,
) -> None:
    """Measure how long a policy takes to name the best arm, and how often it is wrong.

    Your own function is called as f(rng), or with --epsilon as f(epsilon, rng).
    """
    decisions: list[str] = []
    with common.working(report, save, scheduler=scheduler):
        from mia_audit import bandits

        if ":" in policy and risk is not None:
            raise InputError("--risk is for built-in policies; set yours in its own function.")
        world = _environment(flags, decisions, means, sigma, rewards, theta, features, None)
        delta = 0.01 if risk is None else risk
        factory = _factory(policy, {"epsilon": epsilon}, world.n_arms, 1, delta)
        result = bandits.best_arm(
            factory if epsilon is None else functools.partial(factory, epsilon),
            world,
            runs=runs,
            max_steps=max_steps,  # type: ignore[arg-type]
            confidence=confidence,
            seed=seed,
            n_jobs=n_jobs,
            checkpoint=checkpoint,
        )
    _finish(result, decisions, as_json, report, save)


@app.command()
@reading.reads_tables
def audit(
    policy: Policy,
    *,
    epsilon: common.Epsilon = None,
    delta: common.Delta = 0.0,
    mu: common.Mu = None,
    rho: common.Rho = None,
    arms: Arms = None,
    horizon: Annotated[
        float | None,
        typer.Option(metavar="STEPS", help="By default 1,024, or the rows of --rewards."),
    ] = None,
    privacy: Annotated[str, typer.Option(help="table, view, interactive or joint.")] = "table",
    bounds: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="The rewards that the claim covers."),
    ] = None,
    row: Annotated[
        list[int] | None, typer.Option(help="Put the canary in this step. May be repeated.")
    ] = None,
    rewards: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="A background to search as well.")
    ] = None,
    features: Features = None,
    rounds: common.Rounds = 20_000,
    confidence: common.Confidence = 0.95,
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
    flags: reading.Flags,
) -> None:
    """Try to refute a policy's privacy claim from its actions.

    Your own function is called as f(rng). A built-in private policy is set to the claim, and has
    four arms unless told otherwise.
    """
    decisions: list[str] = []
    with common.working(report, save, scheduler=scheduler):
        from mia_audit import bandits

        stated = any(value is not None for value in (epsilon, mu, rho)) or delta
        claim = common.claim_from(epsilon, delta, mu, rho) if stated else None
        table = None if rewards is None else _matrix(rewards, flags, decisions, "arms")
        rows = None if features is None else _matrix(features, flags, decisions, "features")
        steps: Any = horizon
        if horizon is None:
            steps = 1024 if table is None else len(table)
        if arms is None and ":" not in policy:
            arms = table.shape[1] if table is not None and table.shape[1] > 1 else 4
            arms = arms if rows is None else len(rows)
        option = _POLICIES.get(policy.lower(), ("", None))[1]
        level = {} if option is None else {option: {"epsilon": epsilon, "rho": rho}[option]}
        factory = _factory(policy, level, arms or 0, steps)
        result = bandits.audit_policy(
            functools.partial(factory, *level.values()),
            claim,
            n_arms=arms,
            horizon=steps,
            privacy=privacy,
            features=rows,
            bounds=bounds,
            rows=row or None,
            background=table,
            rounds=rounds,
            confidence=confidence,
            seed=seed,
            errors=errors,
            stop_early=stop_early,
            n_jobs=n_jobs,
            checkpoint=checkpoint,
        )
    _finish(result, decisions, as_json, report, save)
