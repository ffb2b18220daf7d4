"""The leakage score of every row of a table, for one mean or for a design of several."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._leakage._design import Design
from mia_audit._moments._reference import Reference, check_finite, slices
from mia_audit._moments._residuals import EXACT_FIT, Offsets, Residuals
from mia_audit._moments._shrunk import (
    Advance,
    Exposure,
    Projector,
    SampleMoments,
    TallMetric,
    WideMetric,
)
from mia_audit._tables.encode import Encoded, encode
from mia_audit.errors import InputError


@dataclass(frozen=True, eq=False)
class RowScores:
    """Per row, in the table's order. Perfectly exposed rows have an infinite m."""

    squared_distance: np.ndarray
    m: np.ndarray
    exposing: np.ndarray  # A column in which the row alone departs from a constant, or -1.
    exposed: np.ndarray
    order: np.ndarray  # The ranking's.
    metric: TallMetric | WideMetric
    noise: np.ndarray  # The standard deviation that is added to the covariance's, per column.


class OneMean:
    """The mean of `n` records like the reference's, of which a share `rate` is averaged."""

    design: Design | None = None

    def __init__(self, encoded: Encoded, n: int | None, rate: float, diagonal: bool) -> None:
        self.encoded, self.rate, self.own = encoded, rate, encoded.candidates is None
        self.rows = encoded.reference if encoded.candidates is None else encoded.candidates
        count, width = self.rows.shape
        if width != encoded.reference.shape[1]:
            raise InputError(
                f"candidates have {width} columns and the reference has "
                f"{encoded.reference.shape[1]}; they must have the same."
            )
        _checks.fits_in_memory(80.0 * count, f"Ranking {count:,} rows", "Rank them in parts.")
        self.table = self._reference()
        self.n = n or self.table.rows
        self.moments = SampleMoments(self.table, diagonal=diagonal)

    def _reference(self) -> Reference:
        return Reference(self.encoded.reference, "reference")

    def scores(self, gamma: np.ndarray, advance: Advance = lambda share: None) -> RowScores:
        noise = gamma * np.sqrt(self.rate)
        exposing = self._exposing_columns(noise == 0)
        metric = self.moments.metric(noise, leave_out=self.own)
        found = metric.exposure(self.rows, advance)
        squared, exposed = found.squared_distance, exposing >= 0
        m = _leakage(squared, found.variance, 1 / self.n)
        order = np.lexsort((-squared, ~exposed))
        m[exposed] = squared[exposed] = np.inf
        return RowScores(squared, m, exposing, exposed, order, metric, noise)

    def records(self, rows: np.ndarray) -> np.ndarray:
        """How many records, before sampling, each of these rows hides among."""
        return np.full(len(rows), self.n)

    def projector(self, scores: RowScores, onto: np.ndarray) -> Projector:
        return scores.metric.projector(self.rows, onto)

    def same_group(self, rows: np.ndarray, onto: np.ndarray) -> np.ndarray | None:
        """Which of the reference's rows `onto` share each row's only mean, if it is a group's."""
        return None

    def informative_rows(self) -> np.ndarray:
        """Which of the reference's rows say something about the spread of the records."""
        return np.ones(self.table.rows, dtype=bool)

    def _exposing_columns(self, noiseless: np.ndarray) -> np.ndarray:
        if not self.own:
            return self._departures(noiseless, np.zeros(self.table.width))
        exposing = np.full(self.table.rows, -1, dtype=np.int32)
        lone = np.flatnonzero((self.table.lone_row >= 0) & noiseless)[::-1]
        exposing[self.table.lone_row[lone]] = lone
        return exposing

    def _departures(self, noiseless: np.ndarray, rounding: np.ndarray) -> np.ndarray:
        exposing = np.full(len(self.rows), -1, dtype=np.int32)
        constant = np.flatnonzero(self.table.constant & noiseless)
        for part in slices(len(self.rows), self.table.width, least=1):
            check_finite("candidates", chunk := self.rows[part], part.start)
            if len(constant):
                differs = abs(chunk[:, constant] - self.table.mean[constant]) > rounding[constant]
                exposing[part] = np.where(differs.any(axis=1), constant[differs.argmax(axis=1)], -1)
        return exposing


