"""Attacks that can be said in a few words: one feature, or a table of outcomes."""

from typing import Protocol

import numpy as np

from mia_audit._core._protocols import EventWords, Score, comparison
from mia_audit.scores._learned._features import Features, is_ordinary, row_sums
from mia_audit.scores._learned._row import NAN

_MISSING = 2 * NAN  # Stands in for NaN where values must sort and compare.
_MOST_LISTED = 4


class Attack(Protocol):
    @property
    def reach(self) -> int:
        """The last feature that it reads."""

    def __call__(self, x: np.ndarray) -> np.ndarray: ...

    def describe(self, features: Features, threshold: float, above: bool) -> EventWords:
        """Words for the event that the score is above, or below, the threshold."""


def _either(options: list[str]) -> str:
    more = f" or one of {len(options) - _MOST_LISTED:,} more" if len(options) > _MOST_LISTED else ""
    return " or ".join(options[:_MOST_LISTED]) + more


def log_ratios(
    cells: np.ndarray, member: np.ndarray, size: int, twins: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's log likelihood ratio and count. Thin cells are pulled a standard error in.

    With `twins`, rounds 2i and 2i + 1 shared their noise. Two that fall in the same cell add
    nothing to the error of its ratio.
    """
    counts = np.bincount(cells, minlength=size)
    inside = np.bincount(cells, member, minlength=size) + 0.5
    outside = counts - inside + 1
    ratio, error = np.log(inside / outside), np.sqrt(1 / inside + 1 / outside)
    if twins:
        together = np.bincount(cells[::2][cells[::2] == cells[1::2]], minlength=size)
        error *= np.sqrt(1 - 2 * together / (counts + 4))
    return np.sign(ratio) * np.maximum(np.abs(ratio) - error, 0) + 1e-3 * ratio / error, counts


class Single:
    """A feature or its negative. Missing values and NaN count as its median."""

    def __init__(self, x: np.ndarray, column: int, sign: int) -> None:
        self.reach, self._sign = column, sign
        sample = x[:20_000, column]
        self._gaps = bool((np.isnan(sample) | (sample == NAN)).any())
        sample = sample[is_ordinary(sample)]
        self._middle = float(np.median(sample)) if len(sample) else 0.0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values = x[:, self.reach]
        return self._sign * np.where(np.isnan(values) | (values == NAN), self._middle, values)

    def describe(self, features: Features, threshold: float, above: bool) -> EventWords:
        words = comparison(
            features.name(self.reach), self._sign * threshold, above == (self._sign > 0)
        )
        middle = self._sign * self._middle
        covers_gaps = self._gaps and (middle > threshold if above else middle < threshold)
        return (
            EventWords(f"{words.text}, or it is missing or NaN", 2, True) if covers_gaps else words
        )


class Spread(Single):
    """A feature's distance from its median, for noise whose scale depends on the data."""

    def __init__(self, x: np.ndarray, column: int, sign: int) -> None:
        super().__init__(x, column, 1)
        self._direction = sign

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._direction * np.abs(super().__call__(x) - self._middle)

    def describe(self, features: Features, threshold: float, above: bool) -> EventWords:
        name = f"|{features.name(self.reach)} {'+-'[self._middle >= 0]} {abs(self._middle):.6g}|"
        return comparison(name, self._direction * threshold, above == (self._direction > 0))


class Binned:
    """The likelihood ratio of one feature: by value for common values, by range for the rest."""

    def __init__(
        self, x: np.ndarray, member: np.ndarray, column: int, is_label: bool, twins: bool
    ) -> None:
        self.reach, self._is_label = column, is_label
        values, counts = np.unique(self._values(x), return_counts=True)
        few = is_label or len(values) <= max(8, len(x) ** 0.4)
        alone = few | ~is_ordinary(values) | (counts >= max(3, len(x) / 50))
        self._atoms, self._edges = values[alone], np.empty(0)
        if not alone.all():
            bins = int(np.clip(len(x) ** (1 / 3) / 1.5, 3, 24))
            tails = 0.5 ** np.arange(1, 20) / bins
            tails = tails[tails * len(x) >= 15]
            shares = np.sort(np.r_[tails, np.arange(1, bins) / bins, 1 - tails])
            running = counts[~alone].cumsum()
            self._edges = np.unique(values[~alone][running.searchsorted(shares * running[-1])])
        size = len(self._edges) + 1 + len(self._atoms)
        self._scores, self._counts = log_ratios(self._cells(x), member, size, twins)

    def _values(self, x: np.ndarray) -> np.ndarray:
        values = x[:, self.reach]
        return np.where(np.isnan(values), _MISSING, values)

    def _cells(self, x: np.ndarray) -> np.ndarray:
        values = self._values(x)
        cells = self._edges.searchsorted(values)
        if len(self._atoms):
            atom = self._atoms.searchsorted(values)
            known = self._atoms.take(atom, mode="clip") == values
            cells = np.where(known, len(self._edges) + 1 + atom, cells)
        return cells

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._scores[self._cells(x)]

    def describe(self, features: Features, threshold: float, above: bool) -> EventWords:
        inside = (self._scores > threshold if above else self._scores < threshold) & (
            self._counts > 0
        )
        ranges, options = len(self._edges) + 1, []
        for cell in sorted(
            np.flatnonzero(inside[ranges:]), key=lambda c: -self._counts[ranges + c]
        ):
            value = self._atoms[cell]
            options.append(features.word(np.nan if value == _MISSING else value, self._is_label))
        limits = np.r_[-np.inf, self._edges, np.inf]
        runs = np.flatnonzero(np.diff(np.r_[False, inside[:ranges], False])).reshape(-1, 2)
        for low, high in limits[runs]:
            bounds = [f"above {low:.4g}"] * bool(low > -np.inf) + [f"at most {high:.4g}"] * bool(
                high < np.inf
            )
            options.append(" and ".join(bounds) or "any other number")
        listed = options[:_MOST_LISTED]
        catch_alls = listed.count("any other number") + listed.count("another string")
        return EventWords(
            f"{features.name(self.reach)} is {_either(options) or 'a value the pilot never saw'}",
            min(len(options[1:]), _MOST_LISTED) + catch_alls,
            "missing" in listed,
        )


def row_hashes(x: np.ndarray) -> np.ndarray:
    words = np.where(np.isnan(x), _MISSING, x + 0.0).view(np.uint64)
    words = (words ^ (words >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    odd = np.random.default_rng(0).integers(2**63, size=x.shape[1], dtype=np.uint64) * 2 + 1
    return np.einsum("ij,j->i", words ^ (words >> np.uint64(29)), odd)


class OutcomeTable:
    """The likelihood ratio of each whole output, when outputs are discrete."""

    def __init__(self, x: np.ndarray, member: np.ndarray, width: int, twins: bool) -> None:
        self.reach = width - 1
        self._hashes, cells = np.unique(row_hashes(x[:, :width]), return_inverse=True)
        self._scores, self._counts = log_ratios(cells, member, len(self._hashes), twins)
        example = np.empty(len(self._hashes), dtype=np.int64)
        example[cells] = np.arange(len(x))
        self._examples = x[example, : min(width, 11)]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        hashes = row_hashes(x[:, : self.reach + 1])
        cells = np.minimum(self._hashes.searchsorted(hashes), len(self._hashes) - 1)
        return np.where(self._hashes[cells] == hashes, self._scores[cells], 0.0)

    def describe(self, features: Features, threshold: float, above: bool) -> EventWords:
        cells = np.flatnonzero(self._scores > threshold if above else self._scores < threshold)
        if not len(cells):
            return EventWords("the output is one that the pilot never saw")
        example = self._examples[cells[self._counts[cells].argmax()]]
        words = ", ".join(
            f"{features.name(j)} is {features.word(value, features.is_label[j])}"
            for j, value in enumerate(example)
            if not np.isnan(value)
        ) + (", ..." if len(example) <= self.reach else "")
        if len(cells) > 1:
            words = f"the output is one of {len(cells):,} outcomes, most often: {words or 'empty'}"
        return EventWords(words or "the output is empty")


class Along:
    """An array of the output, projected on the direction in which the pair's data differ."""

    def __init__(self, path: str, columns: np.ndarray, direction: np.ndarray) -> None:
        self._path, self._columns, self._direction = path, columns, direction
        self.reach = int(columns.max())

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values = x[:, self._columns]
        return row_sums(np.where(np.abs(values) < 1e150, values, 0.0) * self._direction)

    def describe(self, features: Features, threshold: float, above: bool) -> EventWords:
        return comparison(f"{self._path} along the pair's difference", threshold, above)


class Known:
    """A batched score that the mechanism or the game supplies, applied to the whole output."""

    def __init__(self, name: str, score: Score, features: Features) -> None:
        whole = features.whole_output()
        if whole is None:
            raise ValueError("the output is not one number or array")
        self._name, self._score, (self._part, self._scalar) = name, score, whole
        self.reach = features.raw - 1

    def __call__(self, x: np.ndarray) -> np.ndarray:
        part = self._part
        outputs = x[:, part.start : part.start + len(part.varying)]
        if len(part.steady):
            outputs, varying = np.tile(part.first, (len(x), 1)), outputs
            outputs[:, part.varying] = varying
        with np.errstate(all="ignore"):
            scores = np.reshape(self._score(outputs[:, 0] if self._scalar else outputs), len(x))
        return np.where(np.isnan(scores), 0.0, scores)

    def describe(self, features: Features, threshold: float, above: bool) -> EventWords:
        return comparison(self._name, threshold, above)
