"""Measured and predicted leakage of a released regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._hints import Figure
from mia_audit._core._text import percent
from mia_audit._leakage._plots import draw_advantage
from mia_audit._leakage._result import LeakageCurves
from mia_audit._plotting._roc import draw_roc
from mia_audit._results._style import panels, plain
from mia_audit._results._summary import Summary
from mia_audit.stats._scores import sides_of


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelLeakage(LeakageCurves):
    """What `models.leakage_curves` found.

    `noise` is the deviation on each coefficient. `leakage_score` and `predicted_epsilon` are
    those of a mean with the same advantage. `attack` names the one that the pilot chose.
    """

    model: str
    attack: str
    _curve: np.ndarray  # The predicted false- and true-positive rates.

    def plot(
        self, against: str | None = None, *, ax: Any = None, label: str | None = None
    ) -> Figure:
        """Draw measured against predicted leakage. `against` picks a panel: "fpr" or "noise"."""
        names = ["fpr", "noise"]
        if against is not None:
            names = [_checks.one_of("against", against, names)]
        title = self._summary().headline if against is None else ""
        figure, axes = panels(ax, len(names), title=title)
        prefix = "" if label is None else f"{plain(label)}, "
        for name, panel in zip(names, axes, strict=False):
            measured = f"{prefix}measured"
            if name == "fpr":
                x, colour = draw_roc(panel, sides_of(self.scores), self.confidence, measured)
                y = np.interp(x, *self._curve)
            else:
                x, y = self._sweeps[name].T
                colour = draw_advantage(panel, name, self.noise, self.empirical_advantage, measured)
                panel.set_xlabel("noise on each coefficient")
            panel.plot(x, y, "--", color=colour, label=f"{prefix}predicted")
            panel.legend(frameon=False, fontsize=9)
        return figure

    def _summary(self) -> Summary:
        measured, at = self.empirical_advantage, f"{percent(self.confidence)} confidence"
        release = f"the coefficients of {self.model}, fitted on {self.n:,} records"
        return Summary(
            "Leakage of a released model",
            f"Advantage {measured:.3f} measured, {self.predicted_advantage:.3f} predicted",
            {
                "Release": release + f", with noise {self.noise:.3g}" * bool(self.noise),
                "Interval": f"{measured.low:.3f} to {measured.high:.3f} at {at}",
                "Attack": f"{self.attack}, chosen on other rounds",
                "Epsilon": f"at least {self.epsilon_lower:.2f} (delta = {self.delta:g})",
                "Rounds": f"{self.rounds:,}",
                "Seed": str(self.seed),
            },
            self.notes,
            (
                "The adversary knew the population and saw the coefficients, but did not know the "
                "other records. One who does can learn far more.",
                "The prediction is that of two attacks, and no upper bound. What a scaler itself "
                "stores was not attacked.",
            ),
            self._settings("model", "n", "noise", "rounds", "delta", "seed"),
            self.table,
        )
