"""Typed columns to features: categories one-hot, dates as days, missing cells filled in."""

import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._core import _checks
from mia_audit._moments._one_hot import OneHotMatrix
from mia_audit._tables.encode._words import cell_text, column_name, counted, listing, quoted, tidy
from mia_audit.errors import InputError

MOST_CATEGORIES = 1000
MOST_INDICATORS = 5000
MERGED_WORDS = "Merged words that differ in case, width or a final stop (--text)"
_MOST_DENSE_CELLS = 2**25
_DROP = "(--ignore on the command line)"
_ROLES = ("reference", "candidates")


def _numbers(name: Any, column: Any) -> np.ndarray:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if str(column.dtype).startswith(("date32", "date64")):
        column = column.astype("timestamp[us][pyarrow]")
    if column.dtype.kind in "mM":
        kind = "timedelta64[us]" if column.dtype.kind == "m" else "datetime64[us]"
        ticks = column.to_numpy(kind, na_value=np.array("NaT", kind)[()])
        return np.where(np.isnat(ticks), np.nan, ticks.view(np.int64) / 86_400e6)
    if column.dtype.kind not in "biuf":
        found = f"values of type {column.dtype} where real numbers are needed"
        raise InputError(f"Column {quoted(name)} holds {found}. Convert it, or drop it {_DROP}.")
    return column.to_numpy(np.float64, na_value=np.nan)


def _is_time(dtype: Any) -> bool:
    return dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype)


def folded(word: str) -> str:
    """One spelling for a word typed in several ways. In short codes, case often has a meaning."""
    word = unicodedata.normalize("NFKC", word).removesuffix(".") or word
    return word.casefold() if len(word) > 2 or word.lower() == "no" else word


def _category_codes(name: Any, sides: list[Any], notes: Any) -> tuple[list[np.ndarray], list[str]]:
    """Each cell's place among the reference's sorted categories; one past the end if unseen."""
    found = []
    for side in sides:
        codes, values = pd.factorize(side, use_na_sentinel=False)
        if side is sides[0] and len(values) > 10 * MOST_CATEGORIES:
            _check_categories(name, len(values))
        found.append((codes, [tidy(cell_text(value)) for value in values]))
    spellings = {word for _, words in found for word in words}
    if not isinstance(sides[0].dtype, pd.CategoricalDtype):
        found = [(codes, list(map(folded, words))) for codes, words in found]
        if len({word for _, words in found for word in words}) < len(spellings):
            notes[MERGED_WORDS].append(name)
        elif len({word.casefold() for word in spellings}) < len(spellings):
            notes["Kept apart short codes that differ only in case"].append(name)
    known = sorted(set(found[0][1]))
    _check_categories(name, len(known))
    place = {word: k for k, word in enumerate(known)}
    lookups = [np.array([place.get(word, len(known)) for word in words]) for _, words in found]
    return [lookup[codes] for lookup, (codes, _) in zip(lookups, found, strict=True)], known


def _check_categories(name: Any, distinct: int) -> None:
    if distinct > MOST_CATEGORIES:
        raise InputError(
            f"Text column {quoted(name)} has {distinct:,} different values, and the limit for "
            f"one-hot encoding is {MOST_CATEGORIES:,}. Group them, or drop it {_DROP}."
        )


def _fill(matrices: list[np.ndarray], names: list[Any], decisions: list[str]) -> list[np.ndarray]:
    """Put the reference's median into missing cells. A matrix without any is not copied."""
    with np.errstate(over="ignore", invalid="ignore"):
        suspects = [np.flatnonzero(~np.isfinite(matrix.sum(axis=0))) for matrix in matrices]
    filled, cells, touched, blank = [], 0, {}, {}
    for role, matrix, columns in zip(_ROLES, matrices, suspects, strict=False):
        if len(columns):
            _checks.fits_in_memory(2 * matrix.nbytes, "Filling missing cells", "Fill them first.")
            matrix = matrix.copy(order="K")
        for j in columns:
            if (infinite := np.isinf(matrix[:, j])).any():
                raise InputError(
                    f"Column {quoted(names[j])} is infinite in row #{infinite.argmax()} of the "
                    f"{role if len(matrices) > 1 else 'table'} (#0 is the first), so it has no "
                    "mean. Correct the cell, or make it missing (--missing inf)."
                )
            known, absent = matrices[0][:, j], np.isnan(matrix[:, j])
            known = known[~np.isnan(known)]
            if not len(known):
                blank[j] = names[j]
            elif absent.any():
                matrix[absent, j], touched[j] = np.median(known), names[j]
                cells += int(absent.sum())
        filled.append(matrix)
    if touched:
        count = counted(cells, "missing cell")
        decisions.append(f"Filled {count} with the column's median: {listing(touched.values())}.")
    if blank:
        if len(blank) == len(names):
            raise InputError("Every cell of the reference is missing.")
        decisions.append(f"Left out, since they hold no value: {listing(blank.values())}.")
        filled = [matrix.copy() for matrix in filled]
        for matrix in filled:
            matrix[:, list(blank)] = 0
    return filled


