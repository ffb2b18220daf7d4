"""From confirmed suspicions to findings, and from a trial to its table of steps."""

import math
import types
from typing import Any

import numpy as np

from mia_audit._core._claims import Claim
from mia_audit._run._inspect import walk
from mia_audit._trace import _compare as kinds
from mia_audit._trace._budget import delta_of
from mia_audit._trace._compare import Comparison, Suspicion, costliest
from mia_audit._trace._follow._sites import Place, Site
from mia_audit._trace._follow._steps import Step
from mia_audit._trace._outputs import Change, name_of_part
from mia_audit._trace._result import COLUMNS, Finding
from mia_audit._trace._tracer import Tracer, Trial

_MOST_ROWS = 64  # Past this many steps, the table has one row for each site.


def finding(
    tracer: Tracer, trial: Trial, suspicion: Suspicion, leak: Change | None, leaks_at: Place | None
) -> Finding:
    if suspicion.site is not None:
        place, words = suspicion.site.place, _of_step(trial.found, suspicion)
    else:
        assert leak is not None
        place = leaks_at or Place("<unknown>", 0)
        part = name_of_part(leak, _text_in_code(tracer.mechanism))
        how = "has another shape or other keys" if leak.sides == (None, None) else "differs"
        words = (
            f"{place} releases data without noise: {part} {how} on the other side, though every "
            "noisy value was held fixed"
        )
    return Finding(
        kind=suspicion.kind,
        file=place.file,
        line=place.line,
        message=words,
        observed=float(suspicion.observed),
        allowed=float(suspicion.allowed),
        pair_number=trial.number,
        in_range=tracer.pairs[trial.number].in_range,
        pair=tracer.pairs[trial.number],
    )


def _of_step(found: Comparison, suspicion: Suspicion) -> str:
    kind, site, observed, allowed, other = suspicion
    if kind == kinds.BRANCH:
        return (
            f"{site} makes {observed:,.0f} noisy value{'s' * (observed != 1)} on one side and "
            f"{allowed:,.0f} on the other, so a branch or a set of keys depends on the data"
        )
    if kind == kinds.SCALE:
        if math.isnan(observed):
            return (
                f"{site} has parameters that differ between the sides, so they depend on the data"
            )
        times = (
            "zero on one side only"
            if observed == math.inf
            else f"{observed:.4g} times as large on one side"
        )
        return f"{site} adds noise whose scale is {times}, so it depends on the data"
    if kind == kinds.SENSITIVITY:
        return f"{site} adds noise for a change of {allowed:.4g}, and its input {_moved(observed)}"
    if kind == kinds.REUSE:
        where = "to two values" if other is site else f"that was already added at {other}"
        return f"{site} adds a draw {where}, so their difference is exact"
    if kind == kinds.THRESHOLD:
        keys = "a key" if observed == 1 else f"one of {observed:,.0f} keys"
        return (
            f"{site} lets {keys} that only one side has pass its threshold with a chance above "
            f"delta = {allowed:g}"
        )
    return _of_budget(found)


def _moved(shift: float) -> str:
    return (
        f"moved by {shift:.4g}" if shift < math.inf else "changed shape or became NaN or infinite"
    )


def _of_budget(found: Comparison) -> str:
    claim: Claim = found.claim
    step, steps = costliest(found), found.replay.steps
    shift, own = found.shift_of(step), found.spent_by(step.span)
    scale = _scale(found, step)
    cause = f"its input {_moved(shift)}"
    cause += "" if math.isnan(scale) else f" under {step.law} noise of scale {scale:.4g}"
    if own == math.inf and shift < math.inf:
        if step.grid and scale > 0 and step.law != "Gaussian":
            cause += ", which is whole-numbered and leaves the fraction exact"
        elif found.costs[2:, step.span].any():
            cause += f", and it needs a larger delta than {delta_of(claim):g}"
    total = f"{claim.parameter} = {found.spent:.4g}, where the claim allows {claim.value:g}"
    if len(steps) == 1:
        return f"{step.site} spends {total}: {cause}"
    which = [other for other in steps if other.site is step.site]
    turn = next(k for k, other in enumerate(which, 1) if other is step)
    on = f" on its turn {turn} of {len(which):,}" if len(which) > 1 else ""
    return (
        f"{step.site} spends the most{on}, {own:.4g}: {cause}. Together the {len(steps):,} steps "
        f"spend {total}"
    )


def _scale(found: Comparison, step: Step) -> float:
    """The step's one scale, or NaN."""
    scales = np.abs(found.replay.scales[step.span])
    return (
        float(scales[0])
        if step.declared is None and step.size and np.ptp(scales) == 0
        else math.nan
    )


def _text_in_code(mechanism: Any) -> set[str]:
    text: set[str] = set()
    queue: list[Any] = [value for value, _ in walk(mechanism) if isinstance(value, types.CodeType)]
    while queue:
        if isinstance(item := queue.pop(), types.CodeType):
            queue += item.co_consts
        elif isinstance(item, tuple):
            queue += item
        elif isinstance(item, str):
            text.add(item)
    return text


def step_table(found: Comparison | None, private_scales: list[Site | None]) -> dict[str, list[Any]]:
    """The steps of one trial, by column. A scale that was read from the data is left out."""
    table: dict[str, list[Any]] = {name: [] for name in COLUMNS}
    if found is None:
        return table
    groups: dict[Any, list[Step]] = {}
    for step in (steps := found.replay.steps):
        groups.setdefault(step.site if len(steps) > _MOST_ROWS else id(step), []).append(step)
    for first, *others in groups.values():
        group = [first, *others]
        values = np.concatenate([np.arange(step.start, step.span.stop) for step in group])
        public = first.site not in private_scales
        row = (
            *first.site.place,
            str(first.site.callers[0]) if first.site.callers else "",
            first.law,
            _scale(found, first) if public else math.nan,
            math.nan if first.sensitivity is None or not public else float(first.sensitivity),
            max(map(found.shift_of, group)),
            found.spent_by(values) if public else math.nan,
        )
        for name, cell in zip(COLUMNS, row, strict=True):
            table[name].append(cell)
    return table
