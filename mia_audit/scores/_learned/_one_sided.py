"""Events that only one side of a pair gave: a key, a label, a NaN, a value in a table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mia_audit._core._protocols import EventWords
from mia_audit.scores._learned._features import Features
from mia_audit.scores._learned._row import KINDS, NAN, NEW_KEYS, label_code

_MOST_LABEL_COLUMNS = 64
_MOST_BY_CHANCE = 7  # Rounds in which the luckiest of many events may fall on one side.
_PLAIN = set(map(label_code, KINDS.values()))  # The labels of ordinary numbers.


def _happens(values: np.ndarray, test: str, label: float) -> np.ndarray:
    if test == "present":
        return ~np.isnan(values)
    if test == "missing":
        return np.isnan(values)
    return values > 0 if test == "positive" else values == label


@dataclass(frozen=True)
class OneSided:
    """An attack that guesses one side when the event happens."""

    reach: int  # The feature.
    test: str  # "present", "missing", "positive" or "equal".
    value: float  # What it must equal.
    with_target: bool
    count: int  # In how many of the pilot's rounds it happened.
    rivals: int  # How many events it was picked from.
    foreseen: bool = False  # It names a key that only the target has, so it is no fluke.

    def __call__(self, x: np.ndarray) -> np.ndarray:
        happened = _happens(x[:, self.reach], self.test, self.value)
        return happened * (1.0 if self.with_target else -1.0)

    def describe(self, features: Features, threshold: float, above: bool) -> EventWords:
        name, happened = features.name(self.reach), above == self.with_target
        if self.test == "positive":
            return EventWords(f"{name} {'> 0' if happened else 'is 0'}", int(not happened))
        what = self.test
        if self.test == "equal":
            what = features.word(self.value, features.is_label[self.reach])
        return EventWords(f"{name} is {'' if happened else 'not '}{what}", int(not happened))


def _events(x: np.ndarray, features: Features) -> Iterator[tuple[np.ndarray, str, float]]:
    """Columns, each with a test to make of them. Those that say more come first."""
    is_label, is_count = features.is_label[: x.shape[1]], features.is_count[: x.shape[1]]
    for special in (NAN, np.inf, -np.inf):
        yield np.flatnonzero((x == special).any(axis=0)), "equal", special
    for j in np.flatnonzero(is_label)[:_MOST_LABEL_COLUMNS]:
        labels, counts = np.unique(x[:, j], return_counts=True)
        if np.count_nonzero(~np.isnan(labels)) > 1:
            yield from ((np.array([j]), "equal", label) for label in labels[counts >= 3])
    gaps = np.flatnonzero(np.isnan(x).any(axis=0))
    yield gaps, "present", np.nan
    yield np.flatnonzero(is_count), "positive", np.nan
    yield gaps, "missing", np.nan


def one_sided_event(x: np.ndarray, member: np.ndarray, features: Features) -> OneSided | None:
    best, j = _commonest(x, member, features), features.column_of(NEW_KEYS)
    if best is None or j is None or (named := x[:, j] > 0)[~member].any():
        return best
    count = int(named.sum())
    if best.count > count + _MOST_BY_CHANCE:
        return best
    # One key in its place says more, if enough rounds show that the others add nothing.
    if count > _MOST_BY_CHANCE and (best(x) == named).all():
        return replace(best, foreseen=True)
    return OneSided(j, "positive", np.nan, True, count, 1, foreseen=True)


def _commonest(x: np.ndarray, member: np.ndarray, features: Features) -> OneSided | None:
    x, best, most, rivals = x[:, : features.raw], None, 0.0, 0
    for columns, test, value in _events(x, features):
        happened = _happens(x[:, columns], test, value)
        inside, outside = happened[member].sum(axis=0), happened[~member].sum(axis=0)
        rivals += int(np.count_nonzero((inside + outside > 0) & (inside + outside < len(x))))
        counts = np.where((inside == 0) | (outside == 0), inside + outside, 0)
        # Of two events that are as common, the odd one says more, then the one the target causes.
        oddity = 0.0 if test != "equal" else -0.5 if value in _PLAIN else 0.5
        if counts.any() and (merits := counts + oddity + 0.25 * (inside > 0)).max() > most:
            at, most = int(merits.argmax()), merits.max()
            best = int(columns[at]), test, float(value), bool(inside[at]), int(counts[at])
    return None if best is None else OneSided(*best, rivals)
