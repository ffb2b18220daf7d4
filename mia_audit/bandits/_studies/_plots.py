"""Plots of regret and of stopping times."""

import math
from typing import Any

import numpy as np

from mia_audit._results._style import GREY


def _is_new(ax: Any, key: object) -> bool:
    """Whether this reference line is yet to be drawn, since compared results often share one."""
    return all(line.get_gid() != repr(key) for line in ax.lines)


def _once(ax: Any, label: str) -> str | None:
    return None if label in ax.get_legend_handles_labels()[1] else label


def _draw_bound(ax: Any, key: object, label: str, *line: Any, **style: Any) -> None:
    if _is_new(ax, key):
        draw = ax.plot if len(line) == 2 else ax.axvline
        draw(*line, label=_once(ax, label), gid=repr(key), **{"linestyle": "--", **style})


def draw_regret(ax: Any, table: np.ndarray, bound: float | None, label: str) -> None:
    """`table` has rows of step, mean, low and high. `bound` is at the last step."""
    steps, mean, low, high = table.T
    colour = ax.plot(steps, mean, label=label)[0].get_color()
    ax.fill_between(steps, low, high, color=colour, alpha=0.2, linewidth=0)
    if bound:
        curve = bound * np.log(steps) / math.log(steps[-1])
        _draw_bound(ax, bound, "asymptotic lower bound", steps, curve, color=colour, linewidth=1)
    ax.set(xscale="log", xlabel="step", ylabel="mean regret")


def draw_cost(
    ax: Any, table: np.ndarray, bounds: np.ndarray, boundary: float | None, label: str
) -> None:
    """`table` has rows of privacy level, mean, low and high; `bounds`, of level and bound."""
    levels, mean, low, high = table.T
    colour = ax.plot(levels, mean, "o-", markersize=4, label=label)[0].get_color()
    ax.fill_between(levels, low, high, color=colour, alpha=0.2, linewidth=0)
    if (bounds[:, 1] > 0).all():
        key = bounds[[0, -1], 1].tolist()
        _draw_bound(ax, key, "asymptotic lower bound", *bounds.T, color=GREY)
    if boundary and boundary < math.inf:
        words = f"privacy raises the bound below ε = {boundary:.2g}"
        _draw_bound(ax, boundary, words, boundary, linestyle=":", color=GREY)
    ax.set(xscale="log", yscale="log" if (mean > 0).all() else "linear")


def draw_stopping(
    ax: Any, times: np.ndarray, stopped: np.ndarray, alpha: float, bound: float | None, label: str
) -> None:
    """Runs that have not `stopped` were cut off at their time."""
    ends, last = np.sort(times[stopped]), times.max() * (1.25 if stopped.all() else 1)
    steps = np.maximum(np.r_[times.min() / 1.25, ends, last], 1)
    shares = np.r_[np.arange(len(ends) + 1), len(ends)] / len(times)
    colour = ax.step(steps, shares, where="post", label=label)[0].get_color()
    # The Dvoretzky-Kiefer-Wolfowitz band holds for the whole curve at once.
    band = math.sqrt(math.log(2 / alpha) / (2 * len(times)))
    low, high = (shares - band).clip(0), (shares + band).clip(None, 1)
    ax.fill_between(steps, low, high, step="post", color=colour, alpha=0.2, linewidth=0)
    if bound:
        _draw_bound(ax, bound, "lower bound on the mean", bound, color=colour, linewidth=1)
    if not stopped.all():
        ax.axvline(last, linestyle=":", color=GREY, label=_once(ax, "cap on steps"))
    ax.set(xscale="log", xlabel="step", ylabel="share of runs stopped", ylim=(-0.02, 1.02))
