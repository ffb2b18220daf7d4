"""Scores that are not linear in the release: exact likelihood ratios and the distance."""

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._moments._known import Moments
from mia_audit.errors import InputError
from mia_audit.populations import (
    Bernoulli,
    Gaussian,
    Population,
    as_population,
    moments_of,
    record_of,
)
from mia_audit.scores._base import MeanScore


def _squared_distance(moments: Moments, offsets: np.ndarray, extra: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", offsets, moments.solve(offsets, extra))


class LikelihoodRatio(MeanScore):
    """The exact log likelihood ratio of a plain mean of `n` Bernoulli or Gaussian records.

    It is -inf for a Bernoulli release that rules the target out. Its best threshold is 0.
    """

    def __init__(self, population: Bernoulli | Gaussian, target: ArrayLike, *, n: int) -> None:
        if not isinstance(population, Bernoulli | Gaussian):
            raise InputError(
                "The exact ratio is known for Bernoulli and Gaussian populations only. "
                "Use scores.Covariance for any other."
            )
        self._population, self._width = population, population.d
        self._target = record_of(population, "target", target)
        self._n = _checks.count("n", n, at_least=2)
        if isinstance(population, Bernoulli) and not np.isin(self._target, (0, 1)).all():
            raise InputError("The target of a Bernoulli population must hold only 0 and 1.")
        varying = moments_of(population).variance > 0
        if (self._target != population.mean)[~varying].any():
            raise InputError(
                "The target differs in a column that never varies, so the ratio is infinite. "
                "scores.Covariance handles that case."
            )
        self._varying = int(varying.sum())

    def _of_rows(self, outputs: np.ndarray) -> np.ndarray:
        law, z, n = self._population, self._target, self._n
        if isinstance(law, Bernoulli):
            if outputs.min() < 0 or outputs.max() > 1:
                raise InputError(
                    "A plain mean of Bernoulli records lies in [0, 1], but this output does not. "
                    "For a noisy mean use scores.Covariance."
                )
            with np.errstate(divide="ignore"):
                # |1 - z - o| is o where z = 1, and 1 - o where z = 0.
                return np.log(np.abs(1 - z - outputs) / np.abs(1 - z - law.p)).sum(axis=1)
        offsets, none = outputs - law.mean, np.zeros(law.d)
        without = n * _squared_distance(moments_of(law), offsets, none)
        with_target = _squared_distance(moments_of(law), offsets - (z - law.mean) / n, none)
        return (without - with_target * n**2 / (n - 1) - self._varying * np.log1p(-1 / n)) / 2


class Mahalanobis(MeanScore):
    """Minus the Mahalanobis distance from the release to the target: nearer means "member".

    The distance is under the population's covariance, plus noise² on its diagonal.
    """

    def __init__(
        self, population: Population | ArrayLike, target: ArrayLike, *, noise: ArrayLike = 0.0
    ) -> None:
        law = as_population(population)
        self._moments, self._width = moments_of(law), law.d
        self._target = record_of(law, "target", target)
        self._extra = _checks.per_column("noise", noise, law.d) ** 2

    def _of_rows(self, outputs: np.ndarray) -> np.ndarray:
        return -np.sqrt(
            np.abs(_squared_distance(self._moments, outputs - self._target, self._extra))
        )
