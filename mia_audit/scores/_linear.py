"""Scores that are linear in the release."""

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._moments._known import attack_weights, release_variance
from mia_audit.populations import Population, as_population, moments_of, record_of
from mia_audit.scores._base import MeanScore


class Linear(MeanScore):
    """The score ``weights @ output + offset``."""

    def __init__(self, weights: ArrayLike, offset: float = 0.0) -> None:
        self.weights = _checks.floats("weights", np.atleast_1d(weights), ndim=1).copy()
        self.offset = _checks.number("offset", offset)
        self._width = len(self.weights)

    def _of_rows(self, outputs: np.ndarray) -> np.ndarray:
        # Unlike BLAS, einsum rounds the same way for any number of threads.
        return np.einsum("ij,j->i", outputs, self.weights) + self.offset


class ScalarProduct(Linear):
    """(z-μ)ᵀ(o-μ), the baseline that ignores the covariance."""

    def __init__(self, population: Population | ArrayLike, target: ArrayLike) -> None:
        law = as_population(population)
        weights = record_of(law, "target", target) - law.mean
        super().__init__(weights, -float(weights @ law.mean))


class Covariance(Linear):
    """(z-μ)ᵀC⁻¹(o-μ) - m/2, the asymptotic likelihood ratio. Its best threshold is 0.

    `noise`, `subsample` and `sampling` describe the release, as in `theory.leakage_score`.

    >>> from mia_audit.populations import Gaussian
    >>> Covariance(Gaussian([0, 0], 1.0), [3, 4], n=100)([0.03, 0.04])
    0.125
    """

    def __init__(
        self,
        population: Population | ArrayLike,
        target: ArrayLike,
        *,
        n: int,
        noise: ArrayLike = 0.0,
        subsample: float = 1.0,
        sampling: str = "rows",
    ) -> None:
        law = as_population(population)
        record, n = record_of(law, "target", target), _checks.count("n", n)
        rate = _checks.number("subsample", subsample, above=0, at_most=1)
        sampling = _checks.one_of("sampling", sampling, ("rows", "columns"))
        gamma = _checks.per_column("noise", noise, law.d)
        extra = release_variance(moments_of(law), gamma, rate, sampling)
        weights = attack_weights(moments_of(law), record, extra)
        shift = (record - law.mean) / (n * rate if sampling == "rows" else n)
        super().__init__(weights, -float(weights @ (law.mean + shift / 2)))
