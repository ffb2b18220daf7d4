"""What all plots share."""

from typing import Any

import numpy as np

from mia_audit._core._text import printable, shorten
from mia_audit.errors import InputError

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"


def panels(ax: Any = None, count: int = 1, *, title: str = "") -> tuple[Any, list[Any]]:
    """A figure and its axes in reading order: the caller's own, or `count` new ones.

    The caller may give fewer than `count`. Their figure keeps its own title.
    """
    if ax is not None:
        axes = list(np.ravel(np.array(ax, dtype=object)))
        if not 0 < len(axes) <= count or not all(hasattr(one, "errorbar") for one in axes):
            several = f", or a list of up to {count}" * (count > 1)
            raise InputError(f"ax must be Matplotlib axes{several}, got {shorten(repr(ax))}.")
        return axes[0].figure, axes
    from mia_audit._results._figure import ShownFigure

    rows = 1 if count <= 3 else 2
    columns = -(-count // rows)
    figure = ShownFigure(figsize=(1 + 4.8 * columns, 0.4 + 3.9 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for one in axes:
        one.set_prop_cycle(color=COLOURS)
        one.grid(alpha=0.25)
        one.spines[["top", "right"]].set_visible(False)
    if title:
        figure.suptitle(plain(title, 110))
    return figure, axes


def plain(text: object, limit: int = 60) -> str:
    """Users' text for a label: `$` must not start mathematics, nor `_` hide a legend entry."""
    escaped = printable(shorten(text, limit)).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped
