"""Rank records by how much a released mean would expose them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit import theory
from mia_audit._core import _checks
from mia_audit._core._hints import DataFrame
from mia_audit._core._progress import Progress
from mia_audit._leakage._exposure import OneMean, RowScores, SeveralMeans, release_of
from mia_audit._leakage._predictions import LAWS, predict
from mia_audit._moments._shrunk import Advance, TallMetric, WideMetric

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
    by: Any = None,
    releases: Any = None,
    progress: bool | None = None,
) -> DataFrame:
    """Rank candidates by how much the released mean, or means, of a table would expose them.

    Parameters
    ----------
    reference : array or DataFrame of shape (N, d)
        A sample of the population. It may be memory-mapped, or have more columns than rows.
        A DataFrame's text, dates, missing cells and id columns are handled as docs/tables.md
        says, and the result's ``attrs["decisions"]`` lists what was done.
    candidates : array or DataFrame, optional
        By default the reference's own rows, each left out of the moments in turn.
    n : int, optional
        The number of records in the release; N by default. Groups keep their shares of it.
    noise : float or array of shape (d,)
        γ, in the columns' own units, where N(0, γ²/k) is added to a mean of k records.
    subsample : float
        The share of the rows that is averaged.
    covariance : {"auto", "diagonal"}
        "auto" is the Ledoit-Wolf estimate on standardised columns. "diagonal" is an adversary
        who ignores correlations.
    by : optional
        A grouping, as in `DataFrame.groupby`: a column's name, a label for each row, or a list
        of those to cross. The mean of each group is released. Grouping columns are no features.
    releases : list or dict, optional
        Groupings and boolean masks whose means are all released, together with those of `by`.

    Returns
    -------
    DataFrame
        One row per candidate, under its own index, sorted by `mahalanobis`: the distance, not its
        square. `leakage_score` is the m that the covariance attack reaches. `advantage`, `power`
        (at 5% false positives) and `auc` come from the `law` that is named: "normal", "finite"
        where that limit is doubtful, or "doubtful" where it was used nonetheless. The most exposed
        row is the one with the highest advantage. `perfectly_exposed` flags a candidate that
        differs in a column that is constant without it, or that the means single out.
        `top_columns` says why, for the first 1,000. With `by` or `releases`, rows are sorted by
        `leakage_score`, and gain their `leverage` and the releases `through` which they leak.

    Examples
    --------
    >>> table = np.random.default_rng(0).normal(size=(500, 4))
    >>> table[7, 2] = 9
    >>> rank_canaries(table, n=100).index[0].item()
    7
    """
    with Progress("ranking", 1.0, progress) as bar:
        bar.advance(0.0)
        release = release_of(
            reference,
            candidates,
            n=n,
            subsample=subsample,
            covariance=covariance,
            by=by,
            releases=releases,
        )
        bar.advance(0.45)
        return ranking_of(release, noise, lambda share: bar.advance(0.55 * share))


def ranking_of(
    release: OneMean, noise: ArrayLike, advance: Advance = lambda share: None
) -> DataFrame:
    import pandas as pd

    encoded, width = release.encoded, release.table.width
    scores = release.scores(
        _checks.per_column("noise", noise, width), lambda share: advance(0.8 * share)
    )
    order, predicted = scores.order, predict(release, scores)
    top = order[: max(100, min(_MOST_EXPLAINED, 2**25 // width))]
    reasons = _reasons(scores.metric, release.rows[top], scores.exposing[top], encoded.columns)
    advance(0.2)
    texts, codes = np.unique(["", *reasons], return_inverse=True)
    all_codes = np.full(len(order), codes[0], dtype=np.int16)
    all_codes[: len(top)] = codes[1:]
    columns = {
        "mahalanobis": np.sqrt(np.maximum(scores.squared_distance[order], 0)),
        "leakage_score": scores.m[order],
        "advantage": predicted.advantage,
        "power": predicted.power,
        "auc": predicted.auc,
        "perfectly_exposed": scores.exposed[order],
        "top_columns": pd.Categorical.from_codes(all_codes, texts),
        "law": pd.Categorical.from_codes(predicted.law, LAWS),
    }
    attrs = {"n": release.n, "subsample": release.rate, "decisions": list(encoded.decisions)}
    if release.table.wide:
        attrs["wide"] = True
    if isinstance(release, SeveralMeans):
        columns |= _design_columns(release, scores)
        attrs |= {"releases": release.design.names, "means": len(release.design.sizes)}
    index = order if encoded.labels is None else encoded.labels[order]
    ranking = pd.DataFrame(columns, index=index, copy=False)
    ranking.attrs = attrs
    return ranking


def _design_columns(release: SeveralMeans, scores: RowScores) -> dict[str, Any]:
    import pandas as pd

    ratios = (scores.noise / release.table.unit)[~release.table.constant]
    codes, texts = release.design.through(float(np.median(ratios)) ** 2 if len(ratios) else 0.0)
    cell = release.cell[scores.order]
    through = pd.Categorical.from_codes(codes, texts)
    return {"leverage": release.leverage[cell], "through": through[cell]}


def predicted_columns(squared: np.ndarray, m: np.ndarray, rate: float) -> dict[str, np.ndarray]:
    """The columns that every ranking has, from the normal limit."""
    curves = theory.advantage, theory.power, theory.auc
    columns = {"mahalanobis": np.sqrt(np.maximum(squared, 0)), "leakage_score": m}
    return columns | {curve.__name__: curve(m, subsample=rate) for curve in curves}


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
