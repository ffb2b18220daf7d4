"""What saved values and results have in common."""

from __future__ import annotations

import functools
import os
import platform
import textwrap
import unicodedata
from dataclasses import dataclass, field
from importlib import metadata
from typing import TYPE_CHECKING, Any, ClassVar

from mia_audit._version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Record:
    """A dataclass that can be stored in a result file.

    The file holds the class's name and every field with `compare=True`, so those names are
    part of the stored format. A field added later needs a default.
    """

    _kinds: ClassVar[dict[str, type[Record]]] = {}

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("mia_audit."):
            Record._kinds[cls.__name__] = cls


@dataclass(frozen=True)
class Summary:
    """A result in words. The printed form and the HTML report are both made from this."""

    title: str
    headline: str
    facts: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # Things the reader must see; always printed.
    tested: tuple[str, ...] = ()  # What was and was not tested; in the report only.
    repeat: dict[str, str] = field(default_factory=dict)  # Seed, options and versions.
    table: Any = None  # A DataFrame for the report.
    tone: str = "neutral"  # "alarm", "caution" or "neutral".

    def __str__(self) -> str:
        width = max(map(len, self.facts), default=0) + 2
        lines = [printable(self.headline)]
        for label, text in self.facts.items():
            lines += _wrap(f"  {label:<{width}}", text)
        for note in self.notes:
            lines += _wrap("  Note: ", note)
        return "\n".join(lines)


class Result(Record):
    """A job's outcome. Subclasses are frozen dataclasses with `plot` and `_summary`."""

    def _summary(self) -> Summary:
        raise NotImplementedError

    def plot(self) -> Figure:
        """Draw the result and return the Matplotlib figure."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to one file, which `mia_audit.load` reads."""
        from mia_audit.files._results import save

        save(self, path)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return a self-contained HTML report, and write it to `path` if one is given."""
        from mia_audit.report._html import result_page

        return result_page(self, path)

    def _repr_html_(self) -> str:
        from mia_audit.report._html import result_fragment

        return result_fragment(self)

    def __str__(self) -> str:
        return str(self._summary())


def _wrap(prefix: str, text: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        100,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )


def printable(text: object) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in str(text)
    )


def shorten(value: object, limit: int = 60) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


@functools.cache
def _installed(package: str) -> str:
    return metadata.version(package)


def versions(*extra: str) -> dict[str, str]:
    """The versions that can change a seeded result."""
    packages = {name: _installed(name) for name in ("numpy", "scipy", "scikit-learn", *extra)}
    return {"mia_audit": __version__, "python": platform.python_version(), **packages}
