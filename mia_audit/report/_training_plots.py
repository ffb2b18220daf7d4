"""Plots of the games on gradient steps."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mia_audit import theory
from mia_audit._claims import GDP
from mia_audit.report._plots import _draw_roc
from mia_audit.report._style import COLOURS, new_figure, plain
from mia_audit.stats._cuts import Sides

if TYPE_CHECKING:
    from mia_audit.training._result import StepLeakage, WatchResult

_RATES = {"xlabel": "false-positive rate", "ylabel": "true-positive rate"}


def watch_figure(result: WatchResult) -> Figure:
    figure, (roc, noise) = new_figure(1, 2)
    sides = Sides.of(result.scores.scores, result.scores.member)
    fpr, _ = _draw_roc(roc, sides, result.confidence, "measured")
    most = theory.tradeoff(GDP(result.copies * result.claim._value), fpr)
    roc.plot(fpr, most, "--", color=COLOURS[1], label="the most that the claim allows", zorder=4)
    group = f"{result.copies} copies of a canary" if result.copies > 1 else "a canary"
    roc.set(title=f"detecting {group} in one step", **_RATES)
    roc.legend(loc="lower right", frameon=False, fontsize=9)
    ratios = result._noise_by_step
    noise.plot(np.arange(1, len(ratios) + 1), ratios, ".", markersize=3, label="measured")
    noise.axhline(1, linestyle="--", color=COLOURS[1], label="claimed")
    noise.set(xlabel="step", ylabel="noise over claimed noise", title="noise in each step")
    noise.set_ylim(-0.03, 1.15 * max(1.1, ratios.max()))
    noise.legend(frameon=False, fontsize=9)
    figure.suptitle(plain(result._summary().headline, 110))
    return figure


def step_figure(result: StepLeakage) -> Figure:
    figure, axes = new_figure(1, 1 + (result.steps > 1))
    fpr, colour = _draw_roc(axes[0], result.scores._sides(), result.confidence, "covariance attack")
    predicted = theory.power(result.leakage_score, fpr, subsample=result.subsample)
    axes[0].plot(fpr, predicted, "--", color=colour, label="its prediction")
    _draw_roc(axes[0], result.baseline._sides(), result.confidence, "scalar product")
    axes[0].set(**_RATES)
    axes[0].legend(loc="lower right", frameon=False, fontsize=9)
    if result.steps > 1:
        steps, (value, low, high, expected) = np.arange(1, result.steps + 1), result._table.T
        errors = np.maximum([value - low, high - value], 0)
        axes[1].errorbar(steps, value, errors, fmt="o", capsize=3, label="measured")
        axes[1].plot(steps, expected, "--", color=COLOURS[0], label="predicted")
        axes[1].set(xlabel="step that holds the canary", ylabel="AUC of that step alone")
        axes[1].set_ylim(min(0.45, np.nanmin(low)), 1.02)
        axes[1].xaxis.set_major_locator(MaxNLocator(integer=True))
        axes[1].legend(frameon=False, fontsize=9)
    figure.suptitle(result._summary().headline)
    return figure
