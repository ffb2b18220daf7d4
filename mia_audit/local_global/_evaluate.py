"""How many users a private recommender needs."""

import math
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._hints import DataFrame
from mia_audit._run._runner import Folder
from mia_audit.errors import InputError
from mia_audit.local_global._recommender import Recommender
from mia_audit.local_global._result import RecommenderAccuracy
from mia_audit.local_global._study import mean_and_error, stream, study, user_counts

_USERS = (100, 300, 1000, 3000, 10_000, 30_000, 100_000)
# The true table, the counts that the sampled users give, and their private release.
_Draw = tuple[np.ndarray, np.ndarray, np.ndarray]


def _random_law(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    contexts = math.prod(shape[:-1])
    return rng.dirichlet(np.ones(shape[-1]), contexts).ravel() / contexts


def synthetic_visits(users: int, *, visits: int = 1, seed: int | None = None) -> DataFrame:
    """A made-up table for the default `Recommender`, with `visits` rows for each user.

    The 20 contexts are equally likely. Each has its own distribution over the 8 places, drawn
    from Dirichlet(1), and all visits are independent.

    >>> list(synthetic_visits(5, seed=0))
    ['user', 'weekend', 'period', 'bad_weather', 'place']
    """
    import pandas as pd

    owners = np.arange(_checks.count("users", users)).repeat(_checks.count("visits", visits))
    model, rng = Recommender(), stream(_checks.seed_or_fresh(seed))
    law = _random_law(model._shape, rng)
    codes = np.unravel_index(rng.choice(len(law), len(owners), p=law), model._shape)
    columns = zip(model.domain.items(), codes, strict=True)
    return pd.DataFrame({"user": owners} | {k: np.array(v)[code] for (k, v), code in columns})


class _Synthetic:
    def __init__(self, model: Recommender) -> None:
        self._model = model
        self.words = f"synthetic, with {model.max_visits:,} visit(s) per user"

    def draw(self, users: int, rng: np.random.Generator) -> _Draw:
        law = _random_law(self._model._shape, rng)
        counts = rng.multinomial(users * self._model.max_visits, law)
        return law, counts, counts + self._model._histogram._noise(rng, 1)[0]


class _GivenVisits:
    def __init__(self, model: Recommender, visits: Any) -> None:
        self._model, (self._cells, self._owners) = model, model._read(visits)
        if not len(self._cells):
            raise InputError("visits is empty.")
        self.users = int(self._owners.max()) + 1
        self.words = f"a table of {len(self._cells):,} visits by {self.users:,} users"
        self._truth = np.bincount(self._cells, minlength=math.prod(model._shape))

    def draw(self, users: int, rng: np.random.Generator) -> _Draw:
        chosen = np.zeros(self.users, dtype=bool)
        chosen[rng.choice(self.users, users, replace=False)] = True
        cells, owners = self._cells[chosen[self._owners]], self._owners[chosen[self._owners]]
        counts = np.bincount(cells, minlength=len(self._truth))
        return self._truth, counts, self._model._release(cells, owners, rng)[0]


def share_right(truth: np.ndarray, table: np.ndarray, top: int, rng: np.random.Generator) -> float:
    """The share of rows whose `top` largest cells are the truth's, in any order.

    Ties in `table` are broken at random, and either side of a tie in `truth` is right.
    """
    picked = np.lexsort((rng.random(table.shape), table))[:, -top:]
    worth = np.sort(np.take_along_axis(truth, picked, axis=1))
    return float((worth == np.sort(truth)[:, -top:]).all(axis=1).mean())


def evaluate_recommender(
    recommender: Recommender | None = None,
    visits: DataFrame | None = None,
    *,
    users: Any = None,
    top: int = 3,
    repeats: int = 20,
    seed: int | None = None,
    progress: bool | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
) -> RecommenderAccuracy:
    """Measure the share of contexts whose top categories are exactly right, by number of users.

    Parameters
    ----------
    recommender : Recommender, optional
        By default `Recommender()`. It is not changed.
    visits : DataFrame, optional
        Users are drawn from it without replacement, and the whole table is the truth. By default
        each repeat draws a population as `synthetic_visits` does, over the recommender's domain
        and with `max_visits` visits per user.
    users : list of int, optional
        By default from 100 to 100,000, or to all of the table's users.
    top : int
        This many categories must be the true top ones, in any order.
    repeats : int
    seed, progress, n_jobs, checkpoint
        As in `mia_audit.audit`.

    Examples
    --------
    >>> table = evaluate_recommender(users=[1000, 100_000], seed=0).table
    >>> table["private"].round(1).tolist()
    [0.5, 0.9]
    """
    model = Recommender() if recommender is None else recommender
    if not isinstance(model, Recommender):
        raise InputError(
            f"recommender must be a Recommender, got {type(model).__name__}. For a table call "
            "evaluate_recommender(Recommender(domain, target=...), visits)."
        )
    top, width = _checks.count("top", top), model._shape[-1]
    if top >= width:
        raise InputError(f"top must be below the {width} values of {model.target!r}, got {top}.")
    repeats = _checks.count("repeats", repeats, at_least=2)
    population = _Synthetic(model) if visits is None else _GivenVisits(model, visits)
    sizes, notes = user_counts(_USERS if users is None else users), []
    if isinstance(population, _GivenVisits):
        if users is None:
            sizes = np.r_[sizes[sizes < population.users], population.users]
        if sizes[-1] > population.users:
            raise InputError(f"users goes up to {sizes[-1]:,}, but visits is {population.words}.")
        notes.append(
            "The whole table is taken as the truth, which flatters samples near its own size."
        )

    def measure(users: int, rng: np.random.Generator) -> list[float]:
        truth, exact, private = (t.reshape(-1, width) for t in population.draw(users, rng))
        seen = truth.any(axis=1)
        right = [share_right(truth[seen], t[seen], top, rng) for t in (private, exact)]
        return [*right, seen.sum(), (~seen).sum()]

    options = {"seed": seed, "n_jobs": n_jobs, "checkpoint": checkpoint, "progress": progress}
    plan, data = {"top": top}, {"recommender": model, "visits": visits}
    title = "evaluate_recommender"
    found, seed = study(title, measure, sizes, repeats, plan=plan, data=data, **options)
    judged, unseen = map(int, found[-1, -1, 2:])
    if unseen:
        notes.append(f"{unseen:,} context(s) have no visits, and were not judged.")
    means, errors = mean_and_error(found[..., :2])
    return RecommenderAccuracy(
        epsilon=model.claim.epsilon,
        max_visits=model.max_visits,
        top=top,
        users=sizes,
        contexts=judged,
        population=population.words,
        repeats=repeats,
        seed=seed,
        notes=tuple(notes),
        _means=means,
        _errors=errors,
    )
