"""The leakage score of a target: its squared Mahalanobis distance over n, and the variants."""

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._moments._known import attack_weights
from mia_audit.populations import Population, as_population, moments_of, record_of


def _added_variance(
    population: Population, noise: ArrayLike, subsample: float, sampling: str
) -> np.ndarray:
    gamma = _checks.per_column("noise", noise, population.d)
    rate = _checks.number("subsample", subsample, above=0, at_most=1)
    if _checks.one_of("sampling", sampling, ("rows", "columns")) == "rows":
        # The mean of ρn rows has covariance C/(ρn) + γ²/n = (C + ργ²)/(ρn).
        return rate * gamma**2
    # Each column's variance grows by 1/ρ; covariances between columns stay as they are.
    return gamma**2 + moments_of(population).variance * (1 - rate) / rate


def linear_leakage_score(
    population: Population | ArrayLike,
    target: ArrayLike,
    weights: ArrayLike,
    *,
    n: int,
    noise: ArrayLike = 0.0,
    subsample: float = 1.0,
    sampling: str = "rows",
) -> float:
    """The m reached by any linear score: (wᵀ(z-μ))² / (n·wᵀCw). See `leakage_score`."""
    law = as_population(population)
    w = record_of(law, "weights", weights)
    signal = float(w @ (record_of(law, "target", target) - law.mean))
    variance = moments_of(law).spread(w) + w**2 @ _added_variance(law, noise, subsample, sampling)
    n = _checks.count("n", n)
    if variance <= 0:
        return np.inf if signal else 0.0
    return float(signal**2 / (n * variance))


def leakage_score(
    population: Population | ArrayLike,
    target: ArrayLike,
    *,
    n: int,
    noise: ArrayLike = 0.0,
    subsample: float = 1.0,
    sampling: str = "rows",
    assumed_target: ArrayLike | None = None,
) -> float:
    """m = (z-μ)ᵀ(C + γ²)⁻¹(z-μ)/n, for the mean of `n` records.

    Parameters
    ----------
    noise : float or array of shape (d,)
        γ, where N(0, γ²/n) is added to each coordinate.
    subsample, sampling
        The share ρ that is averaged, of the "rows" or of each of the "columns". For rows, pass
        `subsample` to `advantage`, `power` and the other curves as well; for columns do not.
    assumed_target : array of shape (d,), optional
        The record z′ that the adversary aims at. Then the result is s²/m′, with
        s = (z′-μ)ᵀC⁻¹(z-μ)/n and m′ the score of z′.

    Examples
    --------
    >>> from mia_audit.populations import Gaussian
    >>> leakage_score(Gaussian([0, 0], 1.0), [3, 4], n=100)
    0.25
    """
    law = as_population(population)
    aim = record_of(law, "target", target)
    if assumed_target is not None:
        aim = record_of(law, "assumed_target", assumed_target)
    weights = attack_weights(moments_of(law), aim, _added_variance(law, noise, subsample, sampling))
    return linear_leakage_score(
        law, target, weights, n=n, noise=noise, subsample=subsample, sampling=sampling
    )
