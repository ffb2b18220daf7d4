"""The result of an audit, and its wording."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mia_audit._audit._witness import Witness
from mia_audit._claims import Claim
from mia_audit._records import Result, Summary, percent, versions
from mia_audit.stats._bounds import Bound
from mia_audit.stats._one_run import OneRun
from mia_audit.stats._scores import Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VIOLATED, NOT_REFUTED, INCONCLUSIVE = "violated", "not refuted", "inconclusive"


def bound_fields(claim: Claim, bound: Bound, epsilon: Bound) -> dict[str, Any]:
    """The verdict and the bounds of an AuditResult."""
    verdict = NOT_REFUTED if bound.ceiling > claim._value else INCONCLUSIVE
    return {
        "verdict": VIOLATED if bound.value > claim._value else verdict,
        "claim": claim,
        "lower_bound": bound.value,
        "ceiling": max(bound.ceiling, bound.value),
        "epsilon_lower": epsilon.value,
        "epsilon_ceiling": max(epsilon.ceiling, epsilon.value),
    }


def _rounded_down(value: float, above: float) -> str:
    """Three significant digits, or as many as it takes to stay above the claim."""
    for digits in range(3, 16):
        shown = float(f"{value:.{digits}g}")
        if shown > value:
            shown -= 10.0 ** (int(f"{value:e}".partition("e")[2]) - digits + 1)
        if shown > above or value <= above:
            break
    return f"{shown:.{digits}g}"


@dataclass(frozen=True, kw_only=True, repr=False)
class AuditResult(Result):
    """What an audit found. It can refute a claim; it can never prove one.

    Attributes
    ----------
    verdict : {"violated", "not refuted", "inconclusive"}
        Inconclusive means that these rounds could not have refuted the claim.
    lower_bound, ceiling : float
        The bound in the claim's own parameter, and the most that these rounds could show.
    epsilon_lower, epsilon_ceiling : float
        The same for epsilon, at the claim's delta (zero for GDP and zCDP claims).
    relation : str
        The neighbouring relation that was tested.
    rounds : int
        Calls of the mechanism, search and learning included.
    witness : Witness
    scores : Scores or stats.OneRun
        The final rounds, which the bound comes from.
    assumptions, notes : tuple of str
        What the verdict rests on and what was not tested; and what was noticed on the way.
    mechanism, options, seed, versions
        What is needed to repeat the run.
    """

    verdict: str
    claim: Claim
    lower_bound: float
    ceiling: float
    epsilon_lower: float
    epsilon_ceiling: float
    confidence: float
    relation: str
    rounds: int
    witness: Witness
    scores: Scores | OneRun
    mechanism: str
    seed: int | None
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=versions)

    @property
    def violated(self) -> bool:
        return self.verdict == VIOLATED

    def __bool__(self) -> bool:
        raise TypeError(
            "An audit's result is neither true nor false, since 'not refuted' is no proof. "
            "Test result.violated or result.verdict."
        )

    def __repr__(self) -> str:
        return f"<AuditResult: {self._summary().headline}>"

    def plot(self) -> Figure:
        """Draw the attack's ROC curve over the region that the claim allows."""
        from mia_audit.report._plots import audit_figure

        return audit_figure(self)

    def _summary(self) -> Summary:
        name, claimed = self.claim._parameter, self.claim._value
        at = f"{percent(self.confidence)} confidence"
        shown = _rounded_down(self.lower_bound, claimed)
        found = f"{name} >= {shown} at {at}, claimed {round(claimed, 6)}"
        most = f"could show at most {name} = {self.ceiling:.3g}"
        headline, meaning, tone = {
            VIOLATED: (
                f"Violated: {found}",
                "The mechanism leaks more than the claim allows.",
                "alarm",
            ),
            NOT_REFUTED: (
                f"Not refuted: {found}",
                "This is no proof of privacy: other inputs, a better attack or more rounds may "
                "still refute the claim.",
                "neutral",
            ),
            INCONCLUSIVE: (
                f"Inconclusive: {found}",
                "These rounds were too few to refute the claim, whatever the mechanism does. "
                "Run more."
                if self.ceiling <= claimed
                else "This audit was not a fair test of the claim; the notes say why.",
                "caution",
            ),
        }[self.verdict]
        facts = {
            "Meaning": meaning,
            "Claim": f"{self.claim} of {self.mechanism}, tested for {self.relation!r} neighbours",
            "Witness" if self.violated else "Best event": str(self.witness),
            "Rounds": f"{self.rounds:,}, which {most}",
        }
        if self.seed is not None:
            facts["Seed"] = str(self.seed)
        repeat = {
            "claim": self.claim,
            "confidence": self.confidence,
            "seed": self.seed,
            **self.options,
        }
        return Summary(
            f"Audit of {self.mechanism}",
            headline,
            facts,
            self.notes,
            self.assumptions,
            {key: repr(value) for key, value in repeat.items()} | self.versions,
            tone=tone,
        )
