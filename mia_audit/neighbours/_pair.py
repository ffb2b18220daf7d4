"""Two fixed neighbouring inputs: the worst-case game."""

import copy
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from mia_audit._core._record import Record
from mia_audit.errors import InputError
from mia_audit.neighbours._compare import in_common_types, same
from mia_audit.neighbours._relation import Relation


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Pair(Record):
    """Two inputs that differ in one record, or in one person's records. The adversary knows both.

    Parameters
    ----------
    without, with_target
        Lists, arrays, tensors or DataFrames with one record per row; a tuple or dict of such
        columns, like ``(X, y)``; or single values. The mechanism gets a fresh copy each round.
        Numeric dtypes that differ are widened to a common one, lest they give the side away.
    relation : {"replace", "add-remove", "custom"}, optional
        Inferred from the data. "custom" switches the check off, for other kinds of neighbours.
    user : column name or position, optional
        The column that says whose each record is. All of one person's records may then differ.
    label : str, optional
        Words for the difference, to use in the witness.
    in_range : bool
        False marks a pair that holds a made-up record outside the mechanism's stated bounds or
        types. `neighbours` sets it, so that such pairs can be filtered out.

    Examples
    --------
    >>> Pair([0, 0, 0], [0, 0, 0, 1]).relation
    'add-remove'
    >>> Pair([("ann", 1)], [("ann", 1), ("bob", 2), ("bob", 5)], user=0)
    <Pair (add-remove): a person with 2 rows is added>
    """

    without: Any
    with_target: Any
    _: KW_ONLY
    relation: str
    label: str
    user: Any = None
    in_range: bool = True

    def __init__(
        self,
        without: Any,
        with_target: Any,
        *,
        relation: str | None = None,
        label: str | None = None,
        user: Any = None,
        in_range: bool = True,
    ) -> None:
        found, words, *_ = Relation(relation, user).check(without, with_target)
        try:
            without, with_target = copy.deepcopy(without), copy.deepcopy(with_target)
        except Exception as error:
            raise InputError(
                f"The data cannot be copied for each round ({error}). Pass plain data, and build "
                "anything else from it inside the mechanism."
            ) from error
        if found != "custom":
            without, with_target = in_common_types(without, with_target)
        self.__dict__.update(without=without, with_target=with_target, relation=found)
        self.__dict__["label"] = words if label is None else str(label)
        # Defaults stay on the class, since a checkpoint's fingerprint covers the instance.
        if user is not None:
            self.__dict__["user"] = user
        if not in_range:
            self.__dict__["in_range"] = False

    def __eq__(self, other: object) -> bool:
        names = [field.name for field in fields(self)]
        return isinstance(other, Pair) and all(
            same(getattr(self, name), getattr(other, name)) for name in names
        )

    def __hash__(self) -> int:
        return hash((self.relation, self.label))

    def __repr__(self) -> str:
        return f"<Pair ({self.relation}): {self.label}>"


def as_played(pair: Pair) -> Pair:
    """The pair without what only describes it, which no checkpoint should depend on."""
    played = copy.copy(pair)
    vars(played).pop("in_range", None)
    if pair.user is None:
        vars(played).pop("user", None)
    return played
