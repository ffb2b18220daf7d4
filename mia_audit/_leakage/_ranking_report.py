"""A ranking in words. It names rows by their labels and never shows their cells."""

import dataclasses
import io
from typing import Any

from mia_audit._core._text import printable, shorten
from mia_audit._core._version import versions
from mia_audit._leakage._plots import ranking_figure
from mia_audit._results._summary import Summary


def labelled(ranking: Any) -> Any:
    """The ranking with its row labels as a first column, `row`."""
    table = ranking.reset_index(drop=True)
    table.insert(0, "row", ranking.index.to_flat_index())
    return table


def ranking_summary(ranking: Any, top: int, source: str) -> Summary:
    first, perfect = ranking.iloc[0], int(ranking["perfectly_exposed"].sum())
    release = f"the mean of {ranking.attrs['n']:,} records"
    if ranking.attrs["subsample"] < 1:
        release += f", {100 * ranking.attrs['subsample']:.3g}% sampled by rows"
    if ranking.attrs.get("noise"):
        release += f", with noise {ranking.attrs['noise']:.3g}"
    facts = {
        "Table": f"{source}, {len(ranking):,} rows",
        "Release": release,
        "Advantage": f"{ranking['advantage'].median():.3f} for the median row; "
        "0 is a coin toss, 1 is certainty",
    }
    if perfect:
        facts["Perfectly exposed"] = f"{perfect:,} row(s), each alone in differing in some column"
    if ranking.attrs["decisions"]:
        facts["Input"] = " ".join(ranking.attrs["decisions"])
    return Summary(
        f"Exposure of the rows of {source}",
        f"Row {shorten(ranking.index[0])} is the most exposed, "
        f"with a predicted advantage of {first['advantage']:.3f}",
        facts,
        (),
        (
            "These are predictions for an adversary who knows the target's record and the "
            "population, but not the other records. No game was played.",
            "Only the release of the columns' means was considered.",
        ),
        {key: repr(value) for key, value in ranking.attrs.items() if key != "decisions"}
        | versions(),
        labelled(ranking.head(top)),
    )


def ranking_plot(ranking: Any) -> Any:
    columns = (ranking[name].to_numpy() for name in ("advantage", "perfectly_exposed"))
    return ranking_figure(ranking.index, *columns)


def ranking_text(summary: Summary) -> str:
    """The summary and its table for a terminal, where the reader's decisions come earlier."""
    from rich.console import Console
    from rich.table import Column, Table

    numbers = ("mahalanobis", "advantage", "power")
    table = Table(
        Column("row", overflow="fold"),
        *(Column(name, justify="right", no_wrap=True) for name in numbers),
        Column("top_columns", overflow="fold"),
        box=None,
        padding=(0, 0, 0, 2),
    )
    for row in summary.table.itertuples():
        figures = (f"{getattr(row, name):.3f}" for name in numbers)
        table.add_row(printable(row.row), *figures, printable(row.top_columns))
    buffer = io.StringIO()
    Console(file=buffer, width=100, markup=False, emoji=False, color_system=None).print(table)
    facts = {label: text for label, text in summary.facts.items() if label != "Input"}
    lines = (line.rstrip() for line in buffer.getvalue().splitlines())
    return "\n".join([str(dataclasses.replace(summary, facts=facts)), "", *lines])
