"""Find the scores and the membership bits in a table."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from mia_audit._tables.encode._columns import kind_of
from mia_audit._tables.encode._labels import id_columns, named_like_id
from mia_audit._tables.encode._words import (
    cell_text,
    column_name,
    counted,
    find_column,
    listing,
    quoted,
)
from mia_audit._tables.read._reader import Table, read_table
from mia_audit._tables.read._source import Reading
from mia_audit.errors import InputError

_IN = r"1(\.0*)?|\+1|t(rue)?|y(es)?|in|members?|train(ing)?"
_OUT = r"0(\.0*)?|-1(\.0*)?|f(alse)?|no?|out|non[-_ ]?members?|test|h[eo]ld[-_ ]?out"
_MARKS = "membership (1/0, 1/-1, true/false, yes/no, in/out or train/test)"
# In order of preference. A column named `label` may be a class, so it must be the only choice.
_MEMBER_NAMES = (
    "(is|was)?(member(s|ship)?|in|included|intrain(ing)?(set)?)",
    "membership(bit|label|status|flag|true|truth)",
)
_SCORE_NAMES = ("scores?", ".*scores?")
_GUESS = re.compile(r"(?i)pred|guess|attack|infer|decision|correct|hat\b")


def _bits(column: Any) -> np.ndarray:
    """1 for a member, 0 for a non-member, and -1 for any other cell."""
    codes, values = column.factorize(use_na_sentinel=False)
    if len(values) > 20 + len(codes) / 10:
        return np.full(len(codes), -1)
    words = [cell_text(value).strip().lower() for value in values]
    if {"0", "1"} <= set(words):  # Then -1 is a third mark.
        words = ["" if word == "-1" else word for word in words]
    return np.array(
        [1 if re.fullmatch(_IN, w) else 0 if re.fullmatch(_OUT, w) else -1 for w in words]
    )[codes]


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


def _is_numeric(column: Any) -> bool:
    kinds = [kind_of(cell_text(cell)) for cell in column.iloc[:100]]
    return kinds.count("number") + kinds.count("boolean") > kinds.count("word") + kinds.count(
        "date"
    )


def _find(frame: Any, score: str | None, member: str | None) -> tuple[list[Any], Any, list[Any]]:
    """The score column, the membership, and other columns of bits that could be the membership.

    Without a membership there are two score columns: the members' and the others'.
    """
    names = list(frame.columns)
    given = [] if score is None else [score] if score in names else score.split(",", 1)
    scores = [find_column(names, name, "--score-column") for name in given]
    if len(scores) == 2 and member is None and scores[0] != scores[1]:
        return scores, None, []
    rivals: list[Any] = []
    if member is not None:
        members = [find_column(names, member, "--member-column")]
    else:  # Mostly bits, so that a stray cell is reported as such.
        members = _named([name for name in names if name not in scores], _MEMBER_NAMES)
        scores = scores or _named([name for name in names if name not in members], _SCORE_NAMES)
        bits = {name: _bits(frame[name]) for name in names if name not in scores}
        rivals = [n for n in bits if (bits[n] >= 0).mean() > 0.9 and (bits[n] == 1).any()]
        members = members or [name for name in rivals if (bits[name] >= 0).all()] or rivals
        sides = [
            _named(names, (f"({side})_?(scores?|loss(es)?)|(scores?|loss)({side})",))
            for side in (_IN, _OUT)
        ]
        if not members and score is None and len(sides[0]) == len(sides[1]) == 1:
            return sides[0] + sides[1], None, []
        if len(members) == 1 and _GUESS.search(str(members[0])):
            raise InputError(
                f"Column {quoted(members[0])} sounds like the attack's guess. Name the true "
                "membership with --member-column."
            )
    found = _only(members, names, _MARKS, "--member-column")
    others = frame.drop(columns=[found])
    scores = scores or _named(list(others.columns), _SCORE_NAMES)
    if not scores:
        numeric = others.loc[:, [_is_numeric(column) for _, column in others.items()]]
        ids = [*filter(named_like_id, numeric), *id_columns(numeric.select_dtypes("number"))]
        scores = [name for name in numeric.columns if name not in ids]
    if _only(scores, names, "the scores", "--score-column") == found:
        raise InputError(f"Column {quoted(found)} cannot be both the score and the membership.")
    return scores, found, [name for name in rivals if name not in (found, *scores)]


def _scores(table: Table, name: Any, may_end_early: bool) -> np.ndarray:
    if table.frame[name].dtype.kind not in "biuf":
        raise InputError(
            f"Column {quoted(name)} does not hold numbers. Name the scores with --score-column."
        )
    values = table.frame[name].to_numpy(np.float64, na_value=np.nan)
    if may_end_early:
        values = values[: len(values) - np.isnan(values[::-1]).argmin()]
    if (bad := np.isnan(values)).any():
        raise InputError(
            f"Column {quoted(name)} has {counted(int(bad.sum()), 'missing or NaN score')}, the "
            f"first in {table.place(int(bad.argmax()))}. Filling them in or dropping them could "
            "bias the bound, so give each a number that does not depend on its membership."
        )
    return values


def read_scores(
    path: Path, reading: Reading, score: str | None, member: str | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The scores, the membership and the decisions. No cell is ever filled in or dropped."""
    found = []

    def score_columns(frame: Any) -> list[Any]:
        found.append(_find(frame, score, member))
        return found[0][0]

    table = read_table(path, reading, only=score_columns)
    names, marks, rivals = found[0]
    values, *outside = (_scores(table, name, marks is None) for name in names)
    if marks is None:
        said = (
            f"The {len(values):,} scores of members are {column_name(names[0])}, and the "
            f"{len(outside[0]):,} of others are {column_name(names[1])} (--score-column IN,OUT). "
            "Every cell must come from a run of its own."
        )
        scores = np.r_[values, outside[0]]
        return scores, np.arange(len(scores)) < len(values), [*table.decisions, said]
    bits = _bits(table.frame[marks])
    if (bad := bits < 0).any():
        cell = cell_text(table.frame[marks].iloc[row := int(bad.argmax())])
        raise InputError(
            f"Column {quoted(marks)} must mark {_MARKS}, but {table.place(row)} "
            f"{f'has {quoted(cell)}' if cell else 'is missing'}. Correct it."
        )
    # Bits that a threshold on the score gives exactly may be the attack's guesses, whatever
    # they are called.
    if rivals and np.count_nonzero(np.diff(bits[np.argsort(values)])) == 1:
        _only([marks, *rivals], [], _MARKS, "--member-column")
    said = (
        f"Scores are {column_name(names[0])} (--score-column), and membership is "
        f"{column_name(marks)} (--member-column)."
    )
    return values, bits == 1, [*table.decisions, said]
