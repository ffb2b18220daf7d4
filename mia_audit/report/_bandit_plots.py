"""Plots of regret and of stopping times."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from mia_audit.errors import InputError
from mia_audit.report._style import GREY, new_figure, plain

if TYPE_CHECKING:
    from mia_audit.bandits._result import BestArm, PrivacyCost, Regret

_SYMBOLS = {"epsilon": "ε", "rho": "ρ", "mu": "μ"}


def _axes(ax: Any, title: str) -> Any:
    if ax is None:
        ax = new_figure()[1][0]
        ax.set_title(plain(title, 70), fontsize=10)
    elif not hasattr(ax, "errorbar"):
        raise InputError(f"ax must be Matplotlib axes, got {type(ax).__name__}.")
    return ax


def _name(result: Regret | BestArm, label: str | None) -> str:
    stated = result.policy if result.claim is None else f"{result.policy}, {result.claim}"
    return plain(stated if label is None else label)


def _is_new(ax: Any, key: object) -> bool:
    """Whether this reference line is yet to be drawn, since compared results often share one."""
    return all(line.get_gid() != repr(key) for line in ax.lines)


def _once(ax: Any, label: str) -> str | None:
    return None if label in ax.get_legend_handles_labels()[1] else label


def _finished(ax: Any, place: str) -> Figure:
    ax.legend(edgecolor="none", framealpha=0.9, fontsize=9, loc=place)
    return ax.figure  # type: ignore[no-any-return]


def regret_figure(result: Regret, ax: Any, label: str | None) -> Figure:
    ax = _axes(ax, result.environment)
    steps, mean, low, high = result._table.T
    colour = ax.plot(steps, mean, label=_name(result, label))[0].get_color()
    ax.fill_between(steps, low, high, color=colour, alpha=0.2, linewidth=0)
    if result.lower_bound and _is_new(ax, result.lower_bound):
        ax.plot(
            steps,
            result.lower_bound * np.log(steps) / math.log(result.horizon),
            "--",
            color=colour,
            linewidth=1,
            label=_once(ax, "asymptotic lower bound"),
            gid=repr(result.lower_bound),
        )
    ax.set(xscale="log", xlabel="step", ylabel="mean regret")
    return _finished(ax, "upper left")


def cost_figure(result: PrivacyCost, ax: Any, label: str | None) -> Figure:
    ax = _axes(ax, result.environment)
    levels, mean, low, high = result._table.T
    name = plain(result.policy if label is None else label)
    colour = ax.plot(levels, mean, "o-", markersize=4, label=name)[0].get_color()
    ax.fill_between(levels, low, high, color=colour, alpha=0.2, linewidth=0)
    grid, bounds = result._bounds.T
    if (bounds > 0).all() and _is_new(ax, key := bounds[[0, -1]].tolist()):
        words = _once(ax, "asymptotic lower bound")
        ax.plot(grid, bounds, "--", color=GREY, label=words, gid=repr(key))
    boundary = result.boundary
    if boundary and boundary < math.inf and _is_new(ax, boundary):
        words = f"privacy raises the bound below ε = {boundary:.2g}"
        ax.axvline(boundary, linestyle=":", color=GREY, label=words, gid=repr(boundary))
    ax.set(
        xscale="log",
        yscale="log" if (mean > 0).all() else "linear",
        xlabel=f"{_SYMBOLS[result.parameter]} (smaller is more private)",
        ylabel=f"mean regret after {result.horizon:,} steps",
    )
    return _finished(ax, "upper right")


def stopping_figure(result: BestArm, ax: Any, label: str | None) -> Figure:
    ax = _axes(ax, result.environment)
    times = np.sort(result.stopping_times[result.stopped])
    end = 1.25 * result.stopping_times.max() if result.stopped.all() else result.max_steps
    steps = np.maximum(np.r_[result.stopping_times.min() / 1.25, times, end], 1)
    shares = np.r_[np.arange(len(times) + 1), len(times)] / result.runs
    colour = ax.step(steps, shares, where="post", label=_name(result, label))[0].get_color()
    # The Dvoretzky-Kiefer-Wolfowitz band holds for the whole curve at once.
    band = math.sqrt(math.log(2 / (1 - result.confidence)) / (2 * result.runs))
    low, high = (shares - band).clip(0), (shares + band).clip(None, 1)
    ax.fill_between(steps, low, high, step="post", color=colour, alpha=0.2, linewidth=0)
    if result.lower_bound and _is_new(ax, result.lower_bound):
        ax.axvline(
            result.lower_bound,
            linestyle="--",
            color=colour,
            linewidth=1,
            label=_once(ax, "lower bound on the mean"),
            gid=repr(result.lower_bound),
        )
    if not result.stopped.all():
        ax.axvline(result.max_steps, linestyle=":", color=GREY, label=_once(ax, "cap on steps"))
    ax.set(xscale="log", xlabel="step", ylabel="share of runs stopped", ylim=(-0.02, 1.02))
    return _finished(ax, "upper left")
