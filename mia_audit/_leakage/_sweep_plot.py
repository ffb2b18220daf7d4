"""The figure of a sweep: one panel for each key, with one legend."""

from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

import numpy as np

from mia_audit._leakage._plots import AXES, FINITE_MARK
from mia_audit._results._style import COLOURS, GREY, panels, plain

_LABELS = AXES | {"n": "records n", "target": "leakage score m of the target"}
_LIMIT, _FINITE = "asymptotic prediction", "prediction at finite n"


@dataclass(frozen=True, eq=False)
class SweepPanel:
    key: str
    held: str  # The settings that do not vary here.
    measured: np.ndarray  # Rows of (advantage, low, high).
    predicted: np.ndarray  # Rows of (x, limit, finite n), for the same settings.
    curve: np.ndarray | None  # The same on a finer grid, if the settings lie on a path.
    names: list[str]


def sweep_figure(sweeps: list[SweepPanel], measured: str, tolerance: float, ax: Any) -> Any:
    figure, axes = panels(ax, len(sweeps))
    for letter, sweep, one in zip(ascii_lowercase, sweeps, axes, strict=False):
        _draw(one, sweep, measured, tolerance)
        one.set_title(f"({letter})  " * (len(axes) > 1) + sweep.held, loc="left", fontsize=10)
    # A prediction may be a line in one panel and a marker in another. Its entry then shows both.
    entries: dict[str, dict[Any, Any]] = {}
    for one in axes:
        for mark, label in zip(*one.get_legend_handles_labels(), strict=True):
            style = mark.get_marker() if label in (_LIMIT, _FINITE) else None
            entries.setdefault(label, {})[style] = mark
    labels = sorted(entries, key=lambda label: label != measured)
    legend = [tuple(entries[label].values()) for label in labels], labels
    if ax is not None or len(axes) == 1:
        axes[0].legend(*legend, frameon=False, fontsize=9)
        return figure
    # The width of a page, so that the type keeps its size in print.
    figure.set_size_inches({2: (7.2, 3.4), 3: (9.6, 3.3), 4: (7.2, 6.0)}[len(axes)])
    columns = 2 if len(labels) > 3 else 3
    figure.legend(*legend, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    for one in axes:
        if not one.get_subplotspec().is_first_col():
            one.set_ylabel("")
    return figure


def _draw(ax: Any, sweep: SweepPanel, measured: str, tolerance: float) -> None:
    def place(values: np.ndarray) -> np.ndarray:
        # Perfect exposure, and none, sit at the edges.
        return np.clip(values, 1e-4, 1e4) if sweep.key == "target" else values

    x, (value, low, high) = place(sweep.predicted[:, 0]), sweep.measured.T
    along, limit, finite = (sweep.predicted if sweep.curve is None else sweep.curve).T
    along = place(along)
    _scale(ax, sweep.key, x)
    if not np.isnan(finite).all():
        style = FINITE_MARK if sweep.curve is None else {"linewidth": 1.6}
        ax.plot(along, finite, color=COLOURS[0], label=_FINITE, **style)
    style = {"linestyle": "--", "linewidth": 1.4}
    if sweep.curve is None:
        style = {"linestyle": "none", "marker": "_", "markersize": 14, "markeredgewidth": 1.6}
    ax.plot(along, limit, color=COLOURS[1], label=_LIMIT, **style)
    if sweep.curve is not None and (off := np.abs(limit - finite) > tolerance).any():
        shade = {"color": GREY, "alpha": 0.16, "linewidth": 0}
        label = f"predictions differ by over {tolerance}"
        ax.fill_between(along, limit, finite, where=off, label=label, **shade)
    dots = {"fmt": "o", "color": "black", "markersize": 3.2, "elinewidth": 0.9, "capsize": 2}
    ax.errorbar(x, value, [value - low, high - value], label=measured, zorder=3, **dots)
    for name, *point in zip(sweep.names, x, value, strict=True):
        if name:
            side = 1 if point[0] <= np.sqrt(x[0] * x[-1]) else -1
            words = {"ha": "left" if side > 0 else "right", "va": "top", "fontsize": 8}
            ax.annotate(plain(name, 20), point, (8 * side, -6), textcoords="offset points", **words)
    ax.set(xlabel=_LABELS[sweep.key], ylabel="advantage", ylim=(min(0, low.min()) - 0.02, 1.04))


def _scale(ax: Any, key: str, x: np.ndarray) -> None:
    positive = x[x > 0]
    span = positive.max() / positive.min() if len(positive) else 1.0
    if key in ("n", "target") and span > 8:
        ax.set_xscale("log")
        ax.xaxis.set_minor_formatter("")
    elif key == "noise" and span > 30:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())), linscale=0.4)
    else:
        return
    ax.xaxis.set_major_formatter("{x:,.10g}")
