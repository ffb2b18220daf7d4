"""Real PipelineDP, OpenDP, smartnoise-sql and diffprivlib code, audited from ordinary data.

Runs as a program in an environment of its own, since these libraries pin older dependencies.
"""

from __future__ import annotations

import functools
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import mia_audit as mia

CLAIM, PAGES = mia.DP(1.0, 1e-5), ["a", "b", "c"]
UNBOUNDED, OWN_KEYS, LOW_CUT = "no contribution bound", "keys from the data", "threshold too low"
Case = tuple[str, bool, Callable[..., Any], Any, mia.DP, int]


def visits() -> list[tuple[int, str, float]]:
    rng = np.random.default_rng(0)
    columns = rng.integers(20, size=40), rng.choice(PAGES, 40), rng.uniform(0, 5, 40).round(1)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def pipeline_dp_sums(rows: list[Any], fault: str | None) -> Any:
    import pipeline_dp as dp

    delta = 0.2 if fault == LOW_CUT else CLAIM.delta
    accountant = dp.NaiveBudgetAccountant(total_epsilon=CLAIM.epsilon, total_delta=delta)
    parameters = dp.AggregateParams(
        metrics=[dp.Metrics.COUNT, dp.Metrics.SUM],
        noise_kind=dp.NoiseKind.LAPLACE,
        max_partitions_contributed=1,
        max_contributions_per_partition=2,
        min_value=0,
        max_value=5,
        contribution_bounds_already_enforced=fault == UNBOUNDED,
    )
    extractors = dp.DataExtractors(
        privacy_id_extractor=None if fault == UNBOUNDED else lambda row: row[0],
        partition_extractor=lambda row: row[1],
        value_extractor=lambda row: row[2],
    )
    public = {OWN_KEYS: sorted({row[1] for row in rows}), UNBOUNDED: PAGES}.get(fault)
    result = dp.DPEngine(accountant, dp.LocalBackend()).aggregate(
        rows, parameters, extractors, public_partitions=public
    )
    accountant.compute_budgets()
    return dict(result)  # As a list, its order would betray which key came first in the data.


@functools.cache
def _opendp_measurement(threshold: int | None, keys: tuple[str, ...] = ()) -> Any:
    import opendp.prelude as dp

    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T=str)), dp.symmetric_distance()
    if threshold is None:
        counts = space >> dp.t.then_count_by_categories(list(keys), null_category=False)
        return counts >> dp.m.then_laplace(scale=2.0)
    return space >> dp.t.then_count_by() >> dp.m.then_laplace_threshold(2.0, threshold)


def opendp_counts(rows: list[Any], fault: str | None) -> Any:
    table = pd.DataFrame(rows, columns=["person", "page", "spend"])
    pages = (table if fault == UNBOUNDED else table.groupby("person").head(2))["page"].tolist()
    if fault == OWN_KEYS and (keys := tuple(sorted(set(pages)))):
        return dict(zip(keys, _opendp_measurement(None, keys)(pages), strict=True))
    measurement = _opendp_measurement(10 if fault == LOW_CUT else 28)
    return measurement(pages)


def smartnoise_sums(table: pd.DataFrame) -> Any:
    import snsql

    columns = {
        "person": {"type": "int", "private_id": True},
        "page": {"type": "string"},
        "spend": {"type": "float", "lower": 0.0, "upper": 5.0},
    }
    metadata = {"shop": {"shop": {"visits": {"max_ids": 1, **columns}}}}
    # The library spends its epsilon on each of the count that censors keys and the sum.
    privacy = snsql.Privacy(epsilon=CLAIM.epsilon / 2, delta=CLAIM.delta)
    reader = snsql.from_df(table, privacy=privacy, metadata=metadata)
    return reader.execute("SELECT page, SUM(spend) AS total FROM shop.visits GROUP BY page")


def _queries(library: str, query: Callable[..., Any]) -> Iterator[Case]:
    game = mia.neighbours.search(
        visits(), relation="add-remove", bounds=(0, 5), user=0, outside=False
    )
    for fault in (UNBOUNDED, OWN_KEYS, LOW_CUT, None):
        mechanism = functools.partial(query, fault=fault)
        yield f"{library}, {fault or 'correct'}", fault is not None, mechanism, game, CLAIM, 8000


def _smartnoise() -> Iterator[Case]:
    table = pd.DataFrame(visits(), columns=["person", "page", "spend"])
    game = mia.neighbours.search(
        table, relation="add-remove", bounds=(0, 5), user="person", outside=False
    )
    yield "smartnoise-sql, a grouped sum", False, smartnoise_sums, game, CLAIM, 2000


def _models() -> Iterator[Case]:
    from diffprivlib import models

    def regression(data: Any) -> Any:
        model = models.LinearRegression(
            epsilon=1.0, bounds_X=(0, 1), bounds_y=(0, 1), fit_intercept=False
        )
        return model.fit(*data)

    def clusters(x: Any) -> Any:
        return models.KMeans(2, epsilon=1.0, bounds=(0, 1)).fit(x)

    rng = np.random.default_rng(0)
    x = rng.random((30, 2))
    options: dict[str, Any] = {"bounds": (0, 1), "relation": "add-remove", "outside": False}
    for name, fit, base in (
        ("LinearRegression", regression, (x, rng.random(30))),
        ("KMeans", clusters, x),
    ):
        game = mia.neighbours.search(base, **options)
        yield f"diffprivlib `{name}`", True, fit, game, mia.DP(1.0), 6000


GROUPS = {
    "pipeline": functools.partial(_queries, "PipelineDP", pipeline_dp_sums),
    "opendp": functools.partial(_queries, "OpenDP", opendp_counts),
    "smartnoise": _smartnoise,
    "models": _models,
}


def audit_all(groups: list[str]) -> Iterator[dict[str, Any]]:
    for name, faulty, mechanism, game, claim, rounds in (c for g in groups for c in GROUPS[g]()):
        with warnings.catch_warnings(action="ignore"):
            result = mia.audit(
                mechanism, game, claim, rounds=rounds, confidence=0.999, seed=0, stop_early=True
            )
        print(name, result, sep="\n", file=sys.stderr)
        yield {
            "name": name,
            "faulty": faulty,
            "verdict": result.verdict,
            "calls": result.rounds,
            "most": rounds,
            "event": result.witness.event,
        }


if __name__ == "__main__":
    json.dump(list(audit_all(sys.argv[1:] or list(GROUPS))), sys.stdout)
