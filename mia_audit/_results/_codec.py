"""Values as JSON plus plain arrays. Only the types named here can come back out."""

import dataclasses
import datetime
import decimal
import importlib
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mia_audit._core._arrays import dense, is_pandas
from mia_audit._core._record import HOMES, Record
from mia_audit._results._estimate import Estimate
from mia_audit.errors import AuditWarning, InputError

_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "float": float,
    "complex": complex,
    "bytes": bytes.fromhex,
    "Decimal": decimal.Decimal,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "text": str,
}


def record_class(name: str) -> Any:
    """The class that is stored under this name, or None."""
    home = HOMES.get(name)
    return home and getattr(importlib.import_module(f"mia_audit.{home}"), name)


def _is_stored(field: dataclasses.Field[Any]) -> bool:
    """What equality covers, and what is marked as stored though it tells only how a job ran."""
    return bool(field.compare or field.metadata.get("stored"))


class Packer:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def pack(self, value: Any) -> Any:
        """JSON for `value`. Anything that JSON lacks becomes {"type": ..., "value": ...}."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float) and math.isfinite(value) and not isinstance(value, Estimate):
            return value
        if isinstance(value, list):
            return [self.pack(item) for item in value]
        kind, content = self._tagged(value)
        return {"type": kind, "value": content}

    def _tagged(self, value: Any) -> tuple[str, Any]:
        name = type(value).__name__
        if isinstance(value, Estimate):
            return name, self.pack([float(value), value.low, value.high])
        if isinstance(value, Record):
            kind = next(c for c in type(value).__mro__ if record_class(c.__name__) is c)
            fields = [field.name for field in dataclasses.fields(kind) if _is_stored(field)]  # type: ignore[arg-type]
            return kind.__name__, {field: self.pack(getattr(value, field)) for field in fields}
        if isinstance(value, Mapping):
            return "dict", [self.pack(list(item)) for item in value.items()]
        for name_, container in _CONTAINERS.items():
            if isinstance(value, container):
                return name_, self.pack(list(value))
        if name in ("NAType", "NaTType", "Timestamp", "DataFrame", "Series"):
            return name, self._pandas(value)
        if name in _FROM_TEXT:
            return name, value.hex() if name == "bytes" else str(value)
        value = dense(value)
        if hasattr(value, "__array__") or isinstance(value, range):
            array = np.asarray(value)
            if array.dtype.hasobject:
                return "objects", {"shape": array.shape, "items": self.pack(array.ravel().tolist())}
            self.arrays[file := f"arrays/{len(self.arrays)}.npy"] = array
            return "array", file
        message = f"A {name} cannot be stored without running code, so its repr is saved instead."
        warnings.warn(message, AuditWarning, stacklevel=2)
        return "text", repr(value)

    def _pandas(self, value: Any) -> Any:
        if not is_pandas(value):
            return str(value)
        frame = value.to_frame(0) if value.ndim == 1 else value
        index = frame.index.to_frame(index=False)
        return {
            "names": self.pack([value.name] if value.ndim == 1 else list(frame.columns)),
            "columns": [self._column(frame.iloc[:, j]) for j in range(frame.shape[1])],
            "index_names": self.pack(list(frame.index.names)),
            "index": [self._column(index.iloc[:, j]) for j in range(index.shape[1])],
        }

    def _column(self, column: Any) -> dict[str, Any]:
        plain = isinstance(column.dtype, np.dtype)
        cells = column.to_numpy() if plain else column.astype(object).to_numpy()
        packed = {"dtype": str(column.dtype), "cells": self.pack(cells)}
        if packed["dtype"] == "category":
            packed |= {
                "categories": self.pack(list(column.cat.categories)),
                "ordered": column.cat.ordered,
            }
        return packed


class Unpacker:
    def __init__(self, read_array: Callable[[str], np.ndarray]) -> None:
        self._read_array = read_array

    def unpack(self, packed: Any) -> Any:
        if isinstance(packed, list):
            return [self.unpack(item) for item in packed]
        if not isinstance(packed, dict):
            return packed
        kind, content = packed["type"], packed["value"]
        if kind in _FROM_TEXT:
            return _FROM_TEXT[kind](content)
        if kind in _CONTAINERS:
            return _CONTAINERS[kind](self.unpack(content))
        if kind == "dict":
            return dict(self.unpack(content))
        if kind == "array":
            return self._read_array(content)
        if kind == "objects":
            return np.fromiter(self.unpack(content["items"]), dtype=object).reshape(
                content["shape"]
            )
        if kind == "Estimate":
            return Estimate(*self.unpack(content))
        if kind in ("NAType", "NaTType", "Timestamp", "DataFrame", "Series"):
            return self._pandas(kind, content)
        return self._record(kind, content)

    def _record(self, kind: str, content: dict[str, Any]) -> Record:
        cls = record_class(kind)
        fields = (
            {f.name: f for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else {}
        )
        if not fields or content.keys() - {name for name in fields if _is_stored(fields[name])}:
            raise InputError(
                f"The file holds a {kind!r:.40} in a form that this release does not know. If a "
                "newer release saved it, upgrade mia_audit."
            )
        # The values were checked when the result was made, and stay exactly as they were.
        record: Record = object.__new__(cls)  # type: ignore[arg-type]
        for name, field in fields.items():
            if name in content:
                vars(record)[name] = self.unpack(content[name])
            elif field.default_factory is not dataclasses.MISSING:
                vars(record)[name] = field.default_factory()
            elif field.default is not dataclasses.MISSING:
                vars(record)[name] = field.default
            else:
                raise ValueError(f"its {kind} lacks {name}")
        return record

    def _pandas(self, kind: str, content: Any) -> Any:
        import pandas as pd

        if kind not in ("DataFrame", "Series"):
            return pd.NA if kind == "NAType" else pd.Timestamp(content)

        def column(packed: dict[str, Any]) -> Any:
            dtype, cells = packed["dtype"], self.unpack(packed["cells"])
            if dtype == "category":
                dtype = pd.CategoricalDtype(self.unpack(packed["categories"]), packed["ordered"])
            return pd.Series(cells, dtype=cells.dtype).astype(dtype)

        names = self.unpack(content["names"])
        index = pd.MultiIndex.from_arrays(
            [column(level) for level in content["index"]], names=self.unpack(content["index_names"])
        )
        frame = pd.DataFrame(
            {j: column(c) for j, c in enumerate(content["columns"])}, pd.RangeIndex(len(index))
        )
        frame.index = index.get_level_values(0) if index.nlevels == 1 else index
        return frame[0].rename(names[0]) if kind == "Series" else frame.set_axis(names, axis=1)
