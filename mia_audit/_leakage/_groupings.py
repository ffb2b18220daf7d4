"""Read `by=` and `releases=`: which rows each published mean covers."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._core._arrays import as_frame, is_pandas
from mia_audit._core._text import shorten
from mia_audit._leakage._design import Grouping
from mia_audit._moments._reference import as_matrix
from mia_audit.errors import InputError


@dataclass(frozen=True, eq=False)
class Grouped:
    """The tables without their grouping columns, and the groupings."""

    reference: Any
    candidates: Any
    groupings: list[Grouping]
    decisions: tuple[str, ...]


def split_groupings(reference: Any, candidates: Any, by: Any, releases: Any) -> Grouped:
    named: list[tuple[str, Any]] = [] if by is None else [("by", by)]
    if isinstance(releases, Mapping):
        named += [(f"releases[{name!r}]", release) for name, release in releases.items()]
    elif isinstance(releases, list | tuple) or (np.ndim(releases) == 2 and not is_pandas(releases)):
        named += [(f"releases[{i}]", release) for i, release in enumerate(releases)]
    elif releases is not None:
        raise InputError(
            "releases must be a list of groupings and boolean masks, got "
            f"{type(releases).__name__}. For a single one, pass [it]."
        )
    if not named:
        raise InputError("releases is empty. List at least one grouping or boolean mask.")
    reader = _Reader(reference, candidates)
    groupings = [reader.grouping(argument, given) for argument, given in named]
    if isinstance(releases, Mapping):
        for grouping, name in zip(groupings[by is not None :], releases, strict=True):
            grouping.name = str(name)
    if reader.used:
        reader.decisions.append(f"Grouping columns are no features: {_listed(reader.used)}.")
    tables = (reader.features(table) for table in (reference, candidates))
    return Grouped(next(tables), next(tables), groupings, tuple(dict.fromkeys(reader.decisions)))


def _listed(names: Any, most: int = 12) -> str:
    names = list(names)
    return ", ".join(shorten(name) for name in names[:most]) + ", ..." * (len(names) > most)


def _is_name(key: Any) -> bool:
    return isinstance(key, Hashable) and not callable(key) and not isinstance(key, range)


class _Reader:
    def __init__(self, reference: Any, candidates: Any) -> None:
        self._frame = self._as_frame("reference", reference)
        self._labelled, self._candidates = is_pandas(reference), None
        if candidates is not None:
            if isinstance(candidates, pd.Series) and self._frame.shape[1] > 1:
                candidates = candidates.to_frame().T.infer_objects()
            rows = candidates if is_pandas(candidates) else np.atleast_2d(candidates)
            self._candidates = self._as_frame("candidates", rows)
        self.used: list[Any] = []
        self.decisions: list[str] = []

    @staticmethod
    def _as_frame(name: str, table: Any) -> Any:
        return (
            as_frame(table)
            if is_pandas(table)
            else pd.DataFrame(as_matrix(name, table), copy=False)
        )

    def features(self, table: Any) -> Any:
        if table is None or not self.used:
            return table
        if len(self.used) == self._frame.shape[1]:
            raise InputError(
                f"Every column groups the rows ({_listed(self.used)}), so none is left to average."
            )
        if not is_pandas(table):
            return np.delete(np.atleast_2d(table), self.used, axis=1)
        return table.drop(self.used, axis=table.ndim - 1)

    def grouping(self, argument: str, given: Any) -> Grouping:
        keys = [given]
        if isinstance(given, pd.DataFrame):
            keys = [column for _, column in given.items()]
        elif isinstance(given, list) and not self._holds_labels(given):
            keys = given
        if not keys:
            raise InputError(f"{argument} is an empty list. Name at least one column.")
        columns = [self._labels(argument, key) for key in keys]
        may_be_mask = argument != "by" and keys[0] is given and not _is_name(given)
        if may_be_mask and pd.api.types.infer_dtype(columns[0]) == "boolean":
            return self._mask(argument, columns[0])
        self.used += [column.name for column in columns if self._is_new_column(column)]
        names = [column.name for column in columns]
        name = argument if None in names else " × ".join(map(str, names))
        codes = self._codes(argument, columns[0])
        for column in columns[1:]:
            more = self._codes(argument, column)
            codes = pd.factorize(codes * (more.max() + 1) + more)[0]
        rows = len(self._frame)
        if len(codes) > rows and (unknown := codes[rows:] > codes[:rows].max()).any():
            values = _listed(column.iloc[rows + unknown.argmax()] for column in columns)
            raise InputError(
                f"A candidate is in the group {values} of {argument}, which is empty in the "
                "reference. Add rows of that group to the reference, or drop the candidate."
            )
        return Grouping(name, codes)

    def _holds_labels(self, given: list[Any]) -> bool:
        """Whether a list has a label for each row, rather than keys to cross."""
        if not given or not all(map(_is_name, given)):
            return False
        if all(isinstance(item, bool | np.bool_) for item in given):
            return True
        if len(set(given)) < len(given):
            return True
        return len(given) == len(self._frame) and not set(given) <= set(self._frame.columns)

    def _labels(self, argument: str, key: Any) -> Any:
        """The key's label for each row of the reference, and then for each candidate."""
        frame = self._frame
        if _is_name(key):
            tables = {"reference": frame, "candidates": self._candidates}
            found = [self._column(argument, key, *it) for it in tables.items() if it[1] is not None]
            return pd.concat(found, ignore_index=True) if len(found) > 1 else found[0]
        if self._candidates is not None:
            raise InputError(
                f"{argument} does not say which groups the candidates are in. With candidates, "
                "group by the names of columns that both tables have."
            )
        if callable(key) or isinstance(key, Mapping):
            return pd.Series(frame.index.map(key)).rename(None)
        if np.ndim(key) != 1 or len(key) != len(frame):
            raise InputError(
                f"{argument} has {len(key) if np.ndim(key) == 1 else np.shape(key)} entries and "
                f"the reference has {len(frame)} rows. Give one entry for each row, or the name "
                "of a column."
            )
        if not isinstance(key, pd.Series):
            return pd.Series(key, copy=False)
        if not self._labelled or key.index.equals(frame.index):
            return key
        if not (key.index.is_unique and frame.index.isin(key.index).all()):
            raise InputError(
                f"{argument} is a Series whose index differs from the reference's. Give it the "
                "same index, or pass its .to_numpy() to match by position."
            )
        return key.reindex(frame.index)

    def _is_new_column(self, labels: Any) -> bool:
        """Whether labels that were passed by value are one of the table's own columns."""
        known = self._labelled and labels.name in self._frame.columns
        return known and labels.name not in self.used and labels.equals(self._frame[labels.name])

    def _column(self, argument: str, key: Any, role: str, frame: Any) -> Any:
        if key in frame.columns:
            if frame[key].ndim > 1:
                raise InputError(f"The {role} has several columns named {key!r}. Rename them.")
            if key not in self.used:
                self.used.append(key)
            return frame[key]
        if key is not None and key in frame.index.names:
            return pd.Series(frame.index.get_level_values(key))
        raise InputError(
            f"{argument} names {shorten(repr(key))}, which is no column of the {role}. "
            f"The columns are: {_listed(frame.columns)}."
        )

    def _mask(self, argument: str, column: Any) -> Grouping:
        if column.isna().any():
            raise InputError(f"The mask {argument} has missing values. Make them True or False.")
        if not column.any():
            raise InputError(f"The mask {argument} is an empty group: it selects no row. Drop it.")
        return Grouping(argument, column.to_numpy(bool).astype(np.int8) - 1)

    def _codes(self, argument: str, column: Any) -> np.ndarray:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        name = argument if column.name is None else shorten(column.name)
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        if declared and len(empty := column.cat.categories.difference(values.dropna(), sort=False)):
            raise InputError(
                f"{name} has empty group(s), which have no mean: {_listed(empty)}. Drop them with "
                ".cat.remove_unused_categories()."
            )
        if pd.isna(values).any():
            self.decisions.append(f"Rows where {name} is missing are a group of their own.")
        return codes
