"""Draw a released mean from its exact law, without building the dataset.

Samplers are chosen on exact types, so a subclass that behaves differently never inherits one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._protocols import Score
from mia_audit._game._crafters import RandomDataset
from mia_audit._game._rounds import Rounds
from mia_audit._game._scorer import Scorer
from mia_audit.errors import InputError
from mia_audit.mechanisms._means import (
    GaussianNoise,
    Mean,
    SubsampleColumns,
    SubsampleRows,
    kept_records,
)
from mia_audit.neighbours._pair import Pair
from mia_audit.populations import Bernoulli, Empirical, Gaussian, has_independent_columns
from mia_audit.scores._linear import Covariance, Linear, ScalarProduct


class NoSampler(InputError):
    pass


def _sums(population: Any, records: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """`size` independent sums of `records` records."""
    if type(population) is Bernoulli:
        from mia_audit._game._binomial import binomial_columns

        return binomial_columns(records, population.p, size, rng)
    if type(population) is Gaussian:
        sums = population.sample(size, rng)
        sums *= np.sqrt(records)
        return sums + (records - np.sqrt(records)) * population.mean
    table = population.table
    rows, sums = len(table), np.empty((size, population.d))
    step = max(1, 2**21 // max(min(records, rows), 1) // (1 if rows <= records else population.d))
    for start in range(0, size, step):
        part = sums[start : start + step]
        if rows <= records:
            counts = rng.multinomial(records, np.full(rows, 1 / rows), len(part))
            part[:] = counts.astype(np.float64) @ table
        else:
            picks = rng.integers(rows, size=(records, len(part)))
            table[picks].sum(axis=0, dtype=np.float64, out=part)
    return sums


@dataclass(frozen=True, eq=False)
class _Sampler:
    """A batched mechanism whose data is the bit itself."""

    game: RandomDataset
    wrappers: tuple[Any, ...]  # Outermost first.
    is_batched = True

    def __call__(self, bit: int, rng: np.random.Generator, size: int) -> np.ndarray:
        population, target = self.game.population, self.game.target
        records = self.game.n + (bit and self.game.relation == "add-remove")
        used: Any = np.bool_(bit)  # Whether the target is among the records, per round and column.
        variance = np.zeros(population.d)
        for wrapper in self.wrappers:
            if type(wrapper) is GaussianNoise:
                variance += _checks.per_column("noise", wrapper.noise, population.d) ** 2 / records
            else:
                kept = kept_records(records, wrapper.rate)
                width = 1 if type(wrapper) is SubsampleRows else population.d
                if bit:
                    used = used & (rng.random((size, width)) < kept / records)
                records = kept
        sums = _sums(population, records - bit, size, rng)
        if bit:
            sums += target if used.all() else np.where(used, target, population.sample(size, rng))
        sums /= records
        if variance.any():
            sums += np.sqrt(variance) * rng.standard_normal(sums.shape)
        return sums


@dataclass(frozen=True, eq=False)
class _ProjectedSampler:
    """A plain Bernoulli mean times `weights`, as an output of one number."""

    game: RandomDataset
    weights: np.ndarray
    is_batched = True

    def __call__(self, bit: int, rng: np.random.Generator, size: int) -> np.ndarray:
        from mia_audit._game._binomial import weighted_binomials

        records = self.game.n + (bit and self.game.relation == "add-remove")
        sums = weighted_binomials(records - bit, self.game.population.p, self.weights, size, rng)  # type: ignore[attr-defined]
        return ((sums + bit * np.sum(self.weights * self.game.target)) / records)[:, None]


def shortcut_rounds(mechanism: Any, game: Any, score: Score) -> Rounds:
    """The same game as Rounds(mechanism, game, Scorer(score)), in O(d) per round."""
    sampler: Any = exact_sampler(mechanism, game)
    if (
        type(game.population) is Bernoulli
        and not sampler.wrappers
        and isinstance(score, Linear)
        and type(score) in (Linear, Covariance, ScalarProduct)
        and len(score.weights) == game.population.d
    ):
        from mia_audit._game._binomial import has_tables

        if has_tables(game.n, game.population.p):
            sampler, score = _ProjectedSampler(game, score.weights), Linear([1.0], score.offset)
    return Rounds(sampler, Pair(0, 1), Scorer(score))


def exact_sampler(mechanism: Any, game: Any) -> _Sampler:
    wrappers = []
    while type(mechanism) in (GaussianNoise, SubsampleRows, SubsampleColumns):
        wrappers.append(mechanism)
        mechanism = mechanism.mechanism
    if (
        type(mechanism) is not Mean
        or type(game) is not RandomDataset
        or type(game.population) not in (Bernoulli, Gaussian, Empirical)
    ):
        raise NoSampler(
            "shortcut=True needs mechanisms.Mean (with any GaussianNoise and subsampling) on a "
            "RandomDataset of a built-in population, and no subclass of them. Drop shortcut "
            "to play the literal game."
        )
    independent = has_independent_columns(game.population)
    if not independent and any(type(wrapper) is SubsampleColumns for wrapper in wrappers):
        raise NoSampler(
            "Column subsampling has an exact sampler for independent columns only. Drop "
            "shortcut to play the literal game."
        )
    return _Sampler(game, tuple(wrappers))
