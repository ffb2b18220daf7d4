"""Measured and predicted leakage, side by side."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit import theory
from mia_audit._core import _checks
from mia_audit._core._hints import DataFrame, Figure
from mia_audit._core._text import percent
from mia_audit._core._version import versions
from mia_audit._leakage._plots import AXES, FINITE_MARK, draw_advantage
from mia_audit._leakage._words import ADVERSARY, release_words
from mia_audit._plotting._roc import draw_roc
from mia_audit._results._base import Result
from mia_audit._results._estimate import Estimate
from mia_audit._results._style import panels, plain
from mia_audit._results._summary import Summary
from mia_audit.stats._scores import Scores, sides_of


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
        The measured lower bound at `delta`, and the asymptotic epsilon.
    finite_advantage, finite_epsilon : float or None
        The same predictions from the score's law at this n. They are computed for one score and a
        known population, and are no bounds. None where that law is not known.
    mechanism : str or None
        The name of the user's own release, if one was played.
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
    finite_advantage: float | None = None
    finite_epsilon: float | None = None
    mechanism: str | None = None
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=versions)
    _table: np.ndarray
    _sweeps: dict[str, np.ndarray]  # Rows of (setting, predicted advantage).
    _finite_roc: np.ndarray | None = None  # Rows of (false-positive rate, power).

    @property
    def table(self) -> DataFrame:
        """Power at a grid of false-positive rates: fpr, empirical, low, high, predicted."""
        import pandas as pd

        return pd.DataFrame(
            self._table.copy(), columns=["fpr", "empirical", "low", "high", "predicted"]
        )

    def plot(
        self, against: str | None = None, *, ax: Any = None, label: str | None = None
    ) -> Figure:
        """Draw measured against predicted leakage, by default in four panels.

        `against` picks one: "fpr" (the ROC curve), "m", "noise" or "subsample". Pass the same
        `ax`, and a `label` each, to compare several results; the law at finite n is then left out.
        """
        names = ["fpr", *AXES]
        if against is not None:
            names = [_checks.one_of("against", against, names)]
        title = self._summary().headline if against is None else ""
        figure, axes = panels(ax, len(names), title=title)
        for name, panel in zip(names, axes, strict=False):
            self._draw(name, panel, "" if label is None else f"{plain(label)}, ")
        return figure

    def _draw(self, against: str, ax: Any, prefix: str) -> None:
        m, mixture = self.leakage_score, self.subsample if self.sampling == "rows" else 1.0
        measured, finite = f"{prefix}measured", "at finite n"
        if against == "fpr":
            x, colour = draw_roc(ax, sides_of(self.scores), self.confidence, measured)
            y = theory.power(m, x, subsample=mixture)
            if self._finite_roc is not None and not prefix:
                ax.plot(*self._finite_roc.T, "-.", color=colour, linewidth=1, label=finite)
        else:
            if against == "m":
                at = float(np.clip(m, 1e-4, 1e4))  # Perfect exposure sits at the edge.
                x = np.geomspace(min(0.01, at), max(100, at), 200)
                y = theory.advantage(x, subsample=mixture)
            else:
                at, (x, y) = getattr(self, against), self._sweeps[against].T
            colour = draw_advantage(ax, against, at, self.empirical_advantage, measured)
            if self.finite_advantage is not None and not prefix:
                ax.plot(at, self.finite_advantage, color=colour, label=finite, **FINITE_MARK)
        ax.plot(x, y, "--", color=colour, label=f"{prefix}predicted")
        ax.legend(frameon=False, fontsize=9, loc="lower right" if against == "fpr" else "best")

    def _summary(self) -> Summary:
        measured, at = self.empirical_advantage, f"{percent(self.confidence)} confidence"
        release = release_words(self.n, self.noise, self.subsample, self.sampling, self.mechanism)
        headline = f"Advantage {measured:.3f} measured, {self.predicted_advantage:.3f} predicted"
        finite = {}
        if self.finite_advantage is not None:
            headline += f" in the limit, {self.finite_advantage:.3f} at finite n"
        if self.finite_epsilon is not None:
            finite["At finite n"] = (
                f"epsilon {self.finite_epsilon:.2f} for this score; computed, not a bound"
            )
        return Summary(
            "Leakage of a released mean",
            headline,
            {
                "Release": release,
                "Interval": f"{measured.low:.3f} to {measured.high:.3f} at {at}",
                "Leakage score": f"m = {self.leakage_score:.3g}",
                "Epsilon": f"at least {self.epsilon_lower:.2f} measured, "
                f"{self.predicted_epsilon:.2f} predicted (delta = {self.delta:g})",
                **finite,
                "Rounds": f"{self.rounds:,}",
                "Seed": str(self.seed),
            },
            self.notes,
            (
                ADVERSARY,
                "The prediction is a limit for many records and columns. The measured epsilon is "
                "a lower bound, and needs very many rounds to come near a large predicted one.",
            ),
            self._settings("n", "noise", "subsample", "sampling", "rounds", "delta", "seed"),
            self.table,
        )
