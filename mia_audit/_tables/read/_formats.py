"""JSON Lines, Parquet, xlsx, .npy and .npz. Nothing here unpickles."""

import contextlib
import json
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._core import _checks
from mia_audit._tables.encode._words import cell_text, listing, quoted
from mia_audit._tables.read._delimited import lines_of
from mia_audit._tables.read._layout import Row, arrange
from mia_audit._tables.read._source import MOST_BYTES, Reading, Source, check_bytes, check_cells
from mia_audit.errors import InputError, MiaAuditError


@contextlib.contextmanager
def _reading(kind: str) -> Iterator[None]:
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


def _json_records(data: bytes) -> tuple[list[Any], list[int] | None]:
    with contextlib.suppress(ValueError):  # One document: a list of records, or named columns.
        whole = json.loads(data)
        if isinstance(whole, list):
            return whole, None
        if isinstance(whole, dict) and all(isinstance(c, list | dict) for c in whole.values()):
            return pd.DataFrame(whole).to_dict("records"), None
    records, lines = [], []
    for number, line in enumerate(lines_of(data), 1):
        if (line := line.strip()) and not line.startswith("//"):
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
    with _reading("JSON"):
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
    source.frame = pd.DataFrame(records)
    return source


def read_parquet(path: Path) -> Source:
    parquet = _checks.import_extra("pyarrow.parquet", "files")
    with _reading("Parquet"), parquet.ParquetFile(path) as file:
        check_cells(file.metadata.num_rows * file.metadata.num_columns)
        frame = file.read(use_pandas_metadata=True).to_pandas()
    saved = frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame)))
    return Source(["The saved index labels the rows."] if saved else [], frame=frame)


def _array_source(array: np.ndarray, decisions: list[str], verbatim: bool) -> Source:
    if not array.ndim:
        raise InputError("It holds a single value, not one record per row.")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.names:
        with _reading("NumPy"):
            return Source(decisions, frame=pd.DataFrame(array))
    if array.ndim > 2 and not verbatim:
        decisions.append(f"Each record of shape {array.shape[1:]} was flattened to one row.")
    flat = array.reshape(len(array), int(np.prod(array.shape[1:])))
    return Source(decisions, frame=pd.DataFrame(flat, copy=False), array=array)


def read_npy(path: Path, verbatim: bool) -> Source:
    with _reading(".npy"):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    return _array_source(array, [], verbatim)


def _pick(names: list[str], wanted: str | None) -> list[str]:
    if wanted is not None and wanted not in names:
        raise InputError(f"--sheet {quoted(wanted)} is not in it. It has: {listing(names)}.")
    return names if wanted is None else [wanted]


def _read_npz(path: Path, wanted: str | None, verbatim: bool) -> Source:
    with _reading(".npz"), np.load(path, allow_pickle=False) as archive:
        names = _pick(archive.files, wanted)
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


def _sheet_rows(path: Path, name: str, formulas: bool) -> list[Row]:
    """A sheet's cells as text. A formula that was never computed is refused."""
    openpyxl = _checks.import_extra("openpyxl", "files")
    with path.open("rb") as file:
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True)[name]
        sheet.reset_dimensions()  # Some writers record a wrong size.
        rows: list[Row] = []
        blank, cells = set(), 0
        for number, row in enumerate(sheet.iter_rows(), 1):
            check_cells(cells := cells + len(row), bytes_each=80)
            texts = [cell_text(cell.value).replace("\0", "") for cell in row]
            while texts and not texts[-1]:
                texts.pop()
            rows.append((number, texts))
            if formulas:
                unset = (cell for cell in row if cell.value is None and cell.data_type == "n")
                blank |= {cell.coordinate for cell in unset if hasattr(cell, "coordinate")}
        if blank:
            sheet = openpyxl.load_workbook(file, read_only=True)[name]
            sheet.reset_dimensions()
            for cell in (cell for row in sheet.iter_rows() for cell in row):
                if cell.data_type == "f" and cell.coordinate in blank:
                    raise InputError(
                        f"Cell {cell.coordinate} is a formula with no saved value. Open the "
                        "workbook in a spreadsheet program and save it."
                    )
    return rows


def _read_xlsx(path: Path, archive: zipfile.ZipFile, reading: Reading, verbatim: bool) -> Source:
    openpyxl = _checks.import_extra("openpyxl", "files")
    check_bytes(sum(entry.file_size for entry in archive.infolist()))
    with _reading("xlsx"), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        parts = (n for n in archive.namelist() if n.startswith("xl/worksheets/"))
        formulas = any(b"f>" in archive.read(part) for part in parts)
        book = openpyxl.load_workbook(file, read_only=True)
        shown = [s.title for s in book.worksheets if reading.sheet or s.sheet_state == "visible"]
        sheets = {name: _sheet_rows(path, name, False) for name in _pick(shown, reading.sheet)}
        name = max(sheets, key=lambda name: sum(len(cells) for _, cells in sheets[name]))
        rows = _sheet_rows(path, name, True) if formulas else sheets[name]
    source = Source(unit="row", separator=";")
    if others := [other for other in sheets if other != name and sheets[other]]:
        source.decisions.append(
            f"Read the largest sheet, {quoted(name)}, and not {listing(others)} (--sheet)."
        )
    width = max((len(cells) for _, cells in rows), default=0)
    check_cells(width * len(rows))
    last = max((number for number, cells in rows if cells), default=0)
    first = min((number for number, cells in rows if cells), default=0)
    padded = (
        (number, cells + [""] * (width - len(cells)) if first <= number <= last else [])
        for number, cells in rows
    )
    return arrange(padded, source, reading.header, verbatim)


def read_zipped(path: Path, reading: Reading, verbatim: bool) -> Source:
    with _reading("xlsx or .npz"):
        archive = zipfile.ZipFile(path)
    with archive:
        names = archive.namelist()
        if "xl/workbook.xml" in names:
            return _read_xlsx(path, archive, reading, verbatim)
    if names and all(name.endswith(".npy") for name in names):
        return _read_npz(path, reading.sheet, verbatim)
    raise InputError("It is an archive, but neither xlsx nor .npz. Unpack it, or save it as CSV.")
