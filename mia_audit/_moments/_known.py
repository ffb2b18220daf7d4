"""Moments that are given exactly: diagonal, diagonal plus low rank, or dense."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy


class Moments(Protocol):
    """A mean and a covariance C. `extra` is a diagonal added to C, such as the noise variance."""

    @property
    def mean(self) -> np.ndarray: ...

    @property
    def variance(self) -> np.ndarray: ...

    def solve(self, vector: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """(C + diag(extra))⁻¹ applied to a vector, or to each row of a stack of them.

        Columns with no variance at all get weight zero.
        """

    def spread(self, weights: np.ndarray) -> float:
        """weightsᵀ C weights."""


@dataclass(frozen=True, eq=False)
class FactorMoments:
    """C = diag(diagonal) + factors factorsᵀ, where factors may have no columns."""

    mean: np.ndarray
    diagonal: np.ndarray
    factors: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        return self.diagonal + (self.factors**2).sum(axis=1)

    def solve(self, vector: np.ndarray, extra: np.ndarray) -> np.ndarray:
        total = self.diagonal + extra
        precision = np.divide(1, total, out=np.zeros_like(total), where=total > 0)
        weights = precision * vector
        if self.factors.shape[1]:  # Woodbury's identity
            scaled = precision[:, None] * self.factors
            core = np.eye(self.factors.shape[1]) + self.factors.T @ scaled
            inner = scipy.linalg.cho_solve(
                scipy.linalg.cho_factor(core), (weights @ self.factors).T
            )
            weights -= (scaled @ inner).T
        return weights

    def spread(self, weights: np.ndarray) -> float:
        return float(self.diagonal @ weights**2 + ((weights @ self.factors) ** 2).sum())


@dataclass(frozen=True, eq=False)
class DenseMoments:
    mean: np.ndarray
    covariance: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        return np.diag(self.covariance)

    def solve(self, vector: np.ndarray, extra: np.ndarray) -> np.ndarray:
        total = self.variance + extra
        scale = np.divide(1, np.sqrt(total), out=np.zeros_like(total), where=total > 0)
        correlation = self.covariance * scale * scale[:, None]
        # The tiny ridge lets a singular C through: its null directions get huge weights,
        # as they should, since a target that leaves the population's span is fully exposed.
        np.fill_diagonal(correlation, 1 + 1e-10)
        factor = scipy.linalg.cho_factor(correlation)
        return scale * scipy.linalg.cho_solve(factor, (scale * vector).T).T

    def spread(self, weights: np.ndarray) -> float:
        return max(0.0, float(weights @ self.covariance @ weights))


def release_variance(moments: Moments, noise: np.ndarray, rate: float, sampling: str) -> np.ndarray:
    """The diagonal to add to C so that the release has covariance (C + diagonal) / records used.

    Row sampling averages rate·n records; column sampling is counted against all n.
    """
    if sampling == "rows":
        return rate * noise**2
    return noise**2 + (1 / rate - 1) * moments.variance


def attack_weights(moments: Moments, target: np.ndarray, extra: np.ndarray) -> np.ndarray:
    """Weights of the covariance score for `target`."""
    offset = target - moments.mean
    exposed = (moments.variance + extra == 0) & (offset != 0)
    if exposed.any():  # Nothing else moves these columns, so they alone decide.
        return np.divide(1, offset, out=np.zeros_like(offset), where=exposed)
    return moments.solve(offset, extra)
