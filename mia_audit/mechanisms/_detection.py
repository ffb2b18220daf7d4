"""Which categories are present: one table for every mechanism's estimates and tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mia_audit import _checks

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Estimates:
    """Counts of users, with one-sided p-values against zero. NaN marks an untested category."""

    estimate: np.ndarray
    std_error: np.ndarray | float
    p_value: np.ndarray

    def detected(self, alpha: float, correction: str) -> np.ndarray:
        alpha = _checks.number("alpha", alpha, above=0, at_most=0.5)
        _checks.one_of("correction", correction, ("bonferroni", "fdr", "none"))
        ranked = np.sort(self.p_value[~np.isnan(self.p_value)])
        if correction == "bonferroni":
            alpha /= max(len(ranked), 1)
        elif correction == "fdr":  # Benjamini and Hochberg's step-up rule.
            steps = alpha * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)
            alpha = steps[ranked <= steps].max(initial=-1.0)
        return self.p_value <= alpha

    def table(self, labels: Sequence[Any], alpha: float, correction: str) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(
            {**vars(self), "detected": self.detected(alpha, correction)},
            index=pd.Index(list(labels), name="category", tupleize_cols=False),
        )
