"""A recipe in words. Made-up cells are shown; a real person's record is only pointed to."""

from collections import Counter

from mia_audit._core._text import shorten
from mia_audit.neighbours._recipes import MadeUp, Recipe, Space

_MOST_CELLS = 8


def _cells(space: Space, record: MadeUp, columns: list[int]) -> str:
    shown = {j: space.varied[j].show(record.cells[j]) for j in columns}
    names = {j: shorten(space.columns[j].name, 30) for j in columns}
    if len(shown) <= _MOST_CELLS:
        unnamed = len(shown) == len(space.varied) and all(
            n.startswith("column ") for n in names.values()
        )
        return ", ".join(shown[j] if unnamed else f"{names[j]}={shown[j]}" for j in columns)
    for j, column in space.numbers.items():  # A wide record is told by what most of it is.
        if j in shown and repr(record.cells[j]) in (
            ends := {repr(column.low): "the lower bound", repr(column.high): "the upper bound"}
        ):
            shown[j] = ends[repr(record.cells[j])]
    usual, count = Counter(shown.values()).most_common(1)[0]
    odd = [j for j in columns if shown[j] != usual or count == 1]
    listed = [f"{names[j]}={space.varied[j].show(record.cells[j])}" for j in odd[:3]]
    more = [f"{len(odd) - 3:,} other values"] * (len(odd) > 3)
    return ", ".join([*listed, *more, *[f"{count:,} columns at {usual}"] * (count > 1)])


def _record(space: Space, record: MadeUp, columns: list[int] | None = None) -> str:
    columns = list(space.varied) if columns is None else columns
    if record.source is None:
        words = f"({_cells(space, record, columns)})"
    else:
        real = space.copy_of_row(record.source)
        changed = [j for j in columns if repr(record.cells[j]) != repr(real.cells[j])]
        words = f"like {space.grid.row_name(record.source)}"
        words += f" but with ({_cells(space, record, changed)})" if changed else ""
    return f"{words} {record.misshapen}".rstrip()


def _rows(space: Space, records: tuple[MadeUp, ...]) -> str:
    if len(records) == 1:
        return f"1 row {_record(space, records[0])}"
    if len({record.source for record in records}) > 1:
        return f"{len(records):,} rows modelled on other people's"
    counts = {j: len({repr(record.cells[j]) for record in records}) for j in space.varied}
    fixed = [j for j, count in counts.items() if count == 1]
    words = [f"{len(records):,} rows"]
    words += [f"each {_record(space, records[0], fixed)}"] * bool(fixed)
    for j, count in counts.items():
        if count > 1:
            seen = space.categories[j].first_row if j in space.categories else None
            new = seen is not None and repr(records[0].cells[j]) not in seen
            words.append(
                f"over {count} {'new ' * new}values of {shorten(space.columns[j].name, 30)}"
            )
    return ", ".join(words[:5])


def _others(space: Space, recipe: Recipe) -> str:
    parts = []
    if recipe.kept == space.size > 0:
        parts.append("the base")
    elif recipe.kept:
        parts.append(
            f"the first {f'{recipe.kept:,} rows' if recipe.kept > 1 else 'row'} of the base"
        )
    if recipe.filler is not None and recipe.copies:
        noun = "other row" if space.per_person else "other record"
        like = _record(space, recipe.filler)
        if recipe.run:
            like += f" and {_record(space, space.opposite(recipe.filler))} in turns of {recipe.run}"
        parts.append(f"{recipe.copies:,} {noun}{'s' * (recipe.copies > 1)} {like}")
    return " and ".join(parts)


def describe(space: Space, recipe: Recipe) -> str:
    if space.per_person:
        words = f"a person with {_rows(space, recipe.added)}"
        old = recipe.replaced and f"one with {_rows(space, recipe.replaced)}"
    else:
        words = f"a record {_record(space, recipe.added[0])}"
        old = recipe.replaced and f"a record {_record(space, recipe.replaced[0])}"
    words += "," * ("rows, " in words)
    if not old:
        words += f" is added to {_others(space, recipe) or 'an empty dataset'}"
    else:
        words += f" replaces {old}" + f", beside {_others(space, recipe)}" * bool(space.size)
    if recipe.scattered:
        words += ", scattered among the others"
    elif recipe.position < 1 and (others := recipe.kept + recipe.copies):
        words += f", at position {round(recipe.position * others):,}"
    return words + ("" if space.in_range(recipe) else " (out of range)")
