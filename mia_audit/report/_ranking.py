"""A ranking in words. It names rows by their labels and never shows their cells."""

from __future__ import annotations

from typing import Any

from mia_audit._records import Summary, versions


def labelled(ranking: Any) -> Any:
    """The ranking with its row labels as a first column, `row`."""
    table = ranking.reset_index(drop=True)
    table.insert(0, "row", ranking.index.to_flat_index())
    return table


def ranking_summary(ranking: Any, top: int, source: str) -> Summary:
    first, perfect = ranking.iloc[0], int(ranking["perfectly_exposed"].sum())
    facts = {
        "Table": f"{source}, {len(ranking):,} rows",
        "Release": f"the mean of {ranking.attrs['n']:,} records",
        "Advantage": f"{ranking['advantage'].median():.3f} for the median row; "
        "0 is a coin toss, 1 is certainty",
    }
    if perfect:
        facts["Perfectly exposed"] = f"{perfect:,} row(s), each alone in differing in some column"
    return Summary(
        f"Exposure of the rows of {source}",
        f"Row {ranking.index[0]} is the most exposed, "
        f"with a predicted advantage of {first['advantage']:.3f}",
        facts,
        tuple(ranking.attrs["decisions"]),
        (
            "These are predictions for an adversary who knows the target's record and the "
            "population, but not the other records. No game was played.",
            "Only the release of the columns' means was considered.",
        ),
        {key: repr(value) for key, value in ranking.attrs.items() if key != "decisions"}
        | versions(),
        labelled(ranking.head(top)),
    )
