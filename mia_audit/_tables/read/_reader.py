"""The one table reader behind every command."""

import contextlib
import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._tables.encode._columns import ColumnReader
from mia_audit._tables.encode._words import as_text, find_column, listing, matching
from mia_audit._tables.read import _formats
from mia_audit._tables.read._delimited import Cells, cells_of, to_utf8
from mia_audit._tables.read._layout import AsWritten, arrange
from mia_audit._tables.read._source import Reading, Source, check_bytes
from mia_audit.errors import InputError

_REFUSED = {
    rb"\x80[\x02-\x05]": _formats.PICKLE,
    rb"ARROW1": "a Feather file",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed in another way than gzip or zip",
    rb"%PDF-|\s*<(?i:!doctype|html|\?xml)": "a document, not a table",
}


@dataclass(frozen=True)
class Table:
    """A file's typed columns, and what the reader decided on the way.

    Columns without a header are numbered from 0. `place` words where a row is in the file, and
    `array` is the file's own array if it held just one.
    """

    frame: Any
    decisions: tuple[str, ...]
    place: Callable[[int], str]
    array: Any = None


@contextlib.contextmanager
def _about(*paths: Path) -> Iterator[None]:
    names = " and ".join(map(str, paths))
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {names}. {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        why = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {names}: {why}.") from None


def _from_text(stream: Any, name: str, reading: Reading, said: list[str]) -> Source | Cells:
    blocks: list[bytes] = []
    while block := stream.read(2**26):
        blocks.append(block)
        check_bytes(sum(map(len, blocks)))
    text = to_utf8(b"".join(blocks), reading.encoding, said)
    if re.search(r"(?i)\.(nd)?jsonl?(\.\w+)?$", name) or re.match(rb'\s*(\[\s*)?\{\s*"', text):
        return _formats.read_json(text, said)
    return cells_of(text, reading, said)


def _contents(path: Path, reading: Reading, source: Source) -> Source | Cells:
    """The contents decide the format, since names often lie."""
    with path.open("rb") as file:
        start, said = file.peek(64)[:64], source.decisions
        if start.startswith(b"\x93NUMPY"):
            return _formats.read_npy(path, source.verbatim)
        if re.match(rb"PAR1[^\w ,;\t\r\n]", start):
            return _formats.read_parquet(path)
        for pattern, what in _REFUSED.items():
            if re.match(pattern, start):
                raise InputError(f"It is {what}. Save it as CSV, xlsx or Parquet.")
        if not start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            check_bytes(path.stat().st_size)
            if start.startswith(b"\xd0\xcf\x11\xe0"):
                source.unit = "row"
                return _formats.read_xls(path, reading.sheet, said)
            stream = gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b") else file
            return _from_text(stream, path.name, reading, said)
        with _formats.damaged("zip, xlsx or .npz"), zipfile.ZipFile(file) as archive:
            names = [n for n in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", n)]
            if names and all(name.endswith(".npy") for name in names):
                return _formats.read_npz(path, reading.sheet, source.verbatim)
            check_bytes(sum(entry.file_size for entry in archive.infolist()))
            if "xl/workbook.xml" in names:
                source.unit = "row"
                return _formats.read_xlsx(path, archive, reading.sheet, said)
            if len(names := _formats.pick(names, reading.sheet)) != 1:
                raise InputError(f"It holds {listing(names) or 'nothing'}. Name one with --sheet.")
            return _from_text(archive.open(names[0]), names[0], reading, said)


def _open(path: Path, reading: Reading, verbatim: bool, as_written: AsWritten) -> Source:
    with _about(path):
        found = _contents(path, reading, source := Source(verbatim=verbatim))
        if isinstance(found, Source):
            return replace(found, verbatim=verbatim)
        source.separator = found.separator
        return arrange(found, source, reading.header, as_written)


def _typed(source: Source, reading: Reading, labels: Collection[str] = (), only: Any = None) -> Any:
    frame, names = source.frame, list(source.frame.columns)
    if len(set(names)) < len(names):
        raise InputError("Some of its columns share a name. Rename them.")
    if ignored := [find_column(names, name, "--ignore") for name in reading.ignore]:
        frame = frame.drop(columns=ignored)
    if not frame.shape[1]:
        raise InputError("It has no columns to read.")
    reader = ColumnReader(source.place, source.verbatim, source.separator or ",", from_file=True)
    reader.decimal, reader.dates = reading.decimal, reading.dates
    reader.missing = {word.strip() for word in reading.missing}
    reader.text = [find_column(names, name, "--text") for name in reading.text]
    reader.labels = [find_column(names, name, "--id") for name in labels]
    if source.separator and any(dtype.kind == "f" for dtype in frame.dtypes):
        reader.marks.add(".")
    if source.separator or not source.verbatim or reading.text or reading.missing:
        frame = reader.read_frame(frame, only and only(frame))
    return frame, reader.decisions


def _sums_the_rest(frame: Any, row: int) -> bool:
    """Whether a row holds the other rows' sums in most numeric columns, whatever it is called."""
    numbers = frame.select_dtypes(["int64", "float64"]).iloc[:, :64]
    own, head = numbers.iloc[row].to_numpy(float), numbers.iloc[1:-1][:1000]
    likely = ((head > 0).sum() > 2) & (own > head.max())
    with np.errstate(all="ignore"):
        sums = np.isclose(numbers.loc[:, likely].sum() - own[likely], own[likely], 1e-4, 0)
    return sums.sum() >= max(2, len(own) / 2)


def read_table(
    path: str | os.PathLike[str],
    reading: Reading | None = None,
    *,
    verbatim: bool = False,
    labels: Collection[str] = (),
    only: Callable[[Any], Collection[Any]] | None = None,
) -> Table:
    """Read a CSV, TSV, JSON Lines, Parquet, Excel, .npy or .npz file.

    Numbers, booleans and dates get their types, and nothing is encoded or filled in.
    `verbatim` is for data that the user's own code will see: text and dates stay as written,
    empty records are kept, and no cell is made missing. The columns in `labels` may mix numbers
    and words. `only` picks the columns to type from the untyped frame.
    """
    path, flags = Path(path), reading or Reading()

    def as_written(names: list[Any]) -> list[Any]:
        named = [name for wanted in (*flags.text, *labels) for name in matching(names, wanted)]
        return names if flags.missing or flags.decimal == "," else named

    source = _open(path, flags, verbatim, as_written)
    with _about(path):
        if not len(source.frame):
            raise InputError("It has no rows of data. If its only line is one, pass --header 0.")
        frame, decisions = _typed(source, flags, labels, only)
    array, source.frame = source.array if frame is source.frame else None, None
    for row in (0, -1) if source.separator and not (verbatim or only) and flags.header != 0 else ():
        if _sums_the_rest(frame, row):
            decisions.append(f"{source.place(row).capitalize()} was skipped: it sums the others.")
            frame = frame.drop(frame.index[row]).reset_index(drop=True)
            source.lines = np.delete(source.lines, row)
    return Table(frame, (*source.decisions, *decisions), source.place, array)


def _joined(sources: Sequence[Source], paths: Sequence[Path]) -> Source:
    first, second = sources
    names = list(first.frame.columns)
    if set(names) != set(second.frame.columns) and second.separator:
        spelled = {str(name).casefold(): name for name in names}
        second.frame.columns = [spelled.get(str(n).casefold(), n) for n in second.frame.columns]
    if set(names) != set(second.frame.columns) or len(names) != second.frame.shape[1]:
        both = f"{listing(names)} against {listing(second.frame)}"
        raise InputError(f"Their columns differ: {both}. If line 1 is a record, pass --header 0.")
    if first.padded != second.padded and names[:1] == [0] and first.separator == second.separator:
        raise InputError("Only one has a space after every separator. Save both alike.")
    sizes = [len(source.frame) for source in sources]
    if sizes[0] != sizes[1] and sources[shorter := int(sizes[1] < sizes[0])].blank_edges:
        raise InputError(
            f"{paths[shorter]} is the shorter, and starts or ends with a blank line that may be "
            "a missing value. Write NaN there, or delete the line."
        )
    places = [f"{sources[k].place(row)} of {paths[k]}" for k in (0, 1) for row in range(sizes[k])]
    frames, separator = [first.frame, second.frame[names]], first.separator or second.separator
    if separator:
        frames = [pd.DataFrame({n: as_text(f[n], n) for n in names}, dtype=object) for f in frames]
    frame = pd.concat(frames)
    return Source(verbatim=True, frame=frame, lines=places, unit="", separator=separator)


def read_pair(paths: Sequence[Path], reading: Reading) -> list[Table]:
    """Read two files verbatim and as one, so that no decision or type can tell them apart."""
    sources = [_open(path, reading, verbatim=True, as_written=list) for path in paths]
    with _about(*paths):
        joined = _joined(sources, paths)
        frame, decisions = _typed(joined, reading)
    tables, cut, untouched = [], len(sources[0].frame), frame is joined.frame
    for source, part in zip(sources, (frame.iloc[:cut], frame.iloc[cut:]), strict=True):
        said = (*source.decisions, *decisions)
        tables.append(Table(part, said, source.place, source.array if untouched else None))
    return tables
