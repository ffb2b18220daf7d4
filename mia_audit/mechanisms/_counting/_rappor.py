"""RAPPOR (Erlingsson, Pihur and Korolova): randomized response on a Bloom filter."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from mia_audit._core import _checks
from mia_audit._core._claims import DP
from mia_audit._core._hints import DataFrame
from mia_audit._core._protocols import Score, batched
from mia_audit.errors import InputError
from mia_audit.mechanisms._counting._bloom import filters, fingerprints
from mia_audit.mechanisms._counting._categories import Categories, as_records, one_record
from mia_audit.mechanisms._counting._draws import Rng, below, coins, rounds_of

_CHUNK_CELLS = 2**18  # Small enough to stay in the processor's cache.


class Rappor:
    """Report a string as a noisy Bloom filter. The data is one user's record, ``["a string"]``.

    A report is an integer array: the user's cohort, then `bits` zeros and ones. `claim` covers
    one report. Without an `rng`, the noise comes from the system's cryptographic generator.

    Parameters
    ----------
    bits, hashes : int
        The filter's length, and how many of its bits a string sets.
    cohorts : int
        Each user joins one at random. Cohorts hash differently, which lets the decoder tell
        apart strings that collide in some.
    p, q : float
        The instantaneous step reports a bit as 1 with chance q if it is set, and p if not.
    f : float
        The permanent step replaces each bit by a fair coin with this chance, once per user and
        value.

    Examples
    --------
    >>> rappor = Rappor()
    >>> reports = rappor.encode(["tea"] * 7000 + ["coffee"] * 3000, np.random.default_rng(0))
    >>> rappor.decode(reports, ["tea", "coffee", "cocoa"])["detected"].tolist()
    [True, True, False]
    """

    is_batched = True

    def __init__(
        self,
        bits: int = 32,
        hashes: int = 1,
        cohorts: int = 64,
        p: float = 0.5,
        q: float = 0.75,
        f: float = 0.0,
    ) -> None:
        self.bits = _checks.count("bits", bits, at_least=2)
        self.hashes = _checks.count("hashes", hashes)
        self.cohorts = _checks.count("cohorts", cohorts)
        self.p = _checks.number("p", p, at_least=0, at_most=1)
        self.q = _checks.number("q", q, at_least=0, at_most=1)
        self.f = _checks.number("f", f, at_least=0, below=1)
        if self.hashes >= self.bits:
            raise InputError(
                f"hashes must be below bits, or filters fill up; got {hashes} and {bits}."
            )
        if self.p >= self.q:
            raise InputError(
                f"p must be below q, got p={p} and q={q}. q is the chance of reporting 1 for a bit "
                "that is set, and p for one that is not."
            )
        if self.f == 0 and (self.p == 0 or self.q == 1):
            raise InputError(
                f"With f=0, p={p} and q={q}, a report can rule a value out, so epsilon is "
                "infinite. Use 0 < p < q < 1, or f above 0."
            )
        self.claim = DP(self.epsilon(), relation="replace")

    def epsilon(self, reports: float = 1) -> float:
        """The epsilon of this many reports of one value by one user; `math.inf` for any number.

        >>> rappor = Rappor(hashes=2, f=0.5)
        >>> [round(rappor.epsilon(reports), 2) for reports in (1, 5, math.inf)]
        [1.07, 3.66, 4.39]
        """
        if reports == math.inf:
            return 2 * self.hashes * math.log(2 / self.f - 1) if self.f else math.inf
        n = _checks.count("reports", reports)
        # The most telling outcome is all ones where one filter is set and all zeros where the
        # other is.
        ones, zeros = self._log_ratio(np.array([n, 0]), n)
        return max(0.0, float(self.hashes * (ones - zeros)))

    def _log_ratio(self, ones: np.ndarray, reports: int) -> np.ndarray:
        """The evidence that a bit is set, when `ones` of the reports have it as 1."""
        high, low = (
            special.xlogy(ones, rate) + special.xlog1py(reports - ones, -rate)
            for rate in (self.q, self.p)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            keep, flip = np.log([1 - self.f / 2, self.f / 2])
            return np.logaddexp(keep + high, flip + low) - np.logaddexp(flip + high, keep + low)

    def _permanent(self, prints: np.ndarray, cohort: np.ndarray, rng: Rng) -> np.ndarray:
        bloom = filters(prints, cohort, self.hashes, self.bits)
        # A fair coin with chance f is a flip with chance f/2.
        return bloom ^ coins(rng, self.f / 2, bloom.shape) if self.f else bloom

    def _instantaneous(self, permanent: np.ndarray, rng: Rng) -> np.ndarray:
        report, ones = coins(rng, self.p, permanent.shape), np.flatnonzero(permanent)
        report.reshape(-1)[ones] = coins(rng, self.q, ones.shape)
        return report

    def _empty(self, users: int, reports: int = 1) -> np.ndarray:
        return np.empty((users, 1 + self.bits), np.min_scalar_type(max(self.cohorts - 1, reports)))

    def _encode(self, prints: np.ndarray, rng: Rng, reports: int = 1) -> np.ndarray:
        """For each new user, the cohort and the sum of `reports` reports."""
        rows, step = self._empty(len(prints), reports), max(1, _CHUNK_CELLS // self.bits)
        for start in range(0, len(prints), step):
            block = rows[start : start + step]
            block[:, 0] = cohort = below(rng, self.cohorts, len(block))
            permanent = self._permanent(prints[start : start + step], cohort, rng)
            block[:, 1:] = self._instantaneous(permanent, rng).view(np.uint8)
            for _ in range(reports - 1):
                block[:, 1:] += self._instantaneous(permanent, rng)
        return rows

    def __call__(self, data: Any, rng: Rng = None, size: int | None = None) -> np.ndarray:
        prints = fingerprints(one_record(data, self)).repeat(rounds_of(size))
        reports = self._encode(prints, rng)
        return reports[0] if size is None else reports

    def encode(self, values: Any, rng: Rng = None) -> np.ndarray:
        """One report for each user's string, as rows. A user who reports again needs a `client`."""
        return self._encode(fingerprints(as_records(values)), rng)

    def client(self, rng: Rng = None) -> RapporClient:
        """One user's device: ``client.report(value)`` keeps the cohort and the permanent step."""
        return RapporClient(self, rng)

    def repeated(self, reports: int) -> Any:
        """One user's `reports` reports of one value, as a mechanism claiming `epsilon(reports)`.

        Its output is the cohort, then for each bit the number of reports that have it as 1.
        """
        return RepeatedReports(self, _checks.count("reports", reports))

    def decode(
        self, reports: Any, candidates: Any, *, alpha: float = 0.05, correction: str = "bonferroni"
    ) -> DataFrame:
        """Estimate how many users hold each candidate string, and test it against zero.

        Parameters
        ----------
        reports : array of shape (users, 1 + bits)
            One report from each user.
        candidates : list of str
            If they outnumber the cohorts × bits equations, a non-negative lasso selects among
            them on half of the reports, and the other half estimates and tests the selection.
        alpha : float
        correction : {"bonferroni", "fdr", "none"}
            Whether alpha bounds the chance of any false detection, their expected share of the
            detections, or the chance for each string.

        Returns
        -------
        DataFrame
            `estimate`, `std_error`, `p_value` and `detected` for each candidate. One that the
            lasso dropped has estimate 0 and no standard error or p-value.
        """
        from mia_audit.mechanisms._counting._rappor_decoder import Decoder, tally

        labels = Categories(candidates, "candidates").labels
        estimates = Decoder(self, labels).estimates(*tally(self, reports))
        return estimates.table(labels, alpha, correction)

    def likelihood_ratio(self, without: Any, with_target: Any) -> Score | None:
        """The exact log likelihood ratio, as a batched score; None for data that is refused."""
        return self._ratio(without, with_target, 1)

    def _ratio(self, without: Any, with_target: Any, reports: int) -> Score | None:
        try:
            sides = [fingerprints(one_record(data, self)) for data in (without, with_target)]
        except InputError:
            return None
        evidence = self._log_ratio(np.arange(reports + 1), reports)

        def score(outputs: Any) -> np.ndarray:
            rows = np.reshape(outputs, (len(outputs), 1 + self.bits))
            before, after = (
                filters(side.repeat(len(rows)), rows[:, 0], self.hashes, self.bits)
                for side in sides
            )
            row, bit = np.nonzero(before != after)
            seen = evidence.take(rows[row, 1 + bit].astype(np.intp), mode="clip")
            return np.bincount(row, np.where(after[row, bit], seen, -seen), len(rows)).round(9)

        return batched(score)

    def __repr__(self) -> str:
        names = ("bits", "hashes", "cohorts", "p", "q", "f")
        return f"Rappor({', '.join(f'{name}={getattr(self, name):.6g}' for name in names)})"


