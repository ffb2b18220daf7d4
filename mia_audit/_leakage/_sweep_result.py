"""Leakage over a range of settings, measured and predicted."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._hints import DataFrame, Figure
from mia_audit._core._text import percent, shorten
from mia_audit._core._version import versions
from mia_audit._leakage._notes import TOLERANCE
from mia_audit._leakage._sweep_plot import SweepPanel, sweep_figure
from mia_audit._leakage._words import ADVERSARY, release_words
from mia_audit._results._base import Result
from mia_audit._results._summary import Summary


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LeakageSweep(Result):
    """What `leakage_sweep` found. See `table`.

    Attributes
    ----------
    n, noise, subsample, leakage_score
        The setting from which each key is varied. `noise` is the root mean square of γ.
    rounds : int
        Rounds for each setting.
    """

    n: int
    noise: float
    subsample: float
    sampling: str
    leakage_score: float
    mechanism: str | None
    confidence: float
    rounds: int
    seed: int
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=versions)
    _over: tuple[str, ...]
    _values: tuple[Any, ...]
    _measured: np.ndarray  # Rows of (advantage, low, high).
    _predicted: np.ndarray  # Rows of (place in the panel, m, limit, finite n).
    _curves: dict[str, np.ndarray]  # Rows of (place in the panel, limit, finite n).

    @property
    def table(self) -> DataFrame:
        """One row for each setting. `low` and `high` bound the measured advantage, pointwise."""
        import pandas as pd

        (measured, low, high), (_, m, limit, finite) = self._measured.T, self._predicted.T
        return pd.DataFrame(
            {
                "over": self._over,
                "value": self._values,
                "leakage_score": m,
                "empirical_advantage": measured,
                "low": low,
                "high": high,
                "predicted_advantage": limit,
                "finite_advantage": finite,
            }
        )

    def plot(self, against: str | None = None, *, ax: Any = None) -> Figure:
        """Draw the advantage against each swept key, or only `against` one of them."""
        keys = list(dict.fromkeys(self._over))
        if against is not None:
            keys = [_checks.one_of("against", against, keys)]
        label = f"measured ({percent(self.confidence)} interval)"
        return sweep_figure([self._panel(key) for key in keys], label, TOLERANCE, ax)

    def _rows(self, key: str) -> np.ndarray:
        """The key's settings, from left to right."""
        rows = np.flatnonzero(np.array(self._over) == key)
        return rows[np.argsort(self._predicted[rows, 0], kind="stable")]

    def _panel(self, key: str) -> SweepPanel:
        rows = self._rows(key)
        held = {"n": f"n = {self.n:,}", "noise": f"γ = {self.noise:.3g}"}
        held["subsample"] = f"ρ = {self.subsample:.3g}"
        return SweepPanel(
            key=key,
            held=", ".join(text for name, text in held.items() if name != key),
            measured=self._measured[rows],
            predicted=self._predicted[rows][:, [0, 2, 3]],
            curve=self._curves.get(key),
            names=[name if isinstance(name := self._values[row], str) else "" for row in rows],
        )

    def _limit_words(self) -> str:
        """Where the asymptotic prediction agrees with the law at finite n."""
        gaps = np.abs(self._predicted[:, 2] - self._predicted[:, 3])
        if np.isnan(gaps).all():
            return "not checked, since the law at finite n is not known for this release"
        within = f"within {TOLERANCE} of the law at finite n"
        if np.nanmax(gaps) <= TOLERANCE:
            return f"{within} in every setting"
        worst = int(np.nanargmax(gaps))
        words = f"off by {gaps[worst]:.3f} at {self._over[worst]} = {_value(self._values[worst])}"
        rows = self._rows("n")
        if len(off := np.flatnonzero(gaps[rows] > TOLERANCE)) and off[-1] + 1 < len(rows):
            words += f"; {within} from n = {self._values[rows[off[-1] + 1]]:,} on"
        return words

    def _summary(self) -> Summary:
        (measured, low, high), (_, _, limit, finite) = self._measured.T, self._predicted.T
        best = np.where(np.isnan(finite), limit, finite)
        agreeing = int(((low - TOLERANCE <= best) & (best <= high + TOLERANCE)).sum())
        facts = {
            "Release": release_words(
                self.n, self.noise, self.subsample, self.sampling, self.mechanism
            ),
            "Leakage score": f"m = {self.leakage_score:.3g}",
        }
        for key in dict.fromkeys(self._over):
            steps = (f"{_value(self._values[row])}: {measured[row]:.2f}" for row in self._rows(key))
            facts[f"By {key}"] = ", ".join(steps)
        facts |= {
            "Normal limit": self._limit_words(),
            "Rounds": f"{self.rounds:,} for each setting",
            "Seed": str(self.seed),
        }
        return Summary(
            "Leakage over a range of settings",
            f"The measured advantage follows the prediction in {agreeing} of {len(best)} settings",
            facts,
            self.notes,
            (
                ADVERSARY,
                f"A setting follows the prediction when its {percent(self.confidence)} interval "
                f"comes within {TOLERANCE} of the law at finite n, or of the limit where that law "
                "is not known. One key is varied at a time.",
            ),
            self._settings("n", "noise", "subsample", "sampling", "rounds", "seed"),
            self.table,
        )


def _value(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else shorten(value, 24)
