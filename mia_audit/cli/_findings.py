"""What a file of attack scores shows, with or without a claim."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit import _checks
from mia_audit._audit._result import INCONCLUSIVE, VIOLATED, _rounded_down, bound_fields
from mia_audit._claims import DP, Claim
from mia_audit._records import Summary, percent, versions
from mia_audit.errors import AuditWarning
from mia_audit.stats._bounds import REVERSED_SHARE, Bound, lower_bound
from mia_audit.stats._one_run import OneRun
from mia_audit.stats._roc import Estimate
from mia_audit.stats._scores import Scores, looks_reversed

_FPR = 0.05
_MEANINGS = {
    None: "The true epsilon is at least this, and may be far larger. No claim was tested; state "
    "one with --epsilon.",
    "violated": "The scores reveal more than the claim allows.",
    "not refuted": "This is no proof of privacy: a better attack or more rounds may still refute "
    "the claim.",
    "inconclusive": "These scores were too few to refute the claim, whatever the mechanism does. "
    "Collect more.",
}
_REVERSED = (
    "Members score lower than non-members, so the bound misses the leak. A higher score must mean "
    "'member': add or remove --reverse, or check the membership column."
)


@dataclass(frozen=True, kw_only=True)
class Findings:
    """Fields shared with `AuditResult` mean the same here. `power` is at 5% false positives."""

    verdict: str | None
    claim: Claim | None
    lower_bound: float
    ceiling: float
    epsilon_lower: float
    epsilon_ceiling: float
    delta: float
    confidence: float
    advantage: float
    auc: float
    power: float
    looks_reversed: bool
    one_run: bool
    rounds: int
    scores: Scores | OneRun
    seed: int | None
    assumptions: tuple[str, ...]
    versions: dict[str, str] = field(default_factory=versions)

    @property
    def violated(self) -> bool:
        return self.verdict == VIOLATED

    def summary(self, source: str) -> Summary:
        claim = self.claim or DP(0, self.delta)
        name, members = claim._parameter, int(self.scores.member.sum())
        shown = _rounded_down(self.lower_bound, claim._value)
        headline = f"{name} >= {shown} at {percent(self.confidence)} confidence"
        if self.claim is not None:
            headline += f", claimed {round(claim._value, 6)}"
        missed = self.looks_reversed and not self.violated
        if missed:
            headline = "the scores look reversed"
        facts = {"Meaning": _REVERSED if missed else _MEANINGS[self.verdict]}
        if self.claim is not None:
            facts["Claim"] = f"{self.claim}, for the neighbours that these scores came from"
        elif self.delta:
            facts["Delta"] = f"{self.delta:g}"
        facts |= {
            "Scores": f"{members:,} members and {self.rounds - members:,} non-members, which "
            f"could show at most {name} = {self.ceiling:.3g}",
            "Advantage": _estimate(self.advantage),
            "AUC": _estimate(self.auc),
            "Power": f"{_estimate(self.power)} at {percent(_FPR)} false positives",
            "Assumes": self.assumptions[0],
        }
        repeat = {k: repr(getattr(self, k)) for k in ("claim", "delta", "confidence", "seed")}
        return Summary(
            f"Attack scores in {source}",
            f"{(self.verdict or 'lower bound').capitalize()}: {headline}",
            facts,
            (_REVERSED,) if self.looks_reversed and not missed else (),
            self.assumptions,
            repeat | self.versions,
            tone={VIOLATED: "alarm", INCONCLUSIVE: "caution"}.get(self.verdict or "", "neutral"),
        )


def _estimate(value: float) -> str:
    interval = f" ({value.low:.3f} to {value.high:.3f})" if isinstance(value, Estimate) else ""
    return f"{value:.3f}{interval}"


def _bound(scores: Scores | OneRun, claim: Claim, alpha: float, seed: int | None) -> Bound:
    if isinstance(scores, Scores):
        return lower_bound(claim, scores._sides(), alpha, fair=False, seed=seed)
    with warnings.catch_warnings(action="ignore", category=AuditWarning):  # Told in the verdict.
        return scores._bound(claim, alpha)


def judge(
    values: np.ndarray,
    member: np.ndarray,
    claim: Claim | None,
    delta: float,
    confidence: float,
    seed: int | None,
    one_run: bool,
) -> Findings:
    alpha = _checks.error_level(confidence)
    seed = None if seed is None else _checks.count("seed", seed, at_least=0)
    rounds = Scores(values, member)
    scores = OneRun(values, member) if one_run else rounds
    tested = claim or DP(0, delta)
    bound = _bound(scores, tested, alpha, seed)
    epsilon = bound if isinstance(tested, DP) else _bound(scores, DP(0), alpha, seed)
    fields: dict[str, Any] = bound_fields(tested, bound, epsilon) | {"claim": claim}
    if claim is None:
        fields["verdict"] = None
    # A leak in one tail hardly moves the AUC, so the negated scores are bounded too. That bound
    # can only withhold a verdict; it never accuses.
    backwards = _bound(type(scores)(-values, member), tested, alpha * REVERSED_SHARE, seed).value
    reversed_ = looks_reversed(rounds._sides()) or backwards > max(tested._value, bound.value)
    if reversed_ and fields["verdict"] != VIOLATED:
        fields["verdict"] = INCONCLUSIVE
    estimates = {
        "advantage": rounds.advantage(confidence=confidence),
        "auc": rounds.auc(confidence=confidence),
        "power": rounds.power(_FPR, confidence=confidence),
    }
    # The intervals need independent rounds.
    fields |= {name: float(value) for name, value in estimates.items()} if one_run else estimates
    premise = (
        "Each canary was included by its own fair coin."
        if one_run
        else "Each row is an independent run of the mechanism. If the rows are records scored "
        "against one model, this bound is not valid: use --one-run."
    )
    return Findings(
        **fields,
        delta=tested._delta,
        confidence=confidence,
        looks_reversed=bool(reversed_),
        one_run=one_run,
        rounds=len(values),
        scores=scores,
        seed=seed,
        assumptions=(
            premise,
            "The score and its direction were chosen without seeing these rows' membership.",
            "Only this attack was tested. No mechanism was run, and no neighbours were checked.",
        ),
    )
