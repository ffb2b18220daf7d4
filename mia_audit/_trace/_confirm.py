"""Rule out the innocent causes of a suspicion, by playing its pair again with fresh randomness."""

import contextlib
import itertools
import math
import numbers
import sys
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np

from mia_audit._trace._compare import BRANCH, BUDGET, OUTPUT, THRESHOLD, Comparison, Suspicion
from mia_audit._trace._follow._call import Call
from mia_audit._trace._follow._sites import Place, Site, owner_of
from mia_audit._trace._follow._steps import NotFollowedError, SharedDraw
from mia_audit._trace._outputs import Attribute, Change, close, parts_of
from mia_audit._trace._tracer import UNMATCHED, Tracer, Trial
from mia_audit.neighbours._compare import parts_of as parts_of_data

UNREPEATABLE = (
    "Replayed on the same data, the mechanism did something else. It keeps state between calls, or "
    "has randomness that trace cannot see."
)


class UnconfirmedError(Exception):
    """The suspicion may be innocent, for the reason in the message."""


def check_not_a_parameter(tracer: Tracer, trial: Trial) -> None:
    """Refuse a draw that meets every record, as the random start in `records - centres` does."""
    pair, found = tracer.pairs[trial.number], trial.found
    sides = [pair.without, pair.with_target][:: -1 if trial.recorded_side else 1]
    for site in dict.fromkeys(step.site for step in found.replay.steps if step.by_hand):
        if all(
            _meets_each_record(call, site, data)
            for call, data in zip((found.recording, found.replay), sides, strict=True)
        ):
            raise UnconfirmedError(
                f"One draw meets every record at {site}, like a model's random start, so trace "
                "cannot tell it from noise. Draw the start outside the mechanism."
            )


def _meets_each_record(call: Call, site: Site, data: Any) -> bool:
    table = next(iter((parts_of_data(data) or {None: data}).values()))
    records = len(table) if isinstance(table, Sized) and getattr(table, "ndim", 1) > 0 else 0
    steps = [step for step in call.steps if step.site is site]
    if records < 3 or sum(step.size for step in steps) < records:
        return False
    draws = np.asarray(call.draws)
    by_step = [draws[step.span] for step in steps]
    # In one broadcast, or in a loop over the records.
    for group in (np.concatenate(by_step), *(one for one in by_step if len(one) >= records)):
        if not (np.unique(group, return_counts=True)[1] % records).any():
            return True
    return False


def confirm(tracer: Tracer, trial: Trial, repeats: int, idle: list[Site]) -> Change | None:
    """Check that the trial's suspicions stand, and return the part of the output that leaks.

    `idle` lists additions whose first input never moved: there, the data may join the noise later.
    """
    found, number = trial.found, trial.number
    # A draw after the last step is post-processing, unless the output itself is in question.
    draws = [
        draw
        for call in (found.replay, found.recording)
        for draw in call.shared
        if found.changes or draw.steps_before < len(call.steps)
    ]
    for draw in draws:
        if draw.arguments is not None:
            raise UnconfirmedError(_hidden_by(draw))
    probes = [trial]
    for turn in range(repeats):
        probes.append(tracer.trial(number, trial.recorded_side))
        side = (trial.recorded_side + turn) % 2
        recording = tracer.play(number, side) if turn % 2 else probes[-1].found.recording
        # Only random orders are left. They are harmless if another order changes nothing.
        if not tracer.repeats(number, side, recording, reshuffle=bool(draws)):
            raise UnconfirmedError(_hidden_by(draws[0]) if draws else UNREPEATABLE)
    if draws:
        # Records that are all alike hide that an order matters. The first pair's are ordinary.
        ordinary = tracer.play(0, 1)
        if not (all(p.found.suspicions for p in probes) and tracer.repeats(0, 1, ordinary, True)):
            raise UnconfirmedError(_hidden_by(draws[0]))
    kinds = {suspicion.kind: suspicion for suspicion in found.suspicions}
    if THRESHOLD in kinds or (trial.alignment and not found.changes):
        # Which matching makes the outputs agree can depend on the noise.
        for probe in probes:
            if not probe.found.suspicions or probe.found.gaps:
                raise UnconfirmedError(UNMATCHED)
    if BUDGET in kinds:
        _check_noised_once(found)
    if BRANCH in kinds:
        _check_branch(kinds[BRANCH], probes, idle)
    return _leak(probes, idle) if OUTPUT in kinds else None


def _hidden_by(draw: SharedDraw) -> str:
    return (
        f"The sides differ, but the draw from {draw.name} at {draw.site} may be noise or sampling "
        "that accounts for it."
    )


