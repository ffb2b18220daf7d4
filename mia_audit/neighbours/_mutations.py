"""New recipes from those that did well."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mia_audit.neighbours._openings import PERSON_ROWS, most_others, spread
from mia_audit.neighbours._proposer import Trial
from mia_audit.neighbours._recipes import MadeUp, Recipe, Space

_MOST_PERSON_ROWS = 400
Rng = np.random.Generator


def _pick(options: Sequence[Any], rng: Rng) -> Any:
    return options[int(rng.integers(len(options)))]


def _drawn(space: Space, rng: Rng) -> MadeUp:
    """A corner, an interior point, a mixture of the two, or a copy of a real record."""
    kind, record = rng.integers(4), space.record("typical")
    if kind == 3:
        return space.copy_of(int(rng.integers(max(space.size, 1))))
    cells = {j: column.draw(rng) for j, column in space.varied.items()}
    if kind < 2:
        shares = rng.random(len(space.numbers))
        shares = shares.round() if kind else shares
        cells |= {j: c.at(s) for (j, c), s in zip(space.numbers.items(), shares, strict=True)}
    return record.with_cells(cells)


def _set(recipe: Recipe, side: str, changes: dict[int, Any]) -> Recipe:
    records = tuple(record.with_cells(changes) for record in getattr(recipe, side))
    return dataclasses.replace(recipe, **{side: records})  # type: ignore[arg-type]


def _some_columns(space: Space, rng: Rng) -> list[int]:
    """Mostly one, but up to half of a wide record."""
    count = 1 if rng.random() < 0.6 else int(rng.integers(1, len(space.varied) // 2 + 2))
    return rng.permutation(list(space.varied))[:count].tolist()


def _change_cells(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    changes = {j: space.varied[j].draw(rng) for j in _some_columns(space, rng)}
    if space.replaces and (kind := rng.integers(3)):
        if kind == 1:
            return _set(recipe, "replaced", changes)
        recipe = _set(
            recipe, "replaced", {j: space.varied[j].opposite(v) for j, v in changes.items()}
        )
    return _set(recipe, "added", changes)


def _flip(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    """Send some columns to their other end, on both sides."""
    columns = _some_columns(space, rng)
    for side in ("added", "replaced")[: 1 + space.replaces]:
        opposite = space.opposite(getattr(recipe, side)[0])
        recipe = _set(recipe, side, {j: opposite.cells[j] for j in columns})
    return recipe


def _nudge(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    changes, side = {}, _pick(("added", "replaced")[: 1 + space.replaces], rng)
    for j in _some_columns(space, rng):
        cell, column = getattr(recipe, side)[0].cells[j], space.numbers.get(j)
        if column is not None and column.allows(cell):
            low, high = column.bounds
            changes[j] = column.at((cell - low) / (high - low) + rng.normal(scale=0.15))
    return _set(recipe, side, changes)


def _strange_cell(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    for j in _some_columns(space, rng)[:1]:
        values = list(space.varied[j].hostile().values())
        if j in space.categories and (new := space.categories[j].new(0)) is not None:
            values += [new] * 3
        if values:
            return _set(recipe, "added", {j: _pick(values, rng)})
    return recipe


def _change_others(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    like = dataclasses.replace(recipe.added[0], misshapen="")
    fillers = [None, None, space.opposite(like), _drawn(space, rng), space.record("low")]
    fillers += [like] if space.in_range(recipe) else []
    others = _pick([None, None, 1, 2, int(rng.integers(space.size + 1))], rng)
    return space.surrounded(recipe, _pick(fillers, rng), others)


def _change_filler(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    if recipe.filler is None:
        return _change_others(space, recipe, rng)
    changes = {j: space.varied[j].draw(rng) for j in _some_columns(space, rng)}
    return dataclasses.replace(recipe, filler=recipe.filler.with_cells(changes))


def _count(recipe: Recipe) -> int:
    return recipe.kept if recipe.filler is None else recipe.copies


def _resize(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    count = _count(recipe)
    count = _pick([count + 1, max(count - 1, 0), count // 2, 2 * count], rng)
    return space.surrounded(recipe, recipe.filler, min(count, most_others(space)))


def _move(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    position = _pick([0.0, 1.0, round(rng.random(), 2)], rng)
    scattered = len(recipe.added) > 1 and bool(rng.random() < 0.3)
    return dataclasses.replace(recipe, position=position, scattered=scattered)


def _to_corner(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    """Push each number to its nearer bound, since a sensitivity is mostly reached at a corner."""
    for side in ("added", "replaced")[: 1 + space.replaces]:
        cells = getattr(recipe, side)[0].cells
        usable = {j: column for j, column in space.numbers.items() if column.allows(cells[j])}
        recipe = _set(
            recipe, side, {j: c.opposite(c.opposite(cells[j])) for j, c in usable.items()}
        )
    return recipe


def _back_to_base(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    return Recipe(recipe.added, recipe.replaced, space.size)


def _change_person(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    side = _pick(("added", "added", "replaced")[: 2 + space.replaces], rng)
    rows, kind = getattr(recipe, side), rng.integers(5)
    if kind == 0:
        rows = rows[: (len(rows) + 1) // 2]
    elif kind == 1:
        start, count = int(rng.integers(max(space.size, 1))), _pick([3, 8, PERSON_ROWS], rng)
        rows = tuple(space.copy_of(start + k) for k in range(count))
    elif kind == 2 and space.varied:
        j, count = _pick(list(space.varied), rng), max(len(rows), _pick([3, PERSON_ROWS], rng))
        rows = spread(space, rows[0], j, count, new=rng.random() < 0.3)
    else:
        rows = (rows * _pick([2, 5], rng))[:_MOST_PERSON_ROWS]
    return dataclasses.replace(recipe, **{side: rows})


def _start_afresh(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    fresh = space.recipe(_drawn(space, rng))
    return dataclasses.replace(recipe, added=fresh.added, replaced=fresh.replaced)


_WEIGHTS: dict[Callable[[Space, Recipe, Rng], Recipe], float] = {
    _change_cells: 4,
    _flip: 6,
    _nudge: 2,
    _to_corner: 3,
    _back_to_base: 2,
    _strange_cell: 1,
    _change_others: 2,
    _change_filler: 1,
    _resize: 1,
    _move: 1,
    _start_afresh: 4,
}


def mutated(space: Space, recipe: Recipe, rng: Rng) -> Recipe:
    weights = _WEIGHTS | ({_change_person: 6} if space.per_person else {})
    chances = np.array(list(weights.values())) / sum(weights.values())
    return list(weights)[rng.choice(len(weights), p=chances)](space, recipe, rng)


def bisections(space: Space, history: Sequence[Trial]) -> Iterator[Recipe]:
    """Close in on a number of other records at which the outputs change their form.

    If a key or an exception comes with 4,096 records and not with 1,024, then somewhere between
    it comes with one more record. No local mutation would find that place.
    """
    ladders: dict[str, list[Trial]] = {}
    for trial in history:
        recipe = trial.proposal.recipe
        if len(recipe.added) == 1:
            ladder = repr(dataclasses.replace(recipe, kept=0, copies=0))
            ladders.setdefault(ladder, []).append(trial)
    gaps = []
    for trials in ladders.values():
        trials.sort(key=lambda trial: _count(trial.proposal.recipe))
        for below, above in itertools.pairwise(trials):
            recipe, high = below.proposal.recipe, _count(above.proposal.recipe)
            if below.form != above.form and high > _count(recipe) + 1:
                # A target that is like the others is the next step of its own ladder.
                gaps.append((recipe.filler != recipe.added[0], high - _count(recipe), recipe))
    for _, width, recipe in sorted(gaps, key=lambda gap: gap[:2]):
        for step in dict.fromkeys(width * quarter // 4 for quarter in (2, 1, 3)):
            yield space.surrounded(recipe, recipe.filler, _count(recipe) + step)
