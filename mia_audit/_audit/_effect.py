"""How far apart a few rounds put the two sides of a pair, for any kind of output.

The rounds come in couples, one for each side. Where the mechanism takes its noise from us, a
couple shares it, additive noise cancels, and a handful of rounds gives the shift exactly. Where it
does not, the same paired statistics hold, with a larger standard error.
"""

from collections.abc import Hashable, Iterator

import numpy as np
import scipy
from scipy import special

from mia_audit._core._claims import Claim, pure_epsilon
from mia_audit._core._payload import TEXTS, Payload
from mia_audit._core._protocols import MEMBER, RAISED
from mia_audit.scores._learned._features import is_ordinary
from mia_audit.scores._learned._row import KINDS, label_code
from mia_audit.scores._learned._simple import row_hashes

_FLUKE_RATE = 0.2  # How often noise alone may give a positive effect, per group of columns.
_MOST_OUTCOMES = 8  # Values of a discrete column that each get an indicator.
# Noise of another scale leaks without limit in the tails, so it outweighs a shift that looks as
# large. Only shared noise measures it well enough for that.
_SCALE_WEIGHT = 3.0
_BOOLEAN = label_code(KINDS["b"])
_BY_POSITION = ("numbers|", "labels|")


def _fields(payload: Payload) -> Payload:
    kept = (key for key in payload if key not in (MEMBER, RAISED, TEXTS))
    arrays = {key: payload[key].reshape(len(payload[MEMBER]), -1) for key in kept}
    return {k: np.nan_to_num(a) if k.startswith("count|") else a for k, a in arrays.items()}


def _gaps(values: np.ndarray, member: np.ndarray, shared: bool) -> np.ndarray:
    """A lower confidence limit on each column's shift, in its standard deviations."""
    without, with_target = values[~member], values[member]
    couples, moves = len(without), with_target - without
    shift, variance = np.abs(moves.mean(axis=0)), moves.var(axis=0, ddof=1) / couples
    if not shared:  # A few independent draws of a discrete column may all agree by chance.
        variance += values.var(axis=0) / couples**2
    margin = special.stdtrit(couples - 1, 1 - _FLUKE_RATE / values.shape[1]) * np.sqrt(variance)
    # The last term keeps a noiseless shift finite, and lets it grow with the evidence.
    spread = (without.var(axis=0) + with_target.var(axis=0)) / 2 + shift**2 / (4 * couples)
    # On shared noise any move is real, so even a doubtful one ranks above none.
    sure = np.maximum(shift - margin, shift / 4) if shared else shift - margin
    return sure[spread > 0] / np.sqrt(spread[spread > 0])


