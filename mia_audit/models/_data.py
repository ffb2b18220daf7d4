"""Features and labels, kept in the form that the user's model expects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mia_audit._core._arrays import as_frame, is_pandas, is_tensor, to_numpy
from mia_audit.errors import InputError


def take(table: Any, rows: np.ndarray) -> Any:
    return table.iloc[rows] if is_pandas(table) else table[rows]


@dataclass(frozen=True, eq=False)
class Dataset:
    """`X` and `y` go to the user's code; `labels` is `y` as a plain vector."""

    X: Any
    y: Any
    labels: np.ndarray
    index: Any

    def __len__(self) -> int:
        return len(self.labels)


def _indexable(name: str, table: Any) -> Any:
    if sparse.issparse(table):
        return table.tocsr()
    if not (is_pandas(table) or is_tensor(table) or isinstance(table, np.ndarray)):
        try:
            array = np.asarray(table)
        except ValueError as error:
            raise InputError(f"{name} must have a regular shape: {error}") from None
        # NumPy would turn the numbers beside a word into words.
        mixed = array.dtype.kind == "U" and array.ndim > 1
        table = np.array(table, dtype=object) if mixed else array
    if table.ndim == 0:
        raise InputError(f"{name} must have a row per record, as an array or a DataFrame does.")
    return table


def dataset(X: Any, y: Any) -> Dataset:
    X, y = _indexable("X", X), _indexable("y", y)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y.iloc[:, 0] if is_pandas(y) else y[:, 0]
    labels = to_numpy(y)
    if labels.ndim != 1:
        raise InputError(
            f"y must hold one label or number per row, got shape {labels.shape}. Pass class "
            "labels rather than one-hot columns, and test several outputs one at a time."
        )
    if X.shape[0] != len(labels) or not len(labels):
        raise InputError(
            f"X has {X.shape[0]:,} rows and y has {len(labels):,}; they must have the same "
            "number, and not none."
        )
    unusable = ~np.isfinite(labels) if labels.dtype.kind == "f" else pd.isna(labels)
    if unusable.any():
        raise InputError(
            f"The target y is missing or infinite in {unusable.sum():,} row(s), the first at "
            f"position {unusable.argmax()}. Remove those rows or fill them in."
        )
    if (labels == labels[0]).all():
        raise InputError("The target y has the same value in every row, so there is no model.")
    if labels.dtype.hasobject:
        labels = pd.Series(labels, dtype=object).infer_objects().to_numpy()
    return Dataset(X, y, labels, X.index if is_pandas(X) else pd.RangeIndex(len(labels)))


def _stacked(first: Any, second: Any) -> Any:
    if is_pandas(first):
        return pd.concat([first, second])
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    if is_tensor(first):
        return first.new_tensor(np.concatenate([to_numpy(first), to_numpy(second)]))
    return np.concatenate([first, to_numpy(second)])


def joined(members: Any, others: Any) -> tuple[Dataset, np.ndarray]:
    """Two (X, y) pairs as one dataset, and which of its rows came from the first."""
    parts = []
    for name, pair in {"members": members, "others": others}.items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"{name} must be a pair (X, y), got a {type(pair).__name__}.")
        X, y = _indexable(f"X of {name}", pair[0]), _indexable(f"y of {name}", pair[1])
        if X.shape[0] != len(y):
            raise InputError(f"In {name}, X has {X.shape[0]:,} rows and y has {len(y):,}.")
        parts.append((X, y))
    (X, y), (other_X, other_y) = parts
    forms = [(t.shape[1:], is_pandas(t), set(getattr(t, "columns", ()))) for t in (X, other_X)]
    if forms[0] != forms[1]:
        raise InputError("members and others must have the same columns, in one kind of table.")
    if is_pandas(y) != is_pandas(other_y):
        y, other_y = to_numpy(y), to_numpy(other_y)
    data = dataset(_stacked(X, other_X), _stacked(y, other_y))
    return data, np.arange(len(data)) < len(y)


def _row_hashes(X: Any) -> Any:
    if sparse.issparse(X):
        X = X.sorted_indices()
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        return [hash((X.indices[span].tobytes(), X.data[span].tobytes())) for span in spans]
    if not is_pandas(X):
        X = to_numpy(X).reshape(len(X), -1)
        if not X.dtype.hasobject:
            return [hash(row.tobytes()) for row in X]
        X = pd.DataFrame(X)
    frame = as_frame(X)
    # Cells such as lists have no hash, but they have a text.
    as_text = {name: str for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)}
    return pd.util.hash_pandas_object(frame.astype(as_text), index=False).to_numpy()


def copy_codes(data: Dataset) -> np.ndarray:
    """A number from 0 for each row, which rows share if they agree in X and in y."""
    rows = pd.DataFrame({"X": _row_hashes(data.X), "y": pd.factorize(data.labels)[0]})
    return rows.groupby(["X", "y"], sort=False).ngroup().to_numpy()


def group_codes(groups: Any, rows: int) -> np.ndarray:
    """A number from 0 for each row, which the rows of one group share."""
    values = to_numpy(groups)
    if values.shape != (rows,):
        raise InputError(
            f"groups must hold one label for each of the {rows:,} rows, got shape {values.shape}. "
            'For a column, pass its values, as in groups=table["person"].'
        )
    codes = pd.factorize(values)[0]
    if (codes < 0).any():
        raise InputError(
            f"groups is missing in {(codes < 0).sum():,} row(s), the first at position "
            f"{codes.argmin()}. Give each of those rows a label."
        )
    return codes
