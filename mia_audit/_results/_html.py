"""Self-contained HTML: no scripts, and nothing to fetch."""

import base64
import functools
import os
import warnings
from collections.abc import Sequence
from typing import Any

from mia_audit._core._files import writing
from mia_audit._core._text import printable
from mia_audit._results._summary import Summary

Section = tuple[Summary, Sequence[Any]]  # With its figures.


def _cell(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else printable(value)


def _data_uri(figure: Any) -> str:
    from mia_audit._results._figure import png

    with warnings.catch_warnings():
        # A row label may use a script that the plot's font lacks; the table still shows it.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return "data:image/png;base64," + base64.b64encode(png(figure)).decode()


@functools.cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mia_audit._results", "."),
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
        with writing(path, "the report") as file:
            file.write(html.encode())
    return html


def fragment(sections: Sequence[Section]) -> str:
    """The report without the page around it, for a notebook."""
    return _template().render(sections=sections, whole_page=False)
