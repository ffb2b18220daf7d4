"""The base of every result."""

import os
from typing import Any

from mia_audit._core._hints import Figure
from mia_audit._core._record import Record
from mia_audit._results import _archive, _html
from mia_audit._results._summary import Summary


class Result(Record):
    """A job's outcome: a frozen dataclass that defines `_summary` and `plot`."""

    versions: dict[str, str]

    def _summary(self) -> Summary:
        raise NotImplementedError

    def _settings(self, *names: str) -> dict[str, str]:
        """What a reader needs to repeat the run: these fields, and the versions."""
        return {name: repr(getattr(self, name)) for name in names} | self.versions

    def plot(self, *, ax: Any = None) -> Figure:
        """Draw the result. `ax` takes the first panel, or a list of axes takes one each."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to one file, which `mia_audit.load` reads."""
        _archive.save(self, path)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return a self-contained HTML report, and write it to `path` if one is given."""
        summary = self._summary()
        return _html.page(summary.title, [(summary, [self.plot()])], path)

    def _repr_html_(self) -> str:
        return _html.fragment([(self._summary(), [self.plot()])])

    def __str__(self) -> str:
        return str(self._summary())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._summary().headline}>"


def summary_of(result: Result) -> Summary:
    """For commands, which add facts of their own. Summaries are no part of the public API."""
    return result._summary()
