"""The least noise that keeps every row's predicted advantage under a limit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from mia_audit import theory
from mia_audit._core import _checks
from mia_audit._core._progress import Progress
from mia_audit._leakage._exposure import OneMean, SeveralMeans, release_of
from mia_audit._leakage._predictions import MOST_FINITE, predict
from mia_audit._moments._reference import Reference

DELTA = 1e-5
_TOLERANCE = 1e-3
_QUICK_ROWS = 32
_LEAST_MULTIPLE = 1e-6
_LEAST_LIMIT = 1e-4
_STEP_SHARE = 0.2  # Of the progress that is left, since the number of steps is not known.


@dataclass(frozen=True, eq=False)
class Calibration:
    """γ is `multiple` times each feature's `spread`."""

    limit: float
    multiple: float
    spread: np.ndarray

    @property
    def noise(self) -> np.ndarray:
        return self.multiple * self.spread


def calibrate_noise(
    reference: Any,
    *,
    advantage: float,
    n: int | None = None,
    by: Any = None,
    releases: Any = None,
    subsample: float = 1.0,
    progress: bool | None = None,
) -> Any:
    """The least noise at which no row of `reference` has a predicted advantage above `advantage`.

    This protects these rows from an adversary who does not know the other records. It is no
    guarantee of differential privacy.

    Parameters
    ----------
    advantage : float
        The limit, between 0 and 1.
    reference, n, by, releases, subsample
        As in `rank_canaries`.

    Returns
    -------
    array, or Series for a DataFrame
        γ for each feature, in proportion to its standard deviation. Pass it as `noise`, and add
        N(0, γ²/k) to each published mean of k records.

    Examples
    --------
    >>> import mia_audit as mia
    >>> table = np.random.default_rng(0).normal(size=(500, 40))
    >>> noise = calibrate_noise(table, advantage=0.1, n=100)
    >>> round(float(mia.rank_canaries(table, n=100, noise=noise)["advantage"].max()), 2)
    0.1
    """
    limit = check_limit("advantage", advantage)
    release = release_of(reference, n=n, subsample=subsample, by=by, releases=releases)
    with Progress("calibrating", 1.0, progress) as bar:
        noise = calibrate(release, limit, bar).noise
    if release.encoded.columns is None:
        return noise
    import pandas as pd

    return pd.Series(noise, index=release.encoded.columns, name="noise")


def check_limit(name: str, value: Any) -> float:
    return _checks.number(name, value, at_least=_LEAST_LIMIT, below=1)


def calibrate(release: OneMean, limit: float, bar: Progress) -> Calibration:
    """Search for the noise, and advance `bar` by 1."""
    table, left = release.table, 1.0
    if isinstance(release, SeveralMeans):
        table = Reference(release.encoded.reference, "reference")

    def excess(multiple: float, most_finite: int) -> float:
        nonlocal left
        bar.advance(left * _STEP_SHARE)
        left *= 1 - _STEP_SHARE
        scores = release.scores(multiple * table.deviation)
        return float(predict(release, scores, most_finite).advantage.max()) - limit

    # The worst row is nearly always among the first, so a quick search comes close.
    multiple = 0.0
    if excess(0.0, _QUICK_ROWS) > 0:
        multiple = _least(lambda value: excess(value, _QUICK_ROWS), 1.0, 4.0)
    full = excess(multiple, MOST_FINITE)
    if full > 0 or (multiple > _LEAST_MULTIPLE and full < -0.01 * limit):
        multiple = _least(lambda value: excess(value, MOST_FINITE), multiple or 0.1, 1.5)
    bar.advance(left)
    return Calibration(limit, multiple, table.deviation)


def _least(excess: Callable[[float], float], start: float, factor: float) -> float:
    """The least multiple found at which `excess`, a falling function, is at most 0."""
    tried: dict[float, float] = {}

    def at(logarithm: float) -> float:
        if logarithm not in tried:
            tried[logarithm] = excess(float(np.exp(logarithm)))
        return tried[logarithm]

    low = high = float(np.log(start))
    while at(high) > 0:
        low, high = high, high + np.log(factor)
    while at(low) <= 0 and low > np.log(_LEAST_MULTIPLE):
        low, high = low - np.log(factor), low
    if at(low) > 0:
        scipy.optimize.brentq(at, low, high, xtol=_TOLERANCE)
    return float(np.exp(min(point for point, value in tried.items() if value <= 0)))


def earned_epsilon(release: OneMean, noise: np.ndarray) -> float:
    """The epsilon at DELTA of the Gaussian mechanism with this noise.

    One record is replaced by another in the same groups, and records are held to the range that
    each feature has in the table. Sampling is given no credit.
    """
    values = release.encoded.reference
    ranges = values.max(axis=0).astype(np.float64) - values.min(axis=0)
    varying = ranges > 0
    if not noise[varying].all():
        return np.inf
    moved = 1 / release.n
    if release.design is not None:
        moved *= release.design.squared_sensitivity.max() * release.table.rows
    squared_mu = moved * ((ranges[varying] / noise[varying]) ** 2).sum() / release.rate**2
    return theory.epsilon(float(squared_mu), DELTA)
