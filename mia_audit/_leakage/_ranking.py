"""Rank records by how much a released mean would expose them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit import theory
from mia_audit._core import _checks
from mia_audit._core._hints import DataFrame
from mia_audit._core._progress import Progress
from mia_audit._moments._reference import Reference, check_finite, slices
from mia_audit._moments._shrunk import SampleMoments, TallMetric, WideMetric
from mia_audit._tables.encode import encode
from mia_audit.errors import InputError

_TOP_COLUMNS = 3
_MOST_EXPLAINED = 1000


def rank_canaries(
    reference: Any,
    candidates: Any = None,
    *,
    n: int | None = None,
    noise: ArrayLike = 0.0,
    subsample: float = 1.0,
    covariance: str = "auto",
    progress: bool | None = None,
) -> DataFrame:
    """Rank candidates by Mahalanobis distance from a reference sample, most exposed first.

    Parameters
    ----------
    reference : array or DataFrame of shape (N, d)
        A sample of the population. It may be memory-mapped, or have more columns than rows.
        A DataFrame's text, dates, missing cells and id columns are handled as docs/tables.md
        says, and the result's ``attrs["decisions"]`` lists what was done.
    candidates : array or DataFrame, optional
        By default the reference's own rows, each left out of the moments in turn.
    n : int, optional
        The number of records in the released mean; N by default.
    noise : float or array of shape (d,)
        γ, in the columns' own units, where N(0, γ²/n) is added to each coordinate.
    subsample : float
        The share of the rows that is averaged.
    covariance : {"auto", "diagonal"}
        "auto" is the Ledoit-Wolf estimate on standardised columns. "diagonal" is an adversary
        who ignores correlations.

    Returns
    -------
    DataFrame
        One row per candidate, under its own index. `mahalanobis` is the distance, not its
        square. `leakage_score` is the m that the covariance attack reaches, and `advantage`,
        `power` (at 5% false positives) and `auc` follow from it. `perfectly_exposed` flags a
        candidate that differs in a column that is constant without it; its distance is
        infinite. `top_columns` says why, for the 1,000 most exposed.

    Examples
    --------
    >>> table = np.random.default_rng(0).normal(size=(500, 4))
    >>> table[7, 2] = 9
    >>> rank_canaries(table, n=100).index[0].item()
    7
    """
    import pandas as pd

    rate = _checks.number("subsample", subsample, above=0, at_most=1)
    diagonal = _checks.one_of("covariance", covariance, ("auto", "diagonal")) == "diagonal"
    n = None if n is None else _checks.count("n", n)
    encoded = encode(reference, candidates)
    own = encoded.candidates is None
    rows = encoded.reference if encoded.candidates is None else encoded.candidates
    if rows.shape[1] != encoded.reference.shape[1]:
        raise InputError(
            f"candidates have {rows.shape[1]} columns and the reference has "
            f"{encoded.reference.shape[1]}; they must have the same."
        )
    _checks.fits_in_memory(80.0 * len(rows), f"Ranking {len(rows):,} rows", "Rank them in parts.")
    gamma = _checks.per_column("noise", noise, rows.shape[1]) * np.sqrt(rate)

    with Progress("ranking", 1.0, progress) as bar:
        bar.advance(0.0)
        table = Reference(encoded.reference, "reference")
        bar.advance(0.15)
        exposing = _exposing_columns(table, None if own else rows, gamma == 0)
        metric = SampleMoments(table, diagonal=diagonal).metric(gamma, leave_out=own)
        bar.advance(0.3)
        found = metric.exposure(rows, lambda share: bar.advance(0.5 * share))
        exposed = exposing >= 0
        order = np.lexsort((-found.squared_distance, ~exposed))
        top = order[: max(100, min(_MOST_EXPLAINED, 2**25 // table.width))]
        reasons = _reasons(metric, rows[top], exposing[top], encoded.columns)
        bar.advance(0.05)

    squared, variance = found.squared_distance[order], found.variance[order]
    exposed = exposed[order]
    del found
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        m = np.where(squared > 0, squared / variance * squared / (n or table.rows), 0.0)
    m[exposed] = squared[exposed] = np.inf
    texts, codes = np.unique(["", *reasons], return_inverse=True)
    all_codes = np.full(len(rows), codes[0], dtype=np.int16)
    all_codes[: len(top)] = codes[1:]
    ranking = pd.DataFrame(
        {
            **predicted_columns(squared, m, rate),
            "perfectly_exposed": exposed,
            "top_columns": pd.Categorical.from_codes(all_codes, texts),
        },
        index=order if encoded.labels is None else encoded.labels[order],
        copy=False,
    )
    ranking.attrs = {"n": n or table.rows, "subsample": rate, "decisions": list(encoded.decisions)}
    return ranking


def predicted_columns(squared: np.ndarray, m: np.ndarray, rate: float) -> dict[str, np.ndarray]:
    """The columns that every ranking has."""
    curves = theory.advantage, theory.power, theory.auc
    columns = {"mahalanobis": np.sqrt(np.maximum(squared, 0)), "leakage_score": m}
    return columns | {curve.__name__: curve(m, subsample=rate) for curve in curves}


def _exposing_columns(
    table: Reference, candidates: np.ndarray | None, noiseless: np.ndarray
) -> np.ndarray:
    """Per candidate, a column in which it alone departs from a constant, or -1."""
    exposing = np.full(table.rows if candidates is None else len(candidates), -1, dtype=np.int32)
    if candidates is None:
        lone = np.flatnonzero((table.lone_row >= 0) & noiseless)[::-1]
        exposing[table.lone_row[lone]] = lone
        return exposing
    constant = np.flatnonzero(table.constant & noiseless)
    for part in slices(len(candidates), table.width, least=1):
        check_finite("candidates", candidates[part], part.start)
        if len(constant):
            differs = candidates[part][:, constant] != table.mean[constant]
            exposing[part] = np.where(differs.any(axis=1), constant[differs.argmax(axis=1)], -1)
    return exposing


def _reasons(
    metric: TallMetric | WideMetric, rows: np.ndarray, exposing: np.ndarray, names: list[str] | None
) -> list[str]:
    """The columns with the largest terms in each row's squared distance."""
    best, where = np.empty((len(rows), 0)), np.empty((len(rows), 0), dtype=np.int64)
    for columns, terms in metric.contributions(rows):
        places = np.broadcast_to(np.arange(columns.start, columns.stop), terms.shape)
        best, where = np.hstack([best, terms]), np.hstack([where, places])
        keep = np.argsort(-best, axis=1)[:, :_TOP_COLUMNS]
        best, where = np.take_along_axis(best, keep, 1), np.take_along_axis(where, keep, 1)
    reasons = []
    for terms, places, alone in zip(best, where, exposing, strict=True):
        # A term under a tenth of the largest explains nothing.
        chosen = [alone] if alone >= 0 else places[terms > max(terms[0] / 10, 0)]
        named = (f"column {j}" if names is None else names[j] for j in chosen)
        reasons.append(", ".join(dict.fromkeys(named)))  # A text column has several features.
    return reasons
