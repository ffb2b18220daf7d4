"""The pairs that a search starts with: one family of suspects for each kind of known fault."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from mia_audit.neighbours._recipes import MadeUp, Recipe, Space

PERSON_ROWS = 20
_MOST_PROBED_COLUMNS = 8
# Sizes far enough apart that a search can bisect for the one at which behaviour changes.
_LADDER = (4096, 256, 16, 1024, 64, 4)
_MANY_OTHERS, _MOST_CELLS = 1024, 200_000
_TURNS_BEFORE_EDGES = 4


def _bounds(space: Space) -> Iterator[Recipe]:
    """A sensitivity that is wrong at a bound, inside the range, or between opposite corners."""
    high, low, typical = map(space.record, ("high", "low", "typical"))
    centre = typical.with_cells({j: column.at(0.5) for j, column in space.numbers.items()})
    yield from (space.recipe(record) for record in (high, centre, low))
    for j in list(space.varied)[:_MOST_PROBED_COLUMNS]:
        # All columns at one bound can cancel, in a difference of columns for instance.
        yield space.recipe(low.with_cells({j: high.cells[j]}))
    yield space.recipe(typical)
    for j in list(space.varied)[:_MOST_PROBED_COLUMNS]:
        yield space.recipe(centre.with_cells({j: high.cells[j]}))
        yield space.recipe(high.with_cells({j: low.cells[j]}))
        if space.replaces:
            yield dataclasses.replace(
                space.recipe(high), replaced=(high.with_cells({j: low.cells[j]}),)
            )


def _edges(space: Space) -> Iterator[Recipe]:
    """A value on the edge of two bins, which may be counted in both."""
    high, values = space.record("high"), [c.round_values for c in space.numbers.values()]
    for cells in itertools.zip_longest(*values):
        changes = zip(space.numbers, cells, strict=True)
        yield space.recipe(high.with_cells({j: cell for j, cell in changes if cell is not None}))


def _surroundings(space: Space) -> Iterator[Recipe]:
    """A private size, a range or categories read from the data, and ties."""
    high, low = space.record("high"), space.record("low")
    yield space.recipe(high, among=low)
    yield space.recipe(high, among=low, others=1)
    for j in list(space.varied)[:2] if len(space.varied) > 1 else ():
        yield _alone_in_column(space, j)
    yield space.recipe(low, among=high)
    yield space.recipe(high, others=0)
    yield space.recipe(low, among=high, others=2)
    yield space.recipe(high, among=space.record("typical"))
    for others in (space.size - 1, space.size // 2, 3, 10):
        yield space.recipe(high, others=max(others, 0))
    yield space.recipe(high, among=low, others=space.size // 2)
    yield space.recipe(low, others=0)
    yield from (_alone_in_column(space, j) for j in list(space.varied)[2:_MOST_PROBED_COLUMNS])


def _alone_in_column(space: Space, j: int) -> Recipe:
    """Only the target moves column j off its lower bound, which leaves a model singular.

    The others are many, so that noise leaves the rest of the model well determined.
    """
    high, others = space.record("high"), max(space.size, min(_MANY_OTHERS, most_others(space)))
    return space.recipe(high, among=high.with_cells({j: space.columns[j].low}), others=others)


def _new_keys(space: Space) -> Iterator[Recipe]:
    """Keys or classes that come from the data, or pass a threshold too easily."""
    high = space.record("high")
    new = {j: c.new(0) for j, c in space.categories.items() if c.new(0) is not None}
    yield space.recipe(high.with_cells(new))
    if space.per_person:
        yield space.recipe(*[high.with_cells(new)] * PERSON_ROWS)
        yield space.recipe(*[high] * PERSON_ROWS, among=space.record("low"))
    for j in list(new)[:_MOST_PROBED_COLUMNS]:
        yield space.recipe(high.with_cells({j: new[j]}))
    for j, column in list(space.categories.items())[:_MOST_PROBED_COLUMNS]:
        yield from (space.recipe(high.with_cells({j: value})) for value in column.values[1:4])


def _hostile(space: Space) -> Iterator[Recipe]:
    """A missing clip, or a value that slips through one."""
    high = space.record("high")
    values = {j: column.hostile() for j, column in space.varied.items()}
    kinds = dict.fromkeys(kind for j in (*space.numbers, *space.categories) for kind in values[j])
    for columns in (space.numbers, space.categories):
        for kind in kinds:
            changes = {j: values[j][kind] for j in columns if kind in values[j]}
            yield space.recipe(high.with_cells(changes))
    for kind in ("missing", "above", "below"):  # One bad column may get the whole row dropped.
        for j in list(space.varied)[:_MOST_PROBED_COLUMNS]:
            if kind in values[j]:
                yield space.recipe(high.with_cells({j: values[j][kind]}))


def _misshapen(space: Space) -> Iterator[Recipe]:
    for how in space.misshapings:
        yield space.recipe(dataclasses.replace(space.record("high"), misshapen=how))


def spread(space: Space, record: MadeUp, j: int, rows: int, new: bool) -> tuple[MadeUp, ...]:
    """Rows like `record` that go through the values of one column, or through new ones."""
    if j in space.numbers:
        values = [space.numbers[j].at(share) for share in np.linspace(1, 0, rows)]
    elif new and space.categories[j].new(0) is not None:
        values = [space.categories[j].new(k) for k in range(rows)]
    else:
        values = list(itertools.islice(itertools.cycle(space.categories[j].values), rows))
    return tuple(record.with_cells({j: value}) for value in values)


def _people(space: Space) -> Iterator[Recipe]:
    """A missing or misplaced bound on what one person contributes."""
    if not space.per_person:
        return
    high, low = space.record("high"), space.record("low")
    keys = list(space.categories)[:_MOST_PROBED_COLUMNS]
    copies = [space.copy_of(row) for row in range(min(max(space.size, 1), 5 * PERSON_ROWS))]
    yield space.recipe(*[high] * PERSON_ROWS)
    if space.replaces:  # The number of a person's rows is private too.
        yield dataclasses.replace(space.recipe(high), added=(high,) * PERSON_ROWS)
    for j in keys[:2]:
        yield space.recipe(*spread(space, high, j, 3 * PERSON_ROWS, new=False))
    yield space.recipe(*copies, position=0.0)
    for j in keys:
        yield space.recipe(*spread(space, high, j, PERSON_ROWS, new=True))
    yield space.recipe(*[low] * PERSON_ROWS)
    yield space.recipe(*[high] * 10 * PERSON_ROWS)
    yield dataclasses.replace(space.recipe(*[high] * PERSON_ROWS), scattered=True)
    yield space.recipe(*copies)
    yield space.recipe(*[high] * PERSON_ROWS, position=0.0)
    yield space.recipe(*[high] * PERSON_ROWS, among=low, others=2)
    for j in list(space.varied)[:_MOST_PROBED_COLUMNS]:
        yield space.recipe(*spread(space, high, j, PERSON_ROWS, new=False))
    yield from (space.recipe(*[high] * rows) for rows in (2, 5))


def _positions(space: Space) -> Iterator[Recipe]:
    """Code that drops, pairs, truncates or deduplicates rows."""
    high, low = space.record("high"), space.record("low")
    yield space.recipe(high, position=0.0)
    yield space.recipe(space.copy_of(0))
    yield space.recipe(low, among=high, position=0.0)
    if not space.replaces:  # One more row in front moves every other row to a new partner.
        for run in (run for run in (2, 1) if run < space.size):
            yield dataclasses.replace(space.recipe(high, among=low, position=0.0), run=run)
    yield space.recipe(low, position=0.0)
    yield space.recipe(high, position=0.5)
    for j in space.grid.labels:
        if j in space.categories:
            for record in map(space.copy_of, range(3)):
                yield space.recipe(
                    record.with_cells({j: space.categories[j].opposite(record.cells[j])})
                )


def most_others(space: Space) -> int:
    return max(space.size, min(_LADDER[0], _MOST_CELLS // len(space.columns)))


def _sizes(space: Space) -> Iterator[Recipe]:
    """A threshold on a count, an overflow or an underflow: equal records, more and more."""
    high, low = space.record("high"), space.record("low")
    for others in (*_LADDER[:3], 0, *_LADDER[3:]):
        for record in (high, low):
            yield space.recipe(record, among=record, others=min(others, most_others(space)))


_FAMILIES = (_bounds, _people, _new_keys, _hostile, _surroundings, _misshapen, _positions, _sizes)


def openings(space: Space) -> Iterator[Recipe]:
    """The families in turns, so that any start of the list is varied. Some repeat or are void."""
    families = [family(space) for family in _FAMILIES]
    # Most faults lie within the bounds, so that family has two places in a turn. Few lie on an
    # edge, so that one joins after the others' likeliest suspects.
    edges = itertools.chain([None] * _TURNS_BEFORE_EDGES, _edges(space))
    for turn in itertools.zip_longest(*families, families[0], edges):
        yield from filter(None, turn)
