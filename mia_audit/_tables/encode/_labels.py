"""Find the columns that say which row is which, rather than what it is like."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._tables.encode._words import MISSING, column_name, counted, listing

_ID = re.compile(
    r"(?i:(.*[\W_])?(id|[pu]id|[ug]uid|identifier|ssn|mrn)|id[\W_].*"
    r"|(user|person|patient|subject|customer|client|student|employee|record|row|case|sample)"
    r"[\W_]?(id|no\.?|nr|num|number))|.*[a-z](Id|ID)"
)
_NAME = re.compile(r"(.*[\W_])?name|(user|sur|first|last|full)name", re.IGNORECASE)
_COUNTER = re.compile(r"index|idx|row|no\.?|nr\.?|#|key|level_0|__index_level_\d+__", re.IGNORECASE)
# They identify a person in the world and not a row in the table, so they are never printed.
_PRIVATE = re.compile(
    r"(?i)(?<![a-z])(ssn|mrn|nhs|e-?mail|(tele)?phone|passport|social.?security|(national|tax).?id)"
    r"([\W_]?(id|no\.?|num|number|address))?$"
)
SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?")
# A quick test that every name above passes, for tables with very many columns.
_HINT = re.compile("id|ssn|mrn|no|nr|num|index|row|#|key|level|name|nhs|mail|phone|passp|social")
_FEWEST_ROWS, _MOST_GROUPS = 10, 20


def named_like_id(name: Any) -> bool:
    return isinstance(name, str) and bool(_ID.fullmatch(name.strip()))


def _whole(values: Any) -> bool:
    kind = values.dtype.kind
    return kind in "iu" or (kind == "f" and all(map(float.is_integer, values.to_numpy(float))))


def _preference(name: Any, column: Any) -> int | None:
    """How good a label the column is, lowest first; None if it is a feature."""
    values = column.dropna()
    text = values.dtype.kind == "O" and not isinstance(values.dtype, pd.PeriodDtype)
    if not len(values) or not (text or _whole(values)):
        return None
    distinct = values.nunique()
    unique = distinct == len(column)
    many = distinct > min(_MOST_GROUPS, len(values) / 2)  # Few are groups, as in region_id.
    if _PRIVATE.search(str(name)):
        return 3 if many and (text or named_like_id(name) or values.min() > 10**5) else None
    if named_like_id(name):
        return 0 if many else None
    if not isinstance(name, str):  # Without a header, only a count from 0 or 1 shows itself.
        counts = (
            values.dtype.kind in "iu" and values.iloc[0] in (0, 1) and (np.diff(values) == 1).all()
        )
        return 1 if counts and len(values) >= _FEWEST_ROWS else None
    if SAVED_INDEX.fullmatch(name) or _COUNTER.fullmatch(name):
        return 1 if unique or (name.startswith("Unnamed") and distinct > _MOST_GROUPS) else None
    return 2 if text and _NAME.fullmatch(name) and distinct > len(values) / 2 else None


def free_text(frame: Any) -> list[Any]:
    """The text columns whose cells mostly differ. As categories they would expose every row."""
    found = []
    for name, dtype in zip(frame.columns.tolist(), frame.dtypes, strict=True):
        if dtype.kind == "O" and not isinstance(dtype, pd.CategoricalDtype | pd.PeriodDtype):
            counts = frame[name].value_counts()
            count, filled = (
                len(counts),
                counts[~counts.index.astype(str).str.lower().isin(MISSING)].sum(),
            )
            if count > max(_MOST_GROUPS, filled / 2) or count >= max(_FEWEST_ROWS, 0.9 * filled):
                found.append(name)
    return found


def id_columns(frame: Any) -> list[Any]:
    """The columns that identify rows, the best label first."""
    found, several = [], frame.shape[1] > 1
    for j, name in enumerate(frame.columns.tolist()):
        likely = _HINT.search(name.lower()) if isinstance(name, str) else several and not j
        if likely and (preference := _preference(name, column := frame.iloc[:, j])) is not None:
            found.append((preference, -column.nunique(), str(name).casefold(), j))
    return [frame.columns[j] for *_, j in sorted(found)]


def row_labels(frame: Any, ids: Sequence[Any], chosen: bool) -> tuple[Any, list[str]]:
    """The rows' labels, and the decisions. An index of the frame's own beats a guessed column."""
    if not ids:
        return frame.index, []
    own = frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame)))
    if (not chosen and (own or _PRIVATE.search(str(ids[0])))) or ids[0] not in frame.columns:
        return frame.index, [f"Left out as identifiers, not features: {listing(ids)}."]
    column, name = frame[ids[0]], column_name(ids[0])
    decisions = [f"Rows are labelled by {name}, which is not a feature (--id)."]
    if ids[1:]:
        decisions.append(f"Left out as identifiers, not features: {listing(ids[1:])}.")
    absent, values = column.isna().to_numpy(), column.dropna()
    if values.dtype.kind == "f" and _whole(values) and (values.abs() < 2**63).all():
        values = values.astype(np.int64)
    if repeats := int(values.duplicated().sum()):
        decisions.append(
            f"{name} repeats in {counted(repeats, 'row')}. Each row is treated on its own, so a "
            "person with several rows is more exposed than shown."
        )
    if not absent.any():
        return pd.Index(values, name=ids[0]), decisions
    labels = np.empty(len(column), dtype=object)
    labels[~absent] = values.tolist()
    labels[absent] = [f"#{row}" for row in np.flatnonzero(absent)]
    rows = counted(int(absent.sum()), "row")
    decisions.append(f"{name} is missing in {rows}, labelled by position (#0 is the first).")
    return pd.Index(labels, name=ids[0]), decisions
