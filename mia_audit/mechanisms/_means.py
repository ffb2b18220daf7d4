"""The empirical mean, and the noise and subsampling that wrap any mechanism."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._core._protocols import Mechanism, check_callable, with_rng
from mia_audit.errors import InputError


def records_of(data: Any) -> np.ndarray:
    records = np.asarray(data, dtype=np.float64)
    if records.ndim not in (1, 2) or not len(records):
        raise InputError(f"A mean needs data of shape (n,) or (n, d), n >= 1; got {records.shape}.")
    return records


def kept_records(n: int, rate: float) -> int:
    """How many of n records a subsample at `rate` holds."""
    return max(1, round(rate * n))


@dataclass(frozen=True)
class Mean:
    """The exact mean of the records."""

    def __call__(self, data: Any) -> Any:
        return records_of(data).mean(axis=0)


@dataclass(frozen=True, eq=False)
class GaussianNoise:
    """Add N(0, noise²/n) to each coordinate of `mechanism`'s output, for n records.

    `noise` is one number or one per column. Nothing is clipped, so there is no privacy claim.

    >>> release = GaussianNoise(SubsampleRows(Mean(), 0.5), 1.0)
    >>> release(np.ones((100, 3)), np.random.default_rng(0)).shape
    (3,)
    """

    mechanism: Mechanism
    noise: ArrayLike

    def __post_init__(self) -> None:
        check_callable("mechanism", self.mechanism)
        noise = _checks.floats("noise", self.noise).copy()
        _checks.per_column("noise", noise, noise.size)
        object.__setattr__(self, "noise", noise)

    def __call__(self, data: Any, rng: np.random.Generator) -> Any:
        output = np.asarray(with_rng(self.mechanism, rng)(data), dtype=np.float64)
        noise = _checks.per_column("noise", self.noise, output.size).reshape(output.shape)
        return output + noise / np.sqrt(len(data)) * rng.standard_normal(output.shape)


@dataclass(frozen=True, eq=False)
class _Subsample:
    mechanism: Mechanism
    rate: float

    def __post_init__(self) -> None:
        check_callable("mechanism", self.mechanism)
        object.__setattr__(self, "rate", _checks.number("rate", self.rate, above=0, at_most=1))


class SubsampleRows(_Subsample):
    """Run `mechanism` on round(rate·n) of the records, drawn without replacement."""

    def __call__(self, data: Any, rng: np.random.Generator) -> Any:
        rows = rng.choice(len(data), kept_records(len(data), self.rate), replace=False)
        if isinstance(data, list | tuple):
            sample = type(data)(data[row] for row in rows)
        else:
            sample = getattr(data, "iloc", data)[rows]
        return with_rng(self.mechanism, rng)(sample)


class SubsampleColumns(_Subsample):
    """Run `mechanism` on round(rate·n) values of each column, drawn for each column on its own."""

    def __call__(self, data: Any, rng: np.random.Generator) -> Any:
        records = records_of(data)
        sample = rng.permuted(records, axis=0)[: kept_records(len(records), self.rate)]
        return with_rng(self.mechanism, rng)(sample)
