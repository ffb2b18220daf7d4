"""What a file of attack scores shows, with or without a claim."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit._audit import _verdict
from mia_audit._core import _checks
from mia_audit._core._claims import DP, Claim, epsilon_claim
from mia_audit._core._text import percent
from mia_audit._core._version import versions
from mia_audit._plotting._roc import claim_figure
from mia_audit._results._estimate import Estimate
from mia_audit._results._summary import Summary
from mia_audit.errors import AuditWarning
from mia_audit.stats._bounds import REVERSED_SHARE, Bound, lower_bound
from mia_audit.stats._cuts import Sides
from mia_audit.stats._one_run import OneRun, one_run_bound
from mia_audit.stats._scores import Scores, looks_reversed, sides_of

_FPR = 0.05


@dataclass(frozen=True, kw_only=True)
class ScoresVerdict:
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
        return self.verdict == _verdict.VIOLATED

    def plot(self) -> Any:
        sides = Sides.of(self.scores.scores, self.scores.member)
        return claim_figure(sides, self.claim, self.confidence, self.summary("").headline)

    def summary(self, source: str) -> Summary:
        name = "epsilon" if self.claim is None else self.claim.parameter
        doubt = "the scores look reversed" * self.looks_reversed
        wording = _verdict.word(self, _verdict.OF_SCORES, doubt=doubt)
        facts, members = (
            {"Meaning": wording.meaning, **wording.strength},
            int(self.scores.member.sum()),
        )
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
            wording.headline,
            facts,
            (_verdict.OF_SCORES.doubted,) * (self.looks_reversed and self.violated),
            self.assumptions,
            repeat | self.versions,
            tone=wording.tone,
        )


def _estimate(value: float) -> str:
    interval = f" ({value.low:.3f} to {value.high:.3f})" if isinstance(value, Estimate) else ""
    return f"{value:.3f}{interval}"


def _bound(scores: Scores | OneRun, claim: Claim, alpha: float, seed: int | None) -> Bound:
    if isinstance(scores, Scores):
        return lower_bound(claim, sides_of(scores), alpha, fair=False, seed=seed)
    with warnings.catch_warnings(action="ignore", category=AuditWarning):  # Told in the verdict.
        return one_run_bound(scores, claim, alpha)


def judge(
    values: np.ndarray,
    member: np.ndarray,
    claim: Claim | None,
    delta: float,
    confidence: float,
    seed: int | None,
    one_run: bool,
) -> ScoresVerdict:
    alpha = _checks.error_level(confidence)
    seed = None if seed is None else _checks.count("seed", seed, at_least=0)
    rounds = Scores(values, member)
    scores = OneRun(values, member) if one_run else rounds
    tested = claim or DP(0, delta)
    bound = _bound(scores, tested, alpha, seed)
    as_epsilon = epsilon_claim(tested)
    epsilon = bound if as_epsilon == tested else _bound(scores, as_epsilon, alpha, seed)
    # A leak in one tail hardly moves the AUC, so the negated scores are bounded too. That bound
    # can only withhold a verdict; it never accuses.
    backwards = _bound(type(scores)(-values, member), tested, alpha * REVERSED_SHARE, seed).value
    reversed_ = looks_reversed(sides_of(rounds)) or backwards > max(tested.value, bound.value)
    doubts = [_verdict.OF_SCORES.doubted] if reversed_ else []
    fields = _verdict.decide(claim, bound, epsilon, doubts=doubts)
    del fields["notes"]  # The meaning says it.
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
    return ScoresVerdict(
        **fields,
        delta=as_epsilon.delta,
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
