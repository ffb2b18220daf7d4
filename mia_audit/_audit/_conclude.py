"""From an audit's rounds to its result: the witness, the assumptions, the notes and doubts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._audit import _verdict
from mia_audit._audit._choose import Choice
from mia_audit._audit._measure import Measurement
from mia_audit._audit._result import AuditResult
from mia_audit._audit._setup import Setup
from mia_audit._audit._witness import Event, Witness, best_events, rates
from mia_audit._core._protocols import name_of
from mia_audit._game._crafters import RandomDataset, label_of, stated_relation
from mia_audit.neighbours._pair import Pair
from mia_audit.stats._scores import game_scores

# An audit that could read hardly any output has tested nothing.
_MOST_UNREAD = 0.9
_MOSTLY_ALIKE = 0.98
_UNCHANGING = {
    "None": "Does the mechanism lack a `return`?",
    "NaN": "Look for missing cells in the data, or a division by zero.",
    "empty": "Audit data on which the mechanism releases something.",
}
_DETERMINISTIC = (
    "The mechanism looks deterministic, as with a fixed seed or no noise, and that is private only "
    "if it ignores its data. Audit inputs that change its output."
)


@dataclass(frozen=True)
class Played:
    """An audit's rounds, before their verdict."""

    setup: Setup
    choice: Choice
    found: Measurement
    seed: int
    reused_rounds: int = 0
    further: tuple[tuple[Choice, Measurement], ...] = ()  # Other pairs that refute the claim.


def conclude(
    played: Played, *, doubts: Sequence[str] = (), notes: Sequence[str] = (), **fields: Any
) -> AuditResult:
    """A job that builds on `audit` adds its own doubts and notes, and may replace other fields."""
    setup, choice, found = played.setup, played.choice, played.found
    own = list(_notes(setup, choice, found))
    doubts = [*(note for note, doubtful in own if doubtful), *doubts]
    notes = [*(note for note, _ in own), *choice.notes, *notes]
    defaults: dict[str, Any] = {
        "rounds": choice.spent + len(found.scores),
        "reused_rounds": played.reused_rounds,
        "assumptions": tuple(_assumptions(setup, choice)),
        "options": setup.options,
    }
    return AuditResult(
        **_verdict.decide(setup.claim, found.bound, found.epsilon, doubts=doubts, notes=notes),
        **defaults | fields,
        confidence=setup.confidence,
        relation=stated_relation(choice.game) or "custom",
        witness=_witness(setup, choice, found),
        further_witnesses=tuple(_witness(setup, *finding) for finding in played.further),
        user=choice.game.user if isinstance(choice.game, Pair) else None,
        scores=game_scores(found.scores, found.member, seed=played.seed),
        mechanism=name_of(setup.mechanism),
        seed=played.seed,
    )


def _witness(setup: Setup, choice: Choice, found: Measurement) -> Witness:
    sign, neutral = found.sign, found.neutral
    event, words = None, "any output at all"
    if found.unscored_event is not None:
        words, event = found.unscored_event, Event(np.sign(neutral) * 1e308, neutral > 0)
    elif events := (
        [choice.event] if choice.event else best_events(setup.claim, found.scores, found.member)
    ):
        describe = choice.adversary.describe
        worded = [(describe(sign * e.threshold, e.above == (sign > 0)), e) for e in events]
        # "is NaN" says more than its complement, "is any other number".
        best, event = min(worded, key=lambda pair: (pair[0].alternatives, pair[0].covers_missing))
        words = best.text

    def happened(scores: np.ndarray) -> np.ndarray:
        return np.ones(len(scores), dtype=bool) if event is None else event(scores)

    def happened_in_replay(scores: np.ndarray) -> np.ndarray:
        return happened(np.where(np.isnan(scores), neutral, sign * scores))

    return Witness(
        label_of(choice.game),
        words,
        pair=choice.game if isinstance(choice.game, Pair) else None,
        lower_bound=found.bound.value,
        _rerun=(setup.task(choice.game, choice.adversary), happened_in_replay),
        **rates(happened(found.scores), found.member),
    )


