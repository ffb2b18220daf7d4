"""Types for annotations, whose libraries are too slow to import before they are needed."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame, Series
else:
    DataFrame = Figure = Series = Any

__all__ = ["DataFrame", "Figure", "Series"]
