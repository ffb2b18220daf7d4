"""The result of an audit."""

from dataclasses import dataclass, field
from typing import Any

from mia_audit._audit import _verdict
from mia_audit._audit._witness import Witness
from mia_audit._core._claims import Claim
from mia_audit._core._hints import Figure
from mia_audit._core._version import versions
from mia_audit._plotting._roc import claim_figure
from mia_audit._results._base import Result
from mia_audit._results._summary import Summary
from mia_audit.neighbours._relation import Relation
from mia_audit.stats._cuts import Sides
from mia_audit.stats._one_run import OneRun
from mia_audit.stats._scores import Scores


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
    reused_rounds : int
        How many of them came from a checkpoint. Results are equal whatever this is.
    witness : Witness
    witnesses : tuple of Witness
        If the claim is violated, `witness` and up to two more of other faults that a search found.
    user
        The column of people's ids, if neighbours differ in a person and not in one record.
    scores : Scores or stats.OneRun
        The final rounds, which the bound comes from.
    assumptions, notes : tuple of str
        What the verdict rests on and what was not tested; and what was noticed on the way.
    advice : str
        Empty, unless `trace` could settle what this audit left open.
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
    reused_rounds: int = field(default=0, compare=False, metadata={"stored": True})
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=versions)
    further_witnesses: tuple[Witness, ...] = ()
    user: Any = None
    advice: str = ""

    @property
    def witnesses(self) -> tuple[Witness, ...]:
        return (self.witness, *self.further_witnesses) if self.violated else ()

    @property
    def violated(self) -> bool:
        return self.verdict == _verdict.VIOLATED

    def __bool__(self) -> bool:
        raise TypeError(
            "An audit's result is neither true nor false, since 'not refuted' is no proof. "
            "Test result.violated or result.verdict."
        )

    def plot(self, *, ax: Any = None) -> Figure:
        """Draw both tails of the attack's ROC curve over the region that the claim allows."""
        sides = Sides.of(self.scores.scores, self.scores.member)
        return claim_figure(sides, self.claim, self.confidence, self._summary().headline, ax)

    def _summary(self) -> Summary:
        meanings = _verdict.OF_ONE_RUN if isinstance(self.scores, OneRun) else _verdict.OF_ROUNDS
        return self._described(_verdict.word(self, meanings), f"{self.rounds:,}")

    def _described(
        self, wording: _verdict.Wording, rounds: str, first: dict[str, str] | None = None
    ) -> Summary:
        relation = Relation(self.relation, self.user)
        facts = (first or {}) | {
            "Meaning": wording.meaning,
            **wording.strength,
            "Claim": f"{self.claim} of {self.mechanism}, tested for {relation}",
        }
        if not self.violated or self.lower_bound > self.claim.value:
            facts["Witness" if self.violated else "Best event"] = str(self.witness)
        for number, witness in enumerate(self.further_witnesses, start=2):
            shown = f"{self.claim.parameter} >= {witness.lower_bound:.3g}"
            facts[f"Witness {number}"] = f"{witness} ({shown})"
        most = f"{self.claim.parameter} = {self.ceiling:.3g}"
        if self.reused_rounds:
            rounds += f" ({self.reused_rounds:,} from a checkpoint)"
        facts["Rounds"] = f"{rounds}, which could show at most {most}"
        if self.seed is not None:
            facts["Seed"] = str(self.seed)
        if self.advice:
            facts["Next"] = self.advice
        options = {key: repr(value) for key, value in self.options.items()}
        return Summary(
            f"Audit of {self.mechanism}",
            wording.headline,
            facts,
            self.notes,
            self.assumptions,
            options | self._settings("claim", "confidence", "seed"),
            tone=wording.tone,
        )
