"""The Python blocks of each page run in order. A comment line after `print` is its output."""

import contextlib
import doctest
import io
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run_and_print_what_they_say(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text()):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(block, page.name, "exec"), namespace)
        for expected in re.findall(r"^print\(.*\n# (.*)", block, re.M):
            assert any(
                doctest.OutputChecker().check_output(expected, line, doctest.ELLIPSIS)
                for line in printed.getvalue().splitlines()
            ), f"{expected!r} is not in {printed.getvalue()!r}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)# ]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in PAGES[0].read_text()] == []


def test_each_headline_figure_is_the_one_in_its_row_of_the_benchmarks():
    """A figure is a link to a section, whose title is the start of the row's first cell."""
    sections = {}
    for text in (ROOT / "docs" / "benchmarks.md").read_text().split("\n## ")[1:]:
        title = text.partition("\n")[0]
        sections[re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")] = text
    headlines = PAGES[0].read_text().partition("## Headline figures")[2].partition("\n## ")[0]
    bullets = headlines.split("\n- ")[1:]
    assert bullets
    for bullet in bullets:
        links = re.findall(r'\[([^]]+)\]\(docs/benchmarks\.md#(\S+) "([^"]+)"\)', bullet)
        assert links, bullet
        for figure, anchor, row in links:
            (measured,) = re.findall(rf"^\| {re.escape(row)}[^|]*\|([^|]*)", sections[anchor], re.M)
            assert f" {figure}" in measured
