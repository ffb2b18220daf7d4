"""Utility against the number of users."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._hints import DataFrame, Figure, Series
from mia_audit._core._text import percent
from mia_audit._core._version import versions
from mia_audit._results._base import Result
from mia_audit._results._style import COLOURS, panels
from mia_audit._results._summary import Summary
from mia_audit.errors import InputError

# Saved results hold one row for each of these, in this order.
ADD_REMOVE, REPLACE, SECURE = "Laplace, add-remove", "Laplace, replace", "secure aggregation"
LOCAL = ("randomized response", "RAPPOR", "RAPPOR, Bonferroni")
MODELS = (ADD_REMOVE, REPLACE, SECURE, *LOCAL)
METRICS = ("f1", "precision", "recall", "error")
_GOOD_F1, _GOOD_ERROR = 0.75, 0.01


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.10g}"


def _draw_curve(ax: Any, users: Any, mean: Any, error: Any, style: str, **line: Any) -> None:
    """The mean, in a band of two standard errors."""
    colour = ax.plot(users, mean, style, markersize=3.5, **line)[0].get_color()
    ax.fill_between(users, mean - 2 * error, mean + 2 * error, color=colour, alpha=0.15, lw=0)
    ax.set(xscale="log", xlabel="users")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelComparison(Result):
    """What `compare_models` found.

    Attributes
    ----------
    users : array
        The numbers of users that were tried.
    distribution : array
        Each category's probability.
    rappor : str
        RAPPOR's parameters.
    """

    epsilon: float
    users: np.ndarray
    distribution: np.ndarray
    repeats: int
    alpha: float
    rappor: str
    seed: int
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=versions)
    _means: np.ndarray  # By model, number of users and metric.
    _errors: np.ndarray

    @property
    def table(self) -> DataFrame:
        """One row for each `model` and number of `users`, with means over the repeats.

        `f1`, `precision` and `recall` judge which categories were found. `error` is the root
        mean square error of a category's share. `f1_se` and `error_se` are standard errors.
        """
        import pandas as pd

        columns = {"model": np.repeat(MODELS, len(self.users))}
        columns["users"] = np.tile(self.users, len(MODELS))
        for i, metric in enumerate(METRICS):
            columns[metric] = self._means[..., i].flatten()
            if metric in ("f1", "error"):
                columns[f"{metric}_se"] = self._errors[..., i].flatten()
        return pd.DataFrame(columns)

    def users_needed(self, *, f1: float | None = None, error: float | None = None) -> Series:
        """The users that each model needs to reach an F1 (0.75 by default), or else an error.

        It is interpolated on a log scale. A model that is there from the start gets the fewest
        users tried, and one that is still short with the most users tried gets infinity.
        """
        import pandas as pd

        if error is None:
            goal = _checks.number("f1", _GOOD_F1 if f1 is None else f1, above=0, at_most=1)
            margins = self._means[..., METRICS.index("f1")] - goal
        elif f1 is None:
            errors = np.maximum(self._means[..., METRICS.index("error")], 1e-300)
            margins = math.log(_checks.number("error", error, above=0)) - np.log(errors)
        else:
            raise InputError("Pass f1 or error, not both.")
        needed = [self._crossing(margin) for margin in margins]
        return pd.Series(needed, pd.Index(MODELS, name="model"), name="users")

    def _crossing(self, margin: np.ndarray) -> float:
        short = np.flatnonzero(margin < 0)
        if not len(short):
            return float(self.users[0])
        if short[-1] == len(margin) - 1:
            return math.inf
        around = slice(short[-1], short[-1] + 2)
        return float(round(math.exp(np.interp(0, margin[around], np.log(self.users[around])))))

    def plot(self, *, ax: Any = None) -> Figure:
        """Draw each model's F1 and error against the number of users."""
        title = f"Global (solid) and local (dashed) privacy at ε = {self.epsilon:.3g}"
        figure, axes = panels(ax, 2, title=title)
        for panel, metric in zip(axes, map(METRICS.index, ("f1", "error")), strict=False):
            # The last model is a correction, which changes no estimate.
            for i, model in enumerate(MODELS if panel is axes[0] else MODELS[:-1]):
                curve = self.users, self._means[i, :, metric], self._errors[i, :, metric]
                style = "s--" if model in LOCAL else "o-"
                _draw_curve(panel, *curve, style, color=COLOURS[i], label=model)
        axes[0].set(title="Which categories are present?", ylabel="F1", ylim=(-0.02, 1.02))
        for panel in axes[1:]:
            panel.set(title="How common is each?", ylabel="RMS error of a share", yscale="log")
        owner, place = (figure, "outside lower center") if ax is None else (axes[0], "best")
        entries = axes[0].get_legend_handles_labels()
        owner.legend(*entries, loc=place, ncols=3 if ax is None else 1, frameon=False)
        return figure

    def _in_words(self, needed: float) -> str:
        if needed == math.inf:
            return f"more than {self.users[-1]:,}"
        return f"at most {self.users[0]:,}" if needed == self.users[0] else _rounded(needed)

    def _ratio(self, local: float, curated: float) -> str | None:
        """None where the numbers of users that were tried do not settle it."""
        if local == self.users[0] or curated == math.inf:
            return None
        if local == math.inf or curated == self.users[0]:
            return f"at least {_rounded(min(local, self.users[-1]) / curated)}"
        return _rounded(local / curated)

    def _summary(self) -> Summary:
        goals = {
            f"an F1 of {_GOOD_F1:g}": self.users_needed(),
            f"an error of {_GOOD_ERROR:g}": self.users_needed(error=_GOOD_ERROR),
        }
        headline, facts = "The numbers of users tried do not separate the models", {}
        for goal, needed in goals.items():
            best = needed[list(LOCAL)].idxmin()
            ratio = self._ratio(needed[best], needed[REPLACE])
            if ratio is not None:
                headline = f"Local privacy needs {ratio} times the users of global for {goal}"
                facts["Like for like"] = f"the best local model against {REPLACE}"
                if (unequal := self._ratio(needed[best], needed[ADD_REMOVE])) is not None:
                    facts["Add-remove"] = (
                        f"{unequal} times, but under replacement that histogram's epsilon is "
                        f"{2 * self.epsilon:.3g}"
                    )
                break
        for model in MODELS:
            needs = (
                f"{self._in_words(needed[model])} for {goal}" for goal, needed in goals.items()
            )
            facts[model] = "users: " + ", ".join(needs)
        present = np.count_nonzero(self.distribution)
        facts["Epsilon"] = f"{self.epsilon:.4g}"
        facts["Categories"] = f"{present:,} present of {len(self.distribution):,}"
        facts["Seed"] = str(self.seed)
        settings = ("epsilon", "repeats", "alpha", "rappor", "seed")
        return Summary(
            "Local against global privacy",
            headline,
            facts,
            self.notes,
            (
                "Each user holds one category and reports once. Secure aggregation has three "
                "aggregators, of which one may be corrupt.",
                f"Each absent category has a {percent(self.alpha)} chance of being detected, "
                "except under Bonferroni's correction, where all together have that chance.",
                "Only utility was measured. `audit` tests the mechanisms' privacy claims.",
            ),
            {name: str(getattr(self, name)) for name in settings} | self.versions,
            self.table,
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RecommenderAccuracy(Result):
    """What `evaluate_recommender` found.

    Attributes
    ----------
    users : array
        The numbers of users that were tried.
    contexts : int
        How many contexts were judged.
    population : str
        Where the visits came from, in words.
    """

    epsilon: float
    max_visits: int
    top: int
    users: np.ndarray
    contexts: int
    population: str
    repeats: int
    seed: int
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=versions)
    _means: np.ndarray  # By number of users, then private and not private.
    _errors: np.ndarray

    @property
    def table(self) -> DataFrame:
        """For each number of `users`, the share of contexts whose top categories are right.

        The columns `private` and `not_private` each have a standard error, ending in `_se`.
        """
        import pandas as pd

        columns = {"users": self.users}
        for i, name in enumerate(("private", "not_private")):
            columns |= {name: self._means[:, i], f"{name}_se": self._errors[:, i]}
        return pd.DataFrame(columns)

    def plot(self, *, ax: Any = None) -> Figure:
        """Draw both accuracies against the number of users."""
        figure, (panel,) = panels(ax)
        lines = ("o-", f"private, ε = {self.epsilon:.3g}"), ("s--", "not private")
        for i, (style, label) in enumerate(lines):
            _draw_curve(
                panel, self.users, self._means[:, i], self._errors[:, i], style, label=label
            )
        panel.set(title=f"Contexts whose top {self.top} are exactly right", ylim=(-0.02, 1.02))
        panel.set_ylabel(f"share of {self.contexts:,} contexts")
        panel.legend(frameon=False)
        return figure

    def _summary(self) -> Summary:
        private, exact = self._means[-1]
        facts = {
            f"{n:,} users": f"{row[0]:.0%} private, {row[1]:.0%} not private"
            for n, row in zip(self.users, self._means, strict=True)
        }
        facts["Population"] = self.population
        facts["Privacy"] = f"epsilon {self.epsilon:.4g}, at most {self.max_visits:,} visit(s) each"
        facts["Seed"] = str(self.seed)
        return Summary(
            "A private recommender",
            f"With {self.users[-1]:,} users the top {self.top} are right in {private:.0%} of "
            f"{self.contexts:,} contexts, and in {exact:.0%} without privacy",
            facts,
            self.notes,
            (
                "Without privacy there is no noise and no cap on a user's visits.",
                "These figures come from the exact data, so they are not private themselves.",
            ),
            self._settings("epsilon", "max_visits", "top", "repeats", "seed"),
            self.table,
        )
