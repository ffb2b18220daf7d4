"""Records that each take one of a public list of values."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._arrays import is_pandas
from mia_audit._core._text import shorten
from mia_audit.errors import InputError


def as_records(data: Any) -> list[Any]:
    """The records as a list. A table's rows become tuples, and a lone value is one record."""
    if isinstance(data, Mapping):
        raise InputError("Expected one record per user, got a dict. Pass a list or an array.")
    if getattr(data, "ndim", 1) == 2:
        rows = (data.to_numpy(dtype=object) if is_pandas(data) else data).tolist()
        return [row[0] if len(row) == 1 else tuple(row) for row in rows]
    if getattr(getattr(data, "dtype", None), "kind", "") in ("M", "m") and np.ndim(data):
        return list(data)  # tolist() would turn some times into integers.
    if hasattr(data, "tolist"):
        data = data.tolist()
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        return [data]
    return data if isinstance(data, list) else list(data)


def one_record(data: Any, mechanism: object) -> list[Any]:
    records = as_records(data)
    if len(records) != 1:
        raise InputError(
            f"{type(mechanism).__name__} runs on one user's device, so its data is one record, "
            f"as in Pair([a], [b]); got {len(records):,}. For many users call encode(values)."
        )
    return records


def _is_missing(label: Any) -> bool:
    try:
        return bool(label != label)
    except TypeError:  # pandas.NA
        return True


class Categories:
    """Distinct labels in a fixed order. A number k stands for 0, ..., k − 1."""

    def __init__(self, categories: Any, name: str = "categories", *, at_least: int = 1) -> None:
        if isinstance(categories, numbers.Number):
            categories = range(_checks.count(name, categories, at_least=at_least))
        if isinstance(categories, str | bytes | set | frozenset | Mapping | None):
            raise InputError(
                f"{name} must be a list in a fixed order, got {shorten(repr(categories))}."
            )
        self.name, self.labels = name, tuple(as_records(categories))
        try:
            self._codes = {label: code for code, label in enumerate(self.labels)}
        except TypeError as error:
            raise InputError(f"{name} must be strings, numbers or tuples ({error}).") from None
        for code, label in enumerate(self.labels):
            if _is_missing(label):
                raise InputError(f"{name} holds {label!r}. Give missing values a name instead.")
            if self._codes[label] != code:
                raise InputError(f"{name} lists {shorten(repr(label))} more than once.")
        if len(self.labels) < at_least:
            raise InputError(f"{name} must list at least {at_least}, got {len(self.labels)}.")

    def __len__(self) -> int:
        return len(self.labels)

    def codes(self, data: Any) -> np.ndarray:
        """Each record's position among the labels."""
        records = as_records(data)
        try:
            return np.fromiter(map(self._codes.__getitem__, records), np.intp, len(records))
        except KeyError as error:
            raise InputError(
                f"Unknown category {shorten(repr(error.args[0]))}: it is not among {self.name} "
                f"({shorten(', '.join(map(repr, self.labels[:20])))}). List it there, or map such "
                "records to a catch-all category first."
            ) from None
        except TypeError as error:
            raise InputError(f"Each record must be one of {self.name} ({error}).") from None

    def counts(self, data: Any) -> np.ndarray:
        return np.bincount(self.codes(data), minlength=len(self))
