"""Digests of a mechanism or a game, so that a checkpoint is not resumed with another one.

They are part of the checkpoint format: the public attributes of our own objects count.
"""

import hashlib
import inspect
import sys
import types
from collections import deque
from typing import Any

import numpy as np

from mia_audit._core._arrays import is_pandas, is_tensor, to_numpy
from mia_audit._run._inspect import ATOMS, code_objects, is_data, is_ours, is_users, walk


def _data_token(value: Any) -> Any:
    if is_pandas(value):
        import pandas as pd

        try:
            cells = pd.util.hash_pandas_object(value).to_numpy()
        except TypeError:  # Cells that cannot be hashed, such as lists.
            cells = pd.util.hash_pandas_object(value.astype(str)).to_numpy()
        return list(getattr(value, "columns", ())), _data_token(cells)
    array = to_numpy(value)
    if is_tensor(value) and array.dtype.kind == "f":
        array = array.astype(np.float64)
    if array.dtype.hasobject:
        return array.tolist()
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return array.dtype.str, array.shape, hashlib.sha256(raw.data).hexdigest()


def _token(value: Any) -> Any:
    """What `value` itself adds to a fingerprint; the walk adds what it holds."""
    if type(value) in ATOMS:
        return value
    if isinstance(value, list | tuple | deque):
        return list(value) if set(map(type, value)) <= ATOMS else len(value)
    if isinstance(value, set | frozenset):
        return sorted(repr(item) for item in value if type(item) in ATOMS)
    if isinstance(value, types.CodeType):
        return [
            (c.co_code, c.co_names, [_token(k) for k in c.co_consts if not hasattr(k, "co_code")])
            for c in code_objects(value)
        ]
    if is_data(value):
        return _data_token(value)
    if isinstance(value, type | types.FunctionType) and is_users(value.__module__):
        return None  # Its code speaks for it, whatever it or its file is called.
    if isinstance(value, types.ModuleType | type) or inspect.isroutine(value):
        return getattr(value, "__name__", None)
    if not hasattr(value, "__dict__") and not isinstance(value, dict):
        text = repr(value)
        return None if "0x" in text else text
    return getattr(value, "__name__", None) if callable(value) else None


def _library_version(value: Any) -> str:
    if not (isinstance(value, types.ModuleType | type) or inspect.isroutine(value)):
        return ""
    home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    package = None if is_ours(home) else sys.modules.get(str(home).partition(".")[0])
    return str(getattr(package, "__dict__", {}).get("__version__", ""))


def fingerprint(root: Any, *, frozen: bool = False) -> tuple[str, str]:
    """Digests of what is fixed in `root` (code and constants), and of what may change."""
    fixed_digest, state_digest = hashlib.sha256(), hashlib.sha256()
    for value, fixed in walk(root, frozen=frozen):
        token = repr(_token(value)).encode(errors="backslashreplace")
        (fixed_digest if fixed else state_digest).update(token)
        state_digest.update(_library_version(value).encode())
    return fixed_digest.hexdigest(), state_digest.hexdigest()
