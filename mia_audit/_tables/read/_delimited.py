"""Bytes to text, and text to cells.

pandas pads short rows and does not number lines. So every line gets one more cell, `_END`, which
shows where its record ends.
"""

import io
import itertools
import re
import warnings
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from mia_audit._tables.encode._columns import kind_of
from mia_audit._tables.read._source import Reading, check_cells
from mia_audit.errors import InputError

Row = tuple[int, list[str]]  # A line number and its cells.

_NONE, _END, _UNUSED = "\x1f", "\x1e", "\x1d"
# In order of preference, since decimal commas can make a semicolon file look comma-separated.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "none": _NONE}
# chardet often takes a Western table whose only accent is € or £ for one of these.
_UNLIKELY = [f"cp{n}" for n in range(400, 1030) if n not in (866, 932, 949, 950)]
_UNLIKELY += ["maclatin2", *(f"iso8859-{n}" for n in (3, 4, 10, 13, 14, 16))]
_OPTIONS: dict[str, Any] = {"skip_blank_lines": False, "keep_default_na": False, "index_col": False}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # Later ones always round correctly.
    _OPTIONS["float_precision"] = "round_trip"


def to_utf8(data: bytes, encoding: str | None, decisions: list[str]) -> bytes:
    """The text as UTF-8 with LF line ends, without byte-order mark, NULs or a Markdown fence."""
    try:
        data = data.decode(encoding).encode() if encoding else data
    except (LookupError, UnicodeError) as error:
        raise InputError(f"--encoding {encoding!r} does not fit it ({error}).") from None
    if not data.lstrip(b"\xef\xbb\xbf \t\r\n"):
        raise InputError("It is empty.")
    # Not chardet alone, which takes a file that starts with "BMI" for a bitmap.
    found = UnicodeDammit(data, user_encodings=["utf-8"], exclude_encodings=_UNLIKELY)
    name = found.original_encoding  # Encoding UTF-8 again would only copy it.
    text = (found.markup if name == "utf-8" else str(found.unicode_markup).encode()).rstrip(b"\x1a")
    controls = len(re.findall(rb"[\1-\x08\x0e-\x19]", text[:4096]))
    if found.contains_replacement_characters or controls > max(3, len(text[:4096]) / 20):
        raise InputError("It is not text, nor another format that is read. Try --encoding.")
    if name and not name.startswith("utf"):
        decisions.append(f"The file is not UTF-8 and was read as {name} (--encoding).")
    if b"\0" in text:
        text = text.replace(b"\0", b"")
        decisions.append("NUL characters were removed.")
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
    if text.startswith(b"```"):
        text = re.sub(rb"\A```\w*", b"", text).rstrip().removesuffix(b"```")
    return text


def next_line(row: Row) -> int:
    return row[0] + 1 + "".join(row[1]).count("\n")


def _head(text: bytes, start: int = 0) -> bytes:
    """The first 200 lines that hold anything, or as few as 20 if they are long."""
    lines = itertools.islice(re.compile(rb"\s*+[^\n]+\n?|\s+").finditer(text, start), 200)
    return b"".join(line[0] for i, line in enumerate(lines) if i < 20 or line.end() < start + 2**19)


def _rows(text: bytes, separator: str, line: int = 1) -> list[Row]:
    """A few whole lines, of any widths, as rows. A last row whose quote stays open is left out."""
    end = separator + _END + separator
    text = re.sub(rb"(?m)^ +| +$|(?<= ) +", b"", text) if separator == " " else text
    # Read as one long column, with the separator as the line end. The quote closes an open one.
    stream = io.BytesIO(text.replace(b"\n", end.encode()) + b'."')
    options = {"sep": _UNUSED, "lineterminator": separator, "skipinitialspace": True, **_OPTIONS}
    rows: list[Row] = [(line, [])]
    for cell in pd.read_csv(stream, names=[0], usecols=[0], dtype=object, **options)[0].tolist():
        if cell == _END:
            rows.append((next_line(rows[-1]), []))
        else:
            rows[-1][1].append(cell.replace(end, "\n"))
    return rows[:-1]


def _unclosed(line: int) -> InputError:
    fix = 'write a quote inside a cell as "", or pass another --separator'
    return InputError(f"Line {line} cannot be split into cells. Close its quote, {fix}.")