class RapporClient:
    """One user's device. It holds their true values, and must outlive restarts (it pickles)."""

    def __init__(self, rappor: Rappor, rng: Rng) -> None:
        self._rappor, self._rng = rappor, rng
        self._cohort = below(rng, rappor.cohorts, 1)
        self._remembered: dict[int, np.ndarray] = {}

    def report(self, value: str) -> np.ndarray:
        """A fresh report of `value`."""
        rappor, prints = self._rappor, fingerprints([value])
        if (key := int(prints[0])) not in self._remembered:
            self._remembered[key] = rappor._permanent(prints, self._cohort, self._rng)
        row = rappor._empty(1)
        row[:, 0] = self._cohort
        row[:, 1:] = rappor._instantaneous(self._remembered[key], self._rng)
        return row[0]


class RepeatedReports:
    """The mechanism that `Rappor.repeated` returns."""

    is_batched = True

    def __init__(self, rappor: Rappor, reports: int) -> None:
        self._rappor, self._reports = rappor, reports
        self.claim = DP(rappor.epsilon(reports), relation="replace")
        self.__name__ = f"{reports:,} reports by {type(rappor).__name__}"

    def __call__(self, data: Any, rng: Rng = None, size: int | None = None) -> np.ndarray:
        prints = fingerprints(one_record(data, self._rappor)).repeat(rounds_of(size))
        sums = self._rappor._encode(prints, rng, self._reports)
        return sums[0] if size is None else sums

    def likelihood_ratio(self, without: Any, with_target: Any) -> Score | None:
        return self._rappor._ratio(without, with_target, self._reports)

    def __repr__(self) -> str:
        return f"<{self.__name__}, claiming {self.claim}>"