def _assumptions(setup: Setup, choice: Choice) -> Iterator[str]:
    yield "The bound needs only that calls of the mechanism are independent of each other."
    if isinstance(choice.game, RandomDataset):
        yield "The adversary did not know the other records; a worst-case Pair can show far more."
    elif choice.searched > 1:
        yield f"{choice.searched:,} pairs of inputs were searched. No other inputs were tested."
    else:
        yield "Only this pair of inputs was tested."
    if stated_relation(choice.game) in (None, "custom"):
        yield "The inputs were taken to be neighbours without a check."
    yield from choice.assumptions
    if setup.score is not None:
        yield "Only what the given score reads of the output was tested."
    elif setup.float_bits:
        yield "The attack was learned from the outputs, their low-order float bits included."
    else:
        yield "Low-order floating-point bits were not tested (float_bits=True tests them)."
    yield "Timing, the order of a dict's keys and other side channels were not tested."


def _notes(setup: Setup, choice: Choice, found: Measurement) -> Iterator[tuple[str, bool]]:
    """Each note, and whether it casts doubt on a pass."""
    blind = max(found.unscored, sum(found.raised.values())) > _MOST_UNREAD * len(found.scores)
    if choice.raised:
        yield (
            f"The mechanism raised on {len(choice.raised)} of {len(setup.games)} pairs, which were "
            f"left out: {'; '.join(choice.raised)}. An exception on one neighbour only is itself "
            "a leak; errors='outcome' audits it.",
            False,
        )
    if choice.starved:
        yield "The rounds were too few to choose a pair and an attack.", True
    if found.raised:
        yield (
            f"The mechanism raised {', '.join(found.raised)} in {sum(found.raised.values()):,} of "
            f"the {len(found.scores):,} final rounds.",
            blind,
        )
    elif found.unscored > len(found.scores) / 10:
        yield (
            f"{found.unscored:,} of the {len(found.scores):,} final outputs were of a kind that "
            "the pilot never saw, and were not read. Does the mechanism change as it runs?",
            blind,
        )
    if found.bound.reversed:
        yield "The score is lower, not higher, with the target, so it was used reversed.", False
    if not found.raised:
        yield from _sameness(setup, choice, found)


def _sameness(setup: Setup, choice: Choice, found: Measurement) -> Iterator[tuple[str, bool]]:
    """Notes on outputs that hardly vary. If they never do, no fault could have shown."""
    sides = found.scores[found.member], found.scores[~found.member]
    usual, pairs = choice.commonest, "either input" + " of the best pair" * (choice.searched > 1)
    if found.scores.min() == found.scores.max() and not found.unscored:
        seen = "The attack gave every output the same score"
        fix = "Play more rounds, or pass a score that reads the release."
        if setup.score is not None:
            seen = f"The score was {found.sign * found.scores[0] + 0.0:.6g} in every round"
            fix = "Check that it reads the output, or leave it out to have one learned."
        elif usual.share == 1:
            seen = f"The output was {usual.words} in every round, on {pairs}"
            fix = _UNCHANGING.get(usual.words, _DETERMINISTIC)
        yield f"{seen}, so no fault could have shown. {fix}", True
    elif (
        choice.deterministic
        and all(len(s) >= 10 and s.min() == s.max() for s in sides)
        and not found.unscored
    ):
        what = "output" if setup.score is None else "score"
        yield (
            f"The {what} never varied on either input, so the mechanism looks deterministic, as "
            "with a fixed seed or no noise. That is private only if it ignores its data.",
            False,
        )
    elif usual.share >= _MOSTLY_ALIKE:
        yield (
            f"Almost nothing was released: the output was {usual.words} in {usual.share:.1%} of "
            "the pilot's rounds, so few rounds could have shown a fault. Audit data on which the "
            "mechanism releases more.",
            False,
        )
