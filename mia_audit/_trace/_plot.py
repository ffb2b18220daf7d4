"""The budget of a traced release."""

import math
from typing import Any

import numpy as np

from mia_audit._core._claims import Claim
from mia_audit._core._hints import Figure
from mia_audit._results._style import COLOURS, GREY, panels, plain

_MOST_LABELS = 20


def budget_figure(
    names: list[str],
    spent: np.ndarray,
    flagged: np.ndarray,
    total: float,
    claim: Claim,
    title: str,
    ax: Any = None,
) -> Figure:
    figure, axes = panels(ax, 2, title=title)
    _bars(axes[0], spent, flagged)
    every = -(-len(names) // _MOST_LABELS) or 1
    shown = [k for k in range(len(names)) if k % every == 0 or flagged[k]]
    axes[0].set_yticks(shown, [plain(names[k], 28) for k in shown], fontsize="small")
    axes[0].set_xlabel(f"{claim.parameter} of each step alone")
    if not np.any(spent >= 0):
        middle = {"ha": "center", "transform": axes[0].transAxes, "color": GREY}
        axes[0].text(0.5, 0.5, "No step could be priced", **middle)
    for together in axes[1:]:
        _bars(together, np.array([total, claim.value]), np.array([flagged.any(), False]))
        together.patches[1].set_color(GREY)
        together.axvline(claim.value, color=GREY, linestyle="--")
        spent_label = "steps\nunknown" if math.isnan(total) else f"steps\n{total:.4g}"
        together.set_yticks([0, 1], [spent_label, f"claim\n{claim.value:g}"])
        together.set_xlabel(f"{claim.parameter} of all steps together")
    return figure


def _bars(ax: Any, values: np.ndarray, flagged: np.ndarray) -> None:
    """An infinite value is hatched, and drawn past all others."""
    longest = np.max(values[np.isfinite(values)], initial=0) or 1
    lengths = np.nan_to_num(values, posinf=1.3 * longest)
    colours = [COLOURS[int(one)] for one in flagged]
    bars = ax.barh(np.arange(len(values)), lengths, color=colours)
    for bar, value in zip(bars, values, strict=True):
        if value == math.inf:
            bar.set_hatch("//")
            ax.annotate(" ∞", (bar.get_width(), bar.get_center()[1]), va="center")
    ax.invert_yaxis()
