"""Plots of audits, leakage curves and rankings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from mia_audit import _checks, theory
from mia_audit._claims import Claim
from mia_audit._records import percent
from mia_audit.errors import InputError
from mia_audit.report._style import COLOURS, GREY, new_figure, plain
from mia_audit.stats._cuts import Sides
from mia_audit.stats._roc import power_band

if TYPE_CHECKING:
    from mia_audit._audit._result import AuditResult
    from mia_audit._leakage._result import LeakageCurves

_PANELS = {
    "fpr": "",
    "m": "leakage score m",
    "noise": "noise γ",
    "subsample": "sampling rate ρ",
}


def _untied(sides: Sides) -> Sides:
    """Break ties by coins, as an adversary would to reach rates between the curve's corners."""
    distinct, rng = np.unique(np.r_[sides.inside, sides.outside]), np.random.default_rng(0)
    ranks = (distinct.searchsorted(side) for side in (sides.inside, sides.outside))
    return Sides(*(np.sort(rank + rng.random(len(rank))) for rank in ranks))


def _draw_roc(ax: Any, sides: Sides, confidence: float, label: str) -> tuple[np.ndarray, Any]:
    """Draw the measured curve on log axes, and return its false-positive rates and colour."""
    fpr = np.geomspace(1 / max(len(sides.outside), 10), 1, 300)
    colour = None
    if len(sides.inside) and len(sides.outside):
        tpr, low, high = power_band(_untied(sides), fpr, 1 - confidence)
        colour = ax.plot(fpr, tpr, label=label, zorder=3)[0].get_color()
        ax.fill_between(fpr, low, high, color=colour, alpha=0.2, linewidth=0)
    ax.plot(fpr, fpr, ":", color=GREY, linewidth=1)
    ax.set(xscale="log", yscale="log", xlim=(fpr[0], 1), ylim=(fpr[0], 1.15))
    return fpr, colour


def claim_figure(sides: Sides, claim: Claim | None, confidence: float, title: str) -> Figure:
    """Both tails of the ROC curve, since a violation can lie in either."""
    figure, axes = new_figure(1, 2)
    mirrored = Sides(-sides.outside[::-1], -sides.inside[::-1])
    names = [("false-positive", "true-positive", "in"), ("false-negative", "true-negative", "out")]
    for ax, tail, (x, y, guess) in zip(axes, (sides, mirrored), names, strict=True):
        fpr, _ = _draw_roc(ax, tail, confidence, f"measured ({percent(confidence)} pointwise band)")
        if claim is not None:
            most = theory.tradeoff(claim, fpr)
            ax.plot(fpr, most, "--", color=COLOURS[1], label=f"the most that {claim} allows")
            ax.fill_between(fpr, fpr, most, color=COLOURS[1], alpha=0.1, linewidth=0)
        ax.set(xlabel=f"{x} rate", ylabel=f"{y} rate", title=f"guessing that the target is {guess}")
    if axes[0].get_legend_handles_labels()[0]:
        axes[0].legend(loc="lower right", edgecolor="none", fontsize=9)
    figure.suptitle(plain(title, 110))
    return figure


def audit_figure(result: AuditResult) -> Figure:
    sides = Sides.of(result.scores.scores, result.scores.member)
    return claim_figure(sides, result.claim, result.confidence, result._summary().headline)


def _leakage_panel(curves: LeakageCurves, against: str, ax: Any, label: str | None) -> None:
    prefix = "" if label is None else f"{plain(label)}, "
    mixture = curves.subsample if curves.sampling == "rows" else 1.0
    m = curves.leakage_score
    if against == "fpr":
        x, colour = _draw_roc(ax, curves.scores._sides(), curves.confidence, f"{prefix}measured")
        y = theory.power(m, x, subsample=mixture)
        ax.set(xlabel="false-positive rate", ylabel="true-positive rate")
    else:
        if against == "m":
            at = float(np.clip(m, 1e-4, 1e4))  # Perfect exposure sits at the edge.
            x = np.geomspace(min(0.01, at), max(100, at), 200)
            y = theory.advantage(x, subsample=mixture)
            ax.set_xscale("log")
        else:
            at, (x, y) = getattr(curves, against), curves._sweeps[against].T
        value = curves.empirical_advantage
        errors = [[value - value.low], [value.high - value]]
        marks = ax.errorbar(
            [at], [float(value)], errors, fmt="o", capsize=3, label=f"{prefix}measured"
        )
        colour = marks[0].get_color()
        ax.set(xlabel=_PANELS[against], ylabel="advantage", ylim=(min(0, value.low) - 0.02, 1.04))
    ax.plot(x, y, "--", color=colour, label=f"{prefix}predicted")
    ax.legend(frameon=False, fontsize=9, loc="lower right" if against == "fpr" else "best")


def leakage_figure(
    curves: LeakageCurves, against: str | None, ax: Any, label: str | None
) -> Figure:
    if against is None and ax is None:
        figure, axes = new_figure(2, 2)
        for name, panel in zip(_PANELS, axes, strict=True):
            _leakage_panel(curves, name, panel, label)
        figure.suptitle(curves._summary().headline)
        return figure
    if ax is None:
        ax = new_figure()[1][0]
    elif not hasattr(ax, "errorbar"):
        raise InputError(f"ax must be Matplotlib axes, got {type(ax).__name__}.")
    _leakage_panel(curves, _checks.one_of("against", against or "fpr", _PANELS), ax, label)
    return ax.figure  # type: ignore[no-any-return]


def ranking_figure(ranking: Any) -> Figure:
    figure, (everyone, top) = new_figure(1, 2)
    everyone.hist(ranking["advantage"], bins=40, log=True, color=COLOURS[0])
    everyone.set(xlabel="predicted advantage", ylabel="rows", title="all rows")
    head = ranking.head(15).iloc[::-1]
    colours = [COLOURS[1] if flag else COLOURS[0] for flag in head["perfectly_exposed"]]
    top.barh(range(len(head)), head["advantage"], color=colours)
    top.set_yticks(range(len(head)), [plain(label, 24) for label in head.index])
    perfect = " (orange: perfectly)" if head["perfectly_exposed"].any() else ""
    top.set(xlabel="predicted advantage", ylabel="row", title=f"the most exposed{perfect}")
    top.grid(axis="y", visible=False)
    return figure
