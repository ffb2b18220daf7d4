"""The features of encoded outputs, as fixed by the pilot, and what the pilot never saw."""

import bisect
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mia_audit._core._payload import TEXTS, Payload, length
from mia_audit._core._text import shorten
from mia_audit.scores._learned._estimators import FITTED
from mia_audit.scores._learned._row import NAN, label_code

_SPECIAL = {NAN: "NaN", np.inf: "inf", -np.inf: "-inf"}
_SUMMARIES = ("sum", "squared norm", "maximum", "minimum", "count of missing values")
# Fields that readers work out from other fields. A new value of one is no new kind of output.
_WORKED_OUT = ("count|", "summary|")
_MOST_SUMMARISED_PARTS, _MOST_DERIVED_COLUMNS = 8, 64


def is_ordinary(values: np.ndarray) -> np.ndarray:
    """False where a value is missing, NaN or infinite."""
    return (values < NAN) & (values > -NAN)


def row_sums(values: np.ndarray) -> np.ndarray:
    """Added from left to right, so that a row rounds the same way in any batch."""
    if values.shape[1] > 64:
        return values.cumsum(axis=1)[:, -1]
    total = np.zeros(len(values))
    for column in values.T:
        total += column
    return total


def _summaries(values: np.ndarray) -> np.ndarray:
    ordinary = is_ordinary(values)
    missing = np.zeros(len(values))
    filled = values
    if not ordinary.all():
        missing = values.shape[1] - ordinary.sum(axis=1)
        filled, values = np.where(ordinary, values, 0), np.where(ordinary, values, np.nan)
    if values.shape[1] <= 64:  # NumPy reduces short rows far faster column by column.
        values = np.asfortranarray(values)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = row_sums(filled), row_sums(filled * filled)
    return np.column_stack([*sums, np.fmax.reduce(values, 1), np.fmin.reduce(values, 1), missing])


def _low_bits(values: np.ndarray) -> list[np.ndarray]:
    """The exponent of the lowest set bit, and how many zeros end the mantissa."""
    usable = is_ordinary(values) & (values != 0)
    fraction, exponent = np.frexp(np.where(usable, values, 1.0))
    mantissa = np.abs(fraction * 2.0**53).astype(np.int64)
    zeros = np.where(usable, np.log2(mantissa & -mantissa), np.nan)
    return [exponent - 53 + zeros, zeros]


def _aligned(payload: Payload, key: str, width: int, rows: int) -> np.ndarray:
    if key.startswith("count|"):
        return np.nan_to_num(payload[key]) if key in payload else np.zeros((rows, 1))
    array = payload.get(key, np.empty((rows, 0)))
    if array.shape[1] >= width:
        return array[:, :width]
    return np.hstack([array, np.full((rows, width - array.shape[1]), np.nan)])


@dataclass(frozen=True)
class _Part:
    """One payload key, as the pilot saw it."""

    kind: str
    path: str
    first: np.ndarray  # The first round's values, which the steady columns always had.
    varying: np.ndarray
    steady: np.ndarray
    seen: np.ndarray | None  # Every label or length, if there were few.
    unseen_specials: tuple[float, ...]
    start: int  # Where its varying columns begin among the features.

    def name(self, column: int) -> str:
        if self.kind == "length":
            return "length" if self.path == "output" else f"length of {self.path}"
        return f"{self.path}[{column}]" if self.kind in ("numbers", "labels") else self.path


