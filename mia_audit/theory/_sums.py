"""The law of a sum of independent draws, from its characteristic function.

Far tails lie below the rounding error of an FFT, so they are read from an exponentially tilted
law, whose mean is moved into the tail (Esscher's transform).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

_NEGLIGIBLE = 40.0  # exp(-40) is lost in rounding.
_CHERNOFF_SLOPES = np.geomspace(2**-9, 2**4, 11)  # In units of one over the standard deviation.
_ROUNDING = 1e-15
_CHUNK_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Term:
    """A sum of independent discrete variables. Each has a row of `values` and `probabilities`."""

    values: np.ndarray
    probabilities: np.ndarray

    @cached_property
    def mean(self) -> float:
        return float((self.values * self.probabilities).sum())

    @cached_property
    def _centred(self) -> np.ndarray:
        return self.values - (self.values * self.probabilities).sum(axis=1, keepdims=True)

    @cached_property
    def variances(self) -> np.ndarray:
        return (self._centred**2 * self.probabilities).sum(axis=1)

    @cached_property
    def _log_probabilities(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities)

    @property
    def highest(self) -> float:
        return float(np.where(self.probabilities > 0, self.values, -np.inf).max(axis=1).sum())

    @property
    def is_sample(self) -> bool:
        """One variable with many values is binned; several with few are transformed exactly."""
        return len(self.values) == 1

    def cumulant(self, slopes: np.ndarray) -> np.ndarray:
        """log E exp(slope·X), for each slope."""
        exponents = slopes[:, None, None] * self.values + self._log_probabilities
        top = exponents.max(axis=2, keepdims=True)
        exponents -= top
        np.exp(np.maximum(exponents, -2 * _NEGLIGIBLE, out=exponents), out=exponents)
        return (np.log(exponents.sum(axis=2)) + top[..., 0]).sum(axis=1)

    def tilted(self, slope: float) -> Term:
        exponents = slope * self.values + self._log_probabilities
        return Term(self.values, scipy.special.softmax(exponents, axis=1))

    def binned(self, step: float) -> Term:
        """Split each value between the two nearest multiples of `step`, which keeps the mean."""
        if not self.is_sample:
            return self
        below, share = np.divmod(self.values[0] / step, 1)
        first = below.min()
        places, mass = (below - first).astype(np.int64), self.probabilities[0]
        if places.max() > 8 * len(places):  # Few values far apart: most bins would be empty.
            points, masses = np.r_[below, below + 1], np.r_[mass * (1 - share), mass * share]
        else:
            masses = np.bincount(
                np.r_[places, places + 1], np.r_[mass - mass * share, mass * share]
            )
            points = first + np.arange(len(masses))
        return Term(step * points[None], masses[None])

    def decay(self, frequencies: np.ndarray) -> np.ndarray:
        """A lower bound on -log |φ|, from 1 - cos x ≥ 2x²/π² for |x| ≤ π."""
        spans = np.ptp(self.values, axis=1)
        order = np.argsort(spans)
        within = np.searchsorted(spans[order], np.pi / np.maximum(frequencies, 1e-300))
        return 2 * (frequencies / np.pi) ** 2 * np.r_[0, self.variances[order].cumsum()][within]

    def spectrum(self, step: float, size: int, wanted: np.ndarray) -> np.ndarray:
        """The `wanted` entries of the DFT of the law on a ring of `size` multiples of `step`."""
        if self.is_sample:
            places = np.rint(self.values[0] / step).astype(np.int64) % size
            return scipy.fft.rfft(np.bincount(places, self.probabilities[0], size))[wanted]
        frequencies = 2 * np.pi * wanted / (size * step)
        parts = np.array_split(frequencies, 1 + len(wanted) * self.values.size // _CHUNK_CELLS)
        waves = (np.exp(-1j * part[:, None, None] * self.values) for part in parts)
        return np.concatenate([(w * self.probabilities).sum(axis=2).prod(axis=1) for w in waves])


@dataclass(frozen=True, eq=False)
class Sum:
    """So many independent copies of each term, plus a normal variable."""

    terms: tuple[tuple[Term, int], ...]
    normal_variance: float
    normal_mean: float = 0.0

    @property
    def mean(self) -> float:
        return self.normal_mean + sum(count * term.mean for term, count in self.terms)

    @property
    def deviation(self) -> float:
        discrete = sum(count * term.variances.sum() for term, count in self.terms)
        return float(np.sqrt(self.normal_variance + discrete))

    @property
    def highest(self) -> float:
        if self.normal_variance:
            return np.inf
        return self.normal_mean + sum(count * term.highest for term, count in self.terms)

    def mirrored(self) -> Sum:
        terms = tuple((Term(-term.values, term.probabilities), n) for term, n in self.terms)
        return Sum(terms, self.normal_variance, -self.normal_mean)

    def smoothed(self, step: float, blur: float) -> Sum:
        """Binned, and with a normal `blur` added, without which atoms would make the FFT ring."""
        terms = tuple((term.binned(step), count) for term, count in self.terms)
        return replace(self, terms=terms, normal_variance=self.normal_variance + blur**2)

    def window(self, depth: float) -> tuple[float, float]:
        """Chernoff's limits, beyond each of which lies a mass of at most exp(-depth)."""
        if not (deviation := self.deviation):
            return self.mean, self.mean
        slopes = np.r_[-_CHERNOFF_SLOPES, _CHERNOFF_SLOPES] / deviation
        low, high = np.split((self._cumulant(slopes) + depth) / slopes, 2)
        return float(low.max()), float(high.min())

    def masses(self, start: float, step: float, size: int) -> np.ndarray:
        """The probability of the cell around start + i·step. The sum must be `smoothed`."""
        frequencies = 2 * np.pi * np.arange(size // 2 + 1) / (size * step)
        normal = self.normal_variance * frequencies**2 / 2
        exact = [(term, count) for term, count in self.terms if not term.is_sample]
        decay = normal + sum(count * term.decay(frequencies) for term, count in exact)
        wanted = np.flatnonzero(decay < _NEGLIGIBLE)
        product = np.exp(-normal[wanted] - 1j * frequencies[wanted] * (self.normal_mean - start))
        for term, count in self.terms:
            product *= term.spectrum(step, size, wanted) ** count
        spectrum = np.zeros(len(frequencies), dtype=complex)
        spectrum[wanted] = product
        return scipy.fft.irfft(spectrum, size)

    def log_tail(self, points: np.ndarray, step: float) -> np.ndarray:
        """log P(sum ≥ point) for increasing points, `step` apart. The sum must be `smoothed`.

        It is accurate near the last point. Wherever rounding swamps it, it errs upward.
        """
        slope = self._slope_to(points[-1])
        tilted = self._tilted(slope)
        low, high = tilted.window(_NEGLIGIBLE)
        before = max(0, int(np.ceil((points[-1] - low) / step)))
        after = max(0, int(np.ceil((high - points[-1]) / step)))
        size = scipy.fft.next_fast_len(before + after + 1, real=True)
        grid = points[-1] + step * (np.arange(size) - before)
        logs = np.log(np.abs(tilted.masses(grid[0], step, size)) + _ROUNDING)
        logs += self._cumulant(np.array([slope]))[0] - slope * grid
        tail = np.logaddexp.accumulate(logs[::-1])[::-1][: before + 1]
        return np.minimum(np.r_[np.zeros(len(points)), tail][-len(points) :], 0)

    def _cumulant(self, slopes: np.ndarray) -> np.ndarray:
        normal = slopes * (self.normal_mean + slopes * self.normal_variance / 2)
        return normal + sum(count * term.cumulant(slopes) for term, count in self.terms)

    def _tilted(self, slope: float) -> Sum:
        terms = tuple((term.tilted(slope), count) for term, count in self.terms)
        return Sum(terms, self.normal_variance, self.normal_mean + slope * self.normal_variance)

    def _slope_to(self, mean: float) -> float:
        if mean <= self.mean:
            return 0.0
        high = 1 / self.deviation
        while self._tilted(high).mean < mean:
            high *= 4
        return float(
            scipy.optimize.brentq(
                lambda slope: self._tilted(slope).mean - mean, 0, high, xtol=high * 1e-6
            )
        )
