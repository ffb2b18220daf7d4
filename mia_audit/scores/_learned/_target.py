"""What the adversary knows of the records in which a pair differs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Target:
    """The same for both sides and fixed before any round, so using it leaks nothing of the bit.

    The default knows nothing, as in a game whose data are drawn afresh.
    """

    # Per column: the cells of the record with the target, then of the record that it replaces.
    cells: dict[Any, list[Any]] = field(default_factory=dict)
    ranges: dict[Any, tuple[float, float]] = field(default_factory=dict)  # Of numeric columns.
    inputs: Any = None  # Those records as an estimator would be given them.
    direction: np.ndarray | None = None  # How the sum of the records moves with the target.
    new_keys: tuple[str, ...] = ()  # Texts that were made up for it, and are nowhere else.
