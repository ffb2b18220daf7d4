"""Ledoit-Wolf covariance of a standardised table, and distances under it.

With Y the standardised rows and s the shrinkage, the estimate is (1-s)·YᵀY/N + s·I, plus any
noise variance. Rescaling the columns turns that into a·YᵀY + I, the form used below.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from mia_audit._moments._reference import Reference, slices

Advance = Callable[[float], None]
# From positions of candidates to the reference's projections on each one's weights, NaN where a
# row does not count, and to the variance of the noise along those weights.
Projector = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


_SINGULAR = 1e-6


def ledoit_wolf(rows: int, width: int, squared_product: float, fourth_powers: float) -> float:
    """Shrinkage toward the identity (Ledoit and Wolf, 2004) for standardised rows y_i.

    `squared_product` is the squared Frobenius norm of YᵀY (or of YYᵀ, which is the same), and
    `fourth_powers` is the sum of |y_i|⁴.
    """
    norm = squared_product / rows**2
    distance, error = norm - width, (fourth_powers / rows - norm) / rows
    # The limits keep the estimate invertible and keep some of the sample in it.
    return float(np.clip(error / distance if distance > 1e-12 else 1.0, 1e-8, 1 - 1e-4))


class SampleMoments:
    """Moments of a table. `solve` uses the shrunk covariance and `spread` the table's own.

    `product` is YᵀY for a tall table and the Gram matrix YYᵀ for a wide one.
    """

    def __init__(self, table: Reference, *, diagonal: bool = False) -> None:
        self.table, self.mean = table, table.mean
        if table.wide:
            self.product = gram(table, np.ones(table.width))
            fourth = float((np.diag(self.product) ** 2).sum())
        else:
            self.product, fourth = np.zeros((table.width, table.width)), 0.0
            for part in slices(table.rows, table.width):
                chunk = table.standardise(table.values[part])
                self.product += chunk.T @ chunk
                fourth += float((np.einsum("ij,ij->i", chunk, chunk) ** 2).sum())
        varying, squared = int((~table.constant).sum()), float((self.product**2).sum())
        self.shrinkage = 1 - 1e-6 if diagonal else ledoit_wolf(table.rows, varying, squared, fourth)

    @property
    def variance(self) -> np.ndarray:
        return self.table.deviation**2

    def metric(self, noise: np.ndarray, *, leave_out: bool = False) -> TallMetric | WideMetric:
        """The estimate with noise of the given standard deviation per column added."""
        kind = WideMetric if self.table.wide else TallMetric
        return kind(self, noise, leave_out)

    def solve(self, vector: np.ndarray, extra: np.ndarray) -> np.ndarray:
        metric = self.metric(np.sqrt(extra))
        scale = metric.scale / self.table.unit
        return scale * metric.solve(scale * vector)

    def spread(self, weights: np.ndarray) -> float:
        return float(self.project(weights).var())

    def project(self, weights: np.ndarray) -> np.ndarray:
        """weightsᵀ(row - mean) for every row."""
        table = self.table
        parts = slices(table.rows, table.width, least=1)
        return np.concatenate([(table.values[part] - self.mean) @ weights for part in parts])


def gram(table: Reference, scale: np.ndarray) -> np.ndarray:
    product = np.zeros((table.rows, table.rows))
    for columns in slices(table.width, table.rows, least=2048):
        chunk = table.standardise(table.values, columns)
        chunk *= scale[columns]
        product += chunk @ chunk.T
    return product


@dataclass(frozen=True)
class Exposure:
    """Per candidate, with v its offset from the mean and w = Σ⁻¹v the attack's weights."""

    squared_distance: np.ndarray  # wᵀv
    variance: np.ndarray  # wᵀCw, for C the population's covariance plus the noise


