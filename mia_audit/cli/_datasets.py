"""The datasets that `audit` hands to a mechanism: unencoded, whole, and alike in type."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from mia_audit._tables.encode._labels import SAVED_INDEX, named_like_id
from mia_audit._tables.encode._words import counted, listing
from mia_audit._tables.read._reader import Table, read_pair, read_table
from mia_audit._tables.read._source import Reading, check_bytes
from mia_audit.errors import InputError

_EXACT_INTEGERS = 2**53


def _as_arrays(frames: list[Any]) -> list[np.ndarray] | None:
    """Floats, if they hold every cell exactly."""
    if any(dtype.kind not in "biuf" for dtype in frames[0].dtypes):
        return None
    arrays = [frame.to_numpy(np.float64, na_value=np.nan, copy=True) for frame in frames]
    whole = [dtype.kind in "iu" for dtype in frames[0].dtypes]
    if any((np.abs(array[:, whole]) >= _EXACT_INTEGERS).any() for array in arrays):
        return None
    return [np.ascontiguousarray(a[:, 0] if a.shape[1] == 1 else a) for a in arrays]


def _datasets(tables: list[Table], as_frames: bool) -> tuple[list[Any], list[str]]:
    decisions = list(dict.fromkeys(said for table in tables for said in table.decisions))
    frames = [table.frame for table in tables]
    saved = [name for name in frames[0].columns if SAVED_INDEX.fullmatch(str(name))]
    if saved and len(saved) < frames[0].shape[1] and all(f[saved[0]].is_unique for f in frames):
        frames = [frame.set_index(saved[0]).rename_axis(None) for frame in frames]
        decisions.append("The first column has no name, so it is a saved index and not data.")
    if missing := sum(int(frame.isna().to_numpy().sum()) for frame in frames):
        decisions.append(f"Passed on {counted(missing, 'missing cell')} as NaN.")

    arrays: list[Any] | None = [table.array for table in tables if table.array is not None]
    if as_frames:
        arrays = None
    elif arrays and len(arrays) == len(tables):
        common = np.result_type(*arrays)
        arrays = [np.array(array, dtype=common, order="C") for array in arrays]
    else:
        arrays = _as_arrays(frames)
    if arrays is None:
        rows = " or ".join(dict.fromkeys(f"{len(frame):,}" for frame in frames))
        given = f"a DataFrame of {rows} rows with the columns {listing(frames[0].columns)}"
    else:
        shapes = " or ".join(dict.fromkeys(str(array.shape) for array in arrays))
        given = f"a {arrays[0].dtype} array of shape {shapes} (--dataframe)"
    return arrays or frames, [*decisions, f"The mechanism gets {given}."]


def base_table(path: Path, reading: Reading, as_frame: bool) -> tuple[Any, list[str]]:
    (base,), decisions = _datasets([read_table(path, reading, verbatim=True)], as_frame)
    return base, decisions


def bounds_by_column(
    base: Any, common: tuple[float, float] | None, stated: list[str], user: str | None
) -> Any:
    """The `bounds` of a search, from --bounds and from each --column-bounds COLUMN=LOW:HIGH."""
    if not stated:
        return common
    numeric = [name for name, dtype in base.dtypes.items() if dtype.kind in "iuf"]
    measured = [name for name in numeric if name != user and not named_like_id(name)]
    bounds: dict[Any, Any] = dict.fromkeys(measured, common) if common else {}
    for argument in stated:
        name, _, span = argument.rpartition("=")
        try:
            low, high = (None, None) if span == "key" else map(float, span.split(":"))
        except ValueError:
            name = ""
        if not name:
            raise InputError(
                "--column-bounds takes COLUMN=LOW:HIGH, such as age=0:100, or COLUMN=key for "
                f"numbers that are categories; got {argument!r}."
            )
        bounds[name] = None if low is None else (low, high)
    return bounds


def _json_value(argument: str) -> Any:
    if not os.path.isfile(argument):
        try:
            return json.loads(argument)
        except ValueError:
            raise InputError(
                f"--pair takes two files, or two JSON values such as '[0, 1]'. There is no file "
                f"{argument!r}, and it is not JSON."
            ) from None
    try:
        check_bytes(os.path.getsize(argument))
        return json.loads(Path(argument).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {argument} as JSON ({error}). --pair takes two tables or two JSON "
            "values, not one of each."
        ) from None


def pair_of(
    arguments: tuple[str, str], reading: Reading, as_frames: bool
) -> tuple[list[Any], list[str]]:
    """Two table files, or two JSON values given in place or in .json files."""
    if all(os.path.exists(a) and not a.lower().endswith(".json") for a in arguments):
        return _datasets(read_pair([Path(a) for a in arguments], reading), as_frames)
    # A mistyped name is the likelier fault, so it is reported first.
    parsed = {a: _json_value(a) for a in sorted(arguments, key=os.path.exists)}
    values = [parsed[argument] for argument in arguments]
    if as_frames or reading != Reading():
        raise InputError("--dataframe and the reader's flags apply to tables, not to JSON values.")
    try:
        arrays = [np.array(value) for value in values]
    except ValueError:  # Ragged lists stay lists.
        return values, []
    exact = all(a.dtype.kind == "f" or (a.dtype.kind in "iu" and _fits(a)) for a in arrays)
    if exact and all(array.ndim for array in arrays):
        return [array.astype(np.float64) for array in arrays], []
    return values, []


def _fits(integers: np.ndarray) -> bool:
    return bool((np.abs(integers) < _EXACT_INTEGERS).all())
