"""A ranking in words. It names rows by their labels and never shows their cells."""

import dataclasses
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from mia_audit._core._text import printable, shorten
from mia_audit._core._version import versions
from mia_audit._leakage._calibration import DELTA, Calibration, earned_epsilon
from mia_audit._leakage._exposure import OneMean
from mia_audit._leakage._plots import ranking_figure
from mia_audit._leakage._predictions import DOUBTFUL, FINITE, predict
from mia_audit._leakage._words import protection_words
from mia_audit._results._summary import Summary

_NEAR = 0.9
_LISTED = 12


def labelled(ranking: Any) -> Any:
    """The ranking with its row labels as a first column, `row`."""
    table = ranking.reset_index(drop=True)
    table.insert(0, "row", ranking.index.to_flat_index())
    return table


def ranking_summary(ranking: Any, top: int, source: str) -> Summary:
    attrs, perfect = ranking.attrs, int(ranking["perfectly_exposed"].sum())
    worst = int(ranking["advantage"].to_numpy().argmax())
    release = f"the mean of {attrs['n']:,} records"
    scope, alone = "the columns' means", "each alone in differing in some column"
    if "releases" in attrs:
        release = (
            f"{attrs['means']:,} means of {attrs['n']:,} records, by {'; '.join(attrs['releases'])}"
        )
        scope, alone = "these means", "singled out by the means, or alone in differing in a column"
    facts = {
        "Table": f"{source}, {len(ranking):,} rows",
        "Release": release + protection_words(attrs.get("noise", 0.0), attrs["subsample"]),
        "Advantage": f"{ranking['advantage'].median():.3f} for the median row; "
        "0 is a coin toss, 1 is certainty",
    }
    if perfect:
        facts["Perfectly exposed"] = f"{perfect:,} row(s), {alone}"
    if finite := int((ranking["law"] == FINITE).sum()):
        facts["Law at finite n"] = f"used for {finite:,} row(s), where the normal limit is doubtful"
    if attrs["decisions"]:
        facts["Input"] = " ".join(attrs["decisions"])
    shown = sorted({*range(min(top, len(ranking))), worst})
    return Summary(
        f"Exposure of the rows of {source}",
        f"Row {shorten(ranking.index[worst])} is the most exposed, "
        f"with a predicted advantage of {ranking['advantage'].iloc[worst]:.3f}",
        facts,
        tuple(_notes(ranking)),
        (
            "These are predictions for an adversary who knows the target's record and the "
            "population, but not the other records. No game was played.",
            f"Only the release of {scope} was considered.",
        ),
        {key: repr(value) for key, value in attrs.items() if key != "decisions"} | versions(),
        labelled(ranking.iloc[shown]),
    )


def _notes(ranking: Any) -> Iterator[str]:
    if left := int((ranking["law"] == DOUBTFUL).sum()):
        yield (
            f"{left:,} row(s) further down keep the normal limit though it may not hold for them, "
            "so they may leak more than shown. Their law is marked as doubtful."
        )
    if ranking.attrs.get("wide"):
        yield (
            "The table has few rows for its columns, so these predictions are for the population "
            "that it was drawn from. `leakage` takes the table as the whole population, and can "
            "find far more."
        )


def calibration_fields(release: OneMean, found: Calibration, ranking: Any) -> dict[str, Any]:
    """What calibrated noise costs and earns. `ranking` is the one with that noise."""
    bare = predict(release, release.scores(0 * found.noise)).advantage
    names = release.encoded.columns or [f"column {j}" for j in range(len(found.noise))]
    return {
        "advantage": found.limit,
        "multiple": found.multiple,
        # The sampling error of a mean of ρk records is spread/√(ρk), and the noise is γ/√k.
        "error_factor": float(np.sqrt(1 + release.rate * found.multiple**2)),
        "rows_over_without_noise": int((bare > found.limit).sum()),
        "rows_near_limit": int((ranking["advantage"] >= _NEAR * found.limit).sum()),
        "epsilon": earned_epsilon(release, found.noise),
        "delta": DELTA,
        "noise": [{"column": name, "noise": x} for name, x in zip(names, found.noise, strict=True)],
    }


def calibrated(summary: Summary, fields: dict[str, Any]) -> Summary:
    """A ranking's summary, led by the noise that was found for it."""
    limit, multiple = fields["advantage"], fields["multiple"]
    if not multiple:
        headline = f"No noise is needed: every row's predicted advantage is at most {limit:g}"
        facts = {"Epsilon": "none: a mean without noise is not differentially private"}
    else:
        headline = (
            f"Noise of {multiple:.3g} times each feature's spread holds every row's predicted "
            f"advantage to {limit:g}"
        )
        noise = [f"{shorten(one['column'], 24)} {one['noise']:.3g}" for one in fields["noise"]]
        more = f" and {len(noise) - _LISTED:,} more (--json has all)" * (len(noise) > _LISTED)
        listed = ", ".join(noise[:_LISTED]) + more
        near, over = fields["rows_near_limit"], fields["rows_over_without_noise"]
        facts = {
            "Noise": f"N(0, G^2/k) on a mean of k records, with G for {listed}",
            "Accuracy": f"a mean's error is {fields['error_factor']:.3g} times its sampling error",
            "Driven by": f"{near:,} row(s) within {1 - _NEAR:.0%} of the limit; {over:,} would be "
            "over it without noise",
            "Epsilon": f"{fields['epsilon']:.3g} at delta = {fields['delta']:g}, if records were "
            "clipped to this table's ranges, with those and the noise fixed beforehand",
        }
    note = (
        "This protects these rows from an adversary who does not know the other records. It is no "
        "guarantee of differential privacy."
    )
    return dataclasses.replace(
        summary, headline=headline, facts=summary.facts | facts, notes=(note, *summary.notes)
    )


def ranking_plot(ranking: Any, table_labels: Any = None) -> Any:
    """`table_labels`, in the table's order, give the positions of labels that the font lacks."""
    advantage, perfect = (ranking[name].to_numpy() for name in ("advantage", "perfectly_exposed"))
    return ranking_figure(ranking.index, advantage, perfect, table_labels)


def ranking_text(summary: Summary) -> str:
    """The summary and its table for a terminal, where the reader's decisions come earlier."""
    from rich.console import Console
    from rich.table import Column, Table

    numbers, texts = ["mahalanobis", "advantage", "power"], ["top_columns"]
    if "through" in summary.table:
        numbers, texts = ["leverage", *numbers], ["through", *texts]
    table = Table(
        Column("row", overflow="fold"),
        *(Column(name, justify="right", no_wrap=True) for name in numbers),
        *(Column(name, overflow="fold") for name in texts),
        box=None,
        padding=(0, 0, 0, 2),
    )
    for row in summary.table.itertuples():
        figures = (f"{getattr(row, name):.3f}" for name in numbers)
        table.add_row(
            printable(row.row), *figures, *(printable(getattr(row, name)) for name in texts)
        )
    buffer = io.StringIO()
    Console(file=buffer, width=100, markup=False, emoji=False, color_system=None).print(table)
    facts = {label: text for label, text in summary.facts.items() if label != "Input"}
    lines = (line.rstrip() for line in buffer.getvalue().splitlines())
    return "\n".join([str(dataclasses.replace(summary, facts=facts)), "", *lines])
