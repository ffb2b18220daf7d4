"""Matplotlib's figure, which is loaded only when something is drawn."""

import io
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text


class ShownFigure(Figure):
    """A figure that a notebook displays. Pyplot and its global state see it only after `show`."""

    def show(self, warn: bool = True) -> None:
        """Display the figure as `pyplot.show` would."""
        from matplotlib import pyplot

        if self.canvas.manager is None or not pyplot.fignum_exists(self.canvas.manager.num):
            pyplot.figure(FigureClass=lambda *_, **__: self)  # type: ignore[arg-type]
        pyplot.show()

    def draw(self, renderer: Any) -> None:
        # Labels hold %, Greek letters and users' text, which TeX would refuse or run.
        with matplotlib.rc_context({"text.usetex": False}):
            for text in self.findobj(Text):
                text.set_usetex(False)
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return png(self, dpi=100)


def png(figure: Figure, dpi: int = 130) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()