def features(frames: list[Any], sparse: bool) -> tuple[list[Any], list[str], list[str]]:
    """One matrix per frame, the column behind each feature, and the decisions."""
    names, decisions = frames[0].columns.tolist(), list[str]()
    dtypes = [frame.dtypes.tolist() for frame in frames]
    plain = np.all([[isinstance(t, np.dtype) and t.kind in "biuf" for t in s] for s in dtypes], 0)
    if plain.all():
        # Only a frame of one type can be viewed without a copy.
        matrices = [f.to_numpy(None if f.dtypes.nunique() == 1 else np.float64) for f in frames]
        return _fill(matrices, names, decisions), list(map(column_name, names)), decisions

    notes: dict[str, list[Any]] = defaultdict(list)
    widths = np.ones(len(names), dtype=int)
    # A text column holds, for now, the place of each row's indicator among its own, or -1.
    matrices, coded = [np.empty(frame.shape, order="F") for frame in frames], []
    for matrix, frame in zip(matrices, frames, strict=True):
        matrix[:, plain] = frame.iloc[:, np.flatnonzero(plain)].to_numpy(np.float64)
    for j in map(int, np.flatnonzero(~plain)):
        name, dtype, sides = names[j], dtypes[0][j], [frame.iloc[:, j] for frame in frames]
        if dtype.kind in "OSU" and not _is_time(dtype):
            codes, known = _category_codes(name, sides, notes)
            # Two values need one feature, which makes yes/no the same as 1/0.
            first, unseen = int(len(known) == 2), codes[-1].max() == len(known)
            values, widths[j] = [side - first for side in codes], len(known) - first + unseen
            coded.append(j)
            notes["One-hot encoded"].append(name)
            if "" in known:
                notes["Missing text is a category of its own"].append(name)
            if unseen:
                notes["A category that the reference lacks exposes its candidate"].append(name)
        elif _is_time(dtype) != _is_time(dtypes[-1][j]) and all(s.notna().any() for s in sides):
            both = f"{dtype} in the reference and {dtypes[-1][j]} in the candidates"
            raise InputError(f"Column {quoted(name)} holds {both}. Convert them to one type.")
        else:
            values = [_numbers(name, side) for side in sides]
            if _is_time(dtype):
                notes["Dates and times became numbers of days"].append(name)
        for matrix, side in zip(matrices, values, strict=True):
            matrix[:, j] = side
    if (added := widths[coded].sum()) > MOST_INDICATORS:
        worst = (f"{names[j]} ({widths[j]})" for j in sorted(coded, key=lambda j: -widths[j]))
        raise InputError(
            f"One-hot encoding would give {added:,} features; the limit is {MOST_INDICATORS:,}. "
            f"Group the categories of the largest columns, or drop them {_DROP}: {listing(worst)}."
        )
    decisions += [f"{note}: {listing(noted)}." for note, noted in notes.items()]
    found: list[Any] = [OneHotMatrix(m, widths, coded) for m in _fill(matrices, names, decisions)]
    cells = sum(map(len, frames)) * int(widths.sum())
    if not (sparse and coded) or cells <= _MOST_DENSE_CELLS:
        _checks.fits_in_memory(16.0 * cells, "The encoded table", "Use a sample of the rows.")
        found = [matrix[:] for matrix in found]
    return found, np.repeat(list(map(column_name, names)), widths).tolist(), decisions
