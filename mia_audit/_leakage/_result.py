"""Measured and predicted leakage, side by side."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from mia_audit._records import Result, Summary, percent, versions
from mia_audit.stats._roc import Estimate
from mia_audit.stats._scores import Scores

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LeakageCurves(Result):
    """What `leakage_curves` found.

    Attributes
    ----------
    empirical_advantage : stats.Estimate
        A float with `low` and `high`.
    predicted_advantage, leakage_score : float
        The asymptotic advantage, and the m behind it.
    epsilon_lower, predicted_epsilon : float
        The measured lower bound at `delta`, and the value that it approaches from below.
    noise : float
        The root mean square of γ over the columns.
    """

    empirical_advantage: Estimate
    predicted_advantage: float
    epsilon_lower: float
    predicted_epsilon: float
    leakage_score: float
    scores: Scores
    n: int
    noise: float
    subsample: float
    sampling: str
    delta: float
    confidence: float
    rounds: int
    seed: int | None
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=versions)
    _table: np.ndarray
    _sweeps: dict[str, np.ndarray]  # Rows of (setting, predicted advantage).

    @property
    def table(self) -> pd.DataFrame:
        """Power at a grid of false-positive rates: fpr, empirical, low, high, predicted."""
        import pandas as pd

        return pd.DataFrame(
            self._table.copy(), columns=["fpr", "empirical", "low", "high", "predicted"]
        )

    def plot(
        self, against: str | None = None, *, ax: Axes | None = None, label: str | None = None
    ) -> Figure:
        """Draw measured against predicted leakage, by default in four panels.

        `against` picks one: "fpr" (the ROC curve), "m", "noise" or "subsample". Pass the same
        `ax`, and a `label` each, to compare several results.
        """
        from mia_audit.report._plots import leakage_figure

        return leakage_figure(self, against, ax, label)

    def __repr__(self) -> str:
        return f"<LeakageCurves: {self._summary().headline}>"

    def _summary(self) -> Summary:
        measured, at = self.empirical_advantage, f"{percent(self.confidence)} confidence"
        release = f"the mean of {self.n:,} records"
        if self.subsample < 1:
            release += f", {100 * self.subsample:.3g}% sampled by {self.sampling}"
        if self.noise:
            release += f", with noise {self.noise:.3g}"
        settings = ("n", "noise", "subsample", "sampling", "rounds", "delta", "seed")
        return Summary(
            "Leakage of a released mean",
            f"Advantage {measured:.3f} measured, {self.predicted_advantage:.3f} predicted",
            {
                "Release": release,
                "Interval": f"{measured.low:.3f} to {measured.high:.3f} at {at}",
                "Leakage score": f"m = {self.leakage_score:.3g}",
                "Epsilon": f"at least {self.epsilon_lower:.2f} measured, "
                f"{self.predicted_epsilon:.2f} predicted (delta = {self.delta:g})",
                "Rounds": f"{self.rounds:,}",
                "Seed": str(self.seed),
            },
            self.notes,
            (
                "The adversary knew the population and used the covariance score, but did not know "
                "the other records. One who does can learn far more.",
                "The prediction is a limit for many records and columns. The measured epsilon is "
                "a lower bound, and needs very many rounds to come near a large predicted one.",
            ),
            {name: repr(getattr(self, name)) for name in settings} | self.versions,
            self.table,
        )
