"""The evidence in words: two inputs, an event, and how often it occurs on each."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit._core._claims import Claim
from mia_audit._core._protocols import Mechanism, check_mechanism
from mia_audit._core._record import Record
from mia_audit._game._play import check_rounds, collect
from mia_audit._game._rounds import Rounds
from mia_audit._run._blocks import Phase, block_size
from mia_audit._run._runner import Runner
from mia_audit.errors import InputError
from mia_audit.neighbours._code import code_of
from mia_audit.neighbours._pair import Pair
from mia_audit.stats._cuts import Sides
from mia_audit.stats._promise import promise

# No audit uses this phase, so a replay's rounds are fresh even under the audit's own seed.
_REPLAY_PHASE = 2**31


@dataclass(frozen=True)
class Event:
    """The scores above, or below, a threshold."""

    threshold: float
    above: bool

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores > self.threshold if self.above else scores < self.threshold


@dataclass(frozen=True)
class Witness(Record):
    """Where to look: the inputs' `difference`, an `event`, and its rate on each side.

    The event is the most telling one on the audit's final rounds, so its rates flatter it a
    little. The bound does not rest on them, and `replay` gives unbiased ones. In a result
    of `audit`, `lower_bound` is what this pair shows of the claim's parameter.
    """

    difference: str
    event: str
    rate_with: float
    rate_without: float
    rounds: int
    pair: Pair | None = None
    lower_bound: float | None = field(default=None, kw_only=True)
    _rerun: tuple[Rounds, Callable[[np.ndarray], np.ndarray]] | None = field(
        default=None, compare=False, repr=False
    )

    def __str__(self) -> str:
        return (
            f"{self.difference}; {self.event} in {100 * self.rate_with:.3g}% of rounds with the "
            f"target and {100 * self.rate_without:.3g}% without"
        )

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_rerun": None}  # It holds the mechanism, which may not pickle.

    def code(self) -> str:
        """Python statements that rebuild `pair`, for a regression test.

        They spell out both datasets, so treat the text as you treat the data.
        """
        if self.pair is None:
            raise InputError("This witness comes from a game that is not a pair of fixed inputs.")
        return code_of(self.pair)

    def replay(
        self,
        mechanism: Mechanism | None = None,
        *,
        rounds: int = 10_000,
        seed: int | None = None,
        n_jobs: int | None = None,
    ) -> Witness:
        """Measure the event's rates on fresh rounds, of the audited mechanism or a mended one."""
        if self._rerun is None:
            raise InputError(
                "This witness holds no code to replay: it was loaded from a file, or did not come "
                "from `audit`. Run the audit again with the recorded seed, and replay its witness."
            )
        task, happened = self._rerun
        if mechanism is not None:
            check_mechanism(mechanism)
            task = dataclasses.replace(task, mechanism=mechanism)
        rounds = check_rounds(rounds)
        phase = Phase(_REPLAY_PHASE, task, rounds, block_size(rounds, vectorised=task.vectorised))
        with Runner("replay", rounds, seed=seed, n_jobs=n_jobs) as runner:
            scores, member = collect(runner, phase)
        return dataclasses.replace(self, **rates(happened(scores), member))


def rates(happened: np.ndarray, member: np.ndarray) -> dict[str, Any]:
    """The fields of a Witness that count."""

    def rate(side: np.ndarray) -> float:
        return int(np.count_nonzero(happened & side)) / max(int(np.count_nonzero(side)), 1)

    return {"rate_with": rate(member), "rate_without": rate(~member), "rounds": len(member)}


def _roundest(low: float, high: float) -> float:
    """A number with few digits in [low, high)."""
    largest = np.finfo(float).max / 4
    if not np.isfinite(high - low):
        return low if np.isfinite(low) else -largest if high < 0 else min(high - 1, 0.0)
    for digits in range(-int(np.log10(high - low)) - 1, 330):
        for rounded in (round(low, digits), round(low / 2 + high / 2, digits)):
            if low <= rounded < high:
                return rounded
    return low


def best_events(claim: Claim, scores: np.ndarray, member: np.ndarray) -> list[Event]:
    """The tail that tells the sides apart best, or both tails if they do about equally well."""
    top, bottom = (promise(claim, scores, member, 2**60, rivals=30, path=path) for path in (0, 1))
    if top.focus is None:  # All scores tie.
        return []
    sides = Sides.of(scores, member)
    least = max(top.value - top.error, bottom.value - bottom.error)
    tails = [(tail, tail is top) for tail in (top, bottom) if tail.value >= least]
    return [_rounded_event(sides, tail.threshold, above) for tail, above in tails]


def _rounded_event(sides: Sides, threshold: float, above: bool) -> Event:
    at = np.array([threshold])
    size = int(np.add(*(sides.at_least(at) if above else sides.at_most(at)))[0])
    # The threshold may move past 1% of the tail's scores, but never past a large tie.
    edge, play = len(sides) - size if above else size, size // 100
    ranks = np.clip([edge - 1 - play, edge - 1, edge, edge + play], 0, len(sides) - 1)
    lowest, low, high, highest = map(float, sides.pooled(ranks))
    if lowest < low < high < highest and np.isfinite(highest - lowest):
        low, high = lowest, highest
    return Event(_roundest(low, high), True) if above else Event(-_roundest(-high, -low), False)
