"""Recognise and convert tensors, sparse matrices and DataFrames without importing their homes."""

from typing import Any

import numpy as np


def is_pandas(value: Any) -> bool:
    return hasattr(value, "iloc")


def is_tensor(value: Any) -> bool:
    # On a DataFrame itself the lookup is slow, and would find a column of that name.
    return hasattr(type(value), "detach")


def as_frame(table: Any) -> Any:
    """A DataFrame as it is, and a Series as its one column."""
    return table.to_frame() if table.ndim == 1 else table


def dense(value: Any) -> Any:
    """A tensor or a sparse matrix as a NumPy array, and anything else as it is."""
    if is_tensor(value):
        tensor = value.detach().cpu().to_dense()
        # NumPy has no bfloat16 and no 8-bit floats; single precision holds them exactly.
        narrow = str(tensor.dtype).startswith(("torch.bfloat", "torch.float8"))
        return (tensor.float() if narrow else tensor).numpy()
    return value.toarray() if hasattr(type(value), "toarray") else value


def to_numpy(value: Any) -> np.ndarray:
    return np.asarray(dense(value))
