"""Regret is over 100 runs of 10⁷ steps on Bernoulli arms with means 0.75, 0.625, 0.5, 0.375 and
0.25, at three privacy levels. Stopping times are on the means 0.95, 0.9, 0.9, 0.9 and 0.5 with
δ = 0.01. The reference values come from a separate implementation of the same algorithms. Linear
runs have 10 arms in 3 dimensions. Audits have 4 arms, 1,024 steps and 60,000 rounds, and are told
nothing of the fault. "Stepping" calls the same policy's `select` and `update` for every reward.
Speeds are on one core.
"""

from __future__ import annotations

import math
import time
import tracemalloc
import warnings

import numpy as np
from scipy import stats

from benchmarks._measure import Figure, seconds
from mia_audit import DP, ZCDP, bandits
from mia_audit.errors import AuditWarning
from specimens.bandit_faults import FAULTS, MABWiserUCB1

TITLE = "Private bandits"

MEANS, CLOSE = [0.75, 0.625, 0.5, 0.375, 0.25], [0.95, 0.9, 0.9, 0.9, 0.5]
ARMS, HORIZON, LEVELS = bandits.BernoulliArms(MEANS), 10**7, [0.1, 1, 10]
REGRETS = {
    "AdaP-UCB": (lambda e, rng: bandits.AdaPUCB(5, e, rng=rng), [7740, 2170, 1210]),
    "AdaP-KLUCB": (lambda e, rng: bandits.AdaPKLUCB(5, e, rng=rng), [7700, 1910, 1080]),
    "DP-SE": (lambda e, rng: bandits.DPSE(5, e, horizon=HORIZON, rng=rng), [5620, 4330, 3920]),
    "DP-KLUCB": (lambda e, rng: bandits.DPKLUCB(5, e, rng=rng), [940, 184, 169]),
    "AdaC-UCB, α = 1": (lambda e, rng: bandits.AdaCUCB(5, e, alpha=1, rng=rng), [438, 391, 380]),
}
STOPPING_TIMES = {0.01: 1.3e6, 0.1: 4.0e5, 1: 3.8e5, 10: 3.7e5}


class SteppedUCB(bandits.AdaPUCB):
    """A subclass gets no quicker form."""


class SteppedTT(bandits.AdaPTT):
    """A subclass gets no quicker form."""


def _listed(values):
    return " / ".join(f"{value:,.0f}" for value in values)


def _regret():
    for name, (make, expected) in REGRETS.items():
        found = bandits.privacy_cost(make, ARMS, LEVELS, horizon=HORIZON, seed=0).table["regret"]
        met = np.allclose(found, expected, rtol=0.1)
        target = f"within 10% of {_listed(expected)}"
        yield Figure(f"Regret of {name} at 0.1 / 1 / 10", _listed(found), target, met)
    for cls, claim in ((bandits.AdaPUCB, DP), (bandits.AdaCUCB, ZCDP)):
        cost = bandits.privacy_cost(
            lambda e, rng, cls=cls: cls(5, e, rng=rng), ARMS, LEVELS, horizon=HORIZON, seed=0
        )
        bounds = [
            bandits.theory.regret_upper_bound(MEANS, claim(e), horizon=HORIZON) for e in LEVELS
        ]
        yield Figure(
            f"Regret of {cls.__name__}, α = 3.1, and its proven bound",
            _listed(cost.table["regret"]),
            f"below {_listed(bounds)}",
            bool((cost.table["regret"] < bounds).all()),
        )


def _linear():
    vectors = np.random.default_rng(0).normal(size=(11, 3))
    *features, theta = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cases = [
        ("AdaC-GOPE", bandits.AdaCGOPE, bandits.LinearArms(features, theta), 10**8, 200),
        (
            "AdaC-OFUL",
            lambda rho, rng: bandits.AdaCOFUL(rho, horizon=10**5, rng=rng),
            bandits.ContextualArms(theta, 10),
            10**5,
            10,
        ),
    ]
    for name, make, arms, horizon, runs in cases:
        results = [
            bandits.regret(
                lambda rng, make=make, rho=rho: make(rho, rng=rng),
                arms,
                horizon=horizon,
                runs=runs,
                seed=0,
            )
            for rho in (1e-4, 0.01, 1, 100, math.inf)
        ]
        means = [result.mean for result in results]
        yield Figure(
            f"Regret of {name} after {horizon:,} steps at ρ = 0.0001 / 0.01 / 1 / 100 / ∞",
            _listed(means),
            "falls to within 15% of the last",
            means[0] > means[1] > means[3] and math.isclose(means[3], means[4], rel_tol=0.15),
        )
        curves = [result.table for result in results]
        growth = [
            c["regret"].iloc[-1] / np.interp(horizon / 10, c["step"], c["regret"]) for c in curves
        ]
        yield Figure(
            f"Growth of {name}'s regret over the last tenfold of time",
            " / ".join(f"{factor:.1f}" for factor in growth),
            "below 10",
            max(growth) < 10,
        )


