"""Games: what the mechanism is given for each value of the hidden bit."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._core._arrays import as_frame, is_pandas
from mia_audit._core._claims import RELATIONS
from mia_audit._core._protocols import name_of, with_rng
from mia_audit.errors import InputError
from mia_audit.neighbours._pair import Pair
from mia_audit.neighbours._search import Search
from mia_audit.populations import Population, as_population, record_of

_IMMUTABLE = frozenset({bool, int, float, complex, str, bytes, type(None)})


class RandomDataset:
    """`n` fresh records from `population` each round, with or without `target` among them.

    Under "replace" the target takes the place of a random record; under "add-remove" it is
    inserted as record n + 1. The adversary does not know the other records, so a bound from
    this game is valid but can be far below the worst case that `Pair` plays.
    """

    def __init__(
        self,
        population: Population | ArrayLike,
        target: ArrayLike,
        *,
        n: int,
        relation: str = "replace",
    ) -> None:
        self.population = as_population(population)
        self.target = record_of(self.population, "target", target)
        self.n = _checks.count("n", n)
        self.relation = _checks.one_of("relation", relation, ("replace", "add-remove"))

    def __call__(self, bit: int, rng: np.random.Generator) -> np.ndarray:
        _checks.fits_in_memory(
            16.0 * self.n * len(self.target),
            f"A dataset of {self.n:,} x {len(self.target):,}",
            "Use a smaller n; for a released mean, leakage_curves needs no dataset.",
        )
        size = self.n + (bit and self.relation == "add-remove")
        records = self.population.sample(size, rng)
        if bit:
            records[rng.integers(size)] = self.target
        return records

    @property
    def label(self) -> str:
        verb = "replaces one of" if self.relation == "replace" else "is added to"
        return f"the target {verb} {self.n:,} random records"

    def __repr__(self) -> str:
        return f"<RandomDataset ({self.relation}): {self.label}>"


Game = Pair | RandomDataset | Callable[..., Any]


def check_game(game: Any) -> None:
    if isinstance(game, Search):
        raise InputError(
            "A search is a whole game for `audit`, and cannot be played alone or in a list. Its "
            "method pairs(count) gives a list of pairs that can."
        )
    if not (isinstance(game, Pair) or callable(game)):
        raise InputError(
            "game must be a Pair, a RandomDataset or a crafter f(bit, rng), got "
            f"{type(game).__name__}. For two datasets pass mia_audit.Pair(without, with_target)."
        )
    if stated_relation(game) is not None:
        _checks.one_of("the crafter's relation", stated_relation(game), RELATIONS)


def stated_relation(game: Game | Search) -> str | None:
    return getattr(game, "relation", None)


def label_of(game: Game) -> str:
    return str(getattr(game, "label", f"the inputs that {name_of(game)} crafts"))


def _is_immutable(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return type(value) in _IMMUTABLE or isinstance(value, np.number | np.bool_ | np.str_)


def _copier(data: Any) -> Callable[[], Any]:
    """The cheapest way to make a copy of `data` that shares nothing mutable with it."""
    if _is_immutable(data):
        return lambda: data
    if type(data) is np.ndarray and (data.dtype != object or all(map(_is_immutable, data.flat))):
        return data.copy
    if type(data) in (list, tuple, dict):
        values = list(data.values() if type(data) is dict else data)
        if all(map(_is_immutable, values)):
            return data.copy
        parts = [_copier(value) for value in values]
        if type(data) is dict:
            return lambda: {key: part() for key, part in zip(data, parts, strict=True)}
        return lambda: type(data)([part() for part in parts])
    if is_pandas(data):
        frame = as_frame(data)
        cells = frame.loc[:, (frame.dtypes == np.dtype(object)).to_numpy()].to_numpy().flat
        if any(isinstance(cell, list | dict | set | np.ndarray) for cell in cells):
            import pickle  # A frame's own deep copy shares the objects in its cells.

            frozen = pickle.dumps(data)
            return lambda: pickle.loads(frozen)
        return data.copy
    return lambda: copy.deepcopy(data)


def crafter_of(game: Game, rng: np.random.Generator) -> Callable[[int], Any]:
    """A function from the bit to data that the mechanism is free to change."""
    if isinstance(game, Pair):
        copies = _copier(game.without), _copier(game.with_target)
        return lambda bit: copies[bit]()
    craft = with_rng(game, rng)
    if type(game) is RandomDataset:
        return craft
    # The user's crafter may hand out the same object every round.
    return lambda bit: _copier(craft(bit))()
