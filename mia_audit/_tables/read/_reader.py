"""The one table reader behind every command."""

import contextlib
import functools
import gzip
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mia_audit._tables.encode._columns import ColumnReader
from mia_audit._tables.encode._words import find_column, listing
from mia_audit._tables.read import _formats
from mia_audit._tables.read._delimited import read_delimited, to_utf8
from mia_audit._tables.read._source import MOST_BYTES, Reading, Source, check_bytes
from mia_audit.errors import InputError

_REFUSED = {
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded because it can run code",
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    rb"ARROW1": "a Feather file",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed in another way than gzip",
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
        raise InputError(
            f"Cannot read {names}: {getattr(error, 'strerror', 0) or error}."
        ) from None


def _open(path: Path, reading: Reading, verbatim: bool) -> Source:
    """The contents decide the format, since names often lie."""
    with path.open("rb") as file:
        start = file.peek(64)[:64]
        if start.startswith(b"\x93NUMPY"):
            return _formats.read_npy(path, verbatim)
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return _formats.read_zipped(path, reading, verbatim)
        if re.match(rb"PAR1[^\w ,;\t\r\n]", start):
            return _formats.read_parquet(path)
        for pattern, what in _REFUSED.items():
            if re.match(pattern, start):
                raise InputError(f"It is {what}. Save it as CSV, xlsx or Parquet.")
        check_bytes(path.stat().st_size)
        stream = gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b") else file
        data = bytearray()
        while block := stream.read(2**24):
            data += block
            check_bytes(len(data), MOST_BYTES)
    decisions: list[str] = []
    text = to_utf8(data, reading.encoding, decisions)
    del data
    named_json = {".json", ".jsonl", ".ndjson"} & {suffix.lower() for suffix in path.suffixes[-2:]}
    if named_json or re.match(rb'\s*(\[\s*)?\{\s*"', text[:256]):
        return _formats.read_json(text, decisions)
    return read_delimited(text, reading, verbatim, decisions)


def _typed(
    source: Source, reading: Reading, verbatim: bool, labels: Collection[str] = ()
) -> tuple[Any, list[str]]:
    names = source.names
    if len(set(names)) < len(names):
        raise InputError("Some of its columns share a name. Rename them.")
    ignored = [find_column(names, name, "--ignore") for name in reading.ignore]
    reader = ColumnReader(
        source.place,
        from_file=True,
        verbatim=verbatim,
        separator=source.separator,
        decimal=reading.decimal,
        dates=reading.dates,
        missing=frozenset(word.strip() for word in reading.missing),
        text=[find_column(names, name, "--text") for name in reading.text],
        labels=[find_column(names, name, "--id") for name in labels],
    )
    if source.frame is None:
        wanted = [name for name in names if name not in ignored]
        frame = pd.DataFrame(reader.read({n: functools.partial(source.cells, n) for n in wanted}))
    else:
        frame = source.frame.drop(columns=ignored) if ignored else source.frame
        if not verbatim or reading.text or reading.missing:
            frame = reader.read_frame(frame)
    if not frame.shape[1]:
        raise InputError("It has no columns to read.")
    return frame, reader.decisions


def read_table(
    path: str | os.PathLike[str],
    reading: Reading | None = None,
    *,
    verbatim: bool = False,
    labels: Collection[str] = (),
) -> Table:
    """Read a CSV, TSV, JSON Lines, Parquet, xlsx, .npy or .npz file.

    Numbers, booleans and dates get their types, and nothing is encoded or filled in.
    `verbatim` is for data that the user's own code will see: text and dates stay as written,
    and empty records are kept. The columns in `labels` may mix numbers and words.
    """
    path, reading = Path(path), reading or Reading()
    with _about(path):
        source = _open(path, reading, verbatim)
        if not len(source):
            raise InputError("It has no rows of data. If its only line is one, pass --header 0.")
        frame, decisions = _typed(source, reading, verbatim, labels)
    source.packed = {}
    array = source.array if frame is source.frame else None
    return Table(frame, (*source.decisions, *decisions), source.place, array)


def _joined(sources: Sequence[Source], paths: Sequence[Path]) -> Source:
    first, second = sources
    if set(first.names) != set(second.names) and second.frame is None:
        spelled = {str(name).casefold(): name for name in first.names}
        renamed = {spelled.get(str(n).casefold(), n): runs for n, runs in second.packed.items()}
        second.packed = renamed if len(renamed) == len(second.packed) else second.packed
    if set(first.names) != set(second.names):
        raise InputError(
            f"Their columns differ: {listing(first.names)} against {listing(second.names)}. "
            "If the first line is a record, pass --header 0."
        )
    shorter = int(len(second) < len(first))
    if len(first) != len(second) and sources[shorter].blank_edges:
        raise InputError(
            f"{paths[shorter]} is the shorter, and starts or ends with a blank line that may be "
            "a missing value. Write NaN there, or delete the line."
        )
    places = [
        f"{source.place(row)} of {path}"
        for source, path in zip(sources, paths, strict=True)
        for row in range(len(source))
    ]
    joined = Source(lines=places, unit="", separator=first.separator)
    if first.frame is not None and second.frame is not None:
        joined.frame = pd.concat([first.frame, second.frame[first.names]])
        return joined
    for source in sources:
        for name in first.names:
            joined.packed.setdefault(name, []).extend(source.runs(name))
    return joined


def read_pair(paths: Sequence[Path], reading: Reading) -> list[Table]:
    """Read two files verbatim and as one, so that no decision or type can tell them apart."""
    sources = []
    for path in paths:
        with _about(path):
            sources.append(_open(path, reading, verbatim=True))
    with _about(*paths):
        joined = _joined(sources, paths)
        frame, decisions = _typed(joined, reading, verbatim=True)
    tables, cut, untouched = [], len(sources[0]), frame is joined.frame
    for source, part in zip(sources, (frame.iloc[:cut], frame.iloc[cut:]), strict=True):
        part = part if joined.frame is not None else part.reset_index(drop=True)
        said = (*source.decisions, *decisions)
        tables.append(Table(part, said, source.place, source.array if untouched else None))
    return tables
