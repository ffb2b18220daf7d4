"""A ranking's predictions: the normal limit, or the law at finite n where that is doubtful."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mia_audit import theory
from mia_audit._leakage._exposure import OneMean, RowScores
from mia_audit.theory._finite import MOST_RECORDS, FiniteLaw, sample_law

LAWS = NORMAL, FINITE, DOUBTFUL = "normal", "finite", "doubtful"
MOST_FINITE = 1000
_MOST_FINITE_OF_MANY = 250  # When most doubtful rows must be left anyway, only the worst matter.
_MOST_EXAMINED = 4096
_STAND_INS = 4096
_PROBES = 64
_BATCH = 128
# Skewness or excess kurtosis of the score, and records, at which the limit is off by about 0.01.
_MOST_CUMULANT, _FEWEST_RECORDS = 0.15, 20
_FEWEST_IN_GROUP = 10
# A false alarm costs one row its accuracy; in a long table it would put all above it in doubt.
_STANDARD_ERRORS, _STANDARD_ERRORS_IF_LONG = 3.0, 4.5


@dataclass(frozen=True, eq=False)
class Predictions:
    """In the ranking's order. `law` holds positions in LAWS."""

    advantage: np.ndarray
    power: np.ndarray
    auc: np.ndarray
    law: np.ndarray


def predict(release: OneMean, scores: RowScores, most_finite: int = MOST_FINITE) -> Predictions:
    m = scores.m[scores.order]
    curves = (
        curve(m, subsample=release.rate) for curve in (theory.advantage, theory.power, theory.auc)
    )
    found = Predictions(next(curves), next(curves), next(curves), np.zeros(len(m), dtype=np.int8))
    places = np.flatnonzero((m > 0) & np.isfinite(m))
    if not len(places):
        return found
    examiner = _Examiner(release, scores)
    if len(places) * release.table.width > 2**18 or len(places) > _MOST_EXAMINED:
        places = places[: examiner.depth(scores.order[places])]
    found.law[places] = LAWS.index(DOUBTFUL)
    if too_many := len(places) > _MOST_EXAMINED:
        places, most_finite = places[:_MOST_EXAMINED], min(most_finite, _MOST_FINITE_OF_MANY)
    for place, law in zip(places, examiner.laws(scores.order[places]), strict=True):
        if law is None:
            found.law[place] = LAWS.index(NORMAL)
        elif most_finite > 0 and law.records <= MOST_RECORDS:
            found.advantage[place], found.power[place] = law.advantage(), law.power()
            found.auc[place], found.law[place] = law.auc(), LAWS.index(FINITE)
            # The grid, and so the cost, grows with the root of the number of records.
            most_finite -= max(1, int(np.sqrt(law.records) / 32))
        elif too_many:
            break
    return found


def _stand_ins(release: OneMean, scores: RowScores) -> tuple[np.ndarray, np.ndarray]:
    """Rows that stand for the reference, and how many rows each stands for.

    The most distant rows make the tails of every projection, so they are all kept.
    """
    rows = np.flatnonzero(release.informative_rows())
    if len(rows) <= _STAND_INS:
        return rows, np.ones(len(rows))
    table, half = release.table, _STAND_INS // 2
    distance = scores.squared_distance
    if not release.own:
        distance = scores.metric.exposure(table.values, lambda share: None).squared_distance
    rows = rows[np.argsort(-distance[rows])]
    each = (len(rows) - half) / half
    spaced = rows[half + ((np.arange(half) + 0.5) * each).astype(np.int64)]
    return np.r_[rows[:half], spaced], np.r_[np.ones(half), np.full(half, each)]


class _Shapes:
    """Cumulants of each row of `values`, under `weights` that need not sum to 1."""

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        self.centred = values - self._mean(values)[:, None]
        squares = self.centred * self.centred
        self.variance = self._mean(squares)
        self.third, self.fourth = self._mean(squares * self.centred), self._mean(squares * squares)
        self.fourth -= 3 * self.variance**2

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", values, self.weights)

    @property
    def effective_rows(self) -> np.ndarray:
        return 1 / np.maximum(self._mean(self.weights), 1e-300)

    @property
    def absolute_deviation(self) -> np.ndarray:
        return self._mean(np.abs(self.centred))


def _spread_differs(group: _Shapes, pooled: _Shapes, standard_errors: float) -> np.ndarray:
    """Levene's test. Absolute deviations keep their power under heavy tails, unlike variances."""
    rows, usual = group.effective_rows, pooled.absolute_deviation
    error = np.sqrt(np.maximum(pooled.variance - usual**2, usual**2 / 4) / rows)
    enough = (rows >= _FEWEST_IN_GROUP) & group.weights.any(axis=1)
    return enough & (np.abs(group.absolute_deviation - usual) > standard_errors * error)


class _Examiner:
    """Projects the reference on rows' weights, to see whether their scores are near normal."""

    def __init__(self, release: OneMean, scores: RowScores) -> None:
        self._release, self._m = release, scores.m
        self._onto, self._weights = _stand_ins(release, scores)
        long = len(scores.m) > _MOST_EXAMINED
        self._standard_errors = _STANDARD_ERRORS_IF_LONG if long else _STANDARD_ERRORS
        self._project = release.projector(scores, self._onto)

    def depth(self, ranked: np.ndarray) -> int:
        """How far down a long ranking doubt reaches, judged by rows spread along it."""
        probes = np.unique(np.geomspace(1, len(ranked), _PROBES).round().astype(np.int64) - 1)
        doubtful = np.flatnonzero([law is not None for law in self.laws(ranked[probes])])
        return int(np.r_[probes, len(ranked)][doubtful[-1] + 1]) if len(doubtful) else 0

    def laws(self, rows: np.ndarray) -> Iterator[FiniteLaw | None]:
        """The finite law of each row, or None where the normal limit will do."""
        for start in range(0, len(rows), _BATCH):
            yield from self._batch(rows[start : start + _BATCH])

    def _batch(self, rows: np.ndarray) -> Iterator[FiniteLaw | None]:
        rate = self._release.rate
        values, noise = self._project(rows)
        weights = np.where(np.isnan(values), 0.0, self._weights)
        values[weights == 0] = 0
        shapes = _Shapes(values, weights)
        pooled, unlike = shapes.variance + noise, np.zeros(len(rows), dtype=bool)
        if (same := self._release.same_group(rows, self._onto)) is not None:
            # A group whose spread clearly differs from the pooled one is its own population.
            unlike = _spread_differs(_Shapes(values, weights * same), shapes, self._standard_errors)
            if unlike.any():
                shapes = _Shapes(values, weights * (same | ~unlike[:, None]))
        unit = np.sqrt(np.maximum(pooled, 1e-100))  # The deviation that m is measured in.
        records = np.maximum(np.round(self._release.records(rows) * rate), 1)
        doubtful = (
            unlike
            | (records < _FEWEST_RECORDS)
            | (np.abs(shapes.third) / unit**3 > _MOST_CUMULANT * np.sqrt(records))
            | (np.abs(shapes.fourth) / unit**4 > _MOST_CUMULANT * records)
        )
        for i, row in enumerate(rows):
            if not doubtful[i] or not shapes.weights[i].any():
                yield None
                continue
            counted = shapes.weights[i] > 0
            yield sample_law(
                shapes.centred[i, counted] / (unit[i] * np.sqrt(records[i])),
                shapes.weights[i, counted],
                float(np.sqrt(self._m[row] / rate)),
                records=int(records[i]),
                noise_variance=float(noise[i] / unit[i] ** 2),
                rate=rate,
            )
