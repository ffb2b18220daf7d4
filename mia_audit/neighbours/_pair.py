"""Two fixed neighbouring inputs: the worst-case game."""

import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any

from mia_audit._core import _checks
from mia_audit._core._claims import RELATIONS
from mia_audit._core._record import Record
from mia_audit.errors import InputError
from mia_audit.neighbours._compare import describe_freely, find_difference, in_common_types, same


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Pair(Record):
    """Two inputs that differ in one record. The adversary knows both.

    Parameters
    ----------
    without, with_target
        Lists, arrays, tensors or DataFrames with one record per row; a tuple or dict of such
        columns, like ``(X, y)``; or single values. The mechanism gets a fresh copy each round.
        Numeric dtypes that differ are widened to a common one, lest they give the side away.
    relation : {"replace", "add-remove", "custom"}, optional
        Inferred from the data. "custom" switches the check off, for other kinds of neighbours.
    label : str, optional
        Words for the difference, to use in the witness.

    Examples
    --------
    >>> Pair([0, 0, 0], [0, 0, 0, 1]).relation
    'add-remove'
    """

    without: Any
    with_target: Any
    _: KW_ONLY
    relation: str
    label: str

    def __init__(
        self,
        without: Any,
        with_target: Any,
        *,
        relation: str | None = None,
        label: str | None = None,
    ) -> None:
        if relation is not None:
            _checks.one_of("relation", relation, RELATIONS)
        if relation == "custom":
            found, words = relation, label or describe_freely(without, with_target)
        else:
            found, words = find_difference(without, with_target)
        if relation not in (None, found):
            raise InputError(
                f"These data are {found!r} neighbours ({words}), not {relation!r} ones. "
                "Correct the data or the relation."
            )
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

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pair) and same(vars(self), vars(other))

    def __hash__(self) -> int:
        return hash((self.relation, self.label))

    def __repr__(self) -> str:
        return f"<Pair ({self.relation}): {self.label}>"