def _best_arm():
    arms, wrong, runs = bandits.BernoulliArms(CLOSE), 0, 100
    for epsilon, expected in STOPPING_TIMES.items():
        with warnings.catch_warnings(action="ignore", category=AuditWarning):  # Counted below.
            found = bandits.best_arm(
                lambda rng, e=epsilon: bandits.AdaPTT(5, e, rng=rng), arms, runs=runs, seed=0
            )
        wrong += round(found.error_rate * runs)
        capped = f"; {np.sum(~found.stopped)} runs cut off at 10⁷" * (not found.stopped.all())
        yield Figure(
            f"Median stopping time of AdaP-TT at ε = {epsilon}",
            f"{found.median:,.0f}{capped}",
            f"within 25% of {expected:,.0f}, above {found.lower_bound:,.0f}",
            abs(found.median / expected - 1) <= 0.25 and found.median > found.lower_bound,
        )
    total = runs * len(STOPPING_TIMES)
    yield Figure("Wrong arms named", f"{wrong} in {total} runs", "at most 1%", wrong <= total / 100)
    for means, expected in ((CLOSE, (395.5, 82.22)), ([0.75] + [0.7] * 4, (1424.7, 100))):
        times = bandits.theory.characteristic_times(means)
        yield Figure(
            f"T\\*_KL and T\\*_TV of {means}",
            "{:.1f} and {:.2f}".format(*times),
            "{} and {}".format(*expected),
            np.allclose(times, expected, rtol=2e-4),
        )


def _audits():
    def audit(make):
        start = time.perf_counter()
        result = bandits.audit_policy(make, DP(1.0), rounds=60_000, seed=0)
        return result, f"ε ≥ {result.epsilon_lower:.2f} in {time.perf_counter() - start:.0f} s"

    result, words = audit(lambda rng: bandits.AdaPUCB(4, 1.0, rng=rng))
    yield Figure("Audit of AdaP-UCB at ε = 1", words, "0.8 to 1", 0.8 <= result.epsilon_lower <= 1)
    others = {"plain UCB": lambda: bandits.UCB(4), "MABWiser's UCB1": lambda: MABWiserUCB1(4)}
    for name, make in (FAULTS | others).items():
        result, words = audit(make)
        yield Figure(f"Audit: {name}", words, "refuted", result.violated)


def _speed():
    def run(cls, horizon, runs, seed=0):
        return bandits.regret(
            lambda rng: cls(5, 1.0, rng=rng), ARMS, horizon=horizon, runs=runs, seed=seed
        )

    quick = seconds(lambda: run(bandits.AdaPUCB, HORIZON, 100)) / 100
    slow = seconds(lambda: run(SteppedUCB, HORIZON, 1), repeats=1)
    yield Figure(
        "One AdaP-UCB run of 10⁷ steps, by episodes and by stepping",
        f"{1000 * quick:.2f} ms and {slow:.1f} s: {slow / quick:,.0f} times faster",
        "1,000 times",
        slow >= 1000 * quick,
    )
    samples = run(bandits.AdaPUCB, 20_000, 5000), run(SteppedUCB, 20_000, 400, seed=1)
    p = stats.ks_2samp(*(sample.regrets for sample in samples), method="asymp").pvalue
    yield Figure(
        "Their regrets after 20,000 steps, 5,000 and 400 runs",
        f"means {_listed(sample.mean for sample in samples)}; Kolmogorov-Smirnov p = {p:.2f}",
        "p above 0.01",
        p > 0.01,
    )
    peaks = []
    for horizon in (10**4, 10**7, 10**10):
        tracemalloc.start()
        run(bandits.AdaPUCB, horizon, 10)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1000)
        tracemalloc.stop()
    met = max(peaks) < 1.2 * peaks[0]
    yield Figure("Peak allocation at 10⁴ / 10⁷ / 10¹⁰ steps", f"{_listed(peaks)} kB", "flat", met)

    def rate(make, runs):
        def play():
            return bandits.best_arm(make, bandits.BernoulliArms(CLOSE), runs=runs, seed=0)

        return play().stopping_times.sum() / seconds(play, repeats=1)

    stepped = rate(lambda rng: SteppedTT(5, 1.0, rng=rng), 1)
    for name, found in (
        ("AdaP-TT", rate(lambda rng: bandits.AdaPTT(5, 1.0, rng=rng), 10)),
        ("TTUCB", rate(lambda: bandits.TTUCB(5), 100)),
    ):
        yield Figure(
            f"Steps a second of {name}", f"{found / 1e6:.1f} million", "1 million", found >= 1e6
        )
    yield Figure("Steps a second of AdaP-TT by stepping", f"{stepped / 1e6:.2f} million")


def run():
    for part in (_regret, _linear, _best_arm, _audits, _speed):
        yield from part()