class Features:
    """The columns that varied in the pilot, then summaries and bit patterns of them."""

    def __init__(self, pilot: Payload, float_bits: bool, name_part: Callable[[str], str]) -> None:
        self._name_part = name_part
        self._texts = {label_code(text): text for text in pilot.get(TEXTS, np.empty(0)).tolist()}
        self._parts: dict[str, _Part] = {}
        self.raw = 0
        keys = sorted(pilot.keys() - {TEXTS}, key=lambda key: (key.startswith(_WORKED_OUT), key))
        rare = {key for key in keys if np.count_nonzero(~np.isnan(pilot[key][:, :1])) <= 2}
        # When keys keep changing, as with random ids, a new one is no news and says nothing.
        stray = {key for key in rare if key.startswith(_WORKED_OUT)}
        rare -= stray
        self._keys_change = len(rare) > max(length(pilot) / 5, 8) and len(rare) < len(keys)
        ignored = stray | rare if self._keys_change else stray
        for key in (key for key in keys if key not in ignored):
            array = _aligned(pilot, key, pilot[key].shape[1], length(pilot))
            self._parts[key] = self._examine(key, array)
            self.raw += len(self._parts[key].varying)
        self._active = [part for part in self._parts.values() if len(part.varying)]
        self._starts = [part.start for part in self._active]
        labels = [np.full(len(p.varying), p.kind.startswith("label")) for p in self._active]
        counts = [np.full(len(p.varying), p.kind == "count") for p in self._active]
        self._plan_derived(pilot, float_bits)
        self.is_count = np.concatenate([*counts, np.zeros(len(self._derived), dtype=bool)])
        self.is_label = np.concatenate([*labels, np.zeros(len(self._derived), dtype=bool)])

    def _examine(self, key: str, array: np.ndarray) -> _Part:
        kind, _, path = key.partition("|")
        first = array[0].copy()
        varies = np.where(
            np.isnan(first), ~np.isnan(array).all(axis=0), (array != first).any(axis=0)
        )
        seen, specials = None, tuple[float, ...]()
        if kind.startswith("number"):
            specials = tuple(value for value in _SPECIAL if not (array == value).any())
        elif varies.any() and not key.startswith(_WORKED_OUT):
            distinct = np.unique(array[:, varies])
            seen = distinct if len(distinct) <= max(2, len(array) / 20) else None
        columns = np.flatnonzero(varies), np.flatnonzero(~varies)
        return _Part(kind, self._name_part(path), first, *columns, seen, specials, self.raw)

    def _plan_derived(self, pilot: Payload, float_bits: bool) -> None:
        numeric = [part for part in self._active if part.kind.startswith("number")]
        spans = {part.path: part.start + np.arange(len(part.varying)) for part in numeric}
        everything = np.concatenate(
            [np.empty(0, dtype=int), *(p.start + np.arange(len(p.varying)) for p in numeric)]
        )
        self._summarised = {}
        if 1 < len(spans) <= _MOST_SUMMARISED_PARTS:
            self._summarised = {path: span for path, span in spans.items() if len(span) > 1}
        if len(everything) > 1:
            self._summarised["all values" if len(spans) > 1 else numeric[0].path] = everything
        self._derived = [f"{what} of {path}" for path in self._summarised for what in _SUMMARIES]
        leading = everything[:_MOST_DERIVED_COLUMNS]
        sample = self._raw({key: array[:2000] for key, array in pilot.items()}, 0)[:, leading]
        sample = np.where(is_ordinary(sample), sample, 0)
        whole = (sample == np.round(sample)).all(axis=0)
        # Noise on a grid leaves the remainder alone, however wide the noise is.
        gridded = np.array([len(np.unique(column % 1)) <= 8 for column in sample.T], dtype=bool)
        self._parity = leading[gridded & (np.ptp(sample, axis=0) > 16)][:4]
        self._derived += [f"{self.name(j)} mod 2" for j in self._parity]
        self._bits = leading[~whole] if float_bits else leading[:0]
        for what in ("exponent of the lowest set bit", "count of trailing zero bits"):
            self._derived += [f"{what} of {self.name(j)}" for j in self._bits]
            self._derived += [f"least {what} in the output"] * (len(self._bits) > 1)

    def _raw(self, payload: Payload, spare: int) -> np.ndarray:
        rows, width = length(payload), self.raw + spare
        matrix = np.empty((rows, width), order="F" if width <= 256 else "C")
        for key, part in self._parts.items():
            if len(part.varying):
                array = _aligned(payload, key, len(part.first), rows)
                span = slice(part.start, part.start + len(part.varying))
                matrix[:, span] = array[:, part.varying] if len(part.steady) else array
        return matrix

    def matrix(self, payload: Payload, *, derived: bool = True) -> np.ndarray:
        """One row of features per round. With `derived` false, only the first `raw` columns."""
        if not (derived and self._derived):
            return self._raw(payload, 0)
        matrix, extra = self._raw(payload, len(self._derived)), []
        for span in self._summarised.values():
            whole = span[-1] - span[0] + 1 == len(span)
            extra.append(
                _summaries(matrix[:, span[0] : span[-1] + 1] if whole else matrix[:, span])
            )
        with np.errstate(invalid="ignore"):
            extra.append(matrix[:, self._parity] % 2)
        for bits in _low_bits(matrix[:, self._bits]) if len(self._bits) else []:
            extra += [bits, np.fmin.reduce(bits, axis=1)] if len(self._bits) > 1 else [bits]
        matrix[:, self.raw :] = np.column_stack(extra)
        return matrix

    def whole_output(self) -> tuple[_Part, bool] | None:
        """The part that holds the output, if that is one number or array, and which of them."""
        parts = [p for p in self._parts.values() if p.kind.startswith("number")]
        if len(parts) != 1 or parts[0].path != "output":
            return None
        return parts[0], parts[0].kind == "number"

    def vectors(self, size: int) -> list[tuple[str, np.ndarray, np.ndarray]]:
        """Each array of `size` numbers: its path, its entries that vary, and their features."""
        return [
            (part.path, part.varying, part.start + np.arange(len(part.varying)))
            for part in self._active
            if part.kind == "numbers" and len(part.first) == size
        ]

    def column_of(self, key: str) -> int | None:
        """The feature of a field with one value, if it varied."""
        part = self._parts.get(key)
        return part.start if part is not None and len(part.varying) else None

    def estimator_parts(self) -> list[str]:
        """The attributes and methods that were read of the fitted estimators in the output."""
        labelled = [part for part in self._parts.values() if part.kind == "label"]
        roots = [p.path for p in labelled if self._texts.get(p.first[0], "").startswith(FITTED)]
        return sorted(
            {
                found[1]
                for part in labelled
                for root in roots
                if (found := re.fullmatch(rf"{re.escape(root)}\.(\w+(\(target\))?)", part.path))
            }
        )

    def name(self, j: int) -> str:
        if j >= self.raw:
            return self._derived[j - self.raw]
        part = self._active[bisect.bisect_right(self._starts, j) - 1]
        return shorten(part.name(part.varying[j - part.start]), 90)

    def word(self, value: float, is_label: bool) -> str:
        if np.isnan(value):
            return "missing"
        if is_label:
            return shorten(self._texts.get(value, "another string"), 40)
        return _SPECIAL.get(value) or f"{value:.12g}"

    def novelty(self, payload: Payload) -> tuple[np.ndarray, list[str]]:
        """Which rounds gave a kind of output that the pilot never saw, and words for those."""
        rows = length(payload)
        novel, words = np.zeros(rows, dtype=bool), []

        def found(part: _Part, columns: np.ndarray, values: np.ndarray, new: np.ndarray) -> None:
            if not new.any():
                return
            rounds = new.any(axis=1)
            if (fresh := np.flatnonzero(rounds & ~novel)).size:
                column = int(new[fresh[0]].argmax())
                value, is_label = values[fresh[0], column], part.kind.startswith("label")
                texts = {label_code(t): t for t in payload[TEXTS].tolist()} if is_label else {}
                word = shorten(texts.get(value) or self.word(value, is_label), 40)
                if part.kind.startswith("number") and is_ordinary(value):
                    word = f"not {self.word(part.first[columns[column]], False)}"
                words.append(f"{shorten(part.name(columns[column]))} is {word}")
            novel[rounds] = True

        for key, part in self._parts.items():
            if key.startswith(_WORKED_OUT):
                continue
            array = _aligned(payload, key, len(part.first), rows)
            if part.unseen_specials and not is_ordinary(array).all():
                found(part, np.arange(array.shape[1]), array, np.isin(array, part.unseen_specials))
            if len(part.steady):
                values, first = array[:, part.steady], part.first[part.steady]
                changed = (values != first) & ~(np.isnan(values) & np.isnan(first))
                found(part, part.steady, values, changed)
            if part.seen is not None:
                values = array[:, part.varying]
                known = np.where(
                    np.isnan(values), np.isnan(part.seen[-1]), np.isin(values, part.seen)
                )
                found(part, part.varying, values, ~known)
        if not self._keys_change:
            for key in sorted(payload.keys() - self._parts.keys() - {TEXTS}):
                if key.startswith(_WORKED_OUT):
                    continue
                present = ~np.isnan(payload[key]).all(axis=1)
                words += [f"{shorten(self._name_part(key.partition('|')[2]))} is present"] * bool(
                    (present & ~novel).any()
                )
                novel |= present
        return novel, words
