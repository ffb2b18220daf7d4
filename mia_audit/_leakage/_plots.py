"""Panels of measured against predicted leakage, and of a ranking."""

from typing import Any

import numpy as np

from mia_audit._results._estimate import Estimate
from mia_audit._results._style import COLOURS, panels, plain

AXES = {"m": "leakage score m", "noise": "noise γ", "subsample": "sampling rate ρ"}
FINITE_MARK = {"marker": "D", "markersize": 9, "fillstyle": "none", "linestyle": "none"}


def draw_advantage(ax: Any, against: str, at: float, value: Estimate, label: str) -> Any:
    """Draw one measured advantage with its interval, and return its colour."""
    errors = [[value - value.low], [value.high - value]]
    marks = ax.errorbar([at], [float(value)], errors, fmt="o", capsize=3, label=label)
    ax.set(xlabel=AXES[against], ylabel="advantage", ylim=(min(0, value.low) - 0.02, 1.04))
    ax.set_xscale("log" if against == "m" else "linear")
    return marks[0].get_color()


def _legible(label: Any, table_labels: Any) -> str:
    """The label, or its rows' positions in the table if the font would draw it as boxes."""
    from matplotlib import font_manager

    font, text = (
        font_manager.get_font(font_manager.findfont(font_manager.FontProperties())),
        plain(label, 24),
    )
    if table_labels is None or all(font.get_char_index(ord(letter)) for letter in text):
        return text
    return plain(", ".join(f"#{row}" for row in table_labels.get_indexer_for([label])), 24)


def ranking_figure(
    labels: Any, advantage: np.ndarray, perfect: np.ndarray, table_labels: Any
) -> Any:
    """Rows of equal advantage keep the ranking's order. `table_labels` are in the table's."""
    figure, (everyone, top) = panels(count=2)
    everyone.hist(
        advantage, bins=40, range=(0, max(advantage.max(), 1e-3)), log=True, color=COLOURS[0]
    )
    everyone.set(xlabel="predicted advantage", ylabel="rows", title="all rows")
    head = np.argsort(-advantage, kind="stable")[:15]
    places = -np.arange(len(head))
    top.barh(places, advantage[head], color=[COLOURS[int(flag)] for flag in perfect[head]])
    top.set_yticks(places, [_legible(label, table_labels) for label in labels[head]])
    key = " (orange: perfectly)" if perfect[head].any() else ""
    top.set(xlabel="predicted advantage", ylabel="row", title=f"the most exposed{key}")
    top.grid(axis="y", visible=False)
    return figure
