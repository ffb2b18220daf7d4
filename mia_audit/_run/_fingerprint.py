"""Digests of a mechanism or a game, so that a checkpoint is not resumed with another one.

They are part of the checkpoint format: the public attributes of our own objects count.
"""

import hashlib
import sys
import types
from typing import Any

import numpy as np

from mia_audit._core._arrays import is_pandas, is_tensor, to_numpy
from mia_audit._run._inspect import (
    ATOMS,
    SEQUENCES,
    code_objects,
    home,
    is_data,
    is_ours,
    is_users_code,
    items_of,
    walk,
)
from mia_audit._run._static import attributes, class_attribute, is_a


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


def _is_routine(value: Any) -> bool:
    """`inspect.isroutine`, which would ask a proxy for its class."""
    if is_a(value, types.FunctionType | types.MethodType | types.BuiltinFunctionType):
        return True
    getter, setter = (class_attribute(type(value), name) for name in ("__get__", "__set__"))
    return is_a(value, types.MethodWrapperType) or (getter is not None and setter is None)


def _label(value: Any, name: str) -> Any:
    """A name that wrappers often compute. One that cannot give it has none."""
    try:
        return getattr(value, name, None)
    except Exception:
        return None


def _token(value: Any) -> Any:
    """What `value` itself adds to a fingerprint; the walk adds what it holds."""
    if type(value) in ATOMS:
        return value
    if is_a(value, SEQUENCES):
        items = items_of(value)
        return items if set(map(type, items)) <= ATOMS else len(items)
    if is_a(value, set | frozenset):
        return sorted(repr(item) for item in value if type(item) in ATOMS)
    if is_a(value, types.CodeType):
        return [
            (c.co_code, c.co_names, [_token(k) for k in c.co_consts if not hasattr(k, "co_code")])
            for c in code_objects(value)
        ]
    if is_data(value):
        return _data_token(value)
    if is_users_code(value):
        return None  # Its code speaks for it, whatever it or its file is called.
    if is_a(value, types.ModuleType):
        return home(value)
    if is_a(value, type) or _is_routine(value):
        return _label(value, "__name__")
    if class_attribute(type(value), "__dict__") is None and not is_a(value, dict):
        try:
            text = repr(value)
        except Exception:  # Such as a proxy whose target does not exist yet.
            return None
        return None if "0x" in text else text
    return _label(value, "__name__") if callable(value) else None


def _library_version(value: Any) -> str:
    if not (is_a(value, types.ModuleType | type) or _is_routine(value)):
        return ""
    name = str(home(value) or _label(value, "__module__"))
    package = None if is_ours(name) else sys.modules.get(name.partition(".")[0])
    return str(attributes(package).get("__version__", ""))


def fingerprint(root: Any, *, frozen: bool = False) -> tuple[str, str]:
    """Digests of what is fixed in `root` (code and constants), and of what may change."""
    fixed_digest, state_digest = hashlib.sha256(), hashlib.sha256()
    for value, fixed in walk(root, frozen=frozen):
        token = repr(_token(value)).encode(errors="backslashreplace")
        (fixed_digest if fixed else state_digest).update(token)
        state_digest.update(_library_version(value).encode())
    return fixed_digest.hexdigest(), state_digest.hexdigest()
