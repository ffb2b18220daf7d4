"""JSON Lines, Parquet, .npy and .npz. Nothing here unpickles."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._core import _checks
from mia_audit._tables.encode._words import listing, quoted
from mia_audit._tables.read._source import MOST_BYTES, Source, check_bytes, check_cells
from mia_audit.errors import InputError, MiaAuditError


@contextlib.contextmanager
def damaged(kind: str) -> Iterator[None]:
    """The libraries raise errors of many types for a damaged file."""
    try:
        yield
    except (MiaAuditError, MemoryError):
        raise
    except Exception as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise InputError(
                "It holds pickled objects, which are never loaded because they can run code. "
                "Save it as numbers, or as CSV or Parquet."
            ) from None
        raise InputError(f"It is not a valid {kind} file ({error}). Save it again.") from None


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _exact(frame: Any, as_objects: Callable[[], Any]) -> Any:
    """One null turns a column of integers into floats, in which long ids would collapse."""
    for name, column in frame.select_dtypes(np.float64).items():
        if column.hasnans and column.abs().max() >= 2**53:
            frame[name] = as_objects()[name]
    return frame


def _json_records(data: bytes) -> tuple[list[Any], list[int] | None]:
    with contextlib.suppress(ValueError):  # One document: a list of records, or named columns.
        whole = json.loads(data)
        if isinstance(whole, list):
            return whole, None
        if isinstance(whole, dict) and all(isinstance(c, list | dict) for c in whole.values()):
            return pd.DataFrame(whole, dtype=object).to_dict("records"), None
    records, lines = [], []
    for number, line in enumerate(data.split(b"\n"), 1):
        if (line := line.strip()) and not line.startswith(b"//"):
            try:
                records.append(json.loads(line))
            except ValueError as error:
                raise InputError(
                    f"Line {number} is not JSON ({getattr(error, 'msg', error)}). JSON Lines has "
                    "one whole value on each line."
                ) from None
            lines.append(number)
    return records, lines


def read_json(data: bytes, decisions: list[str]) -> Source:
    check_cells(data.count(b","), bytes_each=200)
    with damaged("JSON"):
        records, lines = _json_records(data)
        if b"\\ud" in data or b"\\uD" in data:  # Half of a surrogate pair is no character.
            json.dumps(records, ensure_ascii=False).encode()
    source = Source(decisions, lines=lines)
    shapes = [
        "an object" if isinstance(r, dict) else f"a list of {len(r)}" if isinstance(r, list) else ""
        for r in records
    ]
    if len(set(shapes)) > 1:
        row = next(i for i, shape in enumerate(shapes) if shape != shapes[0])
        raise InputError(
            f"The first record is {shapes[0] or 'one value'}, but {source.place(row)} is "
            f"{shapes[row] or 'one value'}. Give all records the same shape."
        )
    if shapes[:1] == ["an object"]:
        records = [dict(_flat(r)) if dict in map(type, r.values()) else r for r in records]
        check_cells(len(records) * len(set().union(*records)))
    elif shapes[:1] == [""]:
        records = [[record] for record in records]
    source.frame = _exact(pd.DataFrame(records), lambda: pd.DataFrame(records, dtype=object))
    return source


def read_parquet(path: Path) -> Source:
    parquet = _checks.import_extra("pyarrow.parquet", "files")
    with damaged("Parquet"), parquet.ParquetFile(path) as file:
        check_cells(file.metadata.num_rows * file.metadata.num_columns)
        table = file.read(use_pandas_metadata=True)
        frame = _exact(table.to_pandas(), lambda: table.to_pandas(integer_object_nulls=True))
    saved = frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame)))
    return Source(["The saved index labels the rows."] if saved else [], frame=frame)


def _array_source(array: np.ndarray, decisions: list[str], verbatim: bool) -> Source:
    if not array.ndim:
        raise InputError("It holds a single value, not one record per row.")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.names:
        with damaged("NumPy"):
            return Source(decisions, frame=pd.DataFrame(array))
    if array.ndim > 2 and not verbatim:
        decisions.append(f"Each record of shape {array.shape[1:]} was flattened to one row.")
    flat = array.reshape(len(array), int(np.prod(array.shape[1:])))
    return Source(decisions, frame=pd.DataFrame(flat, copy=False), array=array)


def read_npy(path: Path, verbatim: bool) -> Source:
    with damaged(".npy"):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    return _array_source(array, [], verbatim)


def pick(names: list[str], wanted: str | None) -> list[str]:
    if wanted is not None and wanted not in names:
        raise InputError(f"--sheet {quoted(wanted)} is not in it. It has: {listing(names)}.")
    return names if wanted is None else [wanted]


def read_npz(path: Path, wanted: str | None, verbatim: bool) -> Source:
    with damaged(".npz"), np.load(path, allow_pickle=False) as archive:
        names = pick(archive.files, wanted)
        size = sum(archive.zip.getinfo(f"{name}.npy").file_size for name in names)
        check_bytes(size, 4 * MOST_BYTES)
        _checks.fits_in_memory(3 * size, "Reading it", "Save it as .npy, which is memory-mapped.")
        arrays = {name: archive[name] for name in names}
    if len(arrays) == 1:
        return _array_source(arrays[names[0]], [], verbatim)
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) != 1 or () in lengths or sum(a.ndim > 1 for a in arrays.values()) > 1:
        shapes = listing(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"Its arrays do not form one table: {shapes}. Choose one with --sheet.")
    frames = []
    for name, array in arrays.items():
        frame = _array_source(array, [], verbatim).frame
        plain = array.ndim == 1 and not array.dtype.names
        frames.append(frame.set_axis([name], axis=1) if plain else frame.add_prefix(f"{name}."))
    decision = f"The arrays {listing(names)} were set side by side (--sheet)."
    return Source([decision], frame=pd.concat(frames, axis=1))
