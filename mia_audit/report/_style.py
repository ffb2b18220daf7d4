"""What all plots share."""

from __future__ import annotations

import io
from typing import Any

from matplotlib.figure import Figure

from mia_audit._records import printable, shorten

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"


class _ShownFigure(Figure):
    """A figure that a notebook displays, though pyplot and its global state never see it."""

    def _repr_png_(self) -> bytes:
        return png(self, dpi=100)


def new_figure(rows: int = 1, columns: int = 1) -> tuple[Figure, list[Any]]:
    """A figure and its axes, in reading order."""
    figure = _ShownFigure(figsize=(1 + 4.8 * columns, 0.4 + 3.9 * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for ax in axes:
        ax.set_prop_cycle(color=COLOURS)
        ax.grid(alpha=0.25)
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: object, limit: int = 60) -> str:
    """Users' text for a label: `$` must not start mathematics, nor `_` hide a legend entry."""
    escaped = printable(shorten(text, limit)).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def png(figure: Figure, dpi: int = 130) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()
