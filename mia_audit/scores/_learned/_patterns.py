"""An attack on outputs that are partly discrete, such as a sparse vector that releases a value."""

import numpy as np

from mia_audit._core._protocols import EventWords
from mia_audit.scores._learned._features import Features, is_ordinary, row_sums
from mia_audit.scores._learned._simple import log_ratios, row_hashes

_SAMPLE, _COMMON_SHARE = 4000, 0.02
_FREE = 0.123456789  # Stands in a pattern for any value that is not a common one.
_MOST_BINS, _MOST_PATTERNS = 6, 200


def _common_values(x: np.ndarray) -> np.ndarray:
    values, counts = np.unique(x[:_SAMPLE], return_counts=True)
    return values[counts >= max(_COMMON_SHARE * min(len(x), _SAMPLE), 5)]


def _split(x: np.ndarray, common: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's pattern, and the sum of its other values."""
    free = is_ordinary(x) & ~np.isin(x, common)
    return np.ascontiguousarray(np.where(free, _FREE, x)), row_sums(np.where(free, x, 0.0))


def has_patterns(x: np.ndarray) -> bool:
    sample = x[:_SAMPLE]
    patterns = len(np.unique(row_hashes(_split(sample, _common_values(sample))[0])))
    return 1 < patterns <= len(sample) / 20


class PatternTable:
    """The likelihood ratio of where the common values stand, and of the size of the others."""

    def __init__(self, x: np.ndarray, member: np.ndarray, width: int, twins: bool) -> None:
        self.reach, self._common = width - 1, _common_values(x[:, :width])
        patterns, sums = _split(x[:, :width], self._common)
        hashes = row_hashes(patterns)
        found, first, counts = np.unique(hashes, return_index=True, return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_PATTERNS])
        self._hashes, self._examples = found[kept], patterns[first[kept]]
        self._edges = np.full((len(kept), _MOST_BINS - 1), np.inf)
        for k, (code, count) in enumerate(zip(self._hashes, counts[kept], strict=True)):
            bins = int(np.clip(count ** (1 / 3) / 4, 1, _MOST_BINS))
            self._edges[k, : bins - 1] = np.quantile(
                sums[hashes == code], np.arange(1, bins) / bins
            )
        size = len(kept) * _MOST_BINS + 1
        self._scores, self._counts = log_ratios(self._cells(hashes, sums), member, size, twins)

    def _cells(self, hashes: np.ndarray, sums: np.ndarray) -> np.ndarray:
        at = np.minimum(self._hashes.searchsorted(hashes), len(self._hashes) - 1)
        cells = at * _MOST_BINS + (sums[:, None] > self._edges[at]).sum(axis=1)
        return np.where(self._hashes[at] == hashes, cells, len(self._hashes) * _MOST_BINS)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        patterns, sums = _split(x[:, : self.reach + 1], self._common)
        return self._scores[self._cells(row_hashes(patterns), sums)]

    def describe(self, features: Features, threshold: float, above: bool) -> EventWords:
        inside = (self._scores > threshold if above else self._scores < threshold)[:-1]
        cells = np.flatnonzero(inside & (self._counts[:-1] > 0))
        if not len(cells):
            return EventWords("the output is of a rare pattern")
        pattern, bin_ = divmod(int(cells[self._counts[cells].argmax()]), _MOST_BINS)
        example, limits = self._examples[pattern], np.r_[-np.inf, self._edges[pattern], np.inf]
        free = " + ".join(features.name(j) for j in np.flatnonzero(example == _FREE)[:4])
        fixed = np.flatnonzero((example != _FREE) & ~np.isnan(example))
        free *= bool(np.isfinite(self._edges[pattern, 0]))  # In one bin they may be anything.
        parts = [f"{free} is in ({limits[bin_]:.4g}, {limits[bin_ + 1]:.4g}]"] * bool(free)
        parts += [
            f"{features.name(j)} is {features.word(example[j], features.is_label[j])}"
            for j in fixed[:6]
        ]
        words = ", ".join(parts + ["..."] * (len(fixed) > 6)) or "no common value"
        several = f"the output is of one of {len(cells):,} kinds, most often: "
        return EventWords(several * (len(cells) > 1) + words)