def _check_noised_once(found: Comparison) -> None:
    """In x + noise + more, the first sum is never released, and costs less than it seems to."""
    replay, costly = found.replay, found.costs.any(axis=0)
    noisy = np.asarray(replay.outputs)[costly]
    noisy = noisy[noisy != np.rint(noisy)]  # Whole numbers meet by chance.
    for at in np.flatnonzero(np.isin(replay.inputs, noisy) & ~costly)[:1]:
        raise UnconfirmedError(
            f"The steps overspend one by one, but {replay.step_at(at).site} adds more noise to a "
            "noisy value, which trace cannot price. Add the noise in one draw."
        )


def _check_branch(suspicion: Suspicion, probes: list[Trial], idle: list[Site]) -> None:
    seen = sum(any(s.kind == BRANCH for s in probe.found.suspicions) for probe in probes)
    if seen < len(probes) and idle:
        raise UnconfirmedError(_joined_later(idle[0]))
    if 2 * seen <= len(probes):  # A key may pass its threshold by luck, which delta pays for.
        raise UnconfirmedError(
            f"The steps at {suspicion.site} differed between the sides, but only now and then."
        )
    # If both sides run these steps, a wrong matching could be what changes the output. It could
    # not change the output's size, nor leave one side without noise.
    if suspicion.observed and suspicion.allowed:
        resized = 2 * sum(probe.size_change > 0 for probe in probes) > len(probes)
        if not (resized or _has_exact_side(probes)):
            raise UnconfirmedError(UNMATCHED)


def _has_exact_side(probes: list[Trial]) -> bool:
    # An unmatched value is replayed without noise, so then only the recording can tell.
    sides = (0,) if any(probe.found.lone.any() for probe in probes) else (0, 1)
    for change, side in itertools.product(probes[0].found.changes, sides):
        again = [c.sides[side] for p in probes for c in p.found.changes if c[:2] == change[:2]]
        is_value = change.sides != (None, None) and not isinstance(change.sides[side], str)
        if is_value and len(again) == len(probes) and all(close(v, again[0]) for v in again):
            return True
    return False


def _joined_later(site: Site) -> str:
    return (
        f"The noise at {site} is added to something public, and the data may join it later. Add "
        "the noise last."
    )


def _leak(probes: list[Trial], idle: list[Site]) -> Change:
    """The first change that no noise can be hiding."""
    reason = "The outputs differed between the sides, but only now and then."
    for change in probes[0].found.changes:
        again = [c.sides for p in probes for c in p.found.changes if c[:2] == change[:2]]
        if len(again) == len(probes) and all(all(map(close, s, change.sides)) for s in again):
            return change  # It does not depend on the noise at all.
        if idle:
            reason = _joined_later(idle[0])
        elif _is_added(again):
            reason = (
                "Data are added to a value, or compared with it, after its noise. The noise may "
                "hide them too, but trace cannot price that. Add the noise last."
            )
        elif 2 * len(again) > len(probes):
            return change
    raise UnconfirmedError(reason)


def _is_added(sides: list[tuple[Any, Any]]) -> bool:
    """Whether the two sides were the same distance apart under different noise."""
    gaps = [
        float(a) - float(b)
        for a, b in sides
        if isinstance(a, numbers.Real | np.bool_) and isinstance(b, numbers.Real | np.bool_)
    ]
    return any(math.isclose(a, b, rel_tol=1e-6) for a, b in itertools.combinations(gaps, 2))


def locate(tracer: Tracer, trial: Trial, change: Change) -> Place | None:
    """The line that put the leaking part into the output, or else the line that returned it."""
    wanted = trial.found.replay.output.get(change.path)
    stored: dict[int, tuple[Any, Place]] = {}  # By the id of each local that holds the part.
    returned: list[tuple[Any, Place]] = []
    last: dict[Any, Place] = {}

    def watch(frame: Any, event: str, value: Any) -> Any:
        if event == "call":
            return watch if owner_of(frame.f_globals.get("__name__")) == "user" else None
        here = Place(frame.f_code.co_filename, frame.f_lineno)
        for local in frame.f_locals.values():
            if frame in last and id(local) not in stored and _holds(local, change, wanted):
                stored[id(local)] = local, last[frame]
        last[frame] = here
        if event == "return":
            returned.append((value, here))
        return watch

    with _tracing(watch):
        tracer.replay(trial)
    if not returned:
        return None
    output = returned[-1][0]
    return stored.get(id(output), next(r for r in returned if r[0] is output))[1]


@contextlib.contextmanager
def _tracing(watch: Any) -> Iterator[None]:
    before = sys.gettrace()
    sys.settrace(watch)
    try:
        yield
    finally:
        sys.settrace(before)


def _holds(value: Any, change: Change, wanted: Any) -> bool:
    if not isinstance(value, dict | list | np.ndarray) and not hasattr(value, "iloc"):
        return False
    try:
        for key in change.path:
            value = getattr(value, key) if isinstance(key, Attribute) else value[key]
        if change.position is not None:
            return close(np.asarray(value).flat[change.position], change.sides[1])
        return wanted is not None and bool(np.all(parts_of(value)[()] == wanted))
    except (LookupError, AttributeError, TypeError, ValueError, NotFollowedError):
        return False
