"""The result of a watched run. Nothing here needs torch."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from mia_audit._audit import _verdict
from mia_audit._audit._result import AuditResult
from mia_audit._core import _checks
from mia_audit._core._claims import GDP
from mia_audit._core._hints import Figure
from mia_audit._plotting._roc import draw_roc
from mia_audit._results._estimate import Estimate
from mia_audit._results._style import COLOURS, panels
from mia_audit._results._summary import Summary
from mia_audit.errors import InputError
from mia_audit.stats._cuts import Sides

_LARGEST_MU = 100.0  # Beyond it, one step alone has an epsilon in the thousands.
_FAULTS = {
    "clipping": "clipping is skipped or looser than claimed",
    "fresh noise": "the noise is not fresh",
    "noise": "too little noise",
    "noise law": "the noise is not Gaussian",
    "sampling": "the sampling is not the Poisson sampling accounted for",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class WatchResult(AuditResult):
    """An `AuditResult` for each step of DP-SGD. Any one finding makes the verdict "violated".

    Attributes
    ----------
    findings : dict
        What was refuted, in words, under "clipping", "noise", "noise law", "fresh noise" or
        "sampling".
    lower_bound : float
        On one step's mu. It can stay below the claim when a finding refutes another premise.
    epsilon_lower : float
        For one step, with no sampling and no delta. It is not the accountant's epsilon, and
        may exceed it on a correct run; `estimate_epsilon` is the figure to compare with that.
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

    def estimate_epsilon(self, delta: float) -> Estimate:
        """Compose the measured mu over the watched steps, as an accountant would.

        This is an estimate, a float with its interval as `low` and `high`, and no bound: it assumes
        Gaussian noise that is fresh and of one size in every step, and Poisson sampling at
        `sample_rate`.
        """
        delta = _checks.number("delta", delta, above=0, below=1)
        if refuted := [test for test in self.findings if test not in ("clipping", "noise")]:
            raise InputError(f"The steps cannot be composed, since {_FAULTS[refuted[0]]}.")
        if self.sample_rate is None:
            raise InputError("The sampling rate is unknown. Pass sample_rate= to watch.")
        accounting = _checks.import_extra("dp_accounting", "torch")

        def composed(mu: float) -> float:
            if not 0 < mu < _LARGEST_MU:
                return 0.0 if mu <= 0 else math.inf
            noise = accounting.GaussianDpEvent(1 / mu)
            step = accounting.PoissonSampledDpEvent(self.sample_rate, noise)
            # Losses grow as mu², and the grid with them, to keep its size.
            grid = 1e-4 * max(1.0, mu) ** 2
            accountant = accounting.pld.PLDAccountant(value_discretization_interval=grid)
            return float(accountant.compose(step, self.steps).get_epsilon(delta))

        return Estimate(*map(composed, self._mu()))

    def _mu(self) -> tuple[float, float, float]:
        """One step's mu, the canaries' shift over the noise, with a delta-method interval."""
        shifts, energies = self.scores.scores[self.scores.member], self._noise_by_step**2
        if min(len(shifts), len(energies)) < 2:
            raise InputError("Too few steps were watched for an estimate. Watch more.")
        scale = self.claim.value / max(self.noise_ratio, 1e-12)
        of_noise = energies.var(ddof=1) / len(energies) / (2 * max(energies.mean(), 1e-24)) ** 2
        error = math.sqrt(shifts.var(ddof=1) / len(shifts) + self.clip_ratio**2 * of_noise)
        reach = error * special.stdtrit(self.steps - 1, (1 + self.confidence) / 2)
        return (
            scale * self.clip_ratio,
            scale * (self.clip_ratio - reach),
            scale * (self.clip_ratio + reach),
        )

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
        summary = self._described(wording, f"{self.rounds:,} in {self.steps:,} steps", causes)
        summary.facts["Per step"] = (
            f"mu and epsilon_lower ({self.epsilon_lower:.3g}) are for one step, without sampling. "
            "They are not the accountant's epsilon; compare that with estimate_epsilon(delta)."
        )
        return summary


def _draw_noise(ax: Any, ratios: np.ndarray) -> None:
    ax.plot(np.arange(1, len(ratios) + 1), ratios, ".", markersize=3, label="measured")
    ax.axhline(1, linestyle="--", color=COLOURS[1], label="claimed")
    ax.set(xlabel="step", ylabel="noise over claimed noise", title="noise in each step")
    ax.set_ylim(-0.03, 1.15 * max(1.1, ratios.max()))
    ax.legend(frameon=False, fontsize=9)
