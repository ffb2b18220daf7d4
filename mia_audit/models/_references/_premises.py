"""What must be settled about the data before an attack's figures mean anything."""

import contextlib
import dataclasses
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict

from mia_audit._core._arrays import as_frame, is_pandas, to_numpy
from mia_audit._tables.encode import encode
from mia_audit.errors import InputError
from mia_audit.models._data import Dataset, copy_codes, group_codes, take
from mia_audit.models._estimators import fit, is_estimator
from mia_audit.stats._scores import Scores

FEWEST_UNITS = 20
_TRIAL_ROWS = 500
_COMPARED_ROWS = 2500  # Of each set.


def _can_fit(estimator: Any, data: Dataset) -> bool:
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(data))[:_TRIAL_ROWS]
    rows = np.union1d(rows, data.X.isna().to_numpy().argmax(0))  # Any column's first gap too.
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
        fit(estimator, take(data.X, rows), take(data.y, rows), rng)
        return True
    return False


def usable_by(estimator: Any, data: Dataset) -> tuple[Dataset, list[str]]:
    """Encode a DataFrame's text, dates and gaps, unless the estimator takes them as they are.

    Nothing on an estimator says whether it does, so it is tried on a few rows.
    """
    if not is_estimator(estimator) or not isinstance(data.X, pd.DataFrame):
        return data, []
    plain = all(dtype.kind in "biuf" for dtype in data.X.dtypes) and not data.X.isna().any(
        axis=None
    )
    if plain or _can_fit(estimator, data):
        return data, []
    # With an index of its own, no column is taken to label the rows.
    encoded = encode(data.X.set_axis(pd.RangeIndex(len(data), name="row")))
    numeric = dataclasses.replace(data, X=pd.DataFrame(encoded.reference))
    if not _can_fit(estimator, numeric):  # The fault lies elsewhere, and the fits will name it.
        return data, []
    said = ("The model cannot take the table as it is, so it was encoded.", *encoded.decisions)
    return numeric, [" ".join(said)]


def coin_units(data: Dataset, groups: Any) -> tuple[np.ndarray, list[str]]:
    """Number the sets of rows that go into a model together.

    A record whose copy, or whose owner's other row, stays in the model is never really out, and
    would look safe.
    """
    copies = copy_codes(data)
    units = copies if groups is None else group_codes(groups, len(data))
    apart = "If they are different people, say who is who with groups (--groups)."
    if (count := int(units.max()) + 1) < FEWEST_UNITS:
        what = "different rows" if groups is None else "groups"
        raise InputError(
            f"The table has {count} {what}, and at least {FEWEST_UNITS} are needed."
            + f" Identical rows count once. {apart}" * (groups is None and count < len(data))
        )
    if groups is None:
        shared = int((np.bincount(copies)[copies] > 1).sum())
        note = (
            f"{shared:,} rows have identical copies, which went into each model together. {apart} "
            "Until then their exposure is overstated."
        )
    else:
        shared = int((pd.Series(units).groupby(copies).transform("nunique") > 1).sum())
        note = f"{shared:,} rows have identical copies in other groups, which help to hide them."
    return units, [note] if shared else []


def _comparable(X: Any, more: np.ndarray) -> Any:
    """X and `more` columns as numbers for a forest; a word becomes its rank in the alphabet."""
    if sparse.issparse(X):
        return sparse.hstack([X, more], format="csr")
    frame = as_frame(X) if is_pandas(X) else pd.DataFrame(to_numpy(X).reshape(len(X), -1))
    frame = frame.infer_objects()
    columns = (c if c.dtype.kind in "biufmM" else c.astype(str) for _, c in frame.items())
    return np.column_stack([*(pd.factorize(c, sort=True)[0] for c in columns), more])


def shift_notes(
    data: Dataset, member: np.ndarray, units: np.ndarray, difficulty: np.ndarray
) -> list[str]:
    """Say so if members and others differ in ways that owe nothing to the model.

    `difficulty` is each record's signal in references that were not fitted on it.
    """
    notes = []
    if both := len(np.intersect1d(units[member], units[~member])):
        notes.append(
            f"{both:,} record(s) or group(s) are among both the members and the others. The model "
            "has seen those others, so the attack looks weaker than it is."
        )
    rng = np.random.default_rng(0)
    # One row per unit, since a forest would recognise a row's copy in another fold.
    shuffled = rng.permutation(len(data))
    single = rng.permutation(shuffled[np.unique(units[shuffled], return_index=True)[1]])
    sides = [single[member[single] == side][:_COMPARED_ROWS] for side in (True, False)]
    if min(map(len, sides)) < 5:
        return notes
    rows = np.concatenate(sides)
    more = np.column_stack([pd.factorize(data.labels[rows], sort=True)[0], difficulty[rows]])
    features = _comparable(take(data.X, rows), more)
    forest = RandomForestClassifier(30, min_samples_leaf=10, random_state=0)
    guess = cross_val_predict(forest, features, member[rows], cv=3, method="predict_proba")[:, 1]
    auc = Scores(guess, member[rows]).auc(confidence=0.999)
    if auc.low > 0.5 and auc > 0.55:
        notes.append(
            f"The members and the others can be told apart without the model (AUC {auc:.2f}). "
            "That is no leakage, and it distorts these figures. Draw both sets at random from "
            "one table."
        )
    return notes
