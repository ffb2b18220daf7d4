"""Matplotlib's figure, which is loaded only when something is drawn."""

import io

from matplotlib.figure import Figure


class ShownFigure(Figure):
    """A figure that a notebook displays, though pyplot and its global state never see it."""

    def _repr_png_(self) -> bytes:
        return png(self, dpi=100)


def png(figure: Figure, dpi: int = 130) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()
