"""Find the scores and the membership bits in a table."""

import re
from typing import Any

import numpy as np

from mia_audit._tables.encode._labels import id_columns
from mia_audit._tables.encode._words import (
    cell_text,
    column_name,
    counted,
    find_column,
    listing,
    quoted,
)
from mia_audit._tables.read._reader import Table
from mia_audit.errors import InputError

_BITS = dict.fromkeys(("1", "true", "yes", "in", "member", "t", "y"), 1) | dict.fromkeys(
    ("0", "false", "no", "out", "non-member", "nonmember", "non_member", "f", "n"), 0
)
# Each in order of preference. A column named `label` may be a class, so it must be the only choice.
_MEMBER_NAMES = ("(is|was)?(member(s|ship)?|in|included|intrain(ing)?(set)?)", "membership.*")
_SCORE_NAMES = ("scores?", ".*scores?")


def _bits(column: Any) -> np.ndarray:
    """1 for a member, 0 for a non-member, and -1 for any other cell."""
    codes, values = column.factorize(use_na_sentinel=False)
    return np.array([_BITS.get(cell_text(value).strip().lower(), -1) for value in values])[codes]


def _named(names: list[Any], patterns: tuple[str, ...]) -> list[Any]:
    bare = {name: re.sub(r"[\W_]", "", str(name)).lower() for name in names}
    matches = ([name for name in names if re.fullmatch(p, bare[name])] for p in patterns)
    return next(filter(None, matches), [])


def _only(found: list[Any], names: list[Any], what: str, flag: str) -> Any:
    if len(found) == 1:
        return found[0]
    problem = f"Several columns may hold {what}: {listing(found)}"
    if not found:
        problem = f"None of the columns ({listing(names)}) holds {what}"
    raise InputError(f"{problem}. The file needs one row per round; name the column with {flag}.")


def scores_and_members(
    table: Table, score: str | None, member: str | None
) -> tuple[np.ndarray, np.ndarray, str]:
    """The two columns, and the decision in words. No cell is ever filled in or dropped."""
    frame, names = table.frame, list(table.frame.columns)
    scores = [] if score is None else [find_column(names, score, "--score-column")]
    members = [] if member is None else [find_column(names, member, "--member-column")]
    members = members or _named([name for name in names if name not in scores], _MEMBER_NAMES)
    scores = scores or _named([name for name in names if name not in members], _SCORE_NAMES)
    if not members:  # Mostly bits, so that a stray cell is reported as such.
        binary = [n for n in names if n not in scores and (_bits(frame[n]) >= 0).mean() > 0.9]
        members = [name for name in binary if (_bits(frame[name]) >= 0).all()] or binary
    marks = "membership (1/0, true/false, yes/no or in/out)"
    member = _only(members, names, marks, "--member-column")
    if not scores:
        others = frame.drop(columns=[member])
        ids = id_columns(others)
        scores = [n for n in others.columns if n not in ids and others[n].dtype.kind in "biuf"]
    score = _only(scores, names, "the scores", "--score-column")
    if score == member:
        raise InputError(f"Column {quoted(score)} cannot be both the score and the membership.")

    bits = _bits(frame[member])
    if (bad := bits < 0).any():
        row = int(bad.argmax())
        cell = cell_text(frame[member].iloc[row])
        raise InputError(
            f"Column {quoted(member)} must mark {marks}, but {table.place(row)} "
            f"{f'has {quoted(cell)}' if cell else 'is missing'}. Correct it."
        )
    if frame[score].dtype.kind not in "biuf":
        raise InputError(
            f"Column {quoted(score)} does not hold numbers. Name the scores with --score-column."
        )
    values = frame[score].to_numpy(np.float64, na_value=np.nan)
    if (bad := np.isnan(values)).any():
        raise InputError(
            f"Column {quoted(score)} has {counted(int(bad.sum()), 'missing or NaN score')}, the "
            f"first in {table.place(int(bad.argmax()))}. Filling them in or dropping them could "
            "bias the bound, so give each a value that does not depend on its membership."
        )
    decision = (
        f"Scores are {column_name(score)} (--score-column), and membership is "
        f"{column_name(member)} (--member-column)."
    )
    return values, bits == 1, decision
