"""The policy and the arms that `mia-audit bandit` is given."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from mia_audit.cli import _options as options
from mia_audit.cli import _reading as reading
from mia_audit.cli._options import flag
from mia_audit.errors import InputError

# Each built-in policy's class, and the option that sets its privacy.
POLICIES = {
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


def list_option(text: str) -> Any:
    return typer.Option(metavar="X,Y,...", help=text)


Features = Annotated[Path | None, flag("TABLE", "Linear arms: a row of features per arm.")]
Arms = Annotated[int | None, typer.Option(help="The number of arms.")]


@dataclass(frozen=True)
class World:
    """The options that give the arms."""

    means: Annotated[str | None, list_option("Bernoulli arms with these means.")] = None
    sigma: Annotated[
        float | None, typer.Option(help="With --means: Gaussian arms of this spread.")
    ] = None
    rewards: Annotated[Path | None, flag("TABLE", "A row per step and a column per arm.")] = None
    theta: Annotated[str | None, list_option("With --features, or in regret --arms.")] = None
    features: Features = None


def numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"--{option} takes numbers between commas, such as 0.75,0.5; got {text!r}."
        ) from None


def read_matrix(
    path: Path, flags: options.ReaderFlags, decisions: list[str], columns_are: str
) -> Any:
    from mia_audit._tables.read._reader import read_table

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


def environment_of(
    given_as: World, arms: int | None, flags: options.ReaderFlags, decisions: list[str]
) -> Any:
    from mia_audit import bandits

    means, sigma, rewards, theta, features = dataclasses.astuple(given_as)
    given = sum(option is not None for option in (means, sigma, rewards, theta, features, arms))
    if means is not None and given == 1:
        return bandits.BernoulliArms(numbers("means", means))
    if means is not None and sigma is not None and given == 2:
        return bandits.GaussianArms(numbers("means", means), sigma=sigma)
    if rewards is not None and given == 1:
        return bandits.RewardTable(read_matrix(rewards, flags, decisions, "arms"))
    if theta is not None and features is not None and given == 2:
        rows = read_matrix(features, flags, decisions, "features")
        return bandits.LinearArms(rows, numbers("theta", theta))
    if theta is not None and arms is not None and given == 2:
        return bandits.ContextualArms(numbers("theta", theta), arms)
    raise InputError(
        "Give the arms in one way: --means (with --sigma for Gaussian ones), --rewards TABLE, "
        "--theta with --features TABLE, or for regret --theta with --arms."
    )


def factory_of(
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
    if policy.lower() not in POLICIES:
        raise InputError(
            f"There is no policy {policy!r}. Name one of {', '.join(POLICIES)}, or your own "
            "function as FILE.py:NAME."
        )
    name, option = POLICIES[policy.lower()]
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
