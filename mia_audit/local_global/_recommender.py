"""A Bayesian network whose one table is a private histogram."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._claims import DP
from mia_audit._core._hints import DataFrame, Series
from mia_audit.errors import InputError
from mia_audit.mechanisms import LaplaceHistogram
from mia_audit.mechanisms._counting._categories import Categories
from mia_audit.mechanisms._counting._draws import Rng, check_rng, rounds_of
from mia_audit.mechanisms._counting._randomized_response import LN_3

_PLACES = {
    "weekend": (False, True),
    "period": ("morning", "noon", "afternoon", "evening", "night"),
    "bad_weather": (False, True),
    "place": ("arts", "bar", "cafe", "gym", "park", "restaurant", "shop", "transport"),
}


class Recommender:
    """Recommend a category from its context, having learned from visits under epsilon-DP.

    The network has an edge from each context column to `target`. Its table is a Laplace
    histogram of the visits, and everything else is computed from that. Called on a table of
    visits, the recommender is a mechanism that returns the histogram, for `audit`.

    Parameters
    ----------
    domain : dict, optional
        Each column's possible values, which must not be chosen from the data. By default
        `weekend` (2), `period` (5), `bad_weather` (2) and `place` (8), as in `synthetic_visits`.
    epsilon : float
        For adding or removing one user, with all of their visits.
    target : str
        The column to predict.
    user : str or None
        The column that names each visit's user. Pass None if every row is a different user.
    max_visits : int
        A user with more visits counts with this many, chosen at random. The noise grows with it.

    Attributes
    ----------
    claim : DP
        With a `user` column its relation is "custom", since neighbours differ in a user and not
        in a row. Without one it is "add-remove".

    Examples
    --------
    >>> from mia_audit.local_global import synthetic_visits
    >>> model = Recommender().fit(synthetic_visits(10_000, seed=0), np.random.default_rng(0))
    >>> len(model.recommend({"weekend": True, "period": "evening"}))
    3
    """

    is_batched = True

    def __init__(
        self,
        domain: Mapping[str, Any] | None = None,
        epsilon: float = LN_3,
        *,
        target: str = "place",
        user: str | None = "user",
        max_visits: int = 1,
    ) -> None:
        domain = _PLACES if domain is None else domain
        if not isinstance(domain, Mapping) or len(domain) < 2:
            raise InputError(
                "domain must be a dict that lists the values of the target and of at least one "
                f"context column, got {domain!r:.60}."
            )
        if target not in domain:
            raise InputError(f"target must be one of the columns {list(domain)}, got {target!r}.")
        if user in domain:
            raise InputError(f"The user column {user!r} must not be part of the domain.")
        self.target, self.user = target, user
        self.max_visits = _checks.count("max_visits", max_visits)
        if user is None and self.max_visits > 1:
            raise InputError("max_visits above 1 needs `user`, the column that names the users.")
        names = [*(name for name in domain if name != target), target]
        self._columns = {name: Categories(domain[name], f"domain[{name!r}]") for name in names}
        self.domain = {name: column.labels for name, column in self._columns.items()}
        self._shape = tuple(map(len, self._columns.values()))
        cells = math.prod(self._shape)
        _checks.fits_in_memory(200.0 * cells, f"A table of {cells:,} cells", "Use fewer columns.")
        epsilon = _checks.number("epsilon", epsilon, above=0)
        self.claim = DP(epsilon, relation="add-remove" if user is None else "custom")
        self._histogram = LaplaceHistogram(cells, epsilon / self.max_visits, "add-remove")
        self._table: np.ndarray | None = None

    def _read(self, visits: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each visit's cell of the table, and its user as a number from 0."""
        import pandas as pd

        if not isinstance(visits, pd.DataFrame):
            raise InputError(f"visits must be a DataFrame, got {type(visits).__name__}.")
        for name in [*self._columns, *([] if self.user is None else [self.user])]:
            if list(visits.columns).count(name) != 1:
                fix = " Pass user= its name, or None if every row is a different user."
                raise InputError(
                    f"visits needs one column named {name!r}; it has {list(visits.columns)}."
                    + fix * (name == self.user)
                )
        codes = [column.codes(visits[name]) for name, column in self._columns.items()]
        owners = np.arange(len(visits)) if self.user is None else visits[self.user].factorize()[0]
        if (owners < 0).any():
            raise InputError(
                f"{(owners < 0).sum():,} visit(s) have no {self.user!r}, so they cannot be capped. "
                "Fill the column in, or drop those rows."
            )
        return np.ravel_multi_index(codes, self._shape), owners

    def _release(
        self, cells: np.ndarray, owners: np.ndarray, rng: np.random.Generator, rounds: int = 1
    ) -> np.ndarray:
        tables = self._histogram._noise(rng, rounds)
        visits = np.bincount(owners)
        over = visits[owners] > self.max_visits
        tables += np.bincount(cells[~over], minlength=tables.shape[1])
        if over.any():
            cells, owners = cells[over], owners[over]
            grouped = np.sort(owners)
            first = np.arange(len(owners)) - grouped.searchsorted(grouped) < self.max_visits
            for table in tables:
                kept = np.lexsort((rng.random(len(owners)), owners))[first]
                table += np.bincount(cells[kept], minlength=len(table))
        return tables

    def __call__(self, visits: Any, rng: Rng = None, size: int | None = None) -> np.ndarray:
        check_rng(rng)
        tables = self._release(*self._read(visits), np.random.default_rng(rng), rounds_of(size))
        return tables[0] if size is None else tables

    def fit(self, visits: DataFrame, rng: Rng = None) -> Recommender:
        """Learn from a table with one row per visit. Each call spends epsilon anew."""
        self._table = self(visits, rng).reshape(self._shape)
        return self

    def recommend(self, context: Mapping[str, Any], top: int = 3) -> Series:
        """The `top` likeliest categories and their probabilities, likeliest first.

        `context` gives a value for any of the context columns. The others are summed out.
        """
        import pandas as pd

        if self._table is None:
            raise InputError("The recommender has not seen any visits. Call fit(visits) first.")
        names = list(self._columns)[:-1]
        context = context.to_dict() if isinstance(context, pd.Series) else context
        if not isinstance(context, Mapping) or context.keys() - set(names):
            raise InputError(f"context must be a dict with keys from {names}, got {context!r:.80}.")
        where = tuple(
            self._columns[name].codes([context[name]])[0] if name in context else slice(None)
            for name in names
        )
        counts = self._table[where].reshape(-1, self._shape[-1]).sum(axis=0)
        weights = counts.clip(0) if counts.max() > 0 else np.ones(len(counts))
        best = np.argsort(-counts, kind="stable")[: _checks.count("top", top)]
        labels = pd.Index(list(self.domain[self.target]), name=self.target, tupleize_cols=False)
        return pd.Series(weights[best] / weights.sum(), labels[best], name="probability")

    def __repr__(self) -> str:
        return f"<Recommender of {self.target!r} claiming {self.claim} for each user>"
