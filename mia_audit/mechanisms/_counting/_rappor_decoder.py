"""From RAPPOR reports to counts of candidate strings.

There is one equation for each cohort and bit: the de-biased share of reports with that bit set
is the total share of the candidates that set it, plus a background from unlisted strings.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from scipy import linalg, sparse, special

from mia_audit._core import _checks
from mia_audit._core._text import shorten
from mia_audit.errors import InputError
from mia_audit.mechanisms._counting._bloom import fingerprints, positions
from mia_audit.mechanisms._counting._detection import Estimates

_MISFIT_LEVEL = 0.01
_FIX = "Use more bits or cohorts, collect more reports, or list fewer candidates."


class Parameters(Protocol):
    """What decoding needs to know of RAPPOR."""

    bits: int
    hashes: int
    cohorts: int
    p: float
    q: float
    f: float


def report_rates(rappor: Parameters) -> tuple[float, float]:
    """p* and q*: the chance of a 1 after both steps, for a clear and for a set bit."""
    shift = rappor.f / 2 * (rappor.q - rappor.p)
    return rappor.p + shift, rappor.q - shift


class TooManyCandidates(InputError):
    """The reports cannot tell the candidates apart."""


def tally(rappor: Parameters, reports: Any) -> tuple[np.ndarray, np.ndarray]:
    """The ones by (half, cohort, bit) and the reports by (half, cohort), in random halves."""
    try:
        rows = np.asarray(reports)
    except ValueError:
        raise InputError("reports must all have the same length.") from None
    width, cohorts = 1 + rappor.bits, rappor.cohorts
    if rows.ndim != 2 or rows.shape[1] != width or not len(rows) or rows.dtype.kind not in "biuf":
        raise InputError(
            f"reports must be numbers of shape (users, {width}), a cohort and {rappor.bits} bits "
            f"for each of at least one user; got {rows.dtype} of shape {rows.shape}. Decode with "
            "the parameters that encoded them."
        )
    invalid = InputError(
        f"Each report must hold a cohort from 0 to {cohorts - 1} and then only zeros and ones. "
        "Decode with the parameters that encoded them, and remove damaged reports."
    )
    if not (rows.min() >= 0 and rows[:, 0].max() < cohorts):
        raise invalid
    # The halves are fixed, so that decoding is repeatable, and follow no pattern in the order.
    half = np.random.default_rng(0).integers(0, 2, len(rows), dtype=bool)
    kind = np.min_scalar_type(2 * cohorts)
    group = rows[:, 0].astype(kind) + half * kind.type(cohorts)
    sizes = np.bincount(group, minlength=2 * cohorts)
    ones = np.zeros((2 * cohorts, rappor.bits), dtype=np.int64)
    members = np.split(np.argsort(group, kind="stable"), sizes.cumsum()[:-1])
    for g in np.flatnonzero(sizes):
        for start in range(0, sizes[g], 2**16 - 1):  # Their sums fit in 16 bits.
            block = rows.take(members[g][start : start + 2**16 - 1], axis=0)
            fractional = block.dtype.kind == "f" and (block != block.round()).any()
            block[:, 0] = 0
            if fractional or block.max() > 1:
                raise invalid
            ones[g] += np.einsum("ij->j", block.astype(np.uint16))[1:]
    return ones.reshape(2, cohorts, -1), sizes.reshape(2, cohorts)


def _inverse(gram: np.ndarray) -> np.ndarray | None:
    """None if the columns behind this Gram matrix are linearly dependent."""
    factor, order, rank, _ = linalg.lapack.dpstrf(gram, tol=1e-10 * gram.diagonal().max())
    if rank < len(gram):
        return None
    upper, back = np.triu(linalg.lapack.dpotri(factor)[0]), np.argsort(order)
    return (upper + np.triu(upper, 1).T)[back][:, back]


class _Equations:
    """The equations of the cohorts that have reports, weighted by their sizes."""

    def __init__(self, decoder: Decoder, ones: np.ndarray, sizes: np.ndarray) -> None:
        weights = sizes.repeat(ones.shape[1]).astype(float)
        used = np.flatnonzero(weights)
        self.low, self.high = report_rates(decoder.rappor)
        self.design, self.weights = decoder.design[used], weights[used]
        self.shares = (ones.ravel()[used] / self.weights - self.low) / (self.high - self.low)
        self.users = float(sizes.sum())

    def __len__(self) -> int:
        return len(self.weights)

    def variance(self, shares: Any) -> Any:
        """Of one report's de-biased bit, where this share of the users has it set."""
        rate = self.low + (self.high - self.low) * np.clip(shares, 0, 1)
        return rate * (1 - rate) / (self.high - self.low) ** 2

    def fit(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Shares and their standard errors, or None if the columns cannot be told apart."""
        if len(columns) > len(self):
            return None
        _checks.fits_in_memory(
            48.0 * len(columns) ** 2, f"Decoding {len(columns):,} candidates", "List fewer."
        )
        x = sparse.hstack([self.design[:, columns], np.ones((len(self), 1))], format="csr")
        gram = _gram(x, self.weights)
        # Where the candidates' filters add up to the background, it cannot be fitted as well.
        if (inverse := _inverse(gram)) is None:
            x, inverse = x[:, :-1], _inverse(gram[:-1, :-1])
        if inverse is None:
            return None
        shares = inverse @ (x.T @ (self.weights * self.shares))
        fitted = x @ shares

        def variances(spread: np.ndarray) -> np.ndarray:
            return ((inverse @ _gram(x, spread)) * inverse).sum(axis=1)

        expected = self.weights * self.variance(fitted)
        observed = (self.weights * (self.shares - fitted)) ** 2
        variance, spare = variances(expected), len(self) - len(shares)
        if spare and special.chdtrc(spare, (observed / expected).sum()) < _MISFIT_LEVEL:
            # A common unlisted string lifts a candidate only in the cohorts where they collide.
            # Errors taken from the residuals then grow with the lift, so it is not detected.
            variance = np.maximum(variance, variances(observed * len(self) / spare))
        return shares[: len(columns)], np.sqrt(variance[: len(columns)])

    def select(self) -> np.ndarray:
        """The candidates that a non-negative lasso keeps."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import Lasso

        # The penalty lets noise alone pick about one candidate for every twenty equations.
        z = -special.ndtri(min(0.1, len(self) / (20 * self.design.shape[1])))
        mean = np.average(self.shares, weights=self.weights)
        spread = np.sqrt(self.variance(mean) * (self.design.T @ self.weights).mean())
        lasso = Lasso(z * spread / self.weights.sum(), positive=True, tol=1e-8, max_iter=2000)
        design = sparse.csc_matrix(self.design)
        with warnings.catch_warnings():
            # The selection is tested on other reports, so a rough one costs only power.
            warnings.simplefilter("ignore", ConvergenceWarning)
            lasso.fit(design, self.shares, sample_weight=self.weights)
        return np.flatnonzero(lasso.coef_)

    def stand_in(self, columns: np.ndarray) -> int | None:
        """A candidate outside `columns` whose filters are a combination of theirs."""
        x = self.design[:, columns]
        basis = linalg.orth(x.toarray())
        others = np.setdiff1d(np.arange(self.design.shape[1]), columns)
        for block in np.array_split(others, len(others) // 4096 + 1):
            rest = self.design[:, block]
            outside = rest.sum(axis=0) - ((rest.T @ basis) ** 2).sum(axis=1)
            if (outside < 1e-8).any():
                return int(block[outside.argmin()])
        return None


def _gram(x: Any, weights: np.ndarray) -> np.ndarray:
    return (x.T @ (sparse.diags_array(weights) @ x)).toarray()


class Decoder:
    def __init__(self, rappor: Parameters, candidates: Sequence[str]) -> None:
        self.rappor, self._candidates = rappor, candidates
        cohort, m = np.arange(rappor.cohorts), len(candidates)
        _checks.fits_in_memory(
            64.0 * m * rappor.cohorts * rappor.hashes, f"Hashing {m:,} candidates", "List fewer."
        )
        bit = positions(fingerprints(candidates)[:, None], cohort, rappor.hashes, rappor.bits)
        rows = (bit + rappor.bits * cohort[:, None]).ravel()
        index = np.int32 if max(len(rows), rappor.cohorts * rappor.bits) < 2**31 else np.int64
        cells = rows.astype(index), np.arange(m, dtype=index).repeat(len(rows) // m)
        # One row for each cohort and bit, one column for each candidate.
        self.design = sparse.csr_array(
            (np.ones(len(rows)), cells), shape=(rappor.cohorts * rappor.bits, m)
        )
        self.design.data[:] = 1  # Two hashes of one string may meet.

    def estimates(self, ones: np.ndarray, sizes: np.ndarray) -> Estimates:
        """Decode what `tally` returns."""
        whole, m = _Equations(self, ones.sum(axis=0), sizes.sum(axis=0)), len(self._candidates)
        columns = np.arange(m)
        if (fit := whole.fit(columns)) is None:
            self._refuse_twins(whole)
            columns, fit = self._select_and_fit(
                *(_Equations(self, ones[half], sizes[half]) for half in (0, 1))
            )
        estimate, error = np.zeros(m), np.full(m, np.nan)
        estimate[columns], error[columns] = fit[0] * whole.users, fit[1] * whole.users
        return Estimates(estimate, error, special.ndtr(-estimate / error))

    def _refuse_twins(self, equations: _Equations) -> None:
        design, first = equations.design.tocsc(), {}  # type: ignore[var-annotated]
        for name, rows in zip(
            self._candidates, np.split(design.indices, design.indptr[1:-1]), strict=True
        ):
            if (twin := first.setdefault(rows.tobytes(), name)) != name:
                raise self._refusal(
                    f"{shorten(repr(twin))} and {shorten(repr(name))} set the same bits in every "
                    "cohort that reported"
                )

    def _select_and_fit(
        self, first: _Equations, second: _Equations
    ) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        if not (first.users and second.users):
            raise self._refusal("there are too few reports to select among them")
        columns = first.select()
        if not len(columns):
            return columns, (np.empty(0), np.empty(0))
        # Past about half of the equations, a sparse solution need not be the only one.
        if 2 * len(columns) > len(second) or (fit := second.fit(columns)) is None:
            raise self._refusal(
                f"{len(columns):,} of them may be present, and there are only {len(second):,} "
                "equations (cohorts × bits)"
            )
        if (other := second.stand_in(columns)) is not None:
            name = shorten(repr(self._candidates[other]))
            raise self._refusal(f"the bits of {name} are a combination of others'")
        return columns, fit

    def _refusal(self, cause: str) -> TooManyCandidates:
        return TooManyCandidates(
            f"The decoder cannot tell these {len(self._candidates):,} candidates apart: {cause}. "
            + _FIX
        )
