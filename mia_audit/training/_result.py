"""Results of the games on gradient steps. Nothing here needs torch."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from mia_audit import _checks
from mia_audit._audit._result import INCONCLUSIVE, AuditResult
from mia_audit._records import Result, Summary, percent
from mia_audit.errors import InputError
from mia_audit.stats._roc import Estimate
from mia_audit.stats._scores import Scores

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_FAULTS = {
    "clipping": "clipping is skipped or looser than claimed",
    "fresh noise": "the noise repeats",
    "noise": "too little noise",
    "sampling": "the sampling is not the Poisson sampling accounted for",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class WatchResult(AuditResult):
    """An `AuditResult` for each step of DP-SGD. Any one finding makes the verdict "violated".

    Attributes
    ----------
    findings : dict
        What was refuted, in words, under "clipping", "noise", "fresh noise" or "sampling".
    lower_bound : float
        On one step's mu. It can stay below the claim when a finding refutes another premise.
    steps, rounds, copies : int
        Steps tested, canary rounds in them, and identical canaries per round. `scores` holds
        the rounds, so its own bounds are for groups of `copies` examples.
    clip_ratio, noise_ratio : float
        Estimates of the clipping norm and of the noise, over the claimed ones.
    sample_rate : float or None
        The sampling rate that the accounting assumes.
    """

    findings: dict[str, str]
    steps: int
    copies: int
    clip_ratio: float
    noise_ratio: float
    sample_rate: float | None
    _noise_by_step: np.ndarray

    def estimate_epsilon(self, delta: float) -> float:
        """Compose `lower_bound` over the watched steps, as an accountant would.

        This is an estimate, not a bound: it assumes Gaussian noise that is fresh and of one size
        in every step, and Poisson sampling at `sample_rate`.
        """
        delta = _checks.number("delta", delta, above=0, below=1)
        if refuted := [test for test in ("fresh noise", "sampling") if test in self.findings]:
            raise InputError(f"The steps cannot be composed, since {_FAULTS[refuted[0]]}.")
        if self.sample_rate is None:
            raise InputError("The sampling rate is unknown. Pass sample_rate= to watch.")
        if self.lower_bound == 0:
            return 0.0
        accounting = _checks.import_extra("dp_accounting", "torch")
        noise = accounting.GaussianDpEvent(1 / self.lower_bound)
        step = accounting.PoissonSampledDpEvent(self.sample_rate, noise)
        accountant = accounting.pld.PLDAccountant(value_discretization_interval=1e-3)
        return float(accountant.compose(step, self.steps).get_epsilon(delta))

    def plot(self) -> Figure:
        """Draw the canaries' ROC curve against the claim, and the noise of each step."""
        from mia_audit.report._training_plots import watch_figure

        return watch_figure(self)

    def _summary(self) -> Summary:
        summary = super()._summary()
        headline, facts = summary.headline, dict(summary.facts)
        bound = headline.partition(": ")[2]
        if self.findings:
            faults = "; ".join(_FAULTS[test] for test in self.findings)
            headline = f"Violated: {faults} ({bound})"
            if self.lower_bound <= self.claim._value:
                headline = f"Violated at {percent(self.confidence)} confidence: {faults}"
                del facts["Witness"]
                facts["Meaning"] = "The run does not do what its claim states. " + (
                    "Rounds that share their noise give no bound on mu."
                    if "fresh noise" in self.findings
                    else f"The bound on one step's mu does not show that by itself: {bound}."
                )
                if (
                    list(self.findings) == ["clipping"]
                    and self.noise_ratio > 0.98 * self.clip_ratio
                ):
                    facts["Meaning"] += " The noise is larger too, so privacy may be intact."
        elif self.verdict == INCONCLUSIVE and self.ceiling > self.claim._value:
            facts["Meaning"] = "The canaries hardly reached the gradient. See the note below."
        elif self.verdict != INCONCLUSIVE:
            facts["Meaning"] = (
                "No test found a fault in these steps. This is no proof of privacy: a small fault, "
                "or one outside the optimizer, may remain."
            )
        facts["Rounds"] = facts["Rounds"].replace(", which", f" in {self.steps:,} steps, which")
        causes = {test.capitalize(): text for test, text in self.findings.items()}
        if not causes:
            causes["Measured"] = (
                f"{self.clip_ratio:.2f} times the claimed clipping norm, "
                f"{self.noise_ratio:.2f} times the claimed noise"
            )
        return dataclasses.replace(summary, headline=headline, facts=causes | facts)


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
    def table(self) -> pd.DataFrame:
        """Each step's AUC when the canary is in it: step, empirical, low, high, predicted."""
        import pandas as pd

        frame = pd.DataFrame(self._table.copy(), columns=["empirical", "low", "high", "predicted"])
        frame.insert(0, "step", np.arange(1, self.steps + 1))
        return frame

    def plot(self) -> Figure:
        """Draw both attacks' ROC curves and, over several steps, each step's leakage."""
        from mia_audit.report._training_plots import step_figure

        return step_figure(self)

    def __repr__(self) -> str:
        return f"<StepLeakage: {self._summary().headline}>"

    def _summary(self) -> Summary:
        at = f"{percent(self.confidence)} confidence"
        settings = ("n", "steps", "rounds", "confidence", "seed")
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
            {name: repr(getattr(self, name)) for name in settings} | self.versions,
            self.table,
        )
