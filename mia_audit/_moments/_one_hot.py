"""A table with categories, whose indicator columns are formed a few rows at a time."""

from typing import Any

import numpy as np


class OneHotMatrix:
    """Indexed like an array and never held whole.

    Column j of `compact` stands for `widths[j]` features. Those in `coded` hold the place of the
    one feature that is 1, or -1 if there is none; the others hold their single feature's value.
    """

    def __init__(self, compact: np.ndarray, widths: np.ndarray, coded: list[int]) -> None:
        self.shape = (len(compact), int(widths.sum()))
        starts, plain = widths.cumsum() - widths, np.setdiff1d(np.arange(len(widths)), coded)
        self._numbers, self._number_places = compact[:, plain], starts[plain]
        codes = compact[:, coded].astype(np.int32)
        self._ones = np.where(codes < 0, -1, codes + starts[coded].astype(np.int32))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(rows, int):
            return self[[rows], columns][0]
        ones = self._ones[rows]
        chunk = np.zeros((len(ones), self.shape[1]))
        chunk[:, self._number_places] = self._numbers[rows]
        row, column = np.nonzero(ones >= 0)
        chunk[row, ones[row, column]] = 1
        return chunk[:, columns]

    def max(self, axis: int) -> np.ndarray:
        return self._by_column(self._counts() > 0, self._numbers.max(axis))

    def min(self, axis: int) -> np.ndarray:
        return self._by_column(self._counts() == len(self), self._numbers.min(axis))

    def _counts(self) -> np.ndarray:
        return np.bincount(self._ones[self._ones >= 0], minlength=self.shape[1])

    def _by_column(self, of_indicators: np.ndarray, of_numbers: np.ndarray) -> np.ndarray:
        found = of_indicators.astype(np.float64)
        found[self._number_places] = of_numbers
        return found
