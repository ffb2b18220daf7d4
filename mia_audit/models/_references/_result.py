"""What the attacks on a model found."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._hints import DataFrame, Figure
from mia_audit._core._text import percent, shorten
from mia_audit._core._version import versions
from mia_audit._results._base import Result
from mia_audit._results._estimate import Estimate
from mia_audit._results._style import GREY, panels
from mia_audit._results._summary import Summary
from mia_audit.errors import InputError
from mia_audit.models._references._curve import Curve, pair_folds, record_folds
from mia_audit.stats._one_run import OneRun

_NAMED = 5
_FEWEST_CANARIES = 20


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelExposure(Result):
    """What `models.exposure` or `models.attack` found.

    Attributes
    ----------
    auc : stats.Estimate
        The default attack's. From `exposure`, its interval is for new models of this table.
    population_auc, top_auc : stats.Estimate or None
        From `exposure`: the same AUC with an interval for other tables like this one, and the
        AUC on the 20 most exposed records, measured on models that did not choose them.
    attacks : DataFrame
        A row per attack: `auc`, and the power at 1% and 0.1% false positives.
    records : DataFrame
        A row per record under its own index, most exposed first. `separation` sets the order,
        and comes from the references. `advantage` is TPR - FPR on the targets, smoothed along
        that order. `exposure` adds the unsmoothed `own_advantage`; `attack` adds `member`, and
        the attack's log-odds as `score`.
    """

    auc: Estimate
    population_auc: Estimate | None
    top_auc: Estimate | None
    attacks: DataFrame
    records: DataFrame
    model: str
    references: int
    targets: int
    confidence: float
    seed: int
    notes: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=versions)
    _scores: np.ndarray  # The default attack's, of shape (targets, rows).
    _member: np.ndarray
    _units: np.ndarray  # Rows with the same number shared a coin.
    _canary: np.ndarray  # The rows whose coins can bound epsilon.
    _loss_curve: np.ndarray

    def power(self, alpha: float = 0.01, *, population: bool = False) -> Estimate:
        """The share of members that the default attack finds at false-positive rate `alpha`.

        The rate is over all records; a single record's own can be much higher. With
        `population`, the interval is for other tables like this one.
        """
        fpr = np.array([_checks.number("alpha", alpha, at_least=0, at_most=1)])
        return Estimate(*(float(part[0]) for part in self._band(fpr, population)))

    def epsilon_lower(self, delta: float = 0.0) -> float:
        """A lower bound on the training's epsilon, for adding or removing a record or a group.

        It uses the first target alone, because pooled scores are dependent.
        """
        _, first, units = np.unique(self._units[self._canary], True, True)
        if len(first) < _FEWEST_CANARIES:
            raise InputError(
                f"A bound on epsilon needs at least {_FEWEST_CANARIES} records whose membership "
                "was set by their own fair coins. Use models.exposure, with a model that fails on "
                "no split, and with groups if most rows have copies."
            )
        scores = np.bincount(units, self._scores[0, self._canary])
        run = OneRun(scores, self._member[0, self._canary][first])
        return run.epsilon_lower(delta, confidence=self.confidence)

    def _band(self, fpr: np.ndarray, population: bool = False) -> tuple[np.ndarray, ...]:
        folds = [pair_folds(self.targets, self.references)] if self.targets > 1 else []
        if population or not folds:
            folds.append(record_folds(self._units))
        return Curve(self._scores, self._member).power(fpr, folds, 1 - self.confidence)

    def plot(self, *, ax: Any = None) -> Figure:
        """Draw the ROC curve on log axes, and each record's advantage by its rank."""
        figure, axes = panels(ax, 2, title=self._headline())
        for draw, panel in zip((self._draw_roc, self._draw_records), axes, strict=False):
            draw(panel)
        return figure

    def _draw_roc(self, ax: Any) -> None:
        fpr = np.geomspace(max(1 / (~self._member).sum(), 1e-6), 1, 200)
        tpr, low, high = self._band(fpr)
        (line,) = ax.plot(fpr, tpr, label=f"stack ({percent(self.confidence)} pointwise band)")
        ax.fill_between(fpr, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        ax.plot(*self._loss_curve, "--", label="loss alone")
        ax.plot(fpr, fpr, ":", color=GREY, linewidth=1, label="chance")
        ax.set(xlabel="false-positive rate", ylabel="true-positive rate")
        ax.set(xscale="log", yscale="log", xlim=(fpr[0], 1), ylim=(fpr[0], 1.15))
        ax.legend(frameon=False, fontsize=9, loc="lower right")

    def _draw_records(self, ax: Any) -> None:
        ax.step(np.arange(len(self.records)) + 1, self.records["advantage"].to_numpy(), where="mid")
        ax.set(xlabel="records, most exposed first", ylabel="advantage")
        ax.set(xscale="log", ylim=(-0.02, 1.04))

    def _headline(self) -> str:
        found = self.attacks.loc["stack", "power_1pct"]
        return f"The attack finds {found:.1%} of members at 1% false positives (AUC {self.auc:.3f})"

    def _summary(self) -> Summary:
        rates, others = np.array([0.01, 0.001]), int((~self._member).sum())
        band = self._band(rates)
        facts = {"Model": self._subject(), "AUC": f"{_interval(self.auc)}; 0.5 is a coin toss"}
        for rate, value, low, high in zip(rates, *band, strict=True):
            rough = f"; rests on {rate * others:.2g} false positives" * bool(rate * others < 10)
            facts[f"Found at {percent(rate)}"] = f"{value:.1%} ({low:.1%} to {high:.1%}){rough}"
        if self.population_auc is not None:
            facts["Similar tables"] = f"AUC {_interval(self.population_auc)}"
        named = self.records["advantage"].head(_NAMED).items()
        facts["Most exposed"] = ", ".join(f"{shorten(row, 30)} ({x:.2f})" for row, x in named)
        facts["Most exposed"] += "; in brackets is the advantage, where 1 is certainty"
        if self.top_auc is not None:
            facts["The top 20"] = f"AUC {_interval(self.top_auc)} on models that did not pick them"
        facts["Attack"] = f"the stack, with {self.references} reference models"
        facts["Intervals"] = f"{percent(self.confidence)} confidence, approximate"
        facts["Seed"] = str(self.seed)
        leaks = self.auc.low > 0.5 or band[1][0] > rates[0]
        chance = (
            "The intervals do not show that the attack beats chance overall. That is no proof of "
            "privacy: more models or records would narrow them, and single records may be exposed."
        )
        return Summary(
            "Exposure of a model's training records",
            self._headline(),
            facts,
            self.notes if leaks else (*self.notes, chance),
            self._scope(),
            self._settings("model", "references", "targets", "confidence", "seed"),
            self.attacks.reset_index(),
            "caution" if leaks else "neutral",
        )

    def _subject(self) -> str:
        rows, units = len(self.records), int(self._units.max()) + 1
        if self.targets == 1:
            members = int(self._member.sum())
            return f"{self.model}, with {members:,} members and {rows - members:,} others"
        grouped = f" in {units:,} groups" * (units < rows)
        return f"{self.model}, fitted {self.targets} times on half of {rows:,} rows{grouped}"

    def _scope(self) -> tuple[str, ...]:
        halves = (
            "The figures describe models fitted on half of the table. One fitted on all of it "
            "usually leaks less about each record. Reusing one finite table also biases them."
        )
        return (
            "The adversary knew the records and the training procedure, and saw the model's "
            "output on one record at a time. One who reads the model's insides can learn more.",
            "False-positive rates are over all records. A single record's own can be far higher, "
            "and these few models cannot measure it.",
            *[halves] * (self.targets > 1),
        )


def _interval(value: Estimate) -> str:
    return f"{value:.3f} ({value.low:.3f} to {value.high:.3f})"
