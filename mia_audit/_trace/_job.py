"""Trace a release to the line that breaks its claim."""

import contextlib
import itertools
import math
import threading
from collections.abc import Callable, Sequence

from mia_audit._core import _checks
from mia_audit._core._claims import Claim, check_claim
from mia_audit._core._progress import Progress
from mia_audit._core._protocols import Mechanism, check_mechanism, name_of
from mia_audit._game._crafters import Game
from mia_audit._game._games import checked_games
from mia_audit._trace._compare import BUDGET, KINDS, SCALE, SENSITIVITY
from mia_audit._trace._confirm import (
    UNREPEATABLE,
    UnconfirmedError,
    check_not_a_parameter,
    confirm,
    locate,
)
from mia_audit._trace._evidence import Evidence
from mia_audit._trace._findings import finding, step_table
from mia_audit._trace._follow._generators import follow_generators
from mia_audit._trace._follow._patches import Patches
from mia_audit._trace._libraries._known import follow_libraries, libraries_used
from mia_audit._trace._pairs import pairs_of
from mia_audit._trace._result import FLAGGED, INCONCLUSIVE, NOTHING_FLAGGED, Finding, TraceResult
from mia_audit._trace._tracer import CallFailedError, OutOfCallsError, Tracer
from mia_audit.errors import InputError, MechanismError
from mia_audit.neighbours._search import Search

_LEAST_ROUNDS = 30
_CONFIRMING_SHARE = 0.35  # Of the calls, once there is something to confirm.
_CALLS_PER_REPEAT = 4
_CHECKED_TRIALS = 3  # The first trials also check that a replay can be trusted at all.
_ONE_TRACE = threading.RLock()  # Patches are shared by a process's threads.


