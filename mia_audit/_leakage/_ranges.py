"""The settings of a sweep: those that the user lists, or ranges over which the advantage moves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._arrays import is_pandas
from mia_audit._core._protocols import Mechanism, name_of
from mia_audit._leakage._setting import STATED, Setting, root_mean_square, stated_parameters
from mia_audit.errors import InputError
from mia_audit.populations import moments_of

KEYS = ("n", "noise", "subsample", "target")
MOST_SETTINGS = 1000
_POINTS = 6
_STRONG, _WEAK = 16.0, 0.25  # The leakage scores at which the advantage is 0.95 and 0.2.
_MOST_N = 10**6
_BETWEEN = 4  # Predictions are drawn at this many steps from each setting to the next.


@dataclass(frozen=True, eq=False)
class Axis:
    """The `settings` of one key, their `values` for the table, and those `between` for a curve."""

    key: str
    values: list[Any]
    settings: list[Setting]
    between: list[Setting]


def position(key: str, setting: Setting) -> float:
    """Where a setting lies in its panel."""
    if key == "target":
        return setting.m
    return {"n": setting.n, "noise": setting.noise_level, "subsample": setting.rate}[key]


def axes_of(base: Setting, over: Any, mechanism: Mechanism | None) -> list[Axis]:
    fixed = set() if mechanism is None else set(STATED) - set(stated_parameters(mechanism))
    if over is None:
        over = [key for key in KEYS if key not in fixed]
    if isinstance(over, str | list | tuple):
        keys = [over] if isinstance(over, str) else over
        over = {_checks.one_of("A key of over", key, KEYS): None for key in keys}
    if not isinstance(over, Mapping) or not over:
        raise InputError(
            f"over must map at least one of {', '.join(KEYS)} to its values, as in "
            f"{{'noise': [0, 0.5, 1]}}; got {over!r:.60}."
        )
    axes = []
    for key, given in over.items():
        if _checks.one_of("A key of over", key, KEYS) in fixed:
            raise InputError(
                f"{name_of(mechanism)} has no `{key}` parameter, so a sweep over {key} would not "
                f"change what it releases. Give it one, and it is passed each value."
            )
        if given is None:
            given = _default(key, base, literal=mechanism is not None)
        axes.append(_axis(base, key, given))
    return axes


def _axis(base: Setting, key: str, given: Any) -> Axis:
    names = None
    if key == "target" and isinstance(given, Mapping):
        names, given = list(given), list(given.values())
    elif is_pandas(given) and given.ndim == 2:
        names, given = given.index.tolist(), given.to_numpy()
    if isinstance(given, str) or not hasattr(given, "__len__") or getattr(given, "ndim", 1) == 0:
        raise InputError(f"over[{key!r}] must be a list of values, got {given!r:.60}.")
    if not 0 < len(given) <= MOST_SETTINGS:
        raise InputError(f"over[{key!r}] needs 1 to {MOST_SETTINGS:,} values, got {len(given):,}.")
    scalars = all(np.ndim(value) == 0 for value in given)
    if key == "target" and scalars and len(given) == base.population.d > 2 * _POINTS:
        raise InputError("over['target'] looks like one record. Pass a list of records: [record].")
    change = _changer(base, key)
    try:
        settings = [change(value) for value in given]
    except InputError as error:
        raise InputError(f"In over[{key!r}]: {error}") from None
    values: list[Any]
    if key == "target" and names is not None:
        values = [str(name) for name in names]
    elif scalars:
        values = [int(value) if key == "n" else float(value) for value in given]
    else:
        values = [one.noise_level if key == "noise" else i for i, one in enumerate(settings)]
    between = [change(value) for value in _between(key, given)] if scalars else []
    return Axis(key, values, settings, between)


def _changer(base: Setting, key: str) -> Callable[[Any], Setting]:
    def change(value: Any) -> Setting:
        if key == "noise" and np.ndim(value) == 0:
            return base.at_noise(_checks.number("noise", value, at_least=0))
        if key == "target" and np.ndim(value) == 0:
            mean, scale = base.population.mean, _checks.number("A multiple", value, at_least=0)
            value = base.target if scale == 1 else mean + scale * (base.target - mean)
        return base.changed(**{key: value})

    return change


def _between(key: str, given: Any) -> np.ndarray:
    values = np.unique(np.asarray(given, dtype=np.float64))
    steps = [
        np.geomspace(low, high, _BETWEEN + 1)[1:-1] if low > 0 else high * 0.7 ** np.arange(1, 9)
        for low, high in pairwise(values)
    ]
    found = np.concatenate([[], *steps]) if len(values) <= 4 * _POINTS else np.empty(0)
    return np.unique(found.round()) if key == "n" else found


def _default(key: str, base: Setting, *, literal: bool) -> np.ndarray:
    """Values that include the base setting's own."""
    reach = base.m / base.mixture  # The score in the rounds that use the target.
    if key == "subsample":
        rates = np.array([0.1, 0.25, 0.5, 0.75, 1.0])
        return _around(base.subsample, rates[rates * base.n >= 1], 1.1)
    if key == "noise":
        return np.unique(np.r_[0, _around(base.noise_level, _noise_levels(base), 1.2)])
    if key == "target":
        top = np.sqrt(np.clip(reach, 4, _STRONG) / reach) if 0 < reach < np.inf else 1.0
        return _around(1.0, top * np.array([0.15, 0.3, 0.45, 0.6, 0.8, 1.0]), 1.12)
    low, high = base.n / 10, base.n * 10.0
    if 0 < reach < np.inf:
        low, high = min(base.n * reach / _STRONG, base.n), base.n * reach / _WEAK
    # A user's mechanism is given every record, so its rounds cost more as n grows.
    high = min(high, 4 * base.n if literal else _MOST_N)
    low = max(min(low, high / 16), 2 / base.subsample)
    sizes = np.geomspace(low, max(high, 16 * low if not literal else low), _POINTS)
    return np.unique(np.ceil(_around(base.n, sizes, 1.4)))


def _noise_levels(base: Setting) -> np.ndarray:
    """Levels that take the advantage down from its noiseless value in even steps."""
    deviations = np.sqrt(moments_of(base.population).variance)
    top = root_mean_square(np.r_[deviations, base.target - base.population.mean]) or 1.0
    start = base.at_noise(0).predicted_advantage
    if not start:
        return top * np.array([0.5, 1, 2, 4])
    wanted = start * np.linspace(0.85, 0.15, _POINTS - 1)

    def advantage(level: float) -> float:
        return base.at_noise(level).predicted_advantage

    found = {top: advantage(top)}
    while found[high := max(found)] > wanted[-1]:
        found[2 * high] = advantage(2 * high)
    while found[low := min(found)] < wanted[0] and low > 1e-12 * top:
        found[low / 2] = advantage(low / 2)
    levels = sorted(found, reverse=True)
    rising = np.maximum.accumulate([found[level] for level in levels])
    return np.exp(np.interp(wanted, rising, np.log(levels)))


def _around(own: float, values: np.ndarray, ratio: float) -> np.ndarray:
    """`values` to two digits, with `own` in place of any that lie within `ratio` of it."""
    rounded = np.array([float(f"{value:.2g}") for value in values])
    return np.unique(np.r_[own, rounded[(rounded * ratio < own) | (rounded > own * ratio)]])
