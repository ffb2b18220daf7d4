"""Find the columns that say which row is which, rather than what it is like."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._tables.encode._words import column_name, counted, listing

_ID = re.compile(
    r"(?i:(.*[\W_])?(id|[pu]id|[ug]uid|identifier|ssn|mrn)|id[\W_].*"
    r"|(user|person|patient|subject|customer|client|student|employee|record|row|case|sample)"
    r"[\W_]?(id|no\.?|nr|num|number))|.*[a-z](Id|ID)"
)
_NAME = re.compile(r"(.*[\W_])?(name|e-?mail)|(user|sur|first|last|full)name", re.IGNORECASE)
_COUNTER = re.compile(r"index|idx|row|no\.?|nr\.?|#|key|level_0|__index_level_\d+__", re.IGNORECASE)
# Columns whose values differ in every row and are still no labels to print.
_PROSE = re.compile(
    r"(?i)comment|note|text|descr|message|remark|review|address|birth|\b(date|time)"
)
SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?")
# A quick test that every name above passes, for tables with very many columns.
_HINT = re.compile("id|ssn|mrn|no|nr|num|index|row|#|key|level|unnamed")
_FEWEST_ROWS = 10
_MOST_GROUPS = 20


def named_like_id(name: Any) -> bool:
    return isinstance(name, str) and bool(_ID.fullmatch(name.strip()))


def _whole(values: Any) -> bool:
    return values.dtype.kind in "iu" or (values.dtype.kind == "f" and (values % 1 == 0).all())


def _preference(name: Any, column: Any) -> int | None:
    """How good a label the column is, lowest first; None if it is a feature."""
    values = column.dropna()
    categorical = isinstance(values.dtype, pd.CategoricalDtype)
    text = values.dtype.kind == "O" and not isinstance(values.dtype, pd.PeriodDtype)
    if not len(values) or not (text or _whole(values)):
        return None
    distinct = values.nunique()
    unique = distinct == len(column)
    if named_like_id(name):  # Few values that repeat are groups, as in region_id.
        return 0 if distinct > min(_MOST_GROUPS, len(values) / 2) else None
    if not isinstance(name, str):
        if not text:
            start = values.iloc[0]
            counts = start in (0, 1) and (values == start + np.arange(len(values))).all()
            return 1 if unique and counts and len(values) >= _FEWEST_ROWS else None
    elif SAVED_INDEX.fullmatch(name) or _COUNTER.fullmatch(name):
        return 1 if unique or (name.startswith("Unnamed") and distinct > _MOST_GROUPS) else None
    elif text and _NAME.fullmatch(name) and distinct > len(values) / 2:
        return 2
    if not text or categorical or _PROSE.search(str(name)):
        return None
    if len(values) < max(_FEWEST_ROWS, len(column) / 2) or distinct < 0.9 * len(values):
        return None
    short = all(len(cell) <= 64 and cell.count(" ") < 4 for cell in map(str, values[:1000]))
    return 3 if short else None


def id_columns(frame: Any) -> list[Any]:
    """The columns that identify rows, the best label first."""
    found = []
    for j, (name, dtype) in enumerate(zip(frame.columns.tolist(), frame.dtypes, strict=True)):
        if isinstance(name, str):
            likely = bool(_HINT.search(name.lower()))
        else:
            likely = j == 0 and frame.shape[1] > 1 and dtype.kind in "iu"
        if likely or dtype.kind == "O":
            column = frame.iloc[:, j]
            if (preference := _preference(name, column)) is not None:
                found.append((preference, -column.nunique(), str(name).casefold(), j))
    return [frame.columns[j] for *_, j in sorted(found)]


def row_labels(frame: Any, ids: Sequence[Any], chosen: bool) -> tuple[Any, list[str]]:
    """The rows' labels, and the decisions. An index of the frame's own beats a guessed column."""
    if not ids:
        return frame.index, []
    own = frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame)))
    if (own and not chosen) or ids[0] not in frame.columns:
        return frame.index, [f"Left out as identifiers, not features: {listing(ids)}."]
    column, name = frame[ids[0]], column_name(ids[0])
    decisions = [f"Rows are labelled by {name}, which is not a feature (--id)."]
    if ids[1:]:
        decisions.append(f"Left out as identifiers, not features: {listing(ids[1:])}.")
    absent = column.isna().to_numpy()
    values = column.dropna()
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
    decisions.append(
        f"{name} is missing in {counted(int(absent.sum()), 'row')}, labelled by position "
        "instead (#0 is the first)."
    )
    return pd.Index(labels, name=ids[0]), decisions