def trace(
    mechanism: Mechanism,
    game: Search | Game | Sequence[Game],
    claim: Claim,
    *,
    rounds: int = 400,
    seed: int | None = None,
    errors: str = "raise",
    progress: bool | None = None,
) -> TraceResult:
    """Check that a claim follows from a release's noisy steps, and say where it does not.

    The mechanism is recorded on one side of each pair, and replayed on the other with every noisy
    value held fixed. In a correct release the two calls then differ only in the steps' inputs, by
    no more than the noise pays for. A flag is no refutation; only `audit` gives one.

    Parameters
    ----------
    mechanism : callable
        As in `audit`. Noise from NumPy, SciPy, diffprivlib, OpenDP and PipelineDP is followed as
        it is. Mark anything else with `noisy_step`.
    game : `neighbours.search`; or a Pair, a RandomDataset, a crafter, or a list of those
    claim : DP, GDP or ZCDP
    rounds : int
        The most calls of the mechanism. A pair takes two or more.
    seed : int, optional
        By default one is drawn, and recorded in the result.
    errors : {"raise", "outcome"}
        Whether an exception in the mechanism ends the trace, or counts as its output. A search
        skips the pairs that raise, and says so.
    progress : bool, optional
        By default a bar appears on long work in a terminal.

    Examples
    --------
    >>> import numpy as np
    >>> import mia_audit as mia
    >>> def private_mean(data, rng):  # wrong: the size of the data is private too
    ...     return np.clip(data, 0, 1).mean() + rng.laplace(scale=1 / len(data))
    >>> pair = mia.Pair([0.5] * 9, [0.5] * 9 + [1.0])
    >>> print(mia.trace(private_mean, pair, mia.DP(1.0), seed=0))
    Flagged: ... adds noise whose scale is 1.111 times as large on one side, so it depends on ...
    """
    check_mechanism(mechanism)
    games = checked_games(game, check_claim(claim))
    rounds = _checks.count("rounds", rounds, at_least=_LEAST_ROUNDS)
    _checks.one_of("errors", errors, ("raise", "outcome"))
    if (least := math.ceil((2 * len(games) + 10) / (1 - _CONFIRMING_SHARE))) > rounds:
        raise InputError(f"Tracing {len(games):,} pairs takes rounds={least} or more.")
    seed = _checks.seed_or_fresh(seed)
    pairs = pairs_of(game, games, rounds // 2, seed)

    with _ONE_TRACE, Progress("Tracing", rounds, progress) as bar:
        tracer = Tracer(
            mechanism, pairs, claim, rounds=rounds, errors=errors, seed=seed, progress=bar
        )
        evidence, findings = _investigate(tracer, seed, searched=isinstance(game, Search))

    if not isinstance(game, Search) and len(evidence.played) < len(games) and not evidence.reasons:
        evidence.doubt("The calls ran out before every pair was played. Raise rounds.")
    reasons = tuple(evidence.reasons)
    worst = evidence.worst.found if evidence.worst else None
    known = worst is not None and (findings or not reasons)
    relations = {pair.relation for pair in pairs}
    return TraceResult(
        verdict=FLAGGED if findings else INCONCLUSIVE if reasons else NOTHING_FLAGGED,
        claim=claim,
        findings=tuple(findings),
        reasons=reasons,
        spent=worst.spent if worst and known else math.nan,
        steps=step_table(worst, private_scales=evidence.sites_suspected_of(SCALE)),
        calls=tracer.calls,
        pairs=len(evidence.played),
        relation=min(relations - {"custom"}, default="custom"),
        user=pairs[0].user,
        mechanism=name_of(mechanism),
        seed=seed,
        notes=tuple(evidence.notes),
        options={"rounds": rounds, "errors": errors},
    )


def _investigate(tracer: Tracer, seed: int, searched: bool) -> tuple[Evidence, list[Finding]]:
    evidence = Evidence(tracer)
    # A plain call first, so that what the mechanism imports or caches holds no patch.
    with libraries_used() as used:
        any(not tracer.fails_untraced(number, 1) for number in range(min(3, len(tracer.pairs))))
    with Patches() as patches:
        if unknown := follow_libraries(patches, used):
            for reason in unknown:
                evidence.doubt(reason)
            return evidence, []
        drew_unseen = follow_generators(patches, tracer.mechanism, seed)
        try:
            with contextlib.suppress(OutOfCallsError):
                _explore(evidence, searched)
        except UnconfirmedError as error:
            evidence.doubt(str(error))
            return evidence, []
        findings = _confirmed(evidence, drew_unseen)
    _account_for_failures(evidence)
    if not evidence.steps_seen and not findings and not evidence.reasons:
        evidence.doubt("No noisy step was seen, and the outputs agreed on both sides.")
    return evidence, findings


def _repeats(tracer: Tracer) -> int:
    return min(8, max(2, tracer.rounds // 40))


def _explore(evidence: Evidence, searched: bool) -> None:
    """Play the pairs in turn, as long as enough calls are left to confirm what they show."""
    tracer, count = evidence.tracer, len(evidence.tracer.pairs)
    one_finding = _CALLS_PER_REPEAT * _repeats(tracer) + 6
    for turn in itertools.count():
        reserve = max(one_finding, _CONFIRMING_SHARE * tracer.rounds * evidence.suspected)
        if tracer.calls + reserve >= tracer.rounds or len(evidence.failed) == count:
            return
        lap, number = divmod(turn, count)
        if number in evidence.failed:
            continue
        try:
            trial = tracer.trial(number, lap % 2)
            if turn < _CHECKED_TRIALS and not trial.found.gaps:
                check_not_a_parameter(tracer, trial)
                if not tracer.repeats(number, lap % 2, trial.found.recording):
                    raise UnconfirmedError(UNREPEATABLE)
            evidence.add(trial)
            if trial.found.dropped and not trial.found.suspicions:
                # Only a replay can price the keys that its side alone has.
                evidence.add(tracer.trial(number, 1 - lap % 2))
        except CallFailedError as failure:
            evidence.failed[number] = failure
            if not (searched or failure.traced_only):
                raise _error(tracer, number, failure) from failure.__cause__


def _confirmed(evidence: Evidence, drew_unseen: Callable[[], bool]) -> list[Finding]:
    tracer = evidence.tracer
    findings: dict[tuple[str, object], Finding] = {}
    leaks, rejected = {}, set()
    for trial, suspicion in evidence.suspects():
        site = suspicion.site
        key = suspicion.kind, site and suspicion.kind != BUDGET and (site.place, site.in_library)
        if key in findings or id(trial) in rejected:
            continue
        try:
            if id(trial) not in leaks:
                leak = confirm(tracer, trial, _repeats(tracer), evidence.idle)
                leaks[id(trial)] = leak, leak and locate(tracer, trial, leak)
            findings[key] = finding(tracer, trial, suspicion, *leaks[id(trial)])
        except (UnconfirmedError, CallFailedError, OutOfCallsError) as error:
            rejected.add(id(trial))
            if isinstance(error, UnconfirmedError):
                evidence.doubt(str(error))
            elif isinstance(error, CallFailedError):
                evidence.doubt(f"The mechanism raised {error.name} on some calls only.")
            elif not findings:
                evidence.doubt("The sides differ, but the calls ran out. Raise rounds.")
    if drew_unseen():
        evidence.doubt(
            "The mechanism drew from a generator that trace could not stand in for, such as "
            "PyTorch's."
        )
        return []
    if UNREPEATABLE in evidence.reasons:
        return []
    if any(kind == SENSITIVITY for kind, _ in findings):  # Overspending is only its effect.
        findings = {key: one for key, one in findings.items() if one.kind != BUDGET}
    return sorted(findings.values(), key=lambda one: (not one.in_range, KINDS.index(one.kind)))


def _error(tracer: Tracer, number: int, failure: CallFailedError) -> MechanismError:
    side = "with the target" if failure.side else "without the target"
    return MechanismError(
        f"{name_of(tracer.mechanism)} raised {failure.name} on the input {side} "
        f"({tracer.pairs[number].label}). If users of the mechanism can see this exception, pass "
        f"errors='outcome' to trace it as an output.\n\n{failure.details}"
    )


def _account_for_failures(evidence: Evidence) -> None:
    own = {}
    for number, failure in evidence.failed.items():
        if failure.traced_only:
            evidence.doubt(
                f"The mechanism raised {failure.name} while it was traced, and not in a plain call."
            )
        else:
            own[number] = failure
    if own and not evidence.played and not evidence.reasons:
        raise _error(evidence.tracer, *next(iter(own.items())))
    if own:
        names = ", ".join(sorted({failure.name for failure in own.values()}))
        evidence.notes[
            f"{len(own):,} of the search's pairs were skipped, because the mechanism raised "
            f"{names}. If its users can see that, pass errors='outcome' to trace it as an output."
        ] = None
