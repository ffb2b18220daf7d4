"""Audits take 400,000 rounds at 95% confidence, with seed 0 and no score given.

The two experiments take 200 repeats at epsilon = ln 3. Their reference figures come from an
independent implementation with 20 repeats, and a gap counts in standard errors of the difference,
after 0.005 for the reference's rounding. RAPPOR's speed is for a million users' strings and 200
candidates, with the default parameters. Its baseline is a plain Python loop that hashes,
randomizes and tallies one user at a time, and then uses the same regression.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

import mia_audit as mia
from benchmarks import _local_loop
from benchmarks._measure import Figure, in_fresh_process, seconds
from mia_audit.local_global import compare_models, evaluate_recommender, run_aggregators
from mia_audit.mechanisms import LaplaceHistogram, RandomizedResponse, Rappor, SecureHistogram

TITLE = "Local and global privacy"

EPSILON, REPEATS, REFERENCE_REPEATS = math.log(3), 200, 20
REPLACED, ADDED = mia.Pair([0, 1, 2], [0, 1, 3]), mia.Pair([0, 1], [0, 1, 2])
F1 = {
    "Laplace, add-remove": [0.36, 0.76, 0.96, 0.98, 0.98],
    "RAPPOR": [0.10, 0.13, 0.27, 0.52, 0.71],
    "RAPPOR, Bonferroni": [0, 0, 0.01, 0.27, 0.56],
}
TOP_THREE = {"private": [0.47, 0.67, 0.81, 0.94], "not_private": [0.53, 0.69, 0.82, 0.94]}
CANDIDATES = [f"string {i}" for i in range(200)]


def _audit(mechanism, pair) -> mia.AuditResult:
    claim = mia.DP(mechanism.claim.epsilon)
    return mia.audit(mechanism, pair, claim, rounds=400_000, seed=0, progress=False)


def _audits() -> Iterator[Figure]:
    add_remove = LaplaceHistogram(10, EPSILON, "add-remove")
    for name, mechanism, pair in (
        ("Randomized response", RandomizedResponse(), mia.Pair([0], [1])),
        ("RAPPOR", Rappor(), mia.Pair(["a"], ["b"])),
        ("Histogram, replace", LaplaceHistogram(10, EPSILON), REPLACED),
        ("Histogram, add-remove", add_remove, ADDED),
    ):
        share = _audit(mechanism, pair).epsilon_lower / EPSILON
        yield Figure(f"{name}: bound / claim", f"{share:.3f}", "0.9 to 1", 0.9 <= share <= 1)
    share = _audit(add_remove, REPLACED).epsilon_lower / EPSILON
    what = "Add-remove histogram under replacement: bound / claim"
    yield Figure(what, f"{share:.3f}", "at least 1.7", share >= 1.7)
    secure = SecureHistogram(4, EPSILON)
    for name, view, verdict in (
        ("1 of 3 corrupt", secure.view(1), "not refuted"),
        ("2 of 3 corrupt", secure.view(2), "violated"),
        ("1 corrupt, noise sized for all 3", secure.view(1, noise_sized_for=3), "violated"),
    ):
        result = _audit(view, REPLACED)
        measured = f"{result.verdict}, bound / claim {result.epsilon_lower / EPSILON:.3f}"
        yield Figure(f"Secure aggregation, {name}", measured, verdict, result.verdict == verdict)


def _processes() -> Figure:
    histogram, data = SecureHistogram(10_000, EPSILON), np.arange(1000)
    errors = run_aggregators(histogram, data) - np.bincount(data, minlength=10_000)
    measured = np.sqrt(np.mean(errors**2))
    return Figure(
        "Three MPyC processes: RMS error over 10,000 bins",
        f"{measured:.2f}",
        f"{histogram.std_error:.2f} predicted, within 5%",
        abs(measured / histogram.std_error - 1) < 0.05,
    )


def _against(what: str, means, errors, reference: list[float]) -> Figure:
    spread = np.asarray(errors) * math.sqrt(1 + REPEATS / REFERENCE_REPEATS)
    gap = ((abs(np.asarray(means) - reference) - 0.005) / np.maximum(spread, 1e-9)).max()
    return Figure(
        what,
        f"{', '.join(f'{mean:.2f}' for mean in means)} (largest gap {max(gap, 0):.1f})",
        f"{', '.join(f'{value:.2f}' for value in reference)} (gap below 3)",
        gap < 3,
    )


def _experiments() -> Iterator[Figure]:
    result = compare_models(repeats=REPEATS, seed=0, progress=False)
    table = result.table[result.table["users"].isin(10 ** np.arange(2, 7))]
    for model, reference in F1.items():
        rows = table[table["model"] == model]
        yield _against(f"F1 with 100 to 1,000,000 users: {model}", rows.f1, rows.f1_se, reference)
    needed = result.users_needed(f1=0.75)
    for model in ("Laplace, add-remove", "Laplace, replace", "secure aggregation"):
        yield Figure(
            f"Users for an F1 of 0.75: RAPPOR / {model}",
            f"{needed['RAPPOR']:,.0f} / {needed[model]:,.0f} = "
            f"{needed['RAPPOR'] / needed[model]:,.0f}",
        )
    users = [1000, 3000, 10_000, 100_000]
    table = evaluate_recommender(users=users, repeats=REPEATS, seed=0, progress=False).table
    for name, reference in TOP_THREE.items():
        what = f"Top three right with 1,000, 3,000, 10,000, 100,000 users: {name.replace('_', ' ')}"
        yield _against(what, table[name], table[f"{name}_se"], reference)


def _strings() -> tuple[list[str], np.ndarray]:
    law = np.exp(-np.arange(100) / 20)
    codes = np.random.default_rng(0).choice(100, 10**6, p=law / law.sum())
    return [CANDIDATES[code] for code in codes], np.bincount(codes, minlength=200)


def _vectorised() -> tuple[float, float]:
    (values, counts), rappor, rng = _strings(), Rappor(), np.random.default_rng(0)

    def work() -> np.ndarray:
        return rappor.decode(rappor.encode(values, rng), CANDIDATES)["estimate"].to_numpy()

    error = float(np.std(work() - counts))
    return seconds(work, 5), error


def _speed() -> Iterator[Figure]:
    (fast, error), memory = in_fresh_process(_vectorised)
    (values, counts), found = _strings(), []
    slow = seconds(
        lambda: found.append(_local_loop.encode_and_decode(Rappor(), values, CANDIDATES))
    )
    yield Figure(
        "A million RAPPOR reports, encoded and decoded: speed against the loop",
        f"{slow / fast:.1f} times ({fast:.2f} s against {slow:.1f} s)",
        "at least 20 times",
        slow / fast >= 20,
    )
    yield Figure("Their peak memory, whole process", f"{memory:.2f} GB", "under 1 GB", memory < 1)
    errors = f"{error:,.0f} users, and {np.std(found[0] - counts):,.0f} by the loop"
    yield Figure("Their RMS error per string", errors)


def run() -> Iterator[Figure]:
    yield from _audits()
    yield _processes()
    yield from _experiments()
    yield from _speed()
