"""A game that `audit` explores: pairs made from ordinary data, adapted to what the outputs show."""

import copy
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit.errors import InputError
from mia_audit.neighbours._compare import is_missing
from mia_audit.neighbours._mutations import bisections, mutated
from mia_audit.neighbours._openings import openings
from mia_audit.neighbours._pair import Pair
from mia_audit.neighbours._proposer import Proposal, Trial
from mia_audit.neighbours._recipes import Recipe, Space
from mia_audit.neighbours._relation import Relation
from mia_audit.neighbours._wording import describe

_OPENINGS_FIRST = 24  # Proposals before any is mutated.
_OPENING_SHARE = 0.5  # Of each later generation, while they last.
_PARENTS = 6


class Search:
    """The pairs that `search` describes. It keeps no state, so it can serve many audits."""

    def __init__(self, base: Any, relation: Relation, bounds: Any, outside: bool) -> None:
        self._space = Space(base, relation, bounds, outside)
        self.relation, self.user, self.outside = relation.name, relation.user, outside
        if not self.count_openings(1):
            raise InputError(
                "No record can be replaced by another: every column allows one value only. Widen "
                "the bounds, or add another value to base."
            )
        self.arguments = base, relation.name, bounds, relation.user, outside

    def __repr__(self) -> str:
        return f"<Search for {self._space.relation} of {self._space.grid.rows:,} records>"

    def pairs(self, count: int | None = None) -> list[Pair]:
        """The first `count` pairs that a search tries, or all that need no outputs to choose.

        Each kind of fault has its turn, so any start of the list is varied.
        """
        most = None if count is None else _checks.count("count", count)
        return [
            self.build(p) for p in itertools.islice(self._new(openings(self._space), set()), most)
        ]

    def count_openings(self, most: int) -> int:
        """How long the list of `pairs` is, up to `most`, without building it."""
        return len(list(itertools.islice(self._new(openings(self._space), set()), most)))

    @property
    def cells(self) -> int:
        return self._space.grid.rows * len(self._space.columns)

    @property
    def ranges(self) -> dict[int, tuple[float, float]]:
        """The bounds of each numeric column, by position."""
        return {j: column.bounds for j, column in self._space.numbers.items()}

    @property
    def keys(self) -> list[Any]:
        """The names of the numeric columns that are treated as categories."""
        space = self._space
        return [column.name for j, column in space.categories.items() if j in space.grid.numeric]

    def unchanged(self) -> Pair:
        """The base on both sides, to see what the mechanism's noise alone does."""
        space = self._space
        base = space.grid.build(np.arange(space.grid.rows), [], [])
        return Pair(base, base, relation="custom", label="the base itself")

    def build(self, proposal: Proposal) -> Pair:
        return self._space.build(proposal.recipe, describe(self._space, proposal.recipe))

    def propose(
        self, history: Sequence[Trial], count: int, rng: np.random.Generator
    ) -> list[Proposal]:
        space, seen = self._space, {trial.proposal.key for trial in history}
        found = list(itertools.islice(self._new(bisections(space, history), seen), count // 4))
        early = len(history) < _OPENINGS_FIRST
        room = count - len(found) if early else round(_OPENING_SHARE * count)
        found += itertools.islice(self._new(openings(space), seen), room)
        if parents := _parents(history):
            chances = 1 / np.arange(1, len(parents) + 1)
            picks = rng.choice(len(parents), 10 * count, p=chances / chances.sum())
            children = (mutated(space, parents[k], rng) for k in picks)
            found += itertools.islice(self._new(children, seen), count - len(found))
        return found

    def _new(self, recipes: Iterable[Recipe], seen: set[str]) -> Iterator[Proposal]:
        space = self._space
        for recipe in recipes:
            key = hashlib.sha256(repr(space.contents(recipe)).encode()).hexdigest()[:12]
            if key in seen or not space.sides_differ(recipe):
                continue
            if self.outside or space.in_range(recipe):
                seen.add(key)
                yield self._proposal(key, recipe)

    def _proposal(self, key: str, recipe: Recipe) -> Proposal:
        space, strays = self._space, self._space.strays(recipe)
        rows, lone_rows = max(len(recipe.added), len(recipe.replaced)), space.lone_rows(recipe)
        hostile = {
            "another shape": any(record.misshapen for record in recipe.made_up),
            "a missing value": any(map(is_missing, strays)),
            "beyond the bounds": any(isinstance(c, float) and not is_missing(c) for c in strays),
        }
        unusual = {"many rows": rows > 1, "a lone key": lone_rows > 0}
        traits = [trait for trait, applies in (hostile | unusual).items() if applies]
        moved = recipe.kept != space.size
        complexity = (
            len(traits)
            + (not space.in_range(recipe))
            + moved
            + (recipe.copies > space.size)
            + (recipe.position != 1 or recipe.scattered) / 2
            + np.log10(rows) / 2
        )
        traits += ["other surroundings"] * moved + ["any record"]
        new_keys = space.new_keys(recipe)
        return Proposal(key, recipe, tuple(traits), float(complexity), lone_rows, new_keys)


def _parents(history: Sequence[Trial]) -> list[Recipe]:
    """The best of each suspicion, so that a gross fault does not hide the rest; then the best."""
    ranked = sorted((t for t in history if t.effect > -np.inf), key=lambda trial: -trial.effect)
    leaders = {trial.proposal.suspicion: trial for trial in reversed(ranked)}.values()
    chosen = [t for k, t in enumerate(ranked) if k < _PARENTS // 2 or any(t is u for u in leaders)]
    return [trial.proposal.recipe for trial in chosen]


def search(
    base: Any, *, relation: str, bounds: Any = None, user: Any = None, outside: bool = True
) -> Search:
    """A game in which `audit` looks for the neighbours of `base` that break a claim.

    Within its rounds the audit varies the target's records, the other records, their number and
    the target's position, and measures the most telling pairs on fresh rounds.

    Parameters
    ----------
    base : list, array, Series, DataFrame, dict of columns or (X, y)
        Ordinary data, one record per row. The mechanism gets data of the same type.
    relation : {"add-remove", "replace"}
    bounds : (low, high) or dict, optional
        The range that the mechanism assumes: two numbers, two vectors, or a dict by column. In a
        dict, a set lists a column's allowed values and None marks numbers as keys; "X" and "y"
        name the parts of (X, y). Text, dates, ids and classes need no bounds.
    user : column name or position, optional
        The column that says whose each row is. Neighbours then differ in one person's rows.
    outside : bool
        Also try records that are out of bounds, missing, or of another shape or type. Pass False
        if the claim covers only valid data.

    Examples
    --------
    >>> import mia_audit as mia
    >>> visits = [("ann", 2.0), ("ann", 1.5), ("bob", 4.0)]
    >>> def total(rows, rng):  # wrong: nothing limits a person's rows
    ...     return sum(spend for _, spend in rows) + rng.laplace(scale=5)
    >>> game = search(visits, relation="add-remove", user=0, bounds=(0, 5), outside=False)
    >>> print(mia.audit(total, game, mia.DP(1.0), rounds=2000, seed=0).witness.difference)
    a person with ... rows, each (5), is added to ...
    """
    checked = Relation(relation, user)
    _checks.one_of("relation", relation, ("replace", "add-remove"))
    return Search(copy.deepcopy(base), checked, copy.deepcopy(bounds), bool(outside))
