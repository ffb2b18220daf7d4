"""What it means for two datasets to be neighbours."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._arrays import is_pandas, to_numpy
from mia_audit._core._claims import RELATIONS
from mia_audit._core._text import shorten
from mia_audit.errors import InputError
from mia_audit.neighbours._compare import (
    Difference,
    columns_of,
    differing_rows,
    find_difference,
    is_missing,
    parts_of,
)


@dataclass(frozen=True)
class Relation:
    """Neighbours differ in one record or, given the column `user`, in one person's records.

    Without a `name`, either "replace" or "add-remove" will do. "custom" checks nothing.
    """

    name: str | None = None
    user: Any = None

    def __post_init__(self) -> None:
        if self.name is not None:
            _checks.one_of("relation", self.name, RELATIONS)
        if self.name == "custom" and self.user is not None:
            raise InputError(
                "user= is checked, and relation='custom' switches the check off. For all rows of "
                "one person, pass relation='add-remove' or 'replace' with user=."
            )

    def __str__(self) -> str:
        unit = "" if self.user is None else f", per person (column {self.user!r})"
        return f"{self.name!r} neighbours{unit}"

    def check(self, without: Any, with_target: Any) -> Difference:
        """Return how the datasets differ, or refuse them."""
        if self.name == "custom":
            try:
                words = find_difference(without, with_target).words
            except (InputError, TypeError, ValueError):
                words = f"two custom inputs of type {type(with_target).__name__}"
            return Difference("custom", words)
        if self.user is None:
            found = find_difference(without, with_target)
        else:
            found = _person_difference(without, with_target, self.user)
        if self.name not in (None, found.relation):
            raise InputError(
                f"These data are {found.relation!r} neighbours ({found.words}), not "
                f"{self.name!r} ones. Correct the data or the relation."
            )
        return found


def people(data: Any, user: Any) -> list[Any]:
    """The id of the person behind each record."""
    parts = parts_of(data)
    table = parts[0] if parts is not None and isinstance(data, tuple) else data
    try:
        if is_pandas(table) or isinstance(table, Mapping):
            ids = to_numpy(table[user]).tolist()
        elif hasattr(table, "ndim"):
            ids = to_numpy(table)[:, user].tolist()
        else:
            ids = [_cell(record, user) for record in table]
        distinct = set(ids)
    except (LookupError, TypeError, AttributeError):
        named = f" Its columns are {shorten(list(table), 200)}." if is_pandas(table) else ""
        raise InputError(
            f"user={user!r} names no single column of ids in the data.{named} Give a column's "
            "name, or its position in an array or a tuple. For an index, call reset_index() first."
        ) from None
    if any(map(is_missing, distinct)):
        raise InputError(
            f"The user column {user!r} has missing cells, so those rows belong to no one. Drop "
            "them, or give each an id."
        )
    return ids


def _cell(record: Any, user: Any) -> Any:
    if isinstance(record, str | bytes):
        raise TypeError
    by_name = isinstance(user, str) and not isinstance(record, Mapping)
    return getattr(record, user) if by_name else record[user]


def _person_difference(without: Any, with_target: Any, user: Any) -> Difference:
    a, b = columns_of(without, with_target)
    ids = people(without, user), people(with_target, user)
    counts = Counter(ids[0]), Counter(ids[1])
    changed = [person for person in counts[0] | counts[1] if counts[0][person] != counts[1][person]]
    gone, new = ([person for person in changed if not side[person]] for side in counts[::-1])
    if not changed:
        rows = differing_rows(a, b, slice(None), slice(None)) if ids[0] else np.empty(0, int)
        if not len(rows):
            raise InputError("The two datasets are identical. Neighbours differ in one person.")
        suspects = [{side[rows[0]]} for side in ids]  # Either may have moved past the other.
    elif len(changed) == 1 or (len(changed) == 2 and len(gone) == len(new) == 1):
        suspects = [set(changed)]
    else:
        suspects = []
    for suspect in suspects:
        own = [np.array([person in suspect for person in side], dtype=bool) for side in ids]
        if own[0].all() or not len(differing_rows(a, b, ~own[0], ~own[1])):
            return _worded(*(tuple(np.flatnonzero(mask).tolist()) for mask in own))
    raise InputError(
        f"The data are not neighbours: the rows of more than one person (column {user!r}) differ. "
        "Keep everyone else's rows the same, and in the same order."
    )


def _worded(old: tuple[int, ...], new: tuple[int, ...]) -> Difference:
    def rows(positions: tuple[int, ...]) -> str:
        return f"{len(positions):,} row{'s' * (len(positions) > 1)}"

    if old and new:
        words = f"one person has {rows(old)} without the target and {rows(new)} with it"
        return Difference("replace", words, old, new)
    words = f"a person with {rows(old or new)} is {'added' if new else 'removed'}"
    return Difference("add-remove", words, old, new)
