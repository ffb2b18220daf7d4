"""Bytes to rows of cells: the encoding and the separator."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from mia_audit._tables.encode._columns import kind_of
from mia_audit._tables.read._layout import Row, arrange
from mia_audit._tables.read._source import Reading, Source, check_cells
from mia_audit.errors import InputError

# In order of preference, since decimal commas can make a semicolon file look comma-separated.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "none": "\0"}
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_SNIFFED_LINES = 200


def _guess_encoding(data: bytes | bytearray) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    even, odd = (data[start:4096:2].count(0) for start in (0, 1))
    if max(even, odd) > min(len(data), 4096) / 4 > 4 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def to_utf8(data: bytes | bytearray, encoding: str | None, decisions: list[str]) -> bytes:
    """The text as UTF-8, without byte-order mark, NULs or a Markdown fence."""
    name = encoding or _guess_encoding(data)
    try:
        text = data.decode(name)
    except LookupError:
        raise InputError(f"--encoding {name!r} is not a known text encoding.") from None
    except UnicodeError as error:
        if encoding or name != "utf-8":
            raise InputError(
                f"It is not valid {name} ({error}). Pass another --encoding."
            ) from None
        try:
            text, name = data.decode("cp1252"), "Windows-1252"
        except UnicodeError:
            text, name = data.decode("latin-1"), "Latin-1"
        decisions.append(f"The file is not UTF-8 and was read as {name} (--encoding).")
    if len(re.findall("[\0-\x08\x0e-\x19]", text[:4096])) > max(3, len(text[:4096]) / 20):
        raise InputError(
            "It is not text. The formats read are CSV, TSV, JSON Lines, Parquet, xlsx, .npy and "
            ".npz; for text in an unusual encoding pass --encoding."
        )
    if "\0" in text:
        decisions.append("NUL characters were removed.")
    text = text.lstrip("\ufeff").rstrip("\x1a").replace("\0", "")
    if text.startswith("```"):
        text = re.sub(r"\A```\w*", "", text).rstrip().removesuffix("```")
    if not text or text.isspace():
        raise InputError("It is empty.")
    return text.encode()


def lines_of(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _rows(lines: Iterable[str], separator: str, strict: bool = True) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip().replace("\t", " ").removeprefix("# ") for line in lines)
    delimiter = "\x1f" if separator == "\0" else separator
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"Line {start} cannot be split into cells ({error}). Close the quote that opens "
                'there, write a quote inside a cell as "", or pass another --separator.'
            ) from None


def _shape(lines: list[str], separator: str) -> tuple[float, int]:
    """The commonest number of cells above one, after the share of rows that have it."""
    widths = Counter(len(cells) for _, cells in _rows(lines, separator, strict=False))
    width = max(widths, key=lambda width: (width > 1, widths[width], width), default=1)
    return (widths[width] / widths.total(), width) if width > 1 else (0.0, 1)


def _guess_separator(lines: list[str], decimal: str | None, decisions: list[str]) -> str:
    lines = [line for line in lines if line.strip()]
    shapes = {separator: _shape(lines, separator) for separator in "\t;|,"}
    separator = max(shapes, key=lambda separator: shapes[separator][0])
    body = [line.strip() for line in lines[1:] or lines]
    single_values = all(kind_of(line) != "word" for line in body)
    if separator == "," and single_values:  # 1,5 is one number or two.
        top = lines[0].strip()
        if "," not in top or (kind_of(top) != "word" and (decimal == "," or shapes[","][0] < 1)):
            if shapes[","][0]:
                decisions.append(
                    "Commas were taken to be part of the numbers; for columns pass --separator ,"
                )
            return "\0"
        if kind_of(top) != "word":
            decisions.append(
                "Commas were taken to separate columns; for one column of numbers with commas "
                "pass --separator none."
            )
    later = _shape(lines[len(lines) // 2 :], separator)[0]
    if max(shapes[separator][0], later) > 0.5 or (shapes[separator][0] and separator in lines[0]):
        return separator
    kinds = Counter(kind_of(word) for line in body[-20:] for word in line.split()[:50])
    spaced = _shape(lines, " ")[0] > 0.5 and 2 * kinds["number"] >= kinds.total()
    return " " if spaced and not single_values else "\0"


def read_delimited(data: bytes, reading: Reading, verbatim: bool, decisions: list[str]) -> Source:
    head, size = [], 0
    for line in itertools.islice(lines_of(data), _SNIFFED_LINES):
        head.append(line)
        if (size := size + len(line)) > 2**20 and len(head) > 10:
            break
    separator = _SPELLED.get(reading.separator or "", reading.separator)
    if declared := re.fullmatch(r'"?sep=(.)"?[\r\n]+', head[0], re.IGNORECASE):
        separator = separator or declared[1]
    if separator is None:
        separator = _guess_separator(head, reading.decimal, decisions)
        if separator not in ",\0":
            decisions.append(f"Cells are separated by {_SEPARATORS[separator]} (--separator).")
    elif len(separator) != 1 or separator in '"\r\n':
        raise InputError(
            f"--separator takes one character, or tab, space or none; got {reading.separator!r}."
        )
    check_cells(max(data.count(b"\n"), data.count(b"\r")) * _shape(head, separator)[1])
    rows = _rows(lines_of(data), separator)
    source = Source(decisions, separator=separator)
    return arrange(itertools.islice(rows, bool(declared), None), source, reading.header, verbatim)
