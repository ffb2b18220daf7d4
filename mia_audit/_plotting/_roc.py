"""ROC curves on log axes."""

from typing import Any

import numpy as np

from mia_audit._core._claims import Claim
from mia_audit._core._text import percent
from mia_audit._results._style import COLOURS, GREY, panels
from mia_audit.stats._cuts import Sides
from mia_audit.stats._roc import power_band


def draw_roc(ax: Any, sides: Sides, confidence: float, label: str) -> tuple[np.ndarray, Any]:
    """Draw the measured curve on log axes, and return its false-positive rates and colour."""
    fpr = np.geomspace(1 / max(len(sides.outside), 10), 1, 300)
    colour = None
    if len(sides.inside) and len(sides.outside):
        tpr, low, high = power_band(sides, fpr, 1 - confidence)
        colour = ax.plot(fpr, tpr, label=label, zorder=3)[0].get_color()
        ax.fill_between(fpr, low, high, color=colour, alpha=0.2, linewidth=0)
    ax.plot(fpr, fpr, ":", color=GREY, linewidth=1)
    ax.set(xlabel="false-positive rate", ylabel="true-positive rate")
    ax.set(xscale="log", yscale="log", xlim=(fpr[0], 1), ylim=(fpr[0], 1.15))
    return fpr, colour


def claim_figure(
    sides: Sides, claim: Claim | None, confidence: float, title: str, ax: Any = None
) -> Any:
    """Both tails of the ROC curve, since a violation can lie in either."""
    figure, axes = panels(ax, 2, title=title)
    mirrored = Sides(-sides.outside[::-1], -sides.inside[::-1])
    names = [("false-positive", "true-positive", "in"), ("false-negative", "true-negative", "out")]
    for ax, tail, (x, y, guess) in zip(axes, (sides, mirrored), names, strict=False):
        fpr, _ = draw_roc(ax, tail, confidence, f"measured ({percent(confidence)} pointwise band)")
        if claim is not None:
            most = claim.tradeoff(fpr)
            ax.plot(fpr, most, "--", color=COLOURS[1], label=f"the most that {claim} allows")
            ax.fill_between(fpr, fpr, most, color=COLOURS[1], alpha=0.1, linewidth=0)
        ax.set(xlabel=f"{x} rate", ylabel=f"{y} rate", title=f"guessing that the target is {guess}")
    if axes[0].get_legend_handles_labels()[0]:
        axes[0].legend(loc="lower right", edgecolor="none", fontsize=9)
    return figure
