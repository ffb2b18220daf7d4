"""Line up a reference and its candidates, and set their row labels aside."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._core._arrays import as_frame, is_pandas
from mia_audit._moments._reference import as_matrix
from mia_audit._tables.encode._columns import ColumnReader
from mia_audit._tables.encode._features import features
from mia_audit._tables.encode._labels import free_text, id_columns, row_labels
from mia_audit._tables.encode._words import listing
from mia_audit.errors import InputError


def _as_frame(role: str, table: Any) -> Any:
    frame = as_frame(table)
    if not frame.size:
        raise InputError(f"{role} is empty: it has {len(frame)} rows of {frame.shape[1]} columns.")
    if isinstance(frame.columns, pd.MultiIndex):
        frame = frame.set_axis([" ".join(map(str, name)).strip() for name in frame.columns], axis=1)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"{role} has several columns named {listing(repeated)}. Rename them.")
    return frame


def _candidate_frame(candidates: Any, names: Any, kept: Any) -> Any:
    """Candidates under the reference's names: by name if they have any, else by position."""
    if isinstance(candidates, pd.Series) and kept.isin(candidates.index).all():
        return candidates.to_frame().T.infer_objects()  # One row, as frame.loc[label] gives it.
    if is_pandas(candidates):
        return _as_frame("candidates", candidates)
    rows = candidates if isinstance(candidates, np.ndarray) else np.array(candidates, dtype=object)
    rows = np.atleast_2d(rows)
    for columns in (names, kept):
        if rows.ndim == 2 and rows.shape[1] == len(columns):
            return _as_frame("candidates", pd.DataFrame(rows, columns=columns, copy=False))
    raise InputError(
        f"candidates have shape {rows.shape} and the reference has {len(kept)} columns; they "
        "must have the same. A DataFrame of candidates is matched by column name."
    )


def _typed(frame: Any, role: str, decisions: list[str], text: Sequence[Any] = ()) -> Any:
    reader = ColumnReader(lambda row: f"row {frame.index[row]} of the {role}", text=text)
    typed = reader.read_frame(frame)
    decisions += [decision for decision in reader.decisions if decision not in decisions]
    return typed


def encode_frames(reference: Any, candidates: Any, ids: Any, sparse: bool) -> tuple[Any, ...]:
    """The fields of `Encoded`."""
    decisions: list[str] = []
    if not is_pandas(reference):
        reference = pd.DataFrame(as_matrix("reference", reference), copy=False)
        width, ids = reference.shape[1], ids or []
        if candidates.ndim == 1 and width > 1:
            candidates = candidates.to_frame().T
        candidates = _as_frame("candidates", candidates)
        if candidates.shape[1] != width:
            found = f"{candidates.shape[1]} columns and the reference has {width}"
            raise InputError(f"candidates have {found}; they must have the same.")
        reference.columns = candidates.columns
    reference = _as_frame("reference", reference)
    chosen = ids is not None
    if ids is None:
        reference = _typed(reference, "reference", decisions)
        ids = id_columns(reference)
    names = reference.columns
    ranked, table = reference, reference.drop(columns=ids) if ids else reference
    if not table.shape[1]:
        raise InputError(
            f"The table has only identifiers ({listing(ids)}) and no features. If they are "
            "features, rename them or pass --id none."
        )
    if chosen:
        table = _typed(table, "reference", decisions)
    if prose := free_text(table):
        why = f"text whose values are nearly one for each row (--text keeps it): {listing(prose)}."
        if len(prose) == table.shape[1]:
            raise InputError(f"The table has no features, only {why}")
        decisions.append(f"Left out, though it may expose rows too, as {why}")
        table = table.drop(columns=prose)

    others = None
    if candidates is not None:
        ranked = _candidate_frame(candidates, names, table.columns)
        if len(absent := table.columns.difference(ranked.columns, sort=False)):
            raise InputError(
                f"candidates lack the reference's column(s) {listing(absent)}. Columns are "
                "matched by name; to match them by position, pass an array."
            )
        if len(extra := ranked.columns.difference(names, sort=False)):
            decisions.append(f"Left out, since the reference lacks them: {listing(extra)}.")
        others = ranked if ranked.columns.equals(table.columns) else ranked[table.columns]
        kinds = zip(table.columns, table.dtypes, strict=True)
        others = _typed(others, "candidates", decisions, [n for n, t in kinds if t.kind == "O"])
    labels, said = row_labels(ranked, ids, chosen)
    matrices, columns, more = features([table] if others is None else [table, others], sparse)
    return matrices[0], [*matrices, None][1], columns, labels, (*decisions, *said, *more)
