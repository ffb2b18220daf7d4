"""What one replay shows, beside its recording."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mia_audit._core._claims import Claim
from mia_audit._trace._budget import Losses, exceeds, spend
from mia_audit._trace._follow._call import LONE, Call
from mia_audit._trace._follow._distances import shifts
from mia_audit._trace._follow._sites import Site
from mia_audit._trace._follow._steps import GAUSSIAN, GEOMETRIC, Cost, NotFollowedError, Step
from mia_audit._trace._outputs import Change, changes, equal

BRANCH, SCALE, SENSITIVITY, REUSE = "branch", "scale", "sensitivity", "reuse"
OUTPUT, THRESHOLD, BUDGET = "output", "threshold", "budget"
KINDS = (BRANCH, SCALE, SENSITIVITY, REUSE, OUTPUT, THRESHOLD, BUDGET)  # Causes before effects.

_LAPLACE, _PURE, _RHO, _DELTA = range(4)  # The rows of `Comparison.costs`.


class Suspicion(NamedTuple):
    """A finding that has yet to be confirmed."""

    kind: str
    site: Site | None
    observed: float = math.nan
    allowed: float = math.nan
    other: Site | None = None  # Where a reused draw was first added.


@dataclass
class Comparison:
    """Arrays have one entry for each noisy value of the replay."""

    recording: Call
    replay: Call
    claim: Claim
    changes: list[Change]
    shifts: np.ndarray
    costs: np.ndarray
    lone: np.ndarray  # Values that the recording lacks.
    dropped: list[Step]  # Steps with values that only the recording has.
    suspicions: list[Suspicion] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    spent: float = 0.0

    def suspect(self, kind: str, site: Site | None, *figures: float) -> None:
        if not any(s.kind == kind and s.site is site for s in self.suspicions):
            self.suspicions.append(Suspicion(kind, site, *figures))  # type: ignore[arg-type]

    def spent_by(self, values: slice | np.ndarray) -> float:
        return spend(_losses(self.costs[:, values]), self.claim)

    def shift_of(self, step: Step) -> float:
        moved = self.shifts[step.span]
        return float(np.hypot.reduce(moved, initial=0) if step.law == GAUSSIAN else moved.sum())


def _losses(costs: np.ndarray, more_delta: float = 0.0) -> Losses:
    delta = float(costs[_DELTA].sum()) + more_delta
    return Losses(costs[_LAPLACE], costs[_PURE], float(costs[_RHO].sum()), delta)


def _column(cost: Cost) -> tuple[float, ...]:
    return cost.laplace, cost.epsilon, cost.rho, cost.delta


def _per_value(call: Call) -> np.ndarray:
    """Rows that say of each value whether it is Gaussian or geometric, its grid and precision."""
    facts = [(s.law == GAUSSIAN, s.law == GEOMETRIC, s.grid, s.precision) for s in call.steps]
    table = np.array(facts, dtype=float).reshape(-1, 4).T
    return np.repeat(table, [step.size for step in call.steps], axis=1)


def _at(call: Call, chosen: np.ndarray) -> list[Step]:
    """The steps that hold the chosen values."""
    if not chosen.any():
        return []
    return [step for step in call.steps if chosen[step.span].any()]


def compare(recording: Call, replay: Call, claim: Claim) -> Comparison:
    matches = np.asarray(replay.matches)
    lone = matches == LONE
    # One more entry, for LONE to point at. Those values are then set to have no shift.
    before, scales_before = (
        np.append(part, 0.0)[matches] for part in (recording.inputs, recording.scales)
    )
    after, scales = np.asarray(replay.inputs), np.abs(replay.scales)
    gaussian, geometric, grid, precision = _per_value(replay)
    moved = np.where(lone, 0.0, shifts(before, after, precision))
    moved[moved > 1e300] = np.inf  # It would overflow in a sum.
    unmatched = np.ones(len(recording.inputs) + 1, bool)
    unmatched[matches] = False

    costs = np.zeros((4, len(moved)))
    with np.errstate(all="ignore"):
        loss = np.where(moved > 0, moved / scales, 0.0)
        row = np.where(gaussian > 0, _RHO, _LAPLACE)
        if grid.any():
            # Noise on a grid leaves the rest of its input exact.
            units = np.where(grid > 0, np.abs(before - after) / grid, 0.0)
            loss[(moved > 0) & (np.abs(units - np.rint(units)) > 1e-4)] = np.inf
            row[(geometric > 0) & (np.rint(units) == 1)] = _PURE
        loss[~(loss < 1e100)] = np.inf  # NaN too, and whatever would overflow in a sum.
        costs[row, np.arange(len(row))] = np.where(gaussian > 0, loss * loss / 2, loss)
        ratios = scales / np.abs(scales_before)
        rescaled = ~lone & (np.abs(ratios - 1) > np.maximum(1e-9, 16 * precision))

    found = Comparison(
        recording,
        replay,
        claim,
        changes(recording.output, replay.output),
        moved,
        costs,
        lone,
        _at(recording, unmatched[:-1]),
        gaps=recording.gaps + replay.gaps,
        doubts=recording.doubts + replay.doubts,
    )
    for step in _at(replay, rescaled):
        ratio = float(ratios[step.span][rescaled[step.span]][0])
        found.suspect(SCALE, step.site, max(ratio, 1 / ratio) if ratio else math.inf, 1.0)
    _check_shared_draws(found)
    _check_reuse(found, after, scales)
    _check_budget(found, _price_declared(found))
    if found.changes:
        apart = _at(replay, lone) or found.dropped
        if apart:  # The steps are out of line, so nothing else that was measured can be trusted.
            counts = (
                sum(s.size for s in c.steps if s.site is apart[0].site) for c in (replay, recording)
            )
            found.suspicions = [Suspicion(BRANCH, apart[0].site, *map(float, counts))]  # type: ignore[arg-type]
            found.spent = math.nan
        else:
            found.suspect(OUTPUT, None)
    return found


def _check_shared_draws(found: Comparison) -> None:
    first, second = (
        [draw for draw in call.shared if draw.arguments is not None]
        for call in (found.recording, found.replay)
    )
    differing = [
        a for a, b in zip(first, second, strict=False)
        if a.name != b.name or not equal(a.arguments, b.arguments)
    ]  # fmt: skip
    for draw in (differing or first[len(second) :] + second[len(first) :])[:1]:
        found.gaps.append(
            f"The draw from {draw.name} at {draw.site} depends on the data, and is not followed."
        )


def _check_reuse(found: Comparison, inputs: np.ndarray, scales: np.ndarray) -> None:
    """Two values with one draw reveal their exact difference, unless they are the same value."""
    draws = np.asarray(found.replay.draws)
    if (draws[1:] > draws[:-1]).all() or found.replay.drawn == 0:
        return
    used = np.flatnonzero((draws >= 0) & (scales > 0))
    _, firsts, groups = np.unique(draws[used], return_index=True, return_inverse=True)
    first = used[firsts][groups]
    again, first = used[first != used], first[first != used]
    repeats = shifts(inputs[again] / scales[again], inputs[first] / scales[first]) == 0
    found.costs[:, again[repeats]] = 0
    telling = ~repeats & (found.shifts[again] + found.shifts[first] > 0)
    for second, earlier in list(zip(again[telling], first[telling], strict=True))[:1]:
        site, other = (found.replay.step_at(at).site for at in (second, earlier))
        found.suspicions.append(Suspicion(REUSE, site, other=other))


def _price_declared(found: Comparison) -> np.ndarray:
    """Fill in the costs of declared steps. Returns the costs if each that moved costs in full."""
    recording, replay, full = found.recording, found.replay, {}
    for step in replay.steps:
        if (declared := step.declared) is None:
            continue
        found.costs[:, step.start] = found.shifts[step.start] = 0
        if (match := replay.matches[step.start]) == LONE:
            found.costs[_DELTA, step.start] = declared.chance_kept or 0
            continue
        theirs = recording.step_at(match).declared
        if theirs is None or not equal(theirs.parameters, declared.parameters):
            found.suspect(SCALE, step.site)
            continue
        try:
            distance = declared.distance(theirs.value, declared.value)
            shift = distance[1] if isinstance(distance, tuple) else distance
            if shift:
                found.costs[:, step.start] = _column(declared.cost(distance))
        except NotFollowedError as error:
            found.gaps.append(f"The step at {step.site} {error}.")
            continue
        found.shifts[step.start] = shift
        if declared.full_cost is not None and 0 < shift < (step.sensitivity or 0):
            full[step.start] = _column(declared.full_cost)
    if not full:
        return found.costs
    costs = found.costs.copy()
    costs[:, list(full)] = np.transpose(list(full.values()))
    return costs


def _check_budget(found: Comparison, full_costs: np.ndarray) -> None:
    claim, steps = found.claim, found.replay.steps
    if any(suspicion.kind == SCALE for suspicion in found.suspicions):
        found.spent = math.nan
        return
    found.spent = spend(_losses(found.costs), claim)
    overspent = exceeds(found.spent, claim.value)
    for step in steps:
        if step.sensitivity is not None and exceeds(found.shift_of(step), step.sensitivity):
            # Within the budget, this is how a library's user pays for several rows of a person.
            if overspent or (step.declared and step.declared.strict):
                found.suspect(SENSITIVITY, step.site, found.shift_of(step), step.sensitivity)
            else:
                found.notes.append(
                    f"An input at {step.site} moved by more than its declared sensitivity. The "
                    "budget covers the loss."
                )
    if overspent:
        if not any(suspicion.kind == SENSITIVITY for suspicion in found.suspicions):
            found.suspect(BUDGET, costliest(found).site, found.spent, claim.value)
    elif full_costs is not found.costs and exceeds(spend(_losses(full_costs), claim), claim.value):
        step = _at(found.replay, (full_costs != found.costs).any(axis=0))[0]
        found.doubts.append(
            f"The step at {step.site} moved by a part of its sensitivity. The claim follows if it "
            "then costs only that part, which trace cannot tell."
        )


def costliest(found: Comparison) -> Step:
    """The step with the largest loss of its own."""
    laplace, pure, rho, delta = found.costs
    steps = [step for step in found.replay.steps if step.size]
    starts = [step.start for step in steps]
    epsilons, rhos, deltas = np.add.reduceat([laplace + pure, rho, delta], starts, axis=1)
    if spend(Losses(laplace[:0], pure[:0], 0.0, deltas.sum()), found.claim) == math.inf:
        return steps[int(deltas.argmax())]
    if rhos.any():
        unit = spend(Losses(laplace[:0], pure[:0], rhos.max()), found.claim)
        if unit >= found.spent_by(steps[int(epsilons.argmax())].span):
            return steps[int(rhos.argmax())]
    return steps[int(epsilons.argmax())]
