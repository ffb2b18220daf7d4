"""The result of a trace."""

import dataclasses
import math
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit._core._claims import Claim
from mia_audit._core._hints import DataFrame, Figure
from mia_audit._core._record import Record
from mia_audit._core._version import versions
from mia_audit._results._base import Result
from mia_audit._results._summary import Summary
from mia_audit._trace._plot import budget_figure
from mia_audit.neighbours._pair import Pair
from mia_audit.neighbours._relation import Relation

FLAGGED, NOTHING_FLAGGED, INCONCLUSIVE = "flagged", "nothing flagged", "inconclusive"
COLUMNS = ("file", "line", "caller", "noise", "scale", "sensitivity", "shift", "spent")

_MEANINGS = {
    FLAGGED: (
        "The claim does not follow from these steps. That is no proof that it is false: noisy "
        "max, sparse vector, subsampling and sums of noisy shares cost less than their steps. Mark "
        "such a block with mia_audit.noisy_step, or give a finding's pair to audit."
    ),
    NOTHING_FLAGGED: "This is no proof of privacy. Other data may move the steps' inputs further.",
    INCONCLUSIVE: (
        "This is neither a flag nor a pass. Mark what could not be followed with "
        "mia_audit.noisy_step, or use audit."
    ),
}
_TONES = {FLAGGED: "alarm", NOTHING_FLAGGED: "neutral", INCONCLUSIVE: "caution"}
_MOST_REASONS = 4
_TESTED = (
    "One side of each pair was recorded. The other was replayed with every noisy value held fixed.",
    "A step is taken at its word: samplers, libraries' mechanisms and marked functions were not "
    "tested, nor were floating-point effects or timing.",
    "The result holds how far inputs moved, and neither the inputs nor the pairs.",
)


@dataclass(frozen=True, kw_only=True)
class Finding(Record):
    """One reason why a claim does not follow from a release's steps.

    Attributes
    ----------
    kind : {"branch", "scale", "sensitivity", "reuse", "output", "threshold", "budget"}
    file, line
        The innermost line of the user's own code. For "budget", the step that spends most.
    message : str
    observed, allowed : float
        The figures in the message, or NaN where it has none.
    pair : Pair or None
        The neighbours that show it. They may be real records, so they are never saved.
    pair_number : int
        Their position among the game's pairs, from 0.
    in_range : bool
        False if the pair holds a made-up record outside the stated bounds or types.
    """

    kind: str
    file: str
    line: int
    message: str
    observed: float
    allowed: float
    pair_number: int
    in_range: bool = True
    pair: Pair | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.message} (pair {self.pair_number}{', out of range' * (not self.in_range)})"


@dataclass(frozen=True, kw_only=True, repr=False)
class TraceResult(Result):
    """What a trace found. A flag is no refutation, and no flag is no proof.

    Attributes
    ----------
    verdict : {"flagged", "nothing flagged", "inconclusive"}
    findings : tuple of Finding
    reasons : tuple of str
        What could not be followed. With any, the verdict is not "nothing flagged".
    spent : float
        The most that the steps spent on a pair, in the claim's own parameter; NaN if unknown.
    table : DataFrame
        The steps on that pair, with how far each input moved and what each spent alone.
    calls, pairs : int
        Calls of the mechanism, and distinct pairs that were played.
    notes, claim, relation, user, mechanism, options, seed, versions
    """

    verdict: str
    claim: Claim
    findings: tuple[Finding, ...]
    reasons: tuple[str, ...]
    spent: float
    steps: dict[str, list[Any]]
    calls: int
    pairs: int
    relation: str
    mechanism: str
    seed: int
    user: Any = None
    notes: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=versions)

    @property
    def flagged(self) -> bool:
        return self.verdict == FLAGGED

    @property
    def table(self) -> DataFrame:
        import pandas as pd

        return pd.DataFrame(self.steps)

    def __bool__(self) -> bool:
        raise TypeError(
            "A trace's result is neither true nor false, since it may be inconclusive. Test "
            "result.verdict."
        )

    def plot(self, *, ax: Any = None) -> Figure:
        """Draw what each step spent alone, with the flagged ones marked, and the total."""
        places = list(zip(self.steps["file"], self.steps["line"], strict=True))
        spent = np.array(self.steps["spent"], dtype=float)
        marked = np.zeros(len(places), bool)
        for finding in self.findings:
            here = np.array([place == (finding.file, finding.line) for place in places], bool)
            if finding.kind in ("budget", "sensitivity") and here.any():
                here &= spent == spent[here].max()
            marked |= here
        names = [
            caller or f"{os.path.basename(file)}:{line}"
            for (file, line), caller in zip(places, self.steps["caller"], strict=True)
        ]
        title = f"{self.verdict.capitalize()}: {self.mechanism}, which claims {self.claim}"
        return budget_figure(names, spent, marked, self.spent, self.claim, title, ax)

    def _summary(self) -> Summary:
        spent = f"{self.claim.parameter} = {self.spent:.4g}"
        facts, reasons = {}, list(self.reasons[:_MOST_REASONS])
        if self.findings:
            headline = f"Flagged: {self.findings[0]}."
            facts = {f"Finding {k}": f"{f}." for k, f in enumerate(self.findings[1:], start=2)}
        elif reasons:
            headline = f"Inconclusive: {reasons.pop(0)}"
        else:
            headline = f"Nothing flagged: the steps spend at most {spent} on these pairs."
        facts |= {f"Not followed {k}": reason for k, reason in enumerate(reasons, start=1)}
        facts["Meaning"] = _MEANINGS[self.verdict]
        relation = Relation(self.relation, self.user)
        facts["Claim"] = f"{self.claim} of {self.mechanism}, traced for {relation}"
        if self.findings and not math.isnan(self.spent):
            facts["Spent"] = f"{spent} on the costliest pair, by the steps that could be priced"
        facts["Calls"] = f"{self.calls:,}, on {self.pairs:,} pair{'s' * (self.pairs != 1)}"
        facts["Seed"] = str(self.seed)
        options = {key: repr(value) for key, value in self.options.items()}
        summary = Summary(
            f"Trace of {self.mechanism}",
            headline,
            facts,
            self.notes,
            _TESTED,
            options | self._settings("claim", "seed"),
            tone=_TONES[self.verdict],
        )
        if not self.steps["file"]:
            return summary
        table = self.table.assign(file=lambda steps: steps["file"].map(os.path.basename))
        return dataclasses.replace(summary, table=table.dropna(axis=1, how="all"))
