"""What the trials of one trace have shown so far."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit._trace._compare import BUDGET, KINDS, Suspicion
from mia_audit._trace._follow._sites import Site
from mia_audit._trace._tracer import Tracer, Trial

_KEPT = 3  # Trials for each suspicion, in case the best is not confirmed.


@dataclass
class Evidence:
    tracer: Tracer
    played: set[int] = field(default_factory=set)
    failed: dict[int, Any] = field(default_factory=dict)  # Pairs on which the mechanism raised.
    worst: Trial | None = None  # The trial that spent most.
    steps_seen: bool = False
    notes: dict[str, None] = field(default_factory=dict)
    _reasons: dict[str, frozenset[Site]] = field(default_factory=dict)
    _suspects: dict[tuple[str, Site | None], list[Trial]] = field(default_factory=dict)
    _moved: dict[Site, bool] = field(default_factory=dict)

    def doubt(self, reason: str, uncentred: frozenset[Site] = frozenset()) -> None:
        self._reasons[reason] = uncentred & self._reasons.get(reason, uncentred)

    @property
    def reasons(self) -> list[str]:
        """Why the trace is no pass. What came of mistaking a count of 0 for no data is left out."""
        centred = self.tracer.memory.centred
        return [reason for reason, sites in self._reasons.items() if not sites & centred]

    @property
    def idle(self) -> list[Site]:
        return [site for site, moved in self._moved.items() if not moved]

    def add(self, trial: Trial) -> None:
        found = trial.found
        self.played.add(trial.number)
        self.steps_seen |= bool(found.replay.steps)
        for reason in found.gaps + found.doubts:
            self.doubt(reason, frozenset(found.recording.uncentred | found.replay.uncentred))
        if found.gaps:
            return
        self.notes |= dict.fromkeys(found.notes)
        for draw in found.replay.shared[:1]:
            self.notes[
                f"Both sides were given the same draws from {draw.name} at {draw.site}. If those "
                "are meant to hide anything, their cost is not counted."
            ] = None
        firsts = {step.site: step for step in reversed(found.replay.steps) if step.by_hand}
        for site, step in firsts.items():
            if not self._moved.get(site):
                self._moved[site] = bool(found.shifts[step.span].any())
        if self.worst is None or _rank(trial) > _rank(self.worst):
            self.worst = trial
        for suspicion in found.suspicions:
            # Which step spends most varies from pair to pair, and the total is one finding.
            key = suspicion.kind, None if suspicion.kind == BUDGET else suspicion.site
            trials = self._suspects.setdefault(key, [])
            trials[:] = sorted([*trials, trial], key=self._clarity, reverse=True)[:_KEPT]

    def _clarity(self, trial: Trial) -> tuple[Any, ...]:
        """A fault that valid data show comes first, and then the larger."""
        return self.tracer.pairs[trial.number].in_range, *_rank(trial)

    @property
    def suspected(self) -> bool:
        return bool(self._suspects)

    def sites_suspected_of(self, kind: str) -> list[Site | None]:
        return [site for suspected, site in self._suspects if suspected == kind]

    def suspects(self) -> list[tuple[Trial, Suspicion]]:
        """The best trial of each suspicion, and after all of those the second best, and so on."""
        ranked = [
            (turn, KINDS.index(kind), trial, suspicion)
            for (kind, site), trials in self._suspects.items()
            for turn, trial in enumerate(trials)
            for suspicion in trial.found.suspicions
            if suspicion.kind == kind and (kind == BUDGET or suspicion.site is site)
        ]
        return [entry[2:] for entry in sorted(ranked, key=lambda entry: entry[:2])]


def _rank(trial: Trial) -> tuple[float, int]:
    spent = trial.found.spent
    # Rounded, so that among equals the first pair stays, which is the simplest.
    return -1 if math.isnan(spent) else round(spent, 9), int(np.count_nonzero(trial.found.shifts))
