"""A result in words."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

from mia_audit._core._text import printable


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


def _wrap(prefix: str, text: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        100,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_long_words=False,
        break_on_hyphens=False,
    )
