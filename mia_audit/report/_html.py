"""Self-contained HTML: no scripts, and nothing to fetch."""

from __future__ import annotations

import base64
import functools
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from mia_audit._records import Result, Summary, printable
from mia_audit.errors import InputError
from mia_audit.report._style import png

Section = tuple[Summary, Sequence[Figure]]


def _cell(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else printable(value)


def _data_uri(figure: Figure) -> str:
    with warnings.catch_warnings():
        # A row label may use a script that the plot's font lacks; the table still shows it.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return "data:image/png;base64," + base64.b64encode(png(figure)).decode()


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mia_audit.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=_cell, data_uri=_data_uri)
    return environment.get_template("_page.html")


def page(
    title: str, sections: Sequence[Section], path: str | os.PathLike[str] | None = None
) -> str:
    html = _template().render(title=title, sections=sections, whole_page=True)
    if path is not None:
        try:
            Path(path).write_text(html, encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write the report {path}: {error.strerror}.") from error
    return html


def result_page(result: Result, path: str | os.PathLike[str] | None) -> str:
    summary = result._summary()
    return page(summary.title, [(summary, [result.plot()])], path)


def result_fragment(result: Result) -> str:
    """The report without the page around it, for a notebook."""
    return _template().render(sections=[(result._summary(), [result.plot()])], whole_page=False)