class _Metric:
    def __init__(self, moments: SampleMoments, noise: np.ndarray, leave_out: bool) -> None:
        self.table, self.leave_out = moments.table, leave_out
        noise_variance = (noise / self.table.unit) ** 2
        ridge = moments.shrinkage * ~self.table.constant + noise_variance
        self.scale = np.divide(1, np.sqrt(ridge), out=np.zeros_like(ridge), where=ridge > 0)
        self.noise = noise_variance * self.scale**2
        self.count = self.table.rows - self.table.fitted_means + 1 - leave_out
        self.a = (1 - moments.shrinkage) / self.count

    def scaled(self, rows: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        chunk = self.table.standardise(rows, columns)
        chunk *= self.scale[columns]
        return chunk


class TallMetric(_Metric):
    """Works with factors of the d×d covariance."""

    def __init__(self, moments: SampleMoments, noise: np.ndarray, leave_out: bool) -> None:
        super().__init__(moments, noise, leave_out)
        self._sample_part = self.a * moments.product * self.scale * self.scale[:, None]

    @cached_property
    def _factor(self) -> tuple[np.ndarray, bool]:
        return scipy.linalg.cho_factor(self._sample_part + np.eye(self.table.width), lower=True)

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        return scipy.linalg.cho_solve(self._factor, vectors.T, check_finite=False).T

    def projector(self, rows: np.ndarray, onto: np.ndarray) -> Projector:
        others = self.scaled(self.table.values[onto])

        def project(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # Leaving a row out only stretches its weights (Sherman-Morrison).
            y = self.scaled(rows[chosen])
            weights = self.solve(y)
            values = weights @ others.T
            if self.leave_out:
                self.table.leave_out(values, np.einsum("ij,ij->i", weights, y), chosen, onto)
            return values, weights**2 @ self.noise

        return project

    def exposure(self, rows: np.ndarray, advance: Advance) -> Exposure:
        out = Exposure(np.empty(len(rows)), np.empty(len(rows)))
        # Along the principal axes, one matrix product gives both quadratic forms of u = Σ⁻¹y.
        spread, axes = np.linalg.eigh(self._sample_part)
        spread = np.maximum(spread, 0)
        precision = 1 / (1 + spread)
        for part in slices(len(rows), self.table.width):
            along = self.scaled(rows[part]) @ axes
            noise = ((along * precision) @ axes.T) ** 2 @ self.noise if self.noise.any() else 0.0
            along *= along
            g, scatter = along @ precision, along @ (spread * precision**2 / self.a)  # yᵀu, uᵀYᵀYu
            c = stretch = 1.0
            if self.leave_out:  # Sherman-Morrison: dropping the row takes c·yyᵀ from YᵀY.
                c = self.table.inflation(part)
                scatter -= c * g * g
                stretch = c / np.maximum(1 - self.a * c * g, 1e-15)
            out.squared_distance[part] = c * g * stretch
            out.variance[part] = (np.maximum(scatter, 0) / self.count + noise) * stretch**2
            advance(len(g) / len(rows))
        return out

    def contributions(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Each column's term in the squared distance, up to a factor per row."""
        y = self.scaled(rows)
        yield slice(0, self.table.width), y * self.solve(y)


class WideMetric(_Metric):
    """Works with the N×N Gram matrix K, through Σ⁻¹ = I - a·Yᵀ(aK + I)⁻¹Y.

    With so few rows, the table's own variance along the weights is far too small, since the
    weights were fitted to it. Each row is therefore projected on weights fitted without it.
    """

    def __init__(self, moments: SampleMoments, noise: np.ndarray, leave_out: bool) -> None:
        super().__init__(moments, noise, leave_out)
        varying = self.scale[~self.table.constant]
        if np.all(varying == varying[:1]):
            product = moments.product * (varying[0] ** 2 if len(varying) else 0.0)
        else:
            product = gram(self.table, self.scale)
        self._factor = scipy.linalg.cho_factor(
            self.a * product + np.eye(self.table.rows), lower=True
        )

    def _parts(self, others: int = 0) -> Iterator[slice]:
        return slices(self.table.width, max(self.table.rows, others), least=2048)

    @cached_property
    def _residual(self) -> np.ndarray:
        """I minus the hat matrix of ridge regression, whose means are not penalised."""
        return scipy.linalg.cho_solve(self._factor, self._centring)

    @cached_property
    def _centring(self) -> np.ndarray:
        return self.table.centring()

    @cached_property
    def _kept(self) -> np.ndarray:
        """The diagonal of `_residual`; NaN for a row that its own mean fits exactly."""
        return np.where(np.diag(self._centring) > _SINGULAR, np.diag(self._residual), np.nan)

    def _coefficients(self, scaled: Callable[[slice], np.ndarray]) -> np.ndarray:
        """B such that Σ⁻¹v = v - B·Y, for the vectors v whose columns `scaled` gives."""
        cross = sum(self.scaled(self.table.values, c) @ scaled(c).T for c in self._parts())
        return self.a * scipy.linalg.cho_solve(self._factor, cross).T

    def _weights(
        self, scaled: Callable[[slice], np.ndarray], coefficients: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        for columns in self._parts(len(coefficients)):
            v = scaled(columns)
            yield columns, v, v - coefficients @ self.scaled(self.table.values, columns)

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        def scaled(columns: slice) -> np.ndarray:
            return np.atleast_2d(vectors)[:, columns]

        parts = [u for *_, u in self._weights(scaled, self._coefficients(scaled))]
        return np.hstack(parts).reshape(vectors.shape)

    def exposure(self, rows: np.ndarray, advance: Advance) -> Exposure:
        if self.leave_out:
            return self._own_exposure()
        out = Exposure(np.zeros(len(rows)), np.zeros(len(rows)))
        for part in slices(len(rows), self.table.rows):

            def scaled(columns: slice, part: slice = part) -> np.ndarray:
                return self.scaled(rows[part], columns)

            coefficients = self._coefficients(scaled)
            out.variance[part] = _variance(self._held_out(coefficients))
            for columns, v, u in self._weights(scaled, coefficients):
                out.squared_distance[part] += np.einsum("ij,ij->i", v, u)
                out.variance[part] += u**2 @ self.noise[columns]
            advance(len(coefficients) / len(rows))
        return out

    def _held_out(self, coefficients: np.ndarray) -> np.ndarray:
        """Each row's projection on candidates' weights fitted without it, plus a constant."""
        moved = 1 / self.table.rows if self.table.fitted_means == 1 else 0.0  # The mean's own move.
        return (coefficients + moved) / self._kept / self.a

    def _both_held_out(self, chosen: slice | np.ndarray) -> np.ndarray:
        """Entry (i, k) is row k's projection on row i's weights, with both left out."""

        def between(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            diagonal = np.diag(matrix)
            determinant = np.outer(diagonal[chosen], diagonal) - matrix[chosen] ** 2
            return -matrix[chosen] / np.maximum(determinant, 1e-200), determinant

        through_means, determinant = between(self._centring)
        values = np.where(
            determinant > _SINGULAR, between(self._residual)[0] - through_means, np.nan
        )
        return values / self.a

    def _own_noise(self, chosen: slice | np.ndarray) -> np.ndarray:
        residual = self._residual[chosen] / self._kept[chosen, None]
        variance = np.zeros(len(residual))
        for columns in self._parts() if self.noise.any() else ():
            weights = residual @ self.scaled(self.table.values, columns)
            variance += weights**2 @ self.noise[columns]
        return variance

    def _own_exposure(self) -> Exposure:
        everyone = slice(None)
        variance = _variance(self._both_held_out(everyone)) + self._own_noise(everyone)
        squared = np.maximum(1 / self._kept - self.table.inflation(everyone), 0) / self.a
        return Exposure(np.nan_to_num(squared), np.nan_to_num(variance))

    def projector(self, rows: np.ndarray, onto: np.ndarray) -> Projector:
        def project(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if self.leave_out:
                return self._both_held_out(chosen)[:, onto], self._own_noise(chosen)
            picked = rows[chosen]

            def scaled(columns: slice) -> np.ndarray:
                return self.scaled(picked, columns)

            coefficients, noise = self._coefficients(scaled), np.zeros(len(chosen))
            for columns, _, u in self._weights(scaled, coefficients) if self.noise.any() else ():
                noise += u**2 @ self.noise[columns]
            return self._held_out(coefficients)[:, onto], noise

        return project

    def contributions(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Each column's term in the squared distance, up to a factor per row."""

        def scaled(columns: slice) -> np.ndarray:
            return self.scaled(rows, columns)

        for columns, v, u in self._weights(scaled, self._coefficients(scaled)):
            yield columns, v * u


def _variance(values: np.ndarray) -> np.ndarray:
    """The variance of each row over its entries that are not NaN; 0 if it has none."""
    return np.ma.masked_invalid(values).var(axis=1).filled(0.0)
