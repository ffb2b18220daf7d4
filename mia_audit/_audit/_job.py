"""Audit a mechanism's claim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._audit import _verdict
from mia_audit._audit._choose import Choice, choose
from mia_audit._audit._measure import Measurement, measure
from mia_audit._audit._result import AuditResult
from mia_audit._audit._setup import Setup, checked_games
from mia_audit._audit._witness import Event, Witness, best_events, rates
from mia_audit._core import _checks
from mia_audit._core._claims import Claim, check_claim
from mia_audit._core._protocols import Mechanism, Score, check_callable, check_mechanism, name_of
from mia_audit._game._crafters import Game, RandomDataset, label_of, stated_relation
from mia_audit._game._play import check_rounds, identity
from mia_audit._run._runner import Folder, Runner
from mia_audit.errors import InputError
from mia_audit.neighbours._pair import Pair
from mia_audit.stats._scores import game_scores

# An audit that could read hardly any output has tested nothing.
_MOST_UNREAD = 0.9


def audit(
    mechanism: Mechanism,
    game: Game | Sequence[Game],
    claim: Claim,
    *,
    score: Score | None = None,
    rounds: int = 20_000,
    confidence: float = 0.95,
    seed: int | None = None,
    float_bits: bool = False,
    errors: str = "raise",
    stop_early: bool = False,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
) -> AuditResult:
    """Try to refute a privacy claim by playing the membership game against the real code.

    Parameters
    ----------
    mechanism : callable
        ``f(data)``, ``f(data, rng)`` or a `batched` ``f(data, rng, size)``.
    game : Pair, RandomDataset, crafter, or a list of them to search
        A crafter is ``f(bit)`` or ``f(bit, rng)``, and returns the round's data.
    claim : DP, GDP or ZCDP
    score : callable, optional
        Maps an output to a number that is higher when the target is in. By default the attack
        is learned on pilot rounds that the bound never sees.
    rounds : int
        The most calls of the mechanism, search and learning included.
    confidence : float
        A true claim is called violated at most 1 - confidence of the time.
    seed : int, optional
        By default one is drawn, and recorded in the result.
    float_bits : bool
        Let the learned attack read low-order bits, which break most textbook float noise.
    errors : {"raise", "outcome"}
        Whether an exception in the mechanism ends the audit, or counts as its output.
    stop_early : bool
        Stop as soon as the claim is refuted. The bound stays valid, but is less tight.
    n_jobs : int, optional
        Worker processes, through joblib; -1 uses all cores. The result does not depend on it.
    checkpoint : path, optional
        A folder for finished blocks. The same call resumes from it.
    progress : bool, optional
        By default a bar appears on long work in a terminal.

    Examples
    --------
    >>> import numpy as np
    >>> import mia_audit as mia
    >>> def private_mean(data, rng):  # wrong: the sensitivity is 2 / n
    ...     return np.clip(data, -1, 1).mean() + rng.laplace(scale=1 / len(data))
    >>> pair = mia.Pair([-1.0] + [0.0] * 99, [1.0] + [0.0] * 99)
    >>> print(mia.audit(private_mean, pair, mia.DP(1.0), seed=0))
    Violated: epsilon >= 1.9...
    """
    check_mechanism(mechanism)
    if score is not None:
        check_callable("score", score)
        if float_bits:
            raise InputError("float_bits is for the learned attack; drop it or drop `score`.")
    _checks.error_level(confidence)
    setup = Setup(
        mechanism,
        checked_games(game, check_claim(claim)),
        claim,
        score,
        check_rounds(rounds),
        float(confidence),
        bool(float_bits),
        _checks.one_of("errors", errors, ("raise", "outcome")),
        bool(stop_early),
    )
    return conclude(
        play_audit(setup, seed=seed, n_jobs=n_jobs, checkpoint=checkpoint, progress=progress)
    )


@dataclass(frozen=True)
class Played:
    """An audit's rounds, before their verdict."""

    setup: Setup
    choice: Choice
    found: Measurement
    seed: int


def play_audit(setup: Setup, **run_options: Any) -> Played:
    with Runner(
        "audit",
        setup.rounds,
        plan={**setup.options, "claim": repr(setup.claim), "confidence": setup.confidence},
        **identity(setup.mechanism, setup.games, setup.score),
        **run_options,
    ) as runner:
        choice = choose(setup, runner)
        return Played(setup, choice, measure(setup, choice, runner), runner.seed)


def conclude(
    played: Played, *, doubts: Sequence[str] = (), notes: Sequence[str] = (), **fields: Any
) -> AuditResult:
    """A job that builds on `audit` adds its own doubts and notes, and may replace other fields."""
    setup, choice, found = played.setup, played.choice, played.found
    own = list(_notes(setup, choice, found))
    doubts = [*(note for note, doubtful in own if doubtful), *doubts]
    notes = [*(note for note, _ in own), *notes]
    defaults: dict[str, Any] = {
        "rounds": choice.spent + len(found.scores),
        "assumptions": tuple(_assumptions(setup, choice)),
        "options": setup.options,
    }
    return AuditResult(
        **_verdict.decide(setup.claim, found.bound, found.epsilon, doubts=doubts, notes=notes),
        **defaults | fields,
        confidence=setup.confidence,
        relation=stated_relation(choice.game) or "custom",
        witness=_witness(setup, choice, found),
        scores=game_scores(found.scores, found.member, seed=played.seed),
        mechanism=name_of(setup.mechanism),
        seed=played.seed,
    )


def _witness(setup: Setup, choice: Choice, found: Measurement) -> Witness:
    sign, neutral = found.sign, found.neutral
    event, words = None, "any output at all"
    if found.unscored_event is not None:
        words, event = found.unscored_event, Event(np.sign(neutral) * 1e308, neutral > 0)
    elif events := best_events(setup.claim, found.scores, found.member):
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
        _rerun=(setup.task(choice.game, choice.adversary), happened_in_replay),
        **rates(happened(found.scores), found.member),
    )


def _assumptions(setup: Setup, choice: Choice) -> Iterator[str]:
    yield "The bound needs only that calls of the mechanism are independent of each other."
    if isinstance(choice.game, RandomDataset):
        yield "The adversary did not know the other records; a worst-case Pair can show far more."
    elif len(setup.games) > 1:
        yield f"{len(setup.games)} pairs of inputs were searched. No other inputs were tested."
    else:
        yield "Only this pair of inputs was tested."
    if stated_relation(choice.game) in (None, "custom"):
        yield "The inputs were taken to be neighbours without a check."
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
    sides = found.scores[found.member], found.scores[~found.member]
    steady = all(len(side) >= 10 and side.min() == side.max() for side in sides)
    if steady and choice.deterministic and not found.raised:
        yield (
            "The output never varied on either input, so the mechanism looks deterministic, as "
            "with a fixed seed or no noise. That is private only if it ignores its data."
            if setup.score is None
            else "The score never varied on either input. Either it reads nothing of the output, "
            "or the mechanism is deterministic, as with a fixed seed or no noise.",
            False,
        )