class Cells:
    """Delimited text, by line number. A CR stands for a break that starts no new line."""

    def __init__(self, text: bytes, separator: str, first_line: int = 1) -> None:
        self.separator, self.first_line = separator, first_line
        self._byte = separator if separator.isascii() else _NONE  # pandas splits at one byte.
        text = text if separator.isascii() else text.replace(separator.encode(), _NONE.encode())
        self._text = text if text.endswith(b"\n") else text + b"\n"
        self._bytes = np.frombuffer(self._text, np.uint8)
        self._starts = np.r_[0, 0, np.flatnonzero(self._bytes == ord("\n")) + 1]
        self.blank, self.has_quotes = np.diff(self._starts) == 1, b'"' in text

    def raw(self, line: int, stop: int) -> bytes:
        return self._text[self._starts[line] : self._starts[stop]]

    def head(self, line: int) -> list[Row]:
        text = _head(self._text, int(self._starts[min(line, len(self.blank))]))
        if not (rows := _rows(text, self._byte, line)) and text.strip():
            raise _unclosed(line)
        return rows

    def rows(self, lines: np.ndarray, stops: np.ndarray) -> list[list[str]]:
        return [cells for _, cells in _rows(b"".join(map(self.raw, lines, stops)), self._byte)]

    def are_empty(self, lines: np.ndarray) -> np.ndarray:
        """Which of these lines hold only separators, spaces and empty quotes."""
        empty = re.compile(rf'(?:[{re.escape(self._byte)} \t]|" *"(?!"))*+\n'.encode())
        starts = self._starts[lines]
        found = np.isin(self._bytes[starts], list(f'{self._byte} \t"\n'.encode()))
        found[found] = [bool(empty.match(self._text, at)) for at in starts[found].tolist()]
        return found

    def has_zeros(self, column: int) -> bool:
        """Whether the column may be padded with zeros, as 007 is, by the file's two ends."""
        before = re.escape(self._byte if column else "\n")
        ends = self._text[: 2**21] + self._text[-(2**21) :]
        return bool(re.search(rf'{before}[ "]*+0\d'.encode(), ends))

    def columns(self, line: int, width: int, numbers: dict[int, Any], padded: bool) -> Any:
        """The columns from `line` on, the lines between records, and which records fit `width`.

        `numbers` gives some columns' expected dtype and missing marks. All others are text, and
        so is one that turns out otherwise. `padded` drops the spaces after separators.
        """
        count, end = len(self.blank) - line, self._byte + _END + "\n"
        check_cells((count + 1) * width)
        names = self._byte.join(map(str, range(width))).encode() + b"\n"
        text = (names + memoryview(self._text)[self._starts[line] :]).replace(b"\n", end.encode())
        texts = [j for j in range(width) if j not in numbers]
        options = _OPTIONS | {"sep": self._byte, "lineterminator": "\n", "skipinitialspace": padded}
        options["dtype"] = dict.fromkeys(texts, str) | {width: "category"}
        options["na_values"] = {j: [*marks, "", _END] for j, (_, marks) in numbers.items()}
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(io.BytesIO(text), usecols=range(width + 1), **options)
        except pd.errors.ParserError:
            closed = _rows(self.raw(line, -1), self._byte, line)
            raise _unclosed(next_line(closed[-1]) if closed else line) from None
        *columns, last = (column for _, column in frame.items())
        as_expected = {j: kind for j, kind in numbers.items() if columns[j].dtype == kind[0]}
        if len(as_expected) < len(numbers):
            return self.columns(line, width, as_expected, padded)
        broken, fits = texts if len(frame) < count else [], (last == _END).to_numpy()
        spans = np.sum([np.ones(len(frame), int), *(columns[j].str.count("\n") for j in broken)], 0)
        bounds = line + np.r_[0, spans.cumsum()]
        for j in texts if broken or not fits.all() else ():
            columns[j] = columns[j].str.replace(end, "\n").replace(_END, "")
            for i, cell in columns[j][spans > 1].str.replace('"', '""').items():
                # Two stray quotes would swallow the rows between them.
                if "\n" in cell and f'"{cell}"'.encode() not in self.raw(*bounds[i : i + 2]):
                    raise _unclosed(bounds[i])
        for j in texts if self._byte != self.separator or b"\r" in text else ():
            columns[j] = columns[j].str.replace("\r", "\n").str.replace(self._byte, self.separator)
        return columns, bounds, fits


def _regularity(lines: list[str], separator: str) -> float:
    """The share of rows that have the commonest number of cells above one."""
    rows = _rows("\n".join([*lines, ""]).encode(), separator)
    widths = Counter(len(cells) for _, cells in rows)
    return max((count / len(rows) for width, count in widths.items() if width > 1), default=0.0)


def _guess_separator(text: bytes, decimal: str | None, decisions: list[str]) -> str:
    lines = [line for line in _head(text).decode().split("\n") if line.strip()] or [""]
    shares = {separator: _regularity(lines, separator) for separator in "\t;|,"}
    separator = max(shares, key=shares.__getitem__)
    top, body = lines[0].strip(), [line.strip() for line in lines[1:] or lines]
    single_values = all(kind_of(line) != "word" for line in body)
    if separator == "," and single_values and shares[","]:  # 1,5 is one number or two.
        if "," not in top or (kind_of(top) != "word" and (decimal == "," or shares[","] < 1)):
            decisions.append("Commas are part of the numbers; for columns pass --separator ,")
            return _NONE
        if kind_of(top) != "word":
            decisions.append("Commas separate columns; for numbers like 1,5 pass --separator none.")
    later = _regularity(lines[len(lines) // 2 :], separator)
    if max(shares[separator], later) > 0.5 or (shares[separator] and separator in lines[0]):
        return separator
    kinds = Counter(kind_of(word) for line in body[-20:] for word in line.split()[:50])
    spaced = _regularity([line.expandtabs() for line in lines], " ") > 0.5
    return " " if spaced and 2 * kinds["number"] >= kinds.total() and not single_values else _NONE


def cells_of(text: bytes, reading: Reading, decisions: list[str]) -> Cells:
    separator = _SPELLED.get(reading.separator or "", reading.separator)
    if declared := re.match(rb'(?i)"?sep=([\t -~])"?\n', text):
        separator = separator or declared[1].decode()
    if separator is None:
        separator = _guess_separator(text, reading.decimal, decisions)
        if separator not in (",", _NONE):
            decisions.append(f"Cells are separated by {_SEPARATORS[separator]} (--separator).")
    elif len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"--separator takes one character, tab, space or none; got {separator!r}.")
    if separator == " ":  # NumPy writes its header as a comment.
        text = re.sub(rb"(?m)^ *# ", b"", text.replace(b"\t", b" "))
    return Cells(text, separator, first_line=1 + bool(declared))
