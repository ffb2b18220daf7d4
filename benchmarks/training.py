"""All on scikit-learn's digits, but for the large ranking, whose data are random.

Federated figures are for one step of 64 clients at the starting weights, with 800 reference
examples, a population of 797 and 200 candidates. The top, median and last canary each play 1,000
rounds of the real step. The mean AUCs come from 2,000 rounds per candidate, drawn from the exact
law of the score.

Watched runs train logistic regression with Opacus at batch 64, noise multiplier 1.5 and norm 1. A
fault counts as refuted when its own finding, and no other, is reported. Step times are medians
over alternating stretches of 20 steps, at batch 256, and leave out data loading.

One-run audits train a 64-64-10 network with Opacus at noise multiplier 1, on 700 digits and 300
canaries, for 200 steps. The canaries are chosen from a pool of 3,000 made-up candidates, and are
set beside random held-out digits and random picks from that pool. Figures are means over 8 seeds.
"""

from __future__ import annotations

import functools
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

import mia_audit as mia
from benchmarks._measure import Figure, in_fresh_process, seconds
from mia_audit import training
from mia_audit.errors import AuditWarning
from mia_audit.training._federated._geometry import Geometry, Updates
from mia_audit.training._federated._step import engine_of
from specimens import training_digits as bench
from specimens.training_digits import LOSS, SIGMA, digits

TITLE = "Gradient steps"
_MODELS = {"logistic regression": bench.logistic, "CNN": bench.cnn}


def _mean_auc(step: training.FederatedStep, weights: torch.Tensor) -> float:
    population, targets = (
        (step.updates(part).double() @ weights.T).numpy()
        for part in (digits(800, 1597), digits(1597))
    )
    rng, member = np.random.default_rng(0), np.arange(2000) % 2 == 0
    sums = population[rng.integers(len(population), size=(2000, 63))].sum(axis=1)
    last = population[rng.integers(len(population), size=2000)]
    scores = sums + np.where(member[:, None], np.diag(targets), last)
    return float(np.mean([mia.Scores(column, member).auc() for column in scores.T]))


def federated() -> Iterator[Figure]:
    reference, population, (inputs, targets) = digits(0, 800), digits(800, 1597), digits(1597)
    options: dict[str, Any] = {"reference": reference, "rounds": 1000, "seed": 0}
    for name, build in _MODELS.items():
        torch.manual_seed(0)
        step = training.FederatedStep(build(), LOSS, batch_size=64)
        ranking = training.rank_canaries(step, reference, (inputs, targets))
        with warnings.catch_warnings(action="ignore", category=AuditWarning):
            found = [
                training.step_leakage(step, population, (inputs[i], targets[i]), **options)
                for i in ranking.index[[0, 100, -1]]
            ]
        top, median, last = (result.auc for result in found)
        predicted = ", ".join(f"{result.predicted_auc:.3f}" for result in found)
        yield Figure(
            f"AUC of the top, median and last canary, {name}",
            f"{top:.3f}, {median:.3f}, {last:.3f} (predicted {predicted})",
            "decreasing",
            top > median > last,
        )
        engine = engine_of(step)
        geometry = Geometry(Updates(engine, engine.start, reference), 0.0)
        offsets, weights, _ = geometry.attack(Updates(engine, engine.start, (inputs, targets)))
        attack, baseline = _mean_auc(step, weights), _mean_auc(step, offsets)
        target = ("gap at least 0.2", attack - baseline >= 0.2) if name != "CNN" else ()
        yield Figure(
            f"Mean AUC of the covariance attack and the scalar product, {name}",
            f"{attack:.3f}, {baseline:.3f}",
            *target,
        )


def correct_runs() -> Iterator[Figure]:
    results = [bench.private(seed=seed).audit(1000, seed) for seed in range(20)]
    shares = np.array([result.lower_bound * SIGMA for result in results])
    yield Figure(
        "Share of the claimed mu shown in 1,000 steps, mean and least of 20 seeds",
        f"{shares.mean():.1%}, {shares.min():.1%}",
        "at least 93%",
        shares.min() >= 0.93,
    )
    accused = sum(result.violated for result in results)
    yield Figure("Correct runs accused", f"{accused} of 20", "at most 5%", accused <= 1)


