"""The result of the game on federated steps. Nothing here needs torch."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit import theory
from mia_audit._core._hints import DataFrame, Figure
from mia_audit._core._text import percent
from mia_audit._plotting._roc import draw_roc
from mia_audit._results._base import Result
from mia_audit._results._estimate import Estimate
from mia_audit._results._style import COLOURS, panels
from mia_audit._results._summary import Summary
from mia_audit.stats._scores import Scores, sides_of


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StepLeakage(Result):
    """What `step_leakage` found.

    Attributes
    ----------
    scores, baseline : Scores
        The covariance attack and the scalar product, on the same rounds.
    auc, baseline_auc : stats.Estimate
        Floats with `low` and `high`.
    predicted_auc, leakage_score : float
        The covariance attack's asymptotic AUC, and the m behind it.
    """

    auc: Estimate
    baseline_auc: Estimate
    predicted_auc: float
    leakage_score: float
    scores: Scores
    baseline: Scores
    n: int
    steps: int
    subsample: float
    confidence: float
    rounds: int
    seed: int
    mechanism: str
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)
    _table: np.ndarray

    @property
    def table(self) -> DataFrame:
        """Each step's AUC when the canary is in it: step, empirical, low, high, predicted."""
        import pandas as pd

        frame = pd.DataFrame(self._table.copy(), columns=["empirical", "low", "high", "predicted"])
        frame.insert(0, "step", np.arange(1, self.steps + 1))
        return frame

    def plot(self, *, ax: Any = None) -> Figure:
        """Draw both attacks' ROC curves and, over several steps, each step's leakage."""
        figure, (roc, *rest) = panels(ax, 1 + (self.steps > 1), title=self._summary().headline)
        fpr, colour = draw_roc(roc, sides_of(self.scores), self.confidence, "covariance attack")
        predicted = theory.power(self.leakage_score, fpr, subsample=self.subsample)
        roc.plot(fpr, predicted, "--", color=colour, label="its prediction")
        draw_roc(roc, sides_of(self.baseline), self.confidence, "scalar product")
        roc.legend(loc="lower right", frameon=False, fontsize=9)
        for panel in rest:
            _draw_steps(panel, *self._table.T)
        return figure

    def _summary(self) -> Summary:
        at = f"{percent(self.confidence)} confidence"
        return Summary(
            "Leakage of gradient steps",
            f"AUC {self.auc:.3f} measured, {self.predicted_auc:.3f} predicted",
            {
                "Release": f"{self.steps:,} step(s) on {self.n:,} clients each, {self.mechanism}",
                "Interval": f"{self.auc.low:.3f} to {self.auc.high:.3f} at {at}",
                "Scalar product": f"AUC {self.baseline_auc:.3f}",
                "Leakage score": f"m = {self.leakage_score:.3g}",
                "Rounds": f"{self.rounds:,}",
                "Seed": str(self.seed),
            },
            self.notes,
            (
                "The adversary saw the weights before and after each step and had a reference "
                "sample, but did not know the other clients. One who does can learn far more.",
                "The prediction is a normal limit, from moments estimated on the reference.",
            ),
            self._settings("n", "steps", "rounds", "confidence", "seed"),
            self.table,
        )


def _draw_steps(ax: Any, auc: Any, low: Any, high: Any, predicted: Any) -> None:
    steps, errors = np.arange(1, len(auc) + 1), np.maximum([auc - low, high - auc], 0)
    ax.errorbar(steps, auc, errors, fmt="o", capsize=3, label="measured")
    ax.plot(steps, predicted, "--", color=COLOURS[0], label="predicted")
    ax.set(xlabel="step that holds the canary", ylabel="AUC of that step alone")
    ax.set_ylim(min(0.45, np.nanmin(low)), 1.02)
    ax.locator_params("x", integer=True)
    ax.legend(frameon=False, fontsize=9)
