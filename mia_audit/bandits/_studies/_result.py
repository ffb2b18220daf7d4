"""The results of regret and best-arm runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit._core._claims import Claim
from mia_audit._core._hints import DataFrame, Figure
from mia_audit._core._text import percent, shorten
from mia_audit._core._version import versions
from mia_audit._results._base import Result
from mia_audit._results._estimate import Estimate
from mia_audit._results._style import panels, plain
from mia_audit._results._summary import Summary
from mia_audit.bandits._studies import _plots

_SYMBOLS = {"epsilon": "ε", "rho": "ρ", "mu": "μ"}
_NOT_AUDITED = "The policy's privacy was not tested here; audit_policy tests it."
_STUDENT = "Intervals around a mean are Student's. A rare, very bad run may not have shown yet."


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _interval(value: Estimate) -> str:
    if value.high == np.inf:
        return f"at least {_amount(value.low)}"
    return f"{_amount(value.low)} to {_amount(value.high)}"


def _policy(name: str, claim: Claim | None) -> str:
    return name if claim is None else f"{name}, which claims {claim}"


def _per_arm(pulls: np.ndarray) -> str:
    return shorten("; ".join(map(_amount, pulls[:50])), 160)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _RunsResult(Result):
    policy: str
    environment: str
    runs: int
    confidence: float
    seed: int
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=lambda: versions("numba"))

    def _label(self, label: str | None) -> str:
        claim = getattr(self, "claim", None)
        return plain(label or (self.policy if claim is None else f"{self.policy}, {claim}"))

    def _figure(self, ax: Any, legend: str, draw: Callable[..., None], *data: Any) -> Figure:
        figure, (panel,) = panels(ax)
        if ax is None:
            panel.set_title(plain(self.environment, 70), fontsize=10)
        draw(panel, *data)
        panel.legend(edgecolor="none", framealpha=0.9, fontsize=9, loc=legend)
        return figure

    def _described(
        self, title: str, headline: str, facts: dict[str, str], length: str, table: Any = None
    ) -> Summary:
        facts = facts | {"Arms": self.environment, "Runs": f"{self.runs:,}", "Seed": str(self.seed)}
        settings = self._settings(length, "runs", "confidence", "seed")
        tested = _NOT_AUDITED, _STUDENT
        return Summary(title, headline, facts, self.notes, tested, settings, table)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Regret(_RunsResult):
    """What `regret` measured.

    Attributes
    ----------
    mean : stats.Estimate
        The mean regret at the horizon: a float with `low` and `high`.
    regrets : array
        Each run's regret at the horizon.
    pulls : array
        Each arm's mean number of pulls.
    lower_bound : float or None
        `theory.regret_lower_bound` for Bernoulli and Gaussian arms. It is asymptotic.
    """

    mean: Estimate
    regrets: np.ndarray
    pulls: np.ndarray
    lower_bound: float | None
    claim: Claim | None
    horizon: int
    _table: np.ndarray

    @property
    def table(self) -> DataFrame:
        """Mean regret against time: step, regret, low, high."""
        import pandas as pd

        frame = pd.DataFrame(self._table.copy(), columns=["step", "regret", "low", "high"])
        return frame.astype({"step": "int64"})

    def plot(self, *, ax: Any = None, label: str | None = None) -> Figure:
        """Draw regret against time. Pass the same `ax` to compare several results."""
        data = self._table, self.lower_bound, self._label(label)
        return self._figure(ax, "upper left", _plots.draw_regret, *data)

    def _summary(self) -> Summary:
        facts = {
            "Policy": _policy(self.policy, self.claim),
            "Interval": f"{_interval(self.mean)} at {percent(self.confidence)} confidence",
            "Mean pulls": _per_arm(self.pulls),
        }
        if self.lower_bound is not None:
            facts["Lower bound"] = f"{_amount(self.lower_bound)}, in the limit of long horizons"
        headline = f"Mean regret {_amount(self.mean)} after {self.horizon:,} steps"
        return self._described(f"Regret of {self.policy}", headline, facts, "horizon")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PrivacyCost(_RunsResult):
    """What `privacy_cost` measured.

    Attributes
    ----------
    parameter : str
        What was varied: "epsilon", or "rho" for a zCDP policy.
    boundary : float or None
        `theory.regime_boundary`: below this epsilon, privacy raises the lower bound.
    """

    parameter: str
    boundary: float | None
    horizon: int
    _table: np.ndarray
    _bounds: np.ndarray  # Rows of (parameter, lower bound or NaN), on a finer grid.

    @property
    def table(self) -> DataFrame:
        """One row per privacy level: epsilon (or rho), regret, low, high, lower_bound."""
        import pandas as pd

        frame = pd.DataFrame(self._table.copy(), columns=[self.parameter, "regret", "low", "high"])
        return frame.assign(lower_bound=np.interp(self._table[:, 0], *self._bounds.T))

    def plot(self, *, ax: Any = None, label: str | None = None) -> Figure:
        """Draw regret against privacy. Pass the same `ax` to compare several results."""
        data = self._table, self._bounds, self.boundary, self._label(label)
        figure = self._figure(ax, "upper right", _plots.draw_cost, *data)
        (ax or figure.axes[0]).set(
            xlabel=f"{_SYMBOLS[self.parameter]} (smaller is more private)",
            ylabel=f"mean regret after {self.horizon:,} steps",
        )
        return figure

    def _summary(self) -> Summary:
        facts = {"Policy": self.policy}
        for level, mean, low, high in self._table:
            interval = _interval(Estimate(mean, low, high))
            facts[f"{self.parameter} {level:g}"] = f"{_amount(mean)} ({interval})"
        facts["Intervals"] = f"{percent(self.confidence)} confidence each"
        if self.boundary is not None:
            facts["Boundary"] = (
                f"below epsilon = {self.boundary:.3g}, privacy raises the lower bound"
            )
        ends = dict.fromkeys(
            f"{_amount(row[1])} at {self.parameter} = {row[0]:g}" for row in self._table[[0, -1]]
        )
        headline = f"Mean regret after {self.horizon:,} steps: {', '.join(ends)}"
        title = f"What privacy costs {self.policy}"
        return self._described(title, headline, facts, "horizon", self.table)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BestArm(_RunsResult):
    """What `best_arm` measured.

    Attributes
    ----------
    mean, median : stats.Estimate
        Of the stopping time: floats with `low` and `high`.
    error_rate : stats.Estimate
        The share of runs that named another arm than `best`.
    stopping_times, recommendations, stopped : array
        One entry per run. A run that was cut off has `max_steps`, -1 and False.
    pulls : array
        Each arm's mean number of pulls.
    lower_bound : float or None
        `theory.sample_lower_bound`, for Bernoulli arms and a policy with the attribute `delta`.
    """

    mean: Estimate
    median: Estimate
    error_rate: Estimate
    stopping_times: np.ndarray
    recommendations: np.ndarray
    stopped: np.ndarray
    best: int
    pulls: np.ndarray
    lower_bound: float | None
    claim: Claim | None
    max_steps: int

    def plot(self, *, ax: Any = None, label: str | None = None) -> Figure:
        """Draw the share of runs stopped against time. Pass the same `ax` to compare results."""
        data = self.stopping_times, self.stopped, 1 - self.confidence, self.lower_bound
        return self._figure(ax, "upper left", _plots.draw_stopping, *data, self._label(label))

    def _summary(self) -> Summary:
        errors, finished = self.error_rate, int(self.stopped.sum())
        facts = {
            "Policy": _policy(self.policy, self.claim),
            "Median time": f"{_amount(self.median)} ({_interval(self.median)})",
            "Mean time": f"{_amount(self.mean)} ({_interval(self.mean)})",
            "Error rate": f"{errors:.3g} ({errors.low:.3g} to {errors.high:.3g})",
            "Intervals": f"{percent(self.confidence)} confidence each",
            "Mean pulls": _per_arm(self.pulls),
        }
        if self.lower_bound is not None:
            facts["Lower bound"] = f"{_amount(self.lower_bound)} on the mean time"
        wrong = f"{round(errors * self.runs):,} named a wrong arm"
        headline = f"Median stopping time {_amount(self.median)}; of {self.runs:,} runs, {wrong}"
        if finished < self.runs:
            headline = (
                f"Only {finished:,} of {self.runs:,} runs stopped within {self.max_steps:,} steps; "
                f"{wrong}"
            )
        return self._described(f"Best arm by {self.policy}", headline, facts, "max_steps")
