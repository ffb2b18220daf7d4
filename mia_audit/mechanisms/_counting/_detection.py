"""Which categories are present: one table for every mechanism's estimates and tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._hints import DataFrame


@dataclass(frozen=True)
class Estimates:
    """Counts of users, with one-sided p-values against zero. NaN marks an untested category."""

    estimate: np.ndarray
    std_error: np.ndarray | float
    p_value: np.ndarray

    def detected(self, alpha: float, correction: str) -> np.ndarray:
        alpha = _checks.number("alpha", alpha, above=0, at_most=0.5)
        _checks.one_of("correction", correction, ("bonferroni", "fdr", "none"))
        tested = ~np.isnan(self.p_value)
        if correction == "fdr" and tested.any():
            from scipy.stats import false_discovery_control

            adjusted = self.p_value.copy()
            adjusted[tested] = false_discovery_control(self.p_value[tested].clip(0, 1))
            return adjusted <= alpha
        return self.p_value <= alpha / (max(tested.sum(), 1) if correction == "bonferroni" else 1)

    def table(self, labels: Sequence[Any], alpha: float, correction: str) -> DataFrame:
        import pandas as pd

        return pd.DataFrame(
            {**vars(self), "detected": self.detected(alpha, correction)},
            index=pd.Index(list(labels), name="category", tupleize_cols=False),
        )