def faults() -> Iterator[Figure]:
    for name, (finding, build) in bench.FAULTS.items():
        # Only the first fault needs many steps; the others are held to a quarter of the limit.
        steps = 200 if name.startswith("20%") else 50
        hits = sum(list(build(seed=s).audit(steps, s).findings) == [finding] for s in range(20))
        yield Figure(
            f"Refuted in {steps} steps: {name}", f"{hits} of 20", "19 in 200 steps", hits >= 19
        )


def hidden_faults() -> Iterator[Figure]:
    for name, (finding, build) in bench.HIDDEN_FAULTS.items():
        hits = sum(finding in build(seed=s).audit(100, s).findings for s in range(10))
        yield Figure(f"Refuted in 100 steps: {name}", f"{hits} of 10", "9 of 10", hits >= 9)
    for sigma in (1, 8, 16):
        accused = sum(bench.tightening_audit(sigma, seed).violated for seed in range(40))
        what = f"Accused: a clipping norm that is halved five times in 144 steps, σ = {sigma}"
        yield Figure(what, f"{accused} of 40", "at most 5%", accused <= 2)


def _step_seconds(run: bench.Run, batches: list[Any]) -> float:
    start = time.perf_counter()
    run.train(len(batches), batches)
    return (time.perf_counter() - start) / len(batches)


def overhead() -> Iterator[Figure]:
    cases = {name: (build, {}) for name, build in _MODELS.items()}
    cases["64-512-10 network"] = (lambda: bench.mlp(512), {})
    cases["CNN, ghost clipping"] = (bench.cnn, bench.GHOST)
    for name, (build, options) in cases.items():
        run = bench.private(build, data=digits(0, 1792), batch=256, **options)
        batches, plain, watched = [*run.loader, *run.loader, *run.loader][:20], [], []
        for _ in range(3 if "512" in name else 9):
            plain.append(_step_seconds(run, batches))
            with run.watch(seed=0):
                watched.append(_step_seconds(run, batches))
        before, after = np.median(plain), np.median(watched)
        yield Figure(
            f"Step time when watched, {name}",
            f"{after / before:.2f} times ({1e3 * before:.1f} ms to {1e3 * after:.1f} ms)",
            "at most 2 times",
            after <= 2 * before,
        )
        if name == "logistic regression":  # The one step that is quicker than loading its batch.
            loading = seconds(functools.partial(list, run.loader)) / len(run.loader)
            ratio = (after + loading) / (before + loading)
            yield Figure("The same, with the time to load each batch added", f"{ratio:.2f} times")


def _one_run_bound(seeds: int, **options: Any) -> float:
    bounds, claim = [], mia.DP(1.0, 1e-5)
    for seed in range(seeds):
        torch.manual_seed(seed)
        model, data = bench.mlp(64), digits(0, 700)
        result = training.audit_model(bench.dp_sgd, model, LOSS, data, claim, seed=seed, **options)
        bounds.append(result.epsilon_lower)
    return float(np.mean(bounds))


def one_run() -> Iterator[Figure]:
    chosen = _one_run_bound(8)
    for name, pool in (("random digits", digits(700)), ("random picks from the same pool", None)):
        random = _one_run_bound(8, choose="random", candidates=pool)
        yield Figure(
            f"One-run epsilon with Mahalanobis-chosen canaries, and with {name}",
            f"{chosen:.2f}, {random:.2f}",
            "at least twice",
            chosen > 0 and chosen >= 2 * random,
        )


def _rank_large() -> float:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(990, 1000), nn.ReLU(), nn.Linear(1000, 10))
    reference, candidates = ((torch.randn(1000, 990), torch.randint(10, (1000,))) for _ in "ab")
    start = time.perf_counter()
    training.rank_canaries(training.FederatedStep(model, LOSS), reference, candidates, n=64)
    return time.perf_counter() - start


def large_ranking() -> Iterator[Figure]:
    taken, peak = in_fresh_process(_rank_large)
    yield Figure(
        "Peak memory, 1,000 candidates against 1,000 references, a million parameters",
        f"{peak:.2f} GB, in {taken:.0f} s",
        "under 4 GB",
        peak < 4,
    )


def run() -> Iterator[Figure]:
    for part in (federated, correct_runs, faults, hidden_faults, overhead, one_run, large_ranking):
        yield from part()
