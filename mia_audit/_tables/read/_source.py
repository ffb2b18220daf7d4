"""What the reader may be told, what a format hands over, and how much it will take."""

from dataclasses import dataclass, field
from typing import Any

from mia_audit._core import _checks
from mia_audit.errors import InputError

MOST_BYTES = 10**9
MOST_CELLS = 250_000_000
_SMALLER = "Use a sample of the rows, or save the numbers as .npy, which is memory-mapped."


@dataclass(frozen=True)
class Reading:
    """Overrides of the reader's decisions. Each is a flag of the command line."""

    separator: str | None = None
    encoding: str | None = None
    header: int | None = None  # Its line, counted from 1; 0 for none.
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.header is not None:
            _checks.count("--header", self.header, at_least=0)
        if self.decimal is not None:
            _checks.one_of("--decimal", self.decimal, (".", ","))
        if self.dates is not None:
            _checks.one_of("--dates", self.dates, ("day-first", "month-first"))


@dataclass
class Source:
    """A file's cells before they are typed."""

    decisions: list[str] = field(default_factory=list)
    verbatim: bool = False
    frame: Any = None
    array: Any = None  # The frame's values in their own shape, if the file held one array.
    lines: Any = None  # Each row's line in the file.
    unit: str = "line"
    separator: str | None = None  # None for a format that has types of its own.
    padded: bool = False  # Whether spaces follow the separators.
    blank_edges: int = 0  # Blank lines skipped around a single column.

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"{self.unit} {self.lines[row]}".lstrip()


def check_bytes(size: int, most: int = MOST_BYTES) -> None:
    if size > most:
        raise InputError(f"It holds more than the limit of {most / 1e9:g} GB. {_SMALLER}")


def check_cells(cells: int, bytes_each: int = 24) -> None:
    if cells > MOST_CELLS:
        raise InputError(f"It has {cells:,} cells, and the limit is {MOST_CELLS:,}. {_SMALLER}")
    _checks.fits_in_memory(bytes_each * cells, f"Reading {cells:,} cells", _SMALLER)
