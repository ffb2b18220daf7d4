"""Find the scores and the membership bits in a table."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from mia_audit._tables.encode._columns import kind_of
from mia_audit._tables.encode._labels import id_columns, named_like_id
from mia_audit._tables.encode._words import cell_text, column_name, counted, find_column, listing
from mia_audit._tables.read._reader import Table, read_table
from mia_audit._tables.read._source import Reading
from mia_audit.errors import InputError

_IN = r"\+?1(\.0*)?|t(rue)?|y(es)?|in|members?|train(ing)?"
_OUT = r"(0|-1)(\.0*)?|f(alse)?|no?|out|non[-_ ]?members?|test|h[eo]ld[-_ ]?out"
_MARKS = "membership (1/0, 1/-1, true/false, yes/no, in/out or train/test)"
# A column named `label` may be a class, so it must be the only choice.
_MEMBER = r"(is|was)?(member(s|ship)?|in|included|intrain(ing)?(set)?)(bit|label|status|flag)?"
_GUESS = re.compile(r"(?i)pred|guess|attack|infer|decision|correct|hat\b")


def _bits(column: Any) -> np.ndarray:
    """1 for a member, 0 for a non-member, and -1 for any other cell."""
    codes, values = column.factorize(use_na_sentinel=False)
    words = [cell_text(value).strip().lower() for value in values[:1000]]
    bits = [1 if re.fullmatch(_IN, w) else 0 if re.fullmatch(_OUT, w) else -1 for w in words]
    if {"-1", "0"} <= set(words):  # Then one of them is a third mark.
        bits[words.index("-1")] = -1
    return np.array([*bits, -1])[np.minimum(codes, len(bits))]


def _named(names: Any, pattern: str) -> list[Any]:
    return [n for n in names if re.fullmatch(pattern, re.sub(r"[\W_]", "", str(n).lower()))]


def _only(found: list[Any], names: Any, what: str, flag: str) -> Any:
    if len(found) == 1:
        return found[0]
    problem = f"Several columns may hold {what}: {listing(found)}"
    problem = problem if found else f"None of the columns ({listing(names)}) holds {what}"
    raise InputError(f"{problem}. The file needs one row per round; name the column with {flag}.")


def _find(frame: Any, score: str | None, member: str | None) -> tuple[list[Any], list[Any]]:
    """The score column, and the membership followed by the columns that could also be it.

    Without any membership there are two score columns: the members' and the others'.
    """
    names = list(frame.columns)
    given = [] if score is None else [score] if score in names else score.split(",", 1)
    scores = list(dict.fromkeys(find_column(names, name, "--score-column") for name in given))
    members = [] if member is None else [find_column(names, member, "--member-column")]
    if len(scores) == 2 and not members:
        return scores, []
    members = members or _named([name for name in names if name not in scores], _MEMBER)
    rest = [name for name in names if name not in members]
    scores = scores or _named(rest, "scores?") or _named(rest, ".*scores?")
    bits = {name: _bits(frame[name]) for name in rest if name not in scores and member is None}
    rivals = [name for name in bits if (bits[name] >= 0).mean() > 0.9 and bits[name].any()]
    members = members or [name for name in rivals if (bits[name] >= 0).all()] or rivals
    ins, outs = (_named(names, f"({x})(scores?|loss)|(scores?|loss)({x})") for x in (_IN, _OUT))
    if not members and score is None and len(ins) == len(outs) == 1:
        return ins + outs, []
    found = _only(members, names, _MARKS, "--member-column")
    if member is None and _GUESS.search(str(found)):
        raise InputError(f"{found!r} sounds like a guess. Name the truth with --member-column.")
    if not scores:
        kinds = {n: [kind_of(cell_text(cell)) for cell in frame[n].iloc[:100]] for n in rest}
        scores = [n for n in rest if n != found and {"number", "boolean"} & set(kinds[n])]
        scores = [n for n in scores if 2 * kinds[n].count("word") < len(kinds[n])]
        ids = id_columns(frame[scores].select_dtypes("number"))
        scores = [name for name in scores if name not in ids and not named_like_id(name)]
    if _only(scores, names, "the scores", "--score-column") == found:
        raise InputError(f"Column {found!r} cannot be both the score and the membership.")
    return scores, [found, *(name for name in rivals if name not in (found, *scores))]


def _scores(table: Table, name: Any, may_end_early: bool) -> np.ndarray:
    if table.frame[name].dtype.kind not in "biuf":
        raise InputError(f"Column {name!r} does not hold numbers. Pass another --score-column.")
    values = table.frame[name].to_numpy(np.float64, na_value=np.nan)
    if (bad := np.isnan(values))[: len(bad) - may_end_early * bad[::-1].argmin()].any():
        raise InputError(
            f"Column {name!r} has {counted(int(bad.sum()), 'missing or NaN score')}, the "
            f"first in {table.place(int(bad.argmax()))}. Filling them in or dropping them could "
            "bias the bound, so give each a number that does not depend on its membership."
        )
    return values[~bad]


def read_scores(path: Path, reading: Reading, score: str | None, member: str | None) -> Any:
    """The scores, the membership and the decisions. No cell is ever filled in or dropped."""
    table = read_table(path, reading, only=lambda frame: _find(frame, score, member)[0])
    names, members = _find(table.frame, score, member)
    sides = [_scores(table, name, may_end_early=not members) for name in names]
    values, said = np.concatenate(sides), f"Scores are {listing(names)} (--score-column), "
    if not members:
        said += f"of {len(sides[0]):,} members and {len(sides[1]):,} others, each a run of its own."
        return values, np.arange(len(values)) < len(sides[0]), [*table.decisions, said]
    if (bad := (bits := _bits(marks := table.frame[members[0]])) < 0).any():
        cell = cell_text(marks.iloc[row := int(bad.argmax())])
        found = f"{table.place(row)} " + (f"has {cell[:40]!r}" if cell else "is missing")
        raise InputError(f"Column {members[0]!r} must mark {_MARKS}, but {found}. Correct it.")
    # Bits that a threshold on the score gives exactly may be the attack's guesses, by any name.
    if np.count_nonzero(np.diff(bits[np.argsort(values)])) == 1:
        _only(members, [], _MARKS, "--member-column")
    said += f"and membership is {column_name(members[0])} (--member-column)."
    return values, bits == 1, [*table.decisions, said]
