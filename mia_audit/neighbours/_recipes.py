"""Recipes for pairs: the target's records, the records around them, and where they stand."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit.errors import InputError
from mia_audit.neighbours._columns import (
    Categories,
    Column,
    Ids,
    Numbers,
    cells_of,
    check_inside,
    columns_for,
)
from mia_audit.neighbours._compare import is_missing, parts_of, same
from mia_audit.neighbours._grid import Grid, take
from mia_audit.neighbours._pair import Pair
from mia_audit.neighbours._relation import Relation, people


@dataclass(frozen=True)
class MadeUp:
    """A record that is not in the base. Its ids are filled in when a pair is built."""

    cells: tuple[Any, ...]
    source: int | None = None  # The row of the base that it started as a copy of.
    misshapen: str = ""  # A key of `Space.misshapings`.

    def with_cells(self, changes: Mapping[int, Any]) -> MadeUp:
        cells = tuple(changes.get(j, cell) for j, cell in enumerate(self.cells))
        return dataclasses.replace(self, cells=cells)


@dataclass(frozen=True)
class Recipe:
    """Both sides hold the first `kept` rows of the base, then `copies` times `filler`."""

    added: tuple[MadeUp, ...]
    replaced: tuple[MadeUp, ...]  # Empty under "add-remove".
    kept: int
    filler: MadeUp | None = None
    copies: int = 0
    position: float = 1.0  # Of the target among the others: 0 is first and 1 is last.
    scattered: bool = False  # Whether a person's rows are instead spread evenly among them.
    run: int = 0  # If set, the filler takes turns with its opposite, this many rows at a time.

    @property
    def made_up(self) -> list[MadeUp]:
        return [
            *self.added,
            *self.replaced,
            *([self.filler] if self.filler and self.copies else []),
        ]


def _resized(record: Any, cells: list[Any]) -> Any:
    return np.array(cells, record.dtype) if isinstance(record, np.ndarray) else type(record)(cells)


_OF_ANY: dict[str, Callable[[Any], Any]] = {"as None": lambda record: None}
_OF_SEQUENCES: dict[str, Callable[[Any], Any]] = {
    "at twice the length": lambda record: _resized(record, [*record, *record]),
    "without its last entry": lambda record: _resized(record, [*record][:-1]),
    "emptied": lambda record: _resized(record, []),
}
_OF_DICTS: dict[str, Callable[[Any], Any]] = {
    "with an extra field": lambda record: {**record, "extra": 1},
    "without its last field": lambda record: dict(list(record.items())[:-1]),
}
_OF_NUMBERS: dict[str, Callable[[Any], Any]] = {
    "as text": str,
    "as a list of 20 such": lambda record: [record] * 20,
}


class Space:
    """The pairs that can be made from one base under one relation."""

    def __init__(self, base: Any, relation: Relation, bounds: Any, outside: bool) -> None:
        self.relation, self.outside, self.grid = relation, outside, Grid(base)
        self.replaces, self.per_person = relation.name == "replace", relation.user is not None
        self._user, self._rows = None, np.arange(self.grid.rows)
        last = self._rows == self.grid.rows - 1
        if self.per_person:
            ids = people(base, relation.user)
            self._user = self._user_position(base)
            last = np.array([person == ids[-1] for person in ids])
        if self.replaces:  # The size is public, so the target takes the last one's place.
            self._rows = self._rows[~last]
        self.size = len(self._rows)
        self.columns: list[Column] = columns_for(self.grid, bounds, self._user)
        self.numbers = {j: c for j, c in enumerate(self.columns) if isinstance(c, Numbers)}
        self.categories = {j: c for j, c in enumerate(self.columns) if isinstance(c, Categories)}
        self.varied = {j: c for j, c in enumerate(self.columns) if not isinstance(c, Ids)}
        self._ids = {j: c for j, c in enumerate(self.columns) if isinstance(c, Ids)}
        self._cells = [cells_of(column) for column in self.grid.columns]
        if not outside:
            check_inside(self.grid, self.columns)
        self.misshapings = self._misshapings(base)

    def _user_position(self, base: Any) -> int:
        user = self.relation.user
        positions = self.grid.positions(user)
        if not positions and user in (fields := getattr(base[0], "_fields", ())):
            positions = [fields.index(user)]
        if isinstance(user, int) and user < 0 and parts_of(base) is None:
            positions = [len(self.grid.names) + user]
        if len(positions) != 1:
            raise InputError(
                f"user={user!r} must name one of the columns {self.grid.names}. A search can "
                "vary records that are tuples, dicts or rows, but not other objects."
            )
        return positions[0]

    def _misshapings(self, base: Any) -> dict[str, Callable[[Any], Any]]:
        """Only a list can hold a record of another shape, and a person's must keep its id."""
        if not isinstance(base, list) or self.per_person:
            return {}
        if type(base[0]) in (list, tuple, np.ndarray):
            return _OF_SEQUENCES | _OF_ANY
        return (_OF_DICTS if isinstance(base[0], Mapping) else _OF_NUMBERS) | _OF_ANY

    def record(self, which: str) -> MadeUp:
        """The record that is "low", "typical" or "high" in every column."""
        return MadeUp(tuple(getattr(column, which) for column in self.columns))

    def copy_of(self, row: int) -> MadeUp:
        """A copy of one of the other records, counting round and round."""
        return self.copy_of_row(int(self._rows[row % self.size]) if self.size else 0)

    def copy_of_row(self, source: int) -> MadeUp:
        """A row of the base, with its gaps and strays put right."""
        cells = {j: self._cells[j][source] for j in self.varied}
        allowed = {j: cell for j, cell in cells.items() if self.varied[j].allows(cell)}
        return MadeUp(self.record("typical").with_cells(allowed).cells, source)

    def opposite(self, record: MadeUp) -> MadeUp:
        usable = {
            j: c.typical if is_missing(record.cells[j]) else record.cells[j]
            for j, c in self.varied.items()
        }
        return MadeUp(record.cells).with_cells(
            {j: self.varied[j].opposite(v) for j, v in usable.items()}
        )

    def recipe(
        self,
        *added: MadeUp,
        among: MadeUp | None = None,
        others: int | None = None,
        position: float = 1.0,
    ) -> Recipe:
        """`added` against its opposite, with the base or with `others` records like `among`."""
        replaced = tuple(map(self.opposite, added)) if self.replaces else ()
        return self.surrounded(Recipe(added, replaced, self.size, position=position), among, others)

    def surrounded(self, recipe: Recipe, among: MadeUp | None, others: int | None) -> Recipe:
        """Under "replace" the size is kept, and the base makes up the rest."""
        count = self.size if others is None else others
        if among is None:
            kept, copies = self.size if self.replaces else min(count, self.size), 0
        elif self.replaces:
            kept, copies = self.size - min(count, self.size), min(count, self.size)
        else:
            kept, copies = 0, count
        run = recipe.run if copies > recipe.run else 0
        return dataclasses.replace(recipe, kept=kept, filler=among, copies=copies, run=run)

    def fillers(self, recipe: Recipe) -> list[MadeUp]:
        """One turn of the made-up other records, which repeat."""
        if recipe.filler is None or not recipe.copies:
            return []
        if not recipe.run:
            return [recipe.filler]
        return [recipe.filler] * recipe.run + [self.opposite(recipe.filler)] * recipe.run

    def contents(self, recipe: Recipe) -> Any:
        """What two recipes share if they build the same pair."""
        others = recipe.kept + recipe.copies
        cells = [(record.cells, record.misshapen) for record in recipe.made_up]
        place = None if recipe.scattered else round(recipe.position * others)
        return cells, len(recipe.added), recipe.kept, others, place, recipe.run

    def sides_differ(self, recipe: Recipe) -> bool:
        old, new = (
            [[*r.cells, r.misshapen] for r in side] for side in (recipe.replaced, recipe.added)
        )
        return not same(old, new)

    def strays(self, recipe: Recipe) -> list[Any]:
        """The made-up cells that are out of range."""
        records = {id(record): record for record in recipe.made_up}.values()
        cells = ((c, record.cells[j]) for record in records for j, c in self.varied.items())
        return [cell for column, cell in cells if not column.allows(cell)]

    def in_range(self, recipe: Recipe) -> bool:
        return not any(record.misshapen for record in recipe.made_up) and not self.strays(recipe)

    def lone_rows(self, recipe: Recipe) -> int:
        """The most rows that the target has in one category that the other side lacks."""
        others, most = [*recipe.replaced, *self.fillers(recipe)], 0
        for j, column in self.categories.items():
            present = {repr(record.cells[j]) for record in others}
            for text, rows in Counter(repr(record.cells[j]) for record in recipe.added).items():
                if text not in present and column.first_row.get(text, np.inf) >= recipe.kept:
                    most = max(most, rows)
        return most

    def new_keys(self, recipe: Recipe) -> tuple[str, ...]:
        """The texts of the target's that neither the base nor the other side has."""
        others, found = [*recipe.replaced, *self.fillers(recipe)], list[str]()
        for j, column in self.categories.items():
            taken = {repr(record.cells[j]) for record in others}
            cells = (record.cells[j] for record in recipe.added)
            found += [
                cell for cell in cells if column.is_new_text(cell) and repr(cell) not in taken
            ]
        return tuple(dict.fromkeys(found))

    def _with_ids(self, record: MadeUp, number: int, person: int, row: int | None) -> list[Any]:
        """Its cells, with the ids of a row of the base or else with fresh ones."""
        cells = list(record.cells)
        for j, column in self._ids.items():
            if j == self._user:
                cells[j] = column.new(person) if row is None else self._cells[j][row]
            elif row is None or (number and not person):  # Only one of the target's rows was there.
                cells[j] = column.new(number)
            else:
                cells[j] = self._cells[j][row]
        return cells

    def build(self, recipe: Recipe, label: str) -> Pair:
        last = self.grid.rows - 1 if self.replaces else None
        old, new = (
            [self._with_ids(record, number, 0, last) for number, record in enumerate(records)]
            for records in (recipe.replaced, recipe.added)
        )
        made, filler = old + new, np.zeros(0, dtype=int)
        if turn := self.fillers(recipe):
            # Without ids one turn serves for all the copies.
            for k in range(recipe.copies if self._ids else min(recipe.copies, len(turn))):
                row = int(self._rows[recipe.kept + k]) if self.replaces else None
                made.append(self._with_ids(turn[k % len(turn)], len(new) + k, k + 1, row))
            filler = np.resize(np.arange(len(old + new), len(made)), recipe.copies)
        # Both sides are cut from one table, so they have the same types.
        table = self.grid.build(self._rows[: recipe.kept], made, made)
        for k, record in enumerate(recipe.replaced + recipe.added, start=recipe.kept):
            if record.misshapen:
                table[k] = self.misshapings[record.misshapen](table[k])
        others = np.r_[np.arange(recipe.kept), recipe.kept + filler]
        sides = []
        for rows in np.split(recipe.kept + np.arange(len(old + new)), [len(old)]):
            shares = np.linspace(0, 1, len(rows)) if recipe.scattered else recipe.position
            sides.append(
                take(table, np.insert(others, np.rint(shares * len(others)).astype(int), rows))
            )
        return Pair(
            *sides,
            relation=self.relation.name,
            user=self.relation.user,
            label=label,
            in_range=self.in_range(recipe),
        )
