"""Validity is the share of 2,000 seeded repeats in which the 95% bound exceeds the true epsilon,
for 1,000 fair-coin rounds / 500 scores per class / 1,000 members against 100 / 100 against 1,000.
Tightness is the mean bound over 200 repeats of 10,000 scores per side, beside the default bound of
jax-privacy 2.0.0 on the same scores. Memory is each process's peak, imports and scores included.
The Gaussian rows for μ and ρ are means over 200 repeats of 20,000 fair-coin rounds.
"""

from __future__ import annotations

import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import mia_audit as mia
from benchmarks._measure import Figure, in_fresh_process
from benchmarks._peers import run_beside
from specimens.score_laws import GAUSSIAN, HARD_CASES, TIGHTNESS, laplace, scores_of, too_often

TITLE = "Lower bounds"
REPEATS = 2000


def _peer(folder: Path, scores: np.ndarray, delta: float) -> Any:
    paths = folder / "in.npy", folder / "out.npy"
    for path, side in zip(paths, np.hsplit(scores, 2), strict=True):
        np.save(path, side)
    return run_beside("jax", ["jax-privacy==2.0.0"], "benchmarks._jax_privacy", *paths, delta)


def _large(folder: Path) -> tuple[float, float]:
    values = np.concatenate([np.load(folder / name)[0] for name in ("in.npy", "out.npy")])
    member = np.repeat([True, False], len(values) // 2)
    make = mia.Scores
    start = time.perf_counter()
    scores = make(values, member)
    del values
    return scores.epsilon_lower(), time.perf_counter() - start


def _gaussian_claims() -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    runs = (scores_of(GAUSSIAN, 20_000, rng) for _ in range(200))
    shares = np.array([(scores.mu_lower(), scores.rho_lower() / 0.5) for scores in runs]).T
    for name, share, target, too_low in zip("μρ", shares, (0.96, 0.88), (1.05, 1.25), strict=True):
        yield Figure(
            f"Gaussian, μ = 1: share of the true {name} shown",
            f"{share.mean():.3f}; refutes {name}/{too_low} in {np.mean(share > 1 / too_low):.1%}, "
            f"and {name} in {np.mean(share > 1):.1%}",
            f"≥ {target}",
            share.mean() >= target and not too_often(np.sum(share > 1), len(share)),
        )


def run() -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    warnings.simplefilter("ignore", mia.errors.AuditWarning)
    for name, law in HARD_CASES.items():
        counts = [
            sum(
                scores_of(law, design, rng).epsilon_lower(law.delta) > law.epsilon
                for _ in range(REPEATS)
            )
            for design in (1000, (500, 500), (1000, 100), (100, 1000))
        ]
        shares = " / ".join(f"{count / REPEATS:.1%}" for count in counts)
        yield Figure(f"Validity: {name}", shares, "5%", not too_often(max(counts), REPEATS))
    yield from _gaussian_claims()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, (law, target) in TIGHTNESS.items():
            runs = [scores_of(law, (10_000, 10_000), rng) for _ in range(200)]
            ours = np.mean([scores.epsilon_lower(law.delta) for scores in runs])
            theirs = np.mean(_peer(folder, np.stack([s.scores for s in runs]), law.delta)["bounds"])
            yield Figure(
                name, f"{ours:.3f} (jax-privacy {theirs:.3f})", f"≥ {target}", ours >= target
            )
        peer = _peer(folder, scores_of(laplace(1), (10**7, 10**7), rng).scores[None], 0.0)
        (bound, taken), gb = in_fresh_process(_large, folder)
    what = "Ten million scores per side"
    yield Figure(f"{what}: bound on ε = 1", f"{bound:.4f} (jax-privacy {peer['bounds'][0]:.4f})")
    for unit, ours, theirs in (("s", taken, peer["seconds"]), ("GB", gb, peer["gb"])):
        yield Figure(
            f"{what}: {'time' if unit == 's' else 'memory'}",
            f"{ours / theirs:.2f} of jax-privacy's ({ours:.2f} against {theirs:.2f} {unit})",
            "≤ 1/3",
            ours <= theirs / 3,
        )
