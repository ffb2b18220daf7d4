"""JSON Lines, Parquet, workbooks, .npy and .npz. Nothing here unpickles."""

import contextlib
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._core import _checks
from mia_audit._tables.encode._words import cell_text, listing, quoted
from mia_audit._tables.read._delimited import Cells
from mia_audit._tables.read._source import MOST_BYTES, Source, check_bytes, check_cells
from mia_audit.errors import InputError, MiaAuditError

PICKLE = "pickled, and is never loaded because it can run code"
# A formula without a saved value. One that gives an empty text has the type "str".
_NOT_COMPUTED = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'


@contextlib.contextmanager
def damaged(kind: str) -> Iterator[None]:
    """The libraries raise errors of many types for a damaged file."""
    try:
        yield
    except (MiaAuditError, MemoryError):
        raise
    except Exception as error:
        if "pickle" in str(error) or "Python objects" in str(error):
            raise InputError(f"It is {PICKLE}. Save it as numbers, CSV or Parquet.") from None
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
                why = f"{getattr(error, 'msg', error)}; JSON Lines has one whole value on each line"
                raise InputError(f"Line {number} is not JSON ({why}).") from None
            lines.append(number)
    return records, lines


def read_json(data: bytes, decisions: list[str]) -> Source:
    check_cells(data.count(b","), bytes_each=200)
    with damaged("JSON"):
        records, lines = _json_records(data)
        if b"\\ud" in data or b"\\uD" in data:  # Half of a surrogate pair is no character.
            json.dumps(records, ensure_ascii=False).encode()
    source = Source(decisions, lines=lines)
    kinds = ["an object" if isinstance(r, dict) else "one value" for r in records]
    shapes = [f"a list of {len(r)}" if type(r) is list else kinds[i] for i, r in enumerate(records)]
    if len(set(shapes)) > 1:
        row = next(i for i, shape in enumerate(shapes) if shape != shapes[0])
        found = f"{shapes[0]}, but {source.place(row)} is {shapes[row]}"
        raise InputError(f"The first record is {found}. Give all records the same shape.")
    if shapes[:1] == ["an object"]:
        records = [dict(_flat(r)) if dict in map(type, r.values()) else r for r in records]
        check_cells(len(records) * len(set().union(*records)))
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
        return Source(decisions, frame=pd.DataFrame(array))
    if array.ndim > 2 and not verbatim:
        decisions.append(f"Each record of shape {array.shape[1:]} was flattened to one row.")
    flat = array.reshape(len(array), int(np.prod(array.shape[1:])))
    return Source(decisions, frame=pd.DataFrame(flat, copy=False), array=array)


def read_npy(path: Path, verbatim: bool) -> Source:
    with damaged(".npy"):
        return _array_source(np.load(path, mmap_mode="r", allow_pickle=False), [], verbatim)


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
        sources = {name: _array_source(a, [], verbatim) for name, a in arrays.items() if a.ndim}
    if len(arrays) == len(sources) == 1:
        return sources[names[0]]
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) != 1 or () in lengths or sum(a.ndim > 1 for a in arrays.values()) > 1:
        shapes = listing(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"Its arrays do not form one table: {shapes}. Choose one with --sheet.")
    frames = []
    for name, array in arrays.items():
        frame, plain = sources[name].frame, array.ndim == 1 and not array.dtype.names
        frames.append(frame.set_axis([name], axis=1) if plain else frame.add_prefix(f"{name}."))
    decision = f"The arrays {listing(names)} were set side by side (--sheet)."
    return Source([decision], frame=pd.concat(frames, axis=1))


def _sheet_rows(rows: Iterable[Iterable[Any]]) -> list[list[str]]:
    found, count = [], 0
    for row in rows:
        cells = [cell_text(cell).replace("\0", "").replace("\n", "\r") for cell in row]
        check_cells(count := count + len(cells), bytes_each=80)
        while cells and not cells[-1]:
            cells.pop()
        found.append(['"' + cell.replace('"', '""') + '"' for cell in cells])
    return found


def _largest(sheets: dict[str, list[list[str]]], said: list[str]) -> tuple[str, Cells]:
    """A sheet as delimited text, so that it is laid out and typed as a CSV file is."""
    name = max(sheets, key=lambda name: sum(map(len, sheets[name])))
    if others := [other for other in sheets if other != name and sheets[other]]:
        said.append(f"Read the largest sheet, {quoted(name)}, and not {listing(others)} (--sheet).")
    rows = sheets[name]
    width, used = max(map(len, rows), default=0), [i for i, row in enumerate(rows) if row] or [-1]
    check_cells(width * len(rows))
    for row in rows[used[0] : used[-1] + 1]:
        row += ['""'] * (width - len(row))
    return name, Cells("\n".join(map(";".join, rows)).encode(), ";")


def read_xlsx(path: Path, archive: zipfile.ZipFile, wanted: str | None, said: list[str]) -> Cells:
    openpyxl = _checks.import_extra("openpyxl", "files")
    with damaged("xlsx"), warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some writers record a wrong size.
        shown = pick([s.title for s in book if wanted or s.sheet_state == "visible"], wanted)
        name, cells = _largest({name: _sheet_rows(book[name].values) for name in shown}, said)
        parts = (archive.read(n) for n in archive.namelist() if n.startswith("xl/worksheets/"))
        for at in (at.decode() for part in parts for at in re.findall(_NOT_COMPUTED, part)[:1]):
            written = openpyxl.load_workbook(file, read_only=True)[name][at]
            if written.data_type == "f" and book[name][at].value is None:
                fix = "Open the workbook in a spreadsheet program and save it"
                raise InputError(f"Cell {at} is a formula with no saved value. {fix}.")
    return cells


def read_xls(path: Path, wanted: str | None, said: list[str]) -> Cells:
    calamine = _checks.import_extra("python_calamine", "files")
    # An xlsx workbook with a password starts alike.
    with damaged(".xls"), pd.ExcelFile(path, engine="calamine") as file:
        sheets, visible = file.book.sheets_metadata, calamine.SheetVisibleEnum.Visible
        shown = pick([sheet.name for sheet in sheets if wanted or sheet.visible == visible], wanted)
        read = pd.read_excel(file, shown, header=None, dtype=object, na_filter=False)
        return _largest({name: _sheet_rows(read[name].to_numpy()) for name in shown}, said)[1]
