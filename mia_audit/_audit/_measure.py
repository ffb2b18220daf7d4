"""The final rounds, and the bound that they give."""

import dataclasses
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._audit._choose import Choice
from mia_audit._audit._resume import PhaseNames, final_phase
from mia_audit._audit._setup import Setup
from mia_audit._core._claims import epsilon_claim
from mia_audit._core._payload import TEXTS
from mia_audit._core._protocols import MEMBER, RAISED, SCORE
from mia_audit._game._guard import check_independent
from mia_audit._run._blocks import Phase
from mia_audit._run._runner import Runner
from mia_audit.scores._learned._learn import Learned
from mia_audit.stats._bounds import Bound, lower_bound
from mia_audit.stats._cuts import Sides
from mia_audit.stats._sequential import sequential_test

# Share of alpha kept for outputs that have no score: kinds that the pilot never saw, or
# exceptions under a given score. Which side they favour is unknown, so both are tested.
_UNSCORED_SHARE = 0.04
_CONFIRMING_SHARE = 0.5  # Of alpha, for the short test of what looks like a total leak.
_CONFIRMING_BLOCK, _FEWEST_CONFIRMING = 16, 64  # The guard needs a few blocks to compare.
_FURTHER_SHARE = 0.15  # Of the final rounds, for each witness after the first.
_EXTRA_PHASES = 2**30  # Beyond any pilot's.


@dataclass(frozen=True)
class Measurement:
    scores: np.ndarray  # Higher means "member", after multiplying the attack's by `sign`.
    member: np.ndarray
    sign: int
    neutral: float  # What unscored outputs count as.
    bound: Bound  # In the claim's parameter.
    epsilon: Bound
    unscored_event: str | None  # Set when the unscored outputs gave the bound.
    unscored: int
    raised: dict[str, int]  # Rounds by the name of the exception, under errors="outcome".