def _log_deviations(values: np.ndarray, member: np.ndarray, shared: bool) -> np.ndarray:
    """A shift in these is a change in the scale of the noise."""
    deviations = np.empty_like(values)
    for side in (member, ~member):  # Shared noise lets each side's own centre cancel a shift.
        deviations[side] = np.abs(
            values[side] - np.median(values[side] if shared else values, axis=0)
        )
    # The floor keeps ties from dominating. It is a low quantile, since tails may be very heavy.
    positive = np.sort(np.where(deviations > 0, deviations, np.inf), axis=0)
    floor = np.take_along_axis(positive, np.count_nonzero(deviations, axis=0)[None] // 4, axis=0)
    return np.log(deviations + np.where(np.isfinite(floor), floor, 1.0))


def _indicators(x: np.ndarray, is_label: np.ndarray) -> Iterator[np.ndarray]:
    """Whether a value is missing, is NaN or infinite, or is one of a few outcomes."""
    yield np.isnan(x)
    yield ~is_ordinary(x) & ~np.isnan(x)
    ranked = np.sort(x, axis=0)
    outcomes = np.cumsum(np.r_[np.ones((1, x.shape[1]), bool), ranked[1:] > ranked[:-1]], axis=0)
    few = is_label | (outcomes[-1] <= min(_MOST_OUTCOMES, len(x) // 4))
    x, ranked, outcomes = x[:, few], ranked[:, few], outcomes[:, few]
    for k in range(1, min(_MOST_OUTCOMES, outcomes.max(initial=0)) + 1):
        yield x == np.take_along_axis(ranked, (outcomes == k).argmax(axis=0)[None], axis=0)


def _group_effect(fields: Payload, member: np.ndarray, shared: bool, norm: int) -> float:
    x = np.hstack(list(fields.values()))
    is_label = np.concatenate(
        [np.full(a.shape[1], k.startswith("label")) for k, a in fields.items()]
    )
    varies = np.where(np.isnan(x[0]), ~np.isnan(x).all(axis=0), (x != x[0]).any(axis=0))
    x, is_label, found = x[:, varies], is_label[varies], [-np.inf]
    marks = np.hstack(list(_indicators(x, is_label)))
    if (marks := marks[:, (marks != marks[0]).any(axis=0)]).size:
        found.append(_gaps(marks.astype(float), member, shared).max(initial=-np.inf))
    ordinary = is_ordinary(x) & ~is_label
    if (numeric := ordinary.sum(axis=0) > len(x) / 2).any():
        values, ordinary = np.clip(x[:, numeric], -1e150, 1e150), ordinary[:, numeric]
        values = np.where(ordinary, values, values.mean(axis=0, where=ordinary))
        shifts = _gaps(values, member, shared)
        # Shifts in several columns add up, as for independent noise.
        found.append(
            float(np.sum(shifts[shifts > 0] ** norm) ** (1 / norm)) or shifts.max(initial=-np.inf)
        )
        scales = _gaps(_log_deviations(values, member, shared), member, False)
        found.append(scales.max(initial=-np.inf) * (_SCALE_WEIGHT if shared else 1))
        if not shared:  # Ranks withstand outliers, which shared noise would have cancelled.
            ranks = scipy.stats.rankdata(values, axis=0)
            found.append(_gaps(ranks, member, shared).max(initial=-np.inf))
    return float(max(found))


def effect(payload: Payload, claim: Claim, shared: bool) -> float:
    """Roughly the mu of Gaussian DP that these rounds are sure of. It only ranks pairs."""
    # Under pure DP shifts add up in full, though only exact ones can be summed without noise.
    norm = 1 if shared and pure_epsilon(claim) is not None else 2
    fields, found = _fields(payload), []
    # Long arrays offer far more chances for a fluke, which should not cost the few named values.
    for by_position in (False, True):
        group = {k: a for k, a in fields.items() if k.startswith(_BY_POSITION) == by_position}
        if sum(array.size for array in group.values()):
            found.append(_group_effect(group, payload[MEMBER], shared, norm))
    return max([*found, -10.0])


def form(payload: Payload) -> Hashable:
    """The keys, types, labels, lengths and flags that every output without the target had."""
    without = ~payload[MEMBER]
    kept = [key for key in payload if key.startswith(("label|", "length|"))]
    kept += [key.replace("label", "number", 1) for key in kept if payload[key][0, 0] == _BOOLEAN]
    columns = {key: payload[key][without, 0] for key in kept}
    return frozenset((key, a[0]) for key, a in columns.items() if (a == a[0]).all())


def unevenness(payload: Payload) -> float:
    """On shared noise, the share of couples whose sides differ by other than the usual shift."""
    x, member = np.hstack(list(_fields(payload).values())), payload[MEMBER]
    x = np.where(is_ordinary(x), np.clip(x, -1e150, 1e150), 0.0)
    moves = x[member] - x[~member]
    departs = np.abs(moves - np.median(moves, axis=0)) > 1e-6 * x.std(axis=0)
    return float(departs.any(axis=1).mean())


def outcome_codes(payload: Payload) -> np.ndarray:
    """A number for each round, the same for the same output."""
    return row_hashes(np.ascontiguousarray(np.hstack(list(_fields(payload).values()))))
