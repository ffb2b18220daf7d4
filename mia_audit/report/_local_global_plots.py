"""Plots of utility against the number of users."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from mia_audit.local_global._result import LOCAL, MODELS
from mia_audit.report._style import COLOURS, new_figure

if TYPE_CHECKING:
    from mia_audit.local_global._result import ModelComparison, RecommenderAccuracy


def _curve(ax: Any, table: Any, column: str, style: str, colour: str, label: str) -> None:
    """The mean, in a band of two standard errors."""
    users, mean, band = table["users"], table[column], 2 * table[f"{column}_se"]
    ax.plot(users, mean, style, color=colour, label=label, markersize=3.5)
    ax.fill_between(users, mean - band, mean + band, color=colour, alpha=0.15, linewidth=0)
    ax.set(xscale="log", xlabel="users")


def comparison_figure(result: ModelComparison) -> Figure:
    figure, (finding, counting) = new_figure(1, 2)
    table = result.table
    for model, colour in zip(MODELS, COLOURS, strict=False):
        rows, style = table[table["model"] == model], "s--" if model in LOCAL else "o-"
        _curve(finding, rows, "f1", style, colour, model)
        if not model.endswith("Bonferroni"):  # A correction changes no estimate.
            _curve(counting, rows, "error", style, colour, model)
    finding.set(title="Which categories are present?", ylabel="F1", ylim=(-0.02, 1.02))
    counting.set(title="How common is each?", ylabel="RMS error of a share", yscale="log")
    figure.suptitle(f"Global (solid) and local (dashed) privacy at ε = {result.epsilon:.3g}")
    figure.legend(
        *finding.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    return figure


def recommender_figure(result: RecommenderAccuracy) -> Figure:
    figure, (ax,) = new_figure()
    table = result.table
    _curve(ax, table, "private", "o-", COLOURS[0], f"private, ε = {result.epsilon:.3g}")
    _curve(ax, table, "not_private", "s--", COLOURS[1], "not private")
    ax.set(
        title=f"Contexts whose top {result.top} are exactly right",
        ylabel=f"share of {result.contexts:,} contexts",
        ylim=(-0.02, 1.02),
    )
    ax.legend(frameon=False)
    return figure
