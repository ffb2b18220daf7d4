"""Broken and mended mechanisms, each with ordinary data from which a search must find the fault.

The first six follow public reports, named in their docstrings.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import mia_audit as mia


@dataclass(frozen=True)
class Case:
    broken: Callable[..., Any]
    fixed: Callable[..., Any]
    base: Any
    search: dict[str, Any]  # The arguments of `neighbours.search`.
    claim: mia.DP = field(default_factory=lambda: mia.DP(1.0))
    errors: str = "raise"

    def audit(self, mechanism: Callable[..., Any], **options: Any) -> mia.AuditResult:
        game = mia.neighbours.search(self.base, **self.search)
        options = {"confidence": 0.999, "errors": self.errors, **options}
        return mia.audit(mechanism, game, self.claim, **options)


def _case(function: Callable[..., Any], base: Any, search: dict[str, Any], **rest: Any) -> Case:
    versions = (functools.partial(function, broken=broken) for broken in (True, False))
    return Case(*versions, base, {"relation": "add-remove", **search}, **rest)


def range_count(data, rng, broken):
    """smartnoise-sdk 472: the noise on a count is divided by the number of columns."""
    inside = ((data >= 2) & (data <= 7)).all(axis=1).sum()
    return inside + rng.laplace(scale=1 / data.shape[1] if broken else 1)


def selection(data, rng, broken):
    """mbi 65: a score is the difference of two errors, which doubles its sensitivity."""
    totals = (data > 0.5).sum(axis=0)
    score = abs(totals - 10) - abs(totals - 30)
    return int(np.argmax(score / (2 if broken else 4) + rng.gumbel(size=len(score))))


def thresholded_counts(data, rng, broken):
    """OpenDP 2922: a count at the cut-off is published, and delta pays only for those above."""
    noise = functools.partial(rng.geometric, 1 - np.exp(-1))
    counts = {key: data.count(key) + int(noise() - noise()) for key in sorted(set(data))}
    return {key: count for key, count in counts.items() if count >= (5 if broken else 6)}


def unary_report(data, rng, broken):
    """OpenDP 2930: the report is as long as the vector that was sent."""
    length = len(data[0]) if broken else 8
    first = next((i for i, bit in enumerate(data[0]) if bit == 1), -1)
    return (np.arange(length) == first) ^ (rng.random(length) < 1 / (1 + np.exp(0.5)))


SHOPS = ["north", "south", "east", "west"]


def distinct_items(rows, rng, broken):
    """Google's differential-privacy 84: duplicates are dropped before each user is capped."""
    by_user, by_item = slice(0, 1), slice(1, 3)
    for key in (by_item, by_user) if broken else (by_user, by_item):
        kept = {}
        for row in rows:
            kept.setdefault(row[key], row)
        rows = list(kept.values())
    return [sum(row[1] == shop for row in rows) for shop in SHOPS] + rng.laplace(size=len(SHOPS))


def median(data, rng, broken):
    """smartnoise-sdk 572: with enough ties every weight underflows, and sampling raises."""
    edges = np.r_[0, np.sort(np.clip(np.nan_to_num(data), 0, 1)), 1]
    rank = np.flatnonzero(np.diff(edges))
    width, utility = np.diff(edges)[rank], -abs(rank - len(data) / 2)
    if broken:
        weight = width * np.exp(utility)
        with np.errstate(invalid="ignore"):
            i = rng.choice(len(rank), p=weight / weight.sum())
    else:
        i = np.argmax(np.log(width) + utility + rng.gumbel(size=len(rank)))
    return edges[rank[i]] + width[i] * rng.random()


def _ordinary() -> np.random.Generator:
    return np.random.default_rng(0)


REPORTED = {
    "noise over columns": _case(
        range_count, _ordinary().integers(0, 10, (40, 4)), {"bounds": (0, 9)}
    ),
    "difference of errors": _case(
        selection,
        (_ordinary().random((40, 5)) < 0.5).astype(float),
        {"bounds": (0, 1), "relation": "replace"},
    ),
    "threshold off by one": _case(
        thresholded_counts,
        ["bus"] * 14 + ["car"] * 9 + ["bike"] * 7,
        {},
        claim=mia.DP(1.0, np.exp(-5) / (1 + np.exp(-1))),
    ),
    "report length": _case(
        unary_report, [[0, 0, 1, 0, 0, 0, 0, 0]], {"bounds": (0, 1), "relation": "replace"}
    ),
    "heavy user with shared values": _case(
        distinct_items, [(f"u{i}", SHOPS[i % 4], f"item{i % 7}") for i in range(12)], {"user": 0}
    ),
    "median weights underflow": _case(
        median, _ordinary().beta(2, 5, 40).round(1), {"bounds": (0, 1)}, errors="outcome"
    ),
}

CITIES, PLANS = ["Oslo", "Pune", "Quito", "Lima"], ["free", "paid"]
PEOPLE = pd.DataFrame(
    {
        "city": _ordinary().choice(CITIES[:3], 60),
        "plan": np.random.default_rng(1).choice(PLANS, 60),
        "age": np.random.default_rng(2).uniform(25, 60, 60).round(1),
    }
)


def synthesizer(table, rng, fault=None):
    """100 rows from three noisy one-way marginals, which share an epsilon of 1."""
    scale = 3 / 4 if fault == "a quarter of the noise" else 3

    def sample(counts):
        weights = np.maximum(counts + rng.laplace(scale=scale, size=len(counts)), 1e-9)
        return rng.choice(len(counts), 100, p=weights / weights.sum())

    if fault == "raw rows" and len(table):
        return table.iloc[rng.integers(len(table), size=100)].reset_index(drop=True)
    columns = {}
    for name, values in (("city", CITIES), ("plan", PLANS)):
        cells = table[name].tolist()
        if fault == "categories from the data":
            values = sorted({cell for cell in cells if isinstance(cell, str)}) or values
        columns[name] = np.array(values)[sample(np.array([cells.count(v) for v in values]))]
    ages = np.clip(np.nan_to_num(table["age"].to_numpy(float)), 18, 90)
    span = (ages.min(), ages.max()) if fault == "ranges from the data" and len(ages) else (18, 90)
    counts, edges = np.histogram(ages, 6, span)
    columns["age"] = edges[sample(counts)] + rng.random(100) * (edges[1] - edges[0])
    return pd.DataFrame(columns)


SYNTHESIZERS = {
    fault: Case(
        functools.partial(synthesizer, fault=fault),
        synthesizer,
        PEOPLE,
        {"relation": "add-remove", "bounds": {"age": (18, 90)}},
    )
    for fault in (
        "categories from the data",
        "ranges from the data",
        "a quarter of the noise",
        "raw rows",
    )
}
