"""Laws that records are drawn from."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._moments._known import DenseMoments, FactorMoments, Moments
from mia_audit._moments._reference import Reference, as_matrix
from mia_audit._moments._shrunk import SampleMoments
from mia_audit.errors import InputError

__all__ = ["Bernoulli", "Empirical", "Gaussian", "Population"]


class Population:
    """Base class of the built-in laws over records of `d` numbers."""

    mean: np.ndarray
    _moments: Moments

    @property
    def d(self) -> int:
        return len(self.mean)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Draw `n` independent records, as a new float array of shape (n, d)."""
        raise NotImplementedError

    def _cumulants(self, weights: np.ndarray) -> tuple[float, float]:
        """Third and fourth cumulants of weightsᵀ record."""
        return 0.0, 0.0

    def __repr__(self) -> str:
        return f"<{type(self).__name__} population of {self.d:,} column(s)>"


class Bernoulli(Population):
    """Independent 0/1 columns, where column j is 1 with probability `p[j]`."""

    def __init__(self, p: ArrayLike) -> None:
        self.p = _checks.floats("p", np.atleast_1d(p), ndim=1).copy()
        if (bad := (self.p < 0) | (self.p > 1)).any():
            raise InputError(
                f"p must lie in [0, 1], got {self.p[bad][0]:g} in column {bad.argmax()}."
            )
        self.mean = self.p
        self._moments = FactorMoments(self.p, self.p * (1 - self.p), np.empty((len(self.p), 0)))

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        draws = rng.random((n, self.d))
        return np.less(draws, self.p, out=draws)

    def _cumulants(self, weights: np.ndarray) -> tuple[float, float]:
        v = self._moments.variance
        return float(weights**3 @ (v * (1 - 2 * self.p))), float(weights**4 @ (v * (1 - 6 * v)))


class Gaussian(Population):
    """A normal law.

    Parameters
    ----------
    mean : array of shape (d,)
    cov : float, array of shape (d,) or array of shape (d, d)
        One variance, a variance per column, or a covariance matrix.
    factors : array of shape (d, k), optional
        Adds ``factors @ factors.T`` to a diagonal `cov`, without forming a d×d matrix.
    """

    def __init__(
        self, mean: ArrayLike, cov: ArrayLike = 1.0, *, factors: ArrayLike | None = None
    ) -> None:
        centre = _checks.floats("mean", np.atleast_1d(mean), ndim=1).copy()
        d, spread = len(centre), _checks.floats("cov", cov)
        self.mean, self.cov, self.factors = centre, spread.copy(), None
        self._factors = np.empty((d, 0))
        if spread.ndim == 2:
            if factors is not None:
                raise InputError("factors go with a diagonal cov; add them to the matrix instead.")
            self._deviation, self._factors = np.zeros(d), _square_root(spread, d)
            self._moments = DenseMoments(centre, self.cov)
            return
        diagonal = _checks.per_column("cov", spread, d).copy()
        if factors is not None:
            self.factors = self._factors = _checks.floats("factors", factors, ndim=2).copy()
            if len(self._factors) != d or not diagonal.all():
                raise InputError(
                    f"factors must have shape ({d}, k) and need a positive cov in every column; "
                    f"got shape {self._factors.shape} and a least cov of {diagonal.min():g}."
                )
        self._deviation = np.sqrt(diagonal)
        self._moments = FactorMoments(centre, diagonal, self._factors)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        records = rng.standard_normal((n, self.d))
        records *= self._deviation
        if rank := self._factors.shape[1]:
            records += rng.standard_normal((n, rank)) @ self._factors.T
        records += self.mean
        return records


def _square_root(cov: np.ndarray, d: int) -> np.ndarray:
    if cov.shape != (d, d):
        raise InputError(f"cov must have shape ({d}, {d}) to match the mean, got {cov.shape}.")
    deviation = np.sqrt(np.abs(np.diag(cov)))
    unit = np.where(deviation > 0, deviation, 1.0)
    correlation = cov / unit / unit[:, None]
    values, vectors = np.linalg.eigh(correlation)
    if not np.allclose(correlation, correlation.T, atol=1e-7) or values[0] < -5e-11:
        raise InputError(
            "cov must be symmetric and positive semi-definite; the least eigenvalue of its "
            f"correlation matrix is {values[0]:.3g}."
        )
    return deviation[:, None] * vectors * np.sqrt(np.maximum(values, 0))


class Empirical(Population):
    """The rows of a numeric table, drawn with replacement.

    Attacks on it use the table's Ledoit-Wolf covariance, as `rank_canaries` does.
    """

    def __init__(self, table: ArrayLike) -> None:
        self.table = as_matrix("table", table)
        self._table = Reference(self.table, "table")
        self.mean = self._table.mean

    @cached_property
    def _moments(self) -> SampleMoments:  # type: ignore[override]
        return SampleMoments(self._table)

    def __getstate__(self) -> dict[str, Any]:
        # Workers only draw rows, so the covariance stays behind.
        return {name: value for name, value in vars(self).items() if name != "_moments"}

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.table[rng.integers(len(self.table), size=n)].astype(np.float64, copy=False)

    def _cumulants(self, weights: np.ndarray) -> tuple[float, float]:
        x = self._moments.project(weights)
        return float(np.mean(x**3)), float(np.mean(x**4) - 3 * np.mean(x**2) ** 2)


def as_population(population: Any) -> Population:
    """Accept a table wherever a population is asked for."""
    if isinstance(population, Population):
        return population
    if not hasattr(population, "__len__"):
        raise InputError(
            "population must be populations.Bernoulli, Gaussian or Empirical, or a table; "
            f"got {type(population).__name__}."
        )
    return Empirical(population)


def record_of(law: Population, name: str, value: Any) -> np.ndarray:
    record = np.atleast_1d(_checks.floats(name, value)).copy()
    if record.shape != (law.d,):
        raise InputError(
            f"{name} must be one record of {law.d} number(s), like the population's, "
            f"got shape {record.shape}."
        )
    return record


def moments_of(law: Population) -> Moments:
    return law._moments


def cumulants_of(law: Population, weights: np.ndarray) -> tuple[float, float]:
    return law._cumulants(weights)


def projections_of(law: Empirical, weights: np.ndarray) -> np.ndarray:
    return law._moments.project(weights)


def has_independent_columns(law: Population) -> bool:
    return type(law) is Bernoulli or (type(law) is Gaussian and not law._factors.size)
