"""Match noisy values between the sides when their keys are unknown.

A loop over the keys in the data may meet them in another order, or meet one more. Any matching
under which the outputs agree is a valid coupling, so a good guess is enough.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from scipy import optimize

from mia_audit._trace._follow._call import LONE, Alignment, Call

_MOST_CELLS = 4_000_000  # Of a table of costs.


def in_order(recording: Call, replay: Call) -> Alignment:
    """The streams that match better if a few values are skipped."""
    return _by_stream(recording, replay, _in_order)


def in_any_order(recording: Call, replay: Call) -> Alignment:
    # The root prefers many exact matches to a chain of near ones.
    return _by_stream(recording, replay, lambda costs: _in_any_order(np.sqrt(costs)))


def cheapest(recording: Call, replay: Call) -> Alignment:
    return _by_stream(recording, replay, _in_any_order)


def across_lines(recording: Call, replay: Call) -> Alignment:
    """For the same noise on another line, as in `count + noise if present else 0 + noise`."""
    ours, theirs = ([(step.law, step.size) for step in call.steps] for call in (recording, replay))
    return replay.streams if ours == theirs and LONE in replay.matches else {}


def by_output(recording: Call, replay: Call) -> Alignment:
    """For keys with equal inputs, which only the keys of the output tell apart."""
    alignment = {}
    released = [
        (value, recording.output[path])
        for path, value in replay.output.items()
        if isinstance(value, float) and isinstance(recording.output.get(path), float)
    ]
    for stream, positions in replay.streams.items():
        ours = {replay.outputs[at]: k for k, at in enumerate(positions)}
        theirs = {recording.outputs[at]: at for at in recording.streams.get(stream, ())}
        wanted = {ours[a]: theirs[b] for a, b in released if a in ours and b in theirs}
        matches = [replay.matches[at] for at in positions]
        for k, match in wanted.items():
            if matches[k] != match:
                if match in matches:  # A swap, so that no recorded value is used twice.
                    matches[matches.index(match)] = matches[k]
                matches[k], alignment[stream] = match, matches
    return alignment


GUESSES = in_order, in_any_order, cheapest, across_lines, by_output  # The likeliest first.


def _by_stream(
    recording: Call, replay: Call, matcher: Callable[[np.ndarray], np.ndarray]
) -> Alignment:
    alignment = {}
    before, after = (np.nan_to_num(call.inputs).clip(-1e100, 1e100) for call in (recording, replay))
    old_scales, scales = np.abs(recording.scales), np.abs(replay.scales)
    # Streams of equal lengths are taken for one loop's, such as each key's count and sum.
    loops = defaultdict(list)
    for stream, positions in replay.streams.items():
        loops[len(positions), len(recording.streams.get(stream, ()))].append(stream)
    for (rows, columns), streams in loops.items():
        if not 0 < rows * columns <= _MOST_CELLS:
            continue
        sides = [(np.asarray(replay.streams[s]), np.asarray(recording.streams[s])) for s in streams]
        costs, unlike = np.zeros((rows, columns)), np.zeros((rows, columns), bool)
        for ours, theirs in sides:
            unit = np.where(scales[ours] > 1e-100, scales[ours], 1.0)[:, None]
            costs += np.abs(after[ours, None] - before[theirs]) / unit
            unlike |= ~np.isclose(scales[ours, None], old_scales[theirs])
        found = matcher(costs + (1 + costs.max()) * unlike)
        for stream, (ours, theirs) in zip(streams, sides, strict=True):
            chosen = np.where(found == LONE, LONE, theirs[found])
            if not np.array_equal(chosen, np.asarray(replay.matches)[ours]):
                alignment[stream] = chosen.tolist()
    return alignment


def _in_order(costs: np.ndarray) -> np.ndarray:
    """The cheapest column for each row that keeps their order, and skips as few as it can."""
    rows, columns = costs.shape
    if rows > columns:
        found = np.full(rows, LONE)
        found[_in_order(costs.T)] = np.arange(columns)
        return found
    # totals[i, k]: the least cost of the rows up to i, if row i takes column i + k.
    totals = costs[
        np.arange(rows)[:, None], np.arange(rows)[:, None] + np.arange(columns - rows + 1)
    ]
    for row in range(1, rows):
        totals[row] += np.minimum.accumulate(totals[row - 1])
    found, skipped = np.empty(rows, int), columns - rows
    for row in reversed(range(rows)):
        skipped = int(totals[row, : skipped + 1].argmin())
        found[row] = row + skipped
    return found


def _in_any_order(costs: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(costs.shape)
    # Ties keep their order.
    ties = 1e-9 * ((rows - columns) / max(costs.shape)) ** 2
    chosen_rows, chosen_columns = optimize.linear_sum_assignment(costs + ties)
    found = np.full(len(costs), LONE)
    found[chosen_rows] = chosen_columns
    return found
