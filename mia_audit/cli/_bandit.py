"""`mia-audit bandit`."""

import functools
from pathlib import Path
from typing import Annotated, Any

import typer

from mia_audit.cli import _options as options
from mia_audit.cli import _output as output
from mia_audit.cli import _reading as reading
from mia_audit.cli._bandit_inputs import (
    POLICIES,
    Arms,
    Features,
    World,
    environment_of,
    factory_of,
    list_option,
    numbers,
    read_matrix,
)
from mia_audit.cli._options import flag
from mia_audit.errors import InputError

app = typer.Typer(
    help="Measure and audit bandit policies.", no_args_is_help=True, rich_markup_mode=None
)

Policy = Annotated[
    str,
    typer.Argument(
        metavar="POLICY",
        help=f"FILE.py:NAME of a function that builds a policy, or one of: {', '.join(POLICIES)}.",
    ),
]
Runs = Annotated[int, typer.Option(help="Independent runs.")]


@app.command()
@options.with_groups
def regret(
    policy: Policy,
    *,
    given_as: World,
    arms: Arms = None,
    epsilon: Annotated[str | None, list_option("The policy's epsilon; or several.")] = None,
    rho: Annotated[str | None, list_option("The same for a zCDP policy.")] = None,
    horizon: Annotated[
        float | None, flag("STEPS", "By default 100,000, or the rows of --rewards.")
    ] = None,
    runs: Runs = 100,
    confidence: options.Confidence = 0.95,
    running: options.Running,
    out: options.Output,
    save: options.Save = None,
    flags: options.ReaderFlags,
) -> None:
    """Measure regret against time or, given several epsilons, against epsilon.

    Your own function is called as f(rng), or with --epsilon or --rho as f(value, rng).
    """
    decisions: list[str] = []
    with output.working(out.report, save, scheduler=running.scheduler):
        from mia_audit import DP, bandits
        from mia_audit.bandits._driver import Maker

        world = environment_of(given_as, arms, flags, decisions)
        steps: Any = horizon
        if horizon is None:
            steps = 100_000 if given_as.rewards is None else len(world.rewards)
        factory = factory_of(policy, {"epsilon": epsilon, "rho": rho}, world.n_arms, steps)
        levels = [] if epsilon is None else numbers("epsilon", epsilon)
        levels += [] if rho is None else numbers("rho", rho)
        settings = {"horizon": steps, "runs": runs, "confidence": confidence, **running.keywords()}
        result: Any
        if len(levels) > 1:
            parameter = "epsilon" if rho is None else "rho"
            if (Maker(factory, levels[0]).traits.claim or DP(1)).parameter != parameter:
                raise InputError(
                    f"--{parameter} does not match the policy. --rho is for one whose attribute "
                    "`claim` is ZCDP, and --epsilon for one with a DP claim or none."
                )
            result = bandits.privacy_cost(factory, world, levels, **settings)
        else:
            result = bandits.regret(functools.partial(factory, *levels), world, **settings)
    reading.announce(decisions, out.as_json)
    output.finish(result, out, save)


@app.command()
@options.with_groups
def best_arm(
    policy: Policy,
    *,
    given_as: World,
    epsilon: Annotated[float | None, typer.Option(help="The policy's epsilon.")] = None,
    risk: Annotated[
        float | None, typer.Option(help="A built-in policy's chance of error; by default 0.01.")
    ] = None,
    max_steps: Annotated[
        float | None, flag("STEPS", "The cap; by default 1e7, or the rows of --rewards.")
    ] = None,
    runs: Runs = 100,
    confidence: options.Confidence = 0.95,
    running: options.Running,
    out: options.Output,
    save: options.Save = None,
    flags: options.ReaderFlags,
) -> None:
    """Measure how long a policy takes to name the best arm, and how often it is wrong.

    Your own function is called as f(rng), or with --epsilon as f(epsilon, rng).
    """
    decisions: list[str] = []
    with output.working(out.report, save, scheduler=running.scheduler):
        from mia_audit import bandits

        if ":" in policy and risk is not None:
            raise InputError("--risk is for built-in policies; set yours in its own function.")
        world = environment_of(given_as, None, flags, decisions)
        delta = 0.01 if risk is None else risk
        factory = factory_of(policy, {"epsilon": epsilon}, world.n_arms, 1, delta)
        result = bandits.best_arm(
            factory if epsilon is None else functools.partial(factory, epsilon),
            world,
            runs=runs,
            max_steps=max_steps,  # type: ignore[arg-type]
            confidence=confidence,
            **running.keywords(),
        )
    reading.announce(decisions, out.as_json)
    output.finish(result, out, save)


@app.command()
@options.with_groups
def audit(
    policy: Policy,
    *,
    claimed: options.Claimed,
    arms: Arms = None,
    horizon: Annotated[
        float | None, flag("STEPS", "By default 1,024, or the rows of --rewards.")
    ] = None,
    privacy: Annotated[str, typer.Option(help="table, view, interactive or joint.")] = "table",
    bounds: Annotated[
        tuple[float, float] | None, flag("LOW HIGH", "The rewards that the claim covers.")
    ] = None,
    row: Annotated[
        list[int] | None, typer.Option(help="Put the canary in this step. May be repeated.")
    ] = None,
    rewards: Annotated[Path | None, flag("TABLE", "A background to search as well.")] = None,
    features: Features = None,
    auditing: options.Auditing,
    running: options.Running,
    out: options.Output,
    save: options.Save = None,
    flags: options.ReaderFlags,
) -> None:
    """Try to refute a policy's privacy claim from its actions.

    Your own function is called as f(rng). A built-in private policy is set to the claim, and has
    four arms unless told otherwise.
    """
    decisions: list[str] = []
    with output.working(out.report, save, scheduler=running.scheduler):
        from mia_audit import bandits

        claim = claimed.claim() if claimed.stated or claimed.delta else None
        table = None if rewards is None else read_matrix(rewards, flags, decisions, "arms")
        rows = None if features is None else read_matrix(features, flags, decisions, "features")
        steps: Any = horizon
        if horizon is None:
            steps = 1024 if table is None else len(table)
        if arms is None and ":" not in policy:
            arms = table.shape[1] if table is not None and table.shape[1] > 1 else 4
            arms = arms if rows is None else len(rows)
        option = POLICIES.get(policy.lower(), ("", None))[1]
        level = {} if option is None else {option: getattr(claimed, option)}
        factory = factory_of(policy, level, arms or 0, steps)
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
            **vars(auditing),
            **running.keywords(),
        )
    reading.announce(decisions, out.as_json)
    output.finish(result, out, save)
