"""Audit publicly reported faults, and correct controls, in released libraries.

Runs as a program, since diffprivlib 0.6.6 needs an older scikit-learn than the newest.
"""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import mia_audit as mia

ROUNDS = 6000
Case = tuple[str, bool, Any, Any, mia.DP, dict[str, Any]]


def diffprivlib_cases() -> Iterator[Case]:
    from diffprivlib import mechanisms, models, tools

    def regression(x: np.ndarray) -> Any:
        model = models.LinearRegression(
            epsilon=1.0, bounds_X=(0, 1), bounds_y=(0, 1), fit_intercept=False
        )
        return model.fit(x, np.zeros(len(x))).coef_

    def mean(values: np.ndarray) -> Any:
        return tools.mean(values, epsilon=1.0, bounds=(0, 1))

    claim, values = mia.DP(1.0), np.full(10, 0.5)
    rows = [np.r_[np.zeros(9), x][:, None] for x in (0.05, 1.0)]
    yield "diffprivlib `LinearRegression`", True, regression, mia.Pair(*rows), claim, {}
    yield (
        "diffprivlib `mean`, NaN",
        True,
        mean,
        mia.Pair(values, np.r_[values[1:], np.nan]),
        claim,
        {},
    )
    pairs = mia.neighbours.of_records(values, bounds=(0, 1), relation="replace")
    yield "diffprivlib `mean`, from `of_records`", True, mean, pairs, claim, {}
    laplace, bits = mechanisms.Laplace(epsilon=1.0, sensitivity=1).randomise, {"float_bits": True}
    yield "diffprivlib `Laplace`, `float_bits`", True, laplace, mia.Pair(0.0, 1.0), claim, bits
    geometric = mechanisms.Geometric(epsilon=1.0, sensitivity=1).randomise
    yield "Control: diffprivlib `Geometric`", False, geometric, mia.Pair(0, 1), claim, bits


def _opacus_step(records: list[int]) -> Any:
    import torch
    from opacus import PrivacyEngine

    model = torch.nn.Linear(200, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    data = torch.utils.data.TensorDataset(torch.zeros(len(records), 200))
    model, optimizer, loader = PrivacyEngine().make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=1.0),
        data_loader=torch.utils.data.DataLoader(data, batch_size=len(records)),
        noise_multiplier=4.0,
        max_grad_norm=1.0,
    )
    for (batch,) in loader:
        model(batch).mean().backward()
        optimizer.step()
    return next(model.parameters())


def other_cases() -> Iterator[Case]:
    import opendp.prelude as dp

    # One full-batch step at a noise multiplier of 4 is 0.25-GDP, so (1, 1e-5)-DP holds.
    pair = mia.Pair([0, 0], [0, 0, 0])
    yield "Opacus, private dataset size", True, _opacus_step, pair, mia.DP(1.0, 1e-5), {}
    dp.enable_features("contrib")
    claim, bits = mia.DP(1.0), {"float_bits": True}
    for kind in (int, float):
        space = dp.atom_domain(T=kind, nan=False), dp.absolute_distance(T=kind)
        laplace, pair = dp.m.make_laplace(*space, scale=1.0), mia.Pair(kind(0), kind(1))
        yield f"Control: OpenDP {kind.__name__} Laplace", False, laplace, pair, claim, bits
    response = dp.m.make_randomized_response_bool(np.e / (1 + np.e))
    yield "Control: OpenDP randomized response", False, response, mia.Pair(False, True), claim, {}


def audit_all(cases: Iterator[Case]) -> list[tuple[str, bool, bool, float, str]]:
    found = []
    with warnings.catch_warnings(action="ignore"):
        for name, faulty, mechanism, game, claim, options in cases:
            # These libraries ignore our seed, so a high confidence keeps the controls steady.
            result = mia.audit(
                mechanism, game, claim, rounds=ROUNDS, confidence=0.999, seed=0, **options
            )
            found.append(
                (name, faulty, result.violated, result.epsilon_lower, result.witness.event)
            )
    return found


if __name__ == "__main__":
    json.dump(audit_all(diffprivlib_cases()), sys.stdout)