class SeveralMeans(OneMean):
    """The means of a design. Offsets and their covariance are residuals within it.

    With another `n` than the table's, every mean keeps its share of the records.
    """

    design: Design
    table: Residuals

    def __init__(
        self, encoded: Encoded, design: Design, n: int | None, rate: float, diagonal: bool
    ) -> None:
        self.design, self._model, self._diagonal = design, design.mean_model(), diagonal
        super().__init__(encoded, n, rate, diagonal)
        if self.table.wide and not self.own:
            raise InputError(
                "Candidates can be ranked within groups only when the reference has over twice as "
                "many rows as features. Add them to the reference, and rank its own rows."
            )
        self.cell = design.cell[-len(self.rows) :]
        self.leverage = np.minimum(design.leverage * (self.table.rows / self.n), 1)  # Per cell.
        # A row that its means fit exactly has no residual. It is compared with the overall mean.
        fitted = (self._model.leverage >= EXACT_FIT) & self.own
        self._alone = fitted[self.cell]
        centres = np.where(fitted[:, None], self.table.overall_mean, self.table.cell_means)
        self.rows = Offsets(self.rows, self.cell, centres)  # type: ignore[assignment]

    def _reference(self) -> Reference:
        values = self.encoded.reference
        return Residuals(values, "reference", self.design.cell[: len(values)], self._model)

    def scores(self, gamma: np.ndarray, advance: Advance = lambda share: None) -> RowScores:
        noise = gamma * np.sqrt(self.rate)
        exposing = self._exposing_columns(noise == 0)
        metric = self.moments.metric(noise, leave_out=self.own)
        if self.design.disjoint or not noise.any():
            found = self._exposure(metric, noise, advance)
            m = _leakage(found.squared_distance, found.variance, self.leverage[self.cell])
        else:
            found = self._exposure(metric, noise, lambda share: None)
            m = self._noisy_overlap(noise, advance)
        exposing[self.leverage[self.cell] == 0] = -1
        squared, exposed = found.squared_distance, exposing >= 0
        squared[exposed] = np.inf
        # One noiseless column that varies is enough to read off a record that is published alone.
        bare = (noise == 0) & (~self.table.constant | ~noise.any())
        exposed |= (self.leverage == 1)[self.cell] & bare.any()
        m[exposed] = np.inf
        return RowScores(
            squared, m, exposing, exposed, np.argsort(-m, kind="stable"), metric, noise
        )

    def _exposure(
        self, metric: TallMetric | WideMetric, noise: np.ndarray, advance: Advance
    ) -> Exposure:
        found = metric.exposure(self.rows, advance)
        if len(alone := np.flatnonzero(self._alone)):
            apart = self.moments.metric(noise).exposure(self.rows[alone], lambda share: None)
            found.squared_distance[alone] = apart.squared_distance
            found.variance[alone] = apart.variance
        if self.table.fitted_means > 1 and not self._diagonal:
            found.variance[:] = self._steadied(found)
        return found

    def _steadied(self, found: Exposure) -> np.ndarray:
        """Shrink the variance along each row's weights toward the estimated covariance's own.

        The residuals only sample the groups' law, and the shrinkage says how much of their
        correlation is chance. The move is kept within three standard errors.
        """
        reach = min(3 * np.sqrt(2 / self.table.rows), 0.5) * found.variance
        move = self.moments.shrinkage * (found.squared_distance - found.variance)
        return found.variance + np.clip(move, -reach, reach)

    def _noisy_overlap(self, noise: np.ndarray, advance: Advance) -> np.ndarray:
        """Along each axis of the design, the release is one mean with its own level of noise."""
        signal, variance = np.zeros((2, len(self.rows)))
        levels, leverages = self.design.levels
        for level, leverage in zip(levels, leverages.T, strict=True):
            here = noise / np.sqrt(level)
            metric = self.moments.metric(here, leave_out=self.own)
            found = self._exposure(metric, here, lambda share: advance(share / len(levels)))
            signal += leverage[self.cell] * found.squared_distance
            variance += leverage[self.cell] * found.variance
        rescaled = self.leverage / np.maximum(self.design.leverage, 1e-300)
        return _leakage(signal, variance, rescaled[self.cell])

    def records(self, rows: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(self.leverage[self.cell[rows]], 1e-300)

    def projector(self, scores: RowScores, onto: np.ndarray) -> Projector:
        usual = super().projector(scores, onto)
        gain = self.design.noise_gain() if scores.noise.any() else np.ones(len(self.leverage))
        apart = (
            self.moments.metric(scores.noise).projector(self.rows, onto)
            if self._alone.any()
            else usual
        )

        def project(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, noise = usual(rows)
            if (alone := self._alone[rows]).any():
                values[alone], noise[alone] = apart(rows[alone])
            return values, noise * gain[self.cell[rows]]

        return project

    def same_group(self, rows: np.ndarray, onto: np.ndarray) -> np.ndarray | None:
        return self.cell[rows, None] == self.table.cell[onto] if self.design.disjoint else None

    def informative_rows(self) -> np.ndarray:
        return (self._model.leverage < EXACT_FIT)[self.table.cell]

    def _exposing_columns(self, noiseless: np.ndarray) -> np.ndarray:
        if self.own:
            return self.table.lone_columns(noiseless)
        return self._departures(noiseless, self.table.rounding)


def _leakage(signal: np.ndarray, variance: np.ndarray, leverage: Any) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where((signal > 0) & (leverage > 0), signal / variance * signal * leverage, 0.0)


def release_of(
    reference: Any,
    candidates: Any = None,
    *,
    n: int | None,
    subsample: float,
    covariance: str = "auto",
    by: Any = None,
    releases: Any = None,
) -> OneMean:
    """Check and encode the arguments of `rank_canaries`."""
    rate = _checks.number("subsample", subsample, above=0, at_most=1)
    diagonal = _checks.one_of("covariance", covariance, ("auto", "diagonal")) == "diagonal"
    n = None if n is None else _checks.count("n", n)
    if by is None and releases is None:
        return OneMean(encode(reference, candidates, sparse=True), n, rate, diagonal)
    from mia_audit._leakage._groupings import split_groupings

    if isinstance(reference, Encoded):  # From a command, which set the grouping columns aside.
        shape_only = np.broadcast_to(0.0, reference.reference.shape)
        grouped, encoded = split_groupings(shape_only, None, by, releases), reference
    else:
        grouped = split_groupings(reference, candidates, by, releases)
        encoded = encode(grouped.reference, grouped.candidates, sparse=True)
    encoded = replace(encoded, decisions=(*encoded.decisions, *grouped.decisions))
    design = Design(grouped.groupings, len(encoded.reference))
    return SeveralMeans(encoded, design, n, rate, diagonal)
