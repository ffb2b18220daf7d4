"""One setting of the game on a released mean: how it is played, and what theory predicts."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit import theory
from mia_audit._core import _checks
from mia_audit._core._arrays import to_numpy
from mia_audit._core._protocols import Mechanism, Score, name_of, signature_of
from mia_audit._game._crafters import RandomDataset
from mia_audit._game._samplers import NoSampler, exact_sampler
from mia_audit.errors import InputError, MechanismError
from mia_audit.mechanisms._means import (
    GaussianNoise,
    Mean,
    SubsampleColumns,
    SubsampleRows,
    kept_records,
)
from mia_audit.populations import Population, as_population, record_of
from mia_audit.scores._linear import Covariance, Linear
from mia_audit.theory._finite import FiniteLaw, finite_law

FEWEST_ROUNDS = 40
STATED = ("noise", "subsample")  # What a user's mechanism may take as keyword arguments.


@dataclass(frozen=True, eq=False)
class Setting:
    """`noise` is γ as it was given: one number, or one for each column."""

    population: Population
    target: np.ndarray
    n: int
    noise: np.ndarray
    subsample: float
    sampling: str = "rows"
    assumed_target: np.ndarray | None = None

    @classmethod
    def checked(
        cls,
        population: Population | ArrayLike,
        target: ArrayLike,
        n: int,
        noise: ArrayLike,
        subsample: float,
        sampling: str = "rows",
        assumed_target: ArrayLike | None = None,
    ) -> Setting:
        law = as_population(population)
        record, n = record_of(law, "target", target), _checks.count("n", n)
        _checks.per_column("noise", noise, law.d)
        asked = _checks.number("subsample", subsample, above=0, at_most=1)
        if asked * n < 0.5:
            raise InputError(f"subsample={asked:g} of n={n} leaves no record; raise one of them.")
        _checks.one_of("sampling", sampling, ("rows", "columns"))
        aim = None if assumed_target is None else record_of(law, "assumed_target", assumed_target)
        return cls(law, record, n, np.array(noise, dtype=np.float64), asked, sampling, aim)

    def changed(self, **changes: Any) -> Setting:
        return Setting.checked(
            **{name: getattr(self, name) for name in self.__dataclass_fields__} | changes
        )

    def at_noise(self, level: float) -> Setting:
        """The same pattern of noise over the columns, with this root mean square."""
        pattern = self.noise / self.noise_level if self.noise_level else np.ones(())
        return replace(self, noise=level * pattern)

    @property
    def gamma(self) -> np.ndarray:
        return np.broadcast_to(self.noise, self.population.d)

    @property
    def noise_level(self) -> float:
        return root_mean_square(self.noise)

    @property
    def records(self) -> int:
        return kept_records(self.n, self.subsample)

    @property
    def rate(self) -> float:
        """The sampling rate that a whole number of records comes to."""
        return self.records / self.n

    @property
    def mixture(self) -> float:
        """The chance that the target's record is used as a whole."""
        return self.rate if self.sampling == "rows" else 1.0

    @property
    def _release(self) -> dict[str, Any]:
        return {"n": self.n, "noise": self.gamma, "subsample": self.rate, "sampling": self.sampling}

    @cached_property
    def score(self) -> Linear:
        aim = self.target if self.assumed_target is None else self.assumed_target
        score = Covariance(self.population, aim, **self._release)
        # A wrong guess of the target can point backwards.
        if score.weights @ (self.target - self.population.mean) < 0:
            return Linear(-score.weights, -score.offset)
        return score

    @cached_property
    def m(self) -> float:
        weights = self.score.weights
        return theory.linear_leakage_score(self.population, self.target, weights, **self._release)

    @property
    def predicted_advantage(self) -> float:
        return float(theory.advantage(self.m, subsample=self.mixture))

    @cached_property
    def finite_law(self) -> FiniteLaw | None:
        return finite_law(self.population, self.target, self.score.weights, **self._release)

    @property
    def finite_advantage(self) -> float | None:
        return None if self.finite_law is None else self.finite_law.advantage()

    @property
    def game(self) -> RandomDataset:
        return RandomDataset(self.population, self.target, n=self.n)

    def players(
        self, mechanism: Mechanism | None, swept: Collection[str] = ()
    ) -> tuple[Mechanism, Score, bool]:
        """The mechanism, the score, and whether the release may be drawn from its exact law."""
        if mechanism is not None:
            values = {"noise": self.noise if self.noise.ndim else float(self.noise)}
            given = values | {"subsample": self.subsample}
            taken = stated_parameters(mechanism)
            bound = {key: given[key] for key, needed in taken.items() if needed or key in swept}
            score = _CheckedScore(self.score, name_of(mechanism))
            return functools.partial(mechanism, **bound) if bound else mechanism, score, False
        release: Mechanism = Mean()
        if self.rate < 1:
            sampler = SubsampleRows if self.sampling == "rows" else SubsampleColumns
            release = sampler(release, self.rate)
        if self.gamma.any():
            release = GaussianNoise(release, self.gamma)
        try:
            return release, self.score, bool(exact_sampler(release, self.game))
        except NoSampler:
            return release, self.score, False


def stated_parameters(mechanism: Mechanism) -> dict[str, bool]:
    """Which of STATED the mechanism takes, and whether each lacks a default."""
    try:
        parameters = signature_of(mechanism).parameters
    except (TypeError, ValueError):
        return {}
    found = (parameters[key] for key in STATED if key in parameters)
    return {one.name: one.default is one.empty for one in found}


@dataclass(frozen=True, eq=False)
class _CheckedScore:
    """The score of a user's release, which must be one finite number for each column."""

    score: Linear
    name: str

    def __call__(self, output: Any) -> float:
        width = len(self.score.weights)
        try:
            vector = to_numpy(output).astype(np.float64).squeeze()
        except (TypeError, ValueError):
            vector = None
        if output is None or vector is None or vector.ndim > 1 or vector.size != width:
            got = f"shape {np.shape(output)}" if hasattr(output, "shape") else f"{output!r:.60}"
            raise MechanismError(
                f"{self.name} must return {width} number(s), one for each column as a mean does, "
                f"but it returned {got}. For any other output use `audit` with a RandomDataset."
            )
        if not np.isfinite(vector).all():
            raise MechanismError(
                f"{self.name} returned NaN or infinity in column {np.isfinite(vector).argmin()}, "
                "which a linear score cannot weigh. Return finite numbers, or use `audit`."
            )
        return float(self.score(vector))


def root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
