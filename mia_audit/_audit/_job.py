"""Audit a mechanism's claim."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from mia_audit import _checks
from mia_audit._audit._choose import Choice, choose
from mia_audit._audit._measure import Measurement, measure
from mia_audit._audit._result import INCONCLUSIVE, NOT_REFUTED, AuditResult, bound_fields
from mia_audit._audit._setup import Setup, checked_games
from mia_audit._audit._witness import Event, Witness, best_events, rates
from mia_audit._claims import Claim, check_claim
from mia_audit._protocols import Mechanism, Score, check_callable, check_mechanism, name_of
from mia_audit.errors import InputError
from mia_audit.game._crafters import Game, RandomDataset, label_of, stated_relation
from mia_audit.game._play import check_rounds, identity
from mia_audit.game._runner import Folder, Runner
from mia_audit.neighbours._pair import Pair
from mia_audit.stats._scores import Scores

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
    setup = Setup(
        mechanism,
        checked_games(game, check_claim(claim)),
        claim,
        score,
        check_rounds(rounds),
        _checks.error_level(confidence),
        bool(float_bits),
        _checks.one_of("errors", errors, ("raise", "outcome")),
        bool(stop_early),
    )
    options = {"rounds": setup.rounds, "float_bits": setup.float_bits, "errors": errors}
    options |= {"stop_early": setup.stop_early, "score": None if score is None else name_of(score)}
    with Runner(
        "audit",
        setup.rounds,
        seed=seed,
        n_jobs=n_jobs,
        checkpoint=checkpoint,
        progress=progress,
        plan={**options, "claim": repr(claim), "confidence": float(confidence)},
        **identity(mechanism, setup.games, score),
    ) as runner:
        choice = choose(setup, runner)
        found = measure(setup, choice, runner)
    fields = bound_fields(claim, found.bound, found.epsilon)
    blind = max(found.unscored, sum(found.raised.values())) > _MOST_UNREAD * len(found.scores)
    if (choice.starved or blind) and fields["verdict"] == NOT_REFUTED:
        fields["verdict"] = INCONCLUSIVE
    return AuditResult(
        **fields,
        confidence=float(confidence),
        relation=stated_relation(choice.game) or "custom",
        rounds=choice.spent + len(found.scores),
        witness=_witness(setup, choice, found),
        scores=Scores._of_game(found.scores, found.member, seed=runner.seed),
        mechanism=name_of(mechanism),
        seed=runner.seed,
        assumptions=tuple(_assumptions(setup, choice)),
        notes=tuple(_notes(setup, choice, found)),
        options=options,
    )


def _witness(setup: Setup, choice: Choice, found: Measurement) -> Witness:
    sign, neutral = found.sign, found.neutral
    event, words = None, "any output at all"
    if found.unscored_event is not None:
        words, event = found.unscored_event, Event(np.sign(neutral) * 1e308, neutral > 0)
    elif events := best_events(setup.claim, found.scores, found.member):
        describe = choice.adversary.describe
        worded = {describe(sign * e.threshold, e.above == (sign > 0)): e for e in events}
        # "is NaN" says more than its complement, "is any other number".
        words = min(
            worded, key=lambda text: (text.count(" or ") + text.count("other"), "missing" in text)
        )
        event = worded[words]

    def happened(scores: np.ndarray) -> np.ndarray:
        return np.ones(len(scores), dtype=bool) if event is None else event(scores)

    def happened_in_replay(scores: np.ndarray) -> np.ndarray:
        return happened(np.where(np.isnan(scores), neutral, sign * scores))

    return Witness(
        label_of(choice.game),
        words,
        pair=choice.game if isinstance(choice.game, Pair) else None,
        _rerun=(setup.task(choice.game, choice.adversary), happened_in_replay),
        **rates(happened(found.scores), found.member),  # type: ignore[arg-type]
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


def _notes(setup: Setup, choice: Choice, found: Measurement) -> Iterator[str]:
    if choice.raised:
        yield (
            f"The mechanism raised on {len(choice.raised)} of {len(setup.games)} pairs, which were "
            f"left out: {'; '.join(choice.raised)}. An exception on one neighbour only is itself "
            "a leak; errors='outcome' audits it."
        )
    if choice.starved:
        yield "The rounds were too few to choose a pair and an attack."
    if found.raised:
        yield (
            f"The mechanism raised {', '.join(found.raised)} in {sum(found.raised.values()):,} of "
            f"the {len(found.scores):,} final rounds."
        )
    elif found.unscored > len(found.scores) / 10:
        yield (
            f"{found.unscored:,} of the {len(found.scores):,} final outputs were of a kind that "
            "the pilot never saw, and were not read. Does the mechanism change as it runs?"
        )
    if found.bound.reversed:
        yield "The score is lower, not higher, with the target, so it was used reversed."
    sides = found.scores[found.member], found.scores[~found.member]
    steady = all(len(side) >= 10 and side.min() == side.max() for side in sides)
    if steady and choice.deterministic and not found.raised:
        yield (
            "The output never varied on either input, so the mechanism looks deterministic, as "
            "with a fixed seed or no noise. That is private only if it ignores its data."
            if setup.score is None
            else "The score never varied on either input. Either it reads nothing of the output, "
            "or the mechanism is deterministic, as with a fixed seed or no noise."
        )
