"""The result of a watched run. Nothing here needs torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._audit import _verdict
from mia_audit._audit._result import AuditResult
from mia_audit._core import _checks
from mia_audit._core._claims import GDP
from mia_audit._core._hints import Figure
from mia_audit._plotting._roc import draw_roc
from mia_audit._results._style import COLOURS, panels
from mia_audit._results._summary import Summary
from mia_audit.errors import InputError
from mia_audit.stats._cuts import Sides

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

    def plot(self, *, ax: Any = None) -> Figure:
        """Draw the canaries' ROC curve against the claim, and the noise of each step."""
        figure, (roc, *rest) = panels(ax, 2, title=self._summary().headline)
        sides = Sides.of(self.scores.scores, self.scores.member)
        fpr, _ = draw_roc(roc, sides, self.confidence, "measured")
        most = GDP(self.copies * self.claim.value).tradeoff(fpr)
        roc.plot(
            fpr, most, "--", color=COLOURS[1], label="the most that the claim allows", zorder=4
        )
        group = f"{self.copies} copies of a canary" if self.copies > 1 else "a canary"
        roc.set_title(f"detecting {group} in one step")
        roc.legend(loc="lower right", frameon=False, fontsize=9)
        for panel in rest:
            _draw_noise(panel, self._noise_by_step)
        return figure

    def _summary(self) -> Summary:
        scaled = list(self.findings) == ["clipping"] and self.noise_ratio > 0.98 * self.clip_ratio
        shared = "fresh noise" in self.findings
        wording = _verdict.word(
            self,
            _verdict.OF_STEPS,
            faults=[_FAULTS[test] for test in self.findings],
            unbounded="Rounds that share their noise give no bound on mu." * shared,
            caveat="The noise is larger too, so privacy may be intact." * bool(scaled),
        )
        causes = {test.capitalize(): text for test, text in self.findings.items()} or {
            "Measured": f"{self.clip_ratio:.2f} times the claimed clipping norm, "
            f"{self.noise_ratio:.2f} times the claimed noise"
        }
        return self._described(wording, f"{self.rounds:,} in {self.steps:,} steps", causes)


def _draw_noise(ax: Any, ratios: np.ndarray) -> None:
    ax.plot(np.arange(1, len(ratios) + 1), ratios, ".", markersize=3, label="measured")
    ax.axhline(1, linestyle="--", color=COLOURS[1], label="claimed")
    ax.set(xlabel="step", ylabel="noise over claimed noise", title="noise in each step")
    ax.set_ylim(-0.03, 1.15 * max(1.1, ratios.max()))
    ax.legend(frameon=False, fontsize=9)