def measure_all(
    setup: Setup, choices: list[Choice], runner: Runner, played: PhaseNames
) -> list[tuple[Choice, Measurement]]:
    """Measure the first choice, and after it each further one that also refutes the claim.

    The order is fixed by the pilot, and testing ends at the first choice that fails to refute.
    Such a fixed sequence can spend the whole of alpha on every test, and a false accusation in
    any of them still has probability at most alpha. The first choice comes back with all the
    calls other than its own final rounds in `spent`.
    """

    def run(setup: Setup, choice: Choice, number: int, rounds: int, size: int) -> Measurement:
        phase = Phase(number, setup.task(choice.game, choice.adversary), rounds, size, choice.tag)
        if isinstance(choice.adversary, Learned):
            phase = final_phase(
                phase, choice.adversary.encoder, choice.resumes_first_release, runner
            )
        played.add((phase.number, phase.tag))
        return _measure(setup, choice, runner, phase)

    first, *further = choices
    left = setup.rounds - first.spent
    if setup.stop_early and first.separates and (rounds := _confirming_rounds(setup, left // 2)):
        # Blocks and looks grow with `rounds`, so a total leak gets a short test of its own.
        short = _with_share(setup, _CONFIRMING_SHARE, stop_early=False)
        found = run(short, first, _EXTRA_PHASES, rounds, _CONFIRMING_BLOCK)
        if found.bound.value > setup.claim.value:
            return [(first, found)]
        setup, left = _with_share(setup, 1 - _CONFIRMING_SHARE), left - rounds
    if first.rare:
        setup = dataclasses.replace(setup, stop_early=False)
    each = int(_FURTHER_SHARE * left)
    left -= each * len(further)
    found = run(setup, first, 0, left, setup.block_size)
    spent, refuting = setup.rounds - left - each * len(further), []
    for number, choice in enumerate(further if found.bound.value > setup.claim.value else []):
        also = run(setup, choice, _EXTRA_PHASES + 1 + number, each, setup.block_size)
        spent += each
        if also.bound.value <= setup.claim.value:
            break
        refuting.append((choice, also))
    return [(dataclasses.replace(first, spent=spent), found), *refuting]


def _with_share(setup: Setup, share: float, **changes: Any) -> Setup:
    return dataclasses.replace(setup, confidence=1 - share * setup.alpha, **changes)


def _confirming_rounds(setup: Setup, most: int) -> int:
    """Enough rounds for nearly perfect guesses to refute the claim; 0 if `most` is too few."""
    rounds = _FEWEST_CONFIRMING
    while rounds <= most:
        fewer = rounds // 3  # Per side, which leaves room for a few wrong guesses.
        perfect = Sides(np.ones(fewer), np.zeros(fewer))
        alpha = setup.alpha * _CONFIRMING_SHARE / 2
        if lower_bound(setup.claim, perfect, alpha, fair=True).value > setup.claim.value:
            return rounds
        rounds += rounds // 4
    return 0


def _measure(setup: Setup, choice: Choice, runner: Runner, phase: Phase) -> Measurement:
    planned, task = phase.rounds, setup.task(choice.game, choice.adversary)
    either_way = setup.score is not None
    can_be_unscored = setup.score is None or setup.errors == "outcome"
    spare = setup.alpha * _UNSCORED_SHARE if can_be_unscored else 0.0
    alpha = setup.alpha - spare
    claims = list(dict.fromkeys([setup.claim, epsilon_claim(setup.claim)]))
    tests = [sequential_test(c, alpha, planned, either_way) for c in claims if setup.stop_early]
    finite = choice.sample[np.isfinite(choice.sample)]
    neutral = float(np.median(finite)) if len(finite) else 0.0
    for test in tests:
        test.warm_up(choice.sample[:2000])

    scores, member = np.empty(planned), np.empty(planned, dtype=bool)
    unscored = np.empty(planned, dtype=bool)
    done, kinds, raised = 0, dict[str, None](), Counter[str]()
    # Outputs of one batch may be dependent, which the guard can see only across a few blocks.
    earliest = 4 * phase.block_size if task.vectorised else 0
    for payload in runner.payloads(phase):
        part = slice(done, done + len(payload[MEMBER]))
        unscored[part], member[part], done = np.isnan(payload[SCORE]), payload[MEMBER], part.stop
        scores[part] = np.where(unscored[part], neutral, choice.sign * payload[SCORE])
        if len(kinds) < 3 and TEXTS in payload:
            kinds |= dict.fromkeys(payload[TEXTS].tolist())
        if RAISED in payload:
            raised.update(filter(None, payload[RAISED].tolist()))
        for test in tests:
            test.add(scores[part], member[part])
        if tests and done >= earliest and tests[0].refuted():
            break
    if done < planned:
        scores, member, unscored = scores[:done].copy(), member[:done].copy(), unscored[:done]
    check_independent(np.where(unscored, np.inf, scores), member, phase.block_size)

    if tests:
        bounds = [test.bound() for test in tests]
    else:
        sides = Sides.of(scores, member)
        bounds = [
            lower_bound(c, sides, alpha, fair=True, either_way=either_way, focus=choice.focus)
            for c in claims
        ]
    sign, event = choice.sign, None
    if bounds[0].reversed:
        scores, sign, neutral = -scores, -sign, -neutral
    # These are fixed-size tests, so they are valid only when no early stop chose the size.
    for direction in (1.0, -1.0) if unscored.any() and done == planned else ():
        sides = Sides.of(direction * unscored, member)
        found = [lower_bound(c, sides, spare / 2, fair=True) for c in claims]
        if found[0].value > bounds[0].value:
            neutral, scores = direction * np.inf, np.where(unscored, direction * np.inf, scores)
            event = " or ".join(list(kinds)[:3]) or "the mechanism raises"
        bounds = [
            Bound(max(old.value, new.value), max(old.ceiling, new.value), old.reversed)
            for old, new in zip(bounds, found, strict=True)
        ]
    return Measurement(
        scores, member, sign, neutral, bounds[0], bounds[-1], event, int(unscored.sum()), raised
    )
