"""Split text into cells with pandas.

pandas pads short rows and does not number lines. So every line gets one more cell, `_END`, which
shows where its record ends.
"""

import io
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from mia_audit._tables.read._source import check_cells
from mia_audit.errors import InputError

Row = tuple[int, list[str]]  # A line number and its cells.

NO_SEPARATOR = "\x1f"
_END, _UNUSED = "\x1e", "\x1d"
_HEAD = re.compile(rb"(?:\s*+[^\n]+\n?){1,200}")
_OPTIONS: dict[str, Any] = {"skip_blank_lines": False, "keep_default_na": False, "index_col": False}
if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # Later ones always round correctly.
    _OPTIONS["float_precision"] = "round_trip"


def head_of(text: bytes, start: int = 0) -> bytes:
    """The first 200 lines that hold anything."""
    return found[0] if (found := _HEAD.match(text, start)) else b""


def split_rows(text: bytes, separator: str, line: int = 1) -> list[Row]:
    """A few whole lines, of any widths, as rows. A last row whose quote stays open is left out."""
    end = separator + _END + separator
    # Read as one long column, with the separator as the line end. The quote closes an open one.
    stream = io.BytesIO(text.replace(b"\n", end.encode()) + b'."')
    options = {"sep": _UNUSED, "lineterminator": separator, "skipinitialspace": True, **_OPTIONS}
    rows: list[Row] = []
    cells: list[str] = []
    for cell in pd.read_csv(stream, names=[0], usecols=[0], dtype=object, **options)[0].tolist():
        if cell == _END:
            rows.append((line, cells))
            line, cells = next_line(rows[-1]), []
        elif cell or separator != " ":
            cells.append(cell.replace(end, "\n"))
    return rows


def _unclosed(line: int) -> InputError:
    return InputError(
        f"Line {line} cannot be split into cells. Close the quote that opens there, write a "
        'quote inside a cell as "", or pass another --separator.'
    )


class Cells:
    """Delimited text. A CR in it stands for a line break that starts no new line of the file."""

    def __init__(self, text: bytes, separator: str, first_line: int = 1) -> None:
        self.separator, self.first_line = separator, first_line
        self._byte = separator if separator.isascii() else NO_SEPARATOR  # pandas splits at a byte.
        self._text = (
            text.replace(separator.encode(), self._byte.encode())
            if self._byte != separator
            else text
        )
        self._text += b"" if text.endswith(b"\n") else b"\n"
        ends = np.flatnonzero(np.frombuffer(self._text, np.uint8) == ord("\n"))
        self._starts = np.r_[0, 0, ends + 1]  # By line number, from 1.
        self.blank = np.diff(self._starts) == 1

    def raw(self, line: int, stop: int) -> bytes:
        return self._text[self._starts[line] : self._starts[stop]]

    def head(self, line: int) -> list[Row]:
        text = head_of(self._text, self._starts[min(line, len(self.blank))])
        if not (rows := split_rows(text, self._byte, line)) and text:
            raise _unclosed(line)
        return rows

    def rows(self, lines: np.ndarray, stops: np.ndarray) -> list[list[str]]:
        text = b"".join(map(self.raw, lines, stops))
        return [cells for _, cells in split_rows(text, self._byte)]

    def empty_lines(self) -> np.ndarray:
        """The numbers of the lines that hold only separators, spaces and empty quotes."""
        empty = rf'\n(?:[{re.escape(self._byte)} \t]|" *"(?!"))*+(?=\n)'.encode()
        found = [match.start() for match in re.finditer(empty, b"\n" + self._text)]
        return np.searchsorted(self._starts[1:], found) + 1

    def columns(
        self, line: int, width: int, numbers: dict[int, tuple[str, set[str]]], padded: bool
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The columns from `line` on, the lines between records, and which records fit `width`.

        `numbers` gives some columns' expected dtype and missing marks. All others are text, and
        so is one that turns out otherwise. `padded` drops the spaces after separators.
        """
        count, end = len(self.blank) - line, self._byte + _END + "\n"
        check_cells(count * width)
        names = self._byte.join(map(str, range(width + 1))) + "\n"
        text = names.encode() + self.raw(line, -1).replace(b"\n", end.encode())
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(
                    io.BytesIO(text),
                    sep=self._byte,
                    lineterminator="\n",
                    usecols=range(width + 1),
                    dtype={j: object for j in range(width + 1) if j not in numbers},
                    na_values={j: [*marks, "", _END] for j, (_, marks) in numbers.items()},
                    skipinitialspace=padded,
                    **_OPTIONS,
                )
        except pd.errors.ParserError:
            closed = split_rows(self.raw(line, -1), self._byte, line)
            raise _unclosed(next_line(closed[-1]) if closed else line) from None
        *columns, last = (column.to_numpy() for _, column in frame.items())
        as_expected = {j: kind for j, kind in numbers.items() if columns[j].dtype == kind[0]}
        if len(as_expected) < len(numbers):
            return self.columns(line, width, as_expected, padded)
        texts = [j for j in range(width) if j not in numbers]
        spans, fits = np.ones(len(frame), dtype=int), last == _END
        for j in texts if len(frame) < count else ():
            spans += [cell.count("\n") for cell in columns[j]]
        bounds = line + np.r_[0, spans.cumsum()]
        altered = not fits.all() or self._byte != self.separator or b"\r" in text
        for j in texts if altered or len(frame) < count else ():
            columns[j] = np.array([cell.replace(end, "\n") for cell in columns[j]], dtype=object)
            for i in np.flatnonzero(spans > 1):  # Two stray quotes would swallow the rows between.
                quoted = '"' + columns[j][i].replace('"', '""') + '"'
                if "\n" in quoted and quoted.encode() not in self.raw(*bounds[i : i + 2]):
                    raise _unclosed(bounds[i])
            restored = str.maketrans({_END: "", "\r": "\n", self._byte: self.separator})
            columns[j][:] = (
                [cell.translate(restored) for cell in columns[j]] if altered else columns[j]
            )
        return columns, bounds, fits


def next_line(row: Row) -> int:
    return row[0] + 1 + "".join(row[1]).count("\n")
