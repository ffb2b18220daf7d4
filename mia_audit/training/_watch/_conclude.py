"""From the readings of a watched run to its result. The tests share one error level."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mia_audit._audit import _verdict
from mia_audit._audit._witness import Witness, rates
from mia_audit._core import _checks
from mia_audit._core._claims import DP, GDP, Claim
from mia_audit._core._version import versions
from mia_audit.stats._bounds import Bound, lower_bound
from mia_audit.stats._counts import box_bound
from mia_audit.stats._cuts import Sides
from mia_audit.stats._scores import game_scores
from mia_audit.training._watch._evidence import Evidence
from mia_audit.training._watch._noise_tests import other_law, stale_noise
from mia_audit.training._watch._readings import StepReading
from mia_audit.training._watch._result import WatchResult
from mia_audit.training._watch._sampling import Batches
from mia_audit.training._watch._size_tests import little_noise, loose_clipping

# Shares of the error level. The last five tests see a fault so plainly that they need little.
_SHARES = {
    "mu": 0.7,
    "gain": 0.2,
    "noise": 0.03,
    "noise law": 0.01,
    "clipping": 0.02,
    "fresh noise": 0.02,
    "sampling": 0.02,
}
_HALF_WAY = 0.5
_ASSUMPTIONS = (
    "The claim is DP-SGD's premise: each step clips every example's gradient and adds fresh, "
    "independent Gaussian noise to every coordinate. The canaries of one step count as "
    "independent rounds under that premise.",
    "What was tested is the path from the per-example gradients to the base optimizer. Clipping "
    "or noise that the loop applies before or after that path is not seen, and gets no credit.",
    "Not tested: the accountant's arithmetic, whether one person has several examples, layers that "
    "mix examples, the quality of the random generator, and anything else that the loop releases.",
)


@dataclass
class Log:
    """All that a watch has seen."""

    mechanism: str
    seed: int
    confidence: float
    options: dict[str, Any]
    batches: Batches | None
    sample_rate: float | None
    copies: int = 1
    rounding: float = 0.0
    names: list[str] = field(default_factory=list)
    probes: list[int] = field(default_factory=list)
    readings: list[StepReading] = field(default_factory=list)
    not_finite: int = 0  # Steps that were passed through unread.
    withheld: int = 0  # Empty batches on which the optimizer made no step.
    accumulated: int = 1  # The most backward passes in one step.


def conclude(log: Log) -> WatchResult:
    alpha = _checks.error_level(log.confidence)
    level = {test: share * alpha for test, share in _SHARES.items()}
    seen = Evidence(log.readings, log.names, log.probes, log.copies, log.rounding, level["gain"])
    multipliers = np.array([reading.premise.multiplier for reading in log.readings])
    claim, rounds = GDP(1 / multipliers.min()), len(seen.member)

    mu, epsilon = (_bound(c, seen, log, level["mu"]) for c in (claim, DP(0)))
    findings = _findings(log, seen, level, mu.value > claim.mu)
    if "fresh noise" in findings:  # The rounds are dependent, so they bound nothing.
        mu, epsilon = Bound(0.0, mu.ceiling), Bound(0.0, epsilon.ceiling)
    doubts = []
    if not findings and seen.clip_ratio < 0.5 * min(1.0, seen.noise_ratio) and rounds >= 100:
        doubts.append(
            f"The canaries reached the base optimizer at only {max(seen.clip_ratio, 0):.2g} of "
            "the claimed clipping norm, so these tests say little. The optimizer may clip the "
            "batch's sum instead of each example, drop examples, or rescale its gradient.",
        )
    notes = doubts + _notes(log, multipliers)
    group = f"{log.copies} copies of a canary join" if log.copies > 1 else "a canary joins"
    witness = Witness(
        f"{group} the batch",
        "the gradient moves over half of the claimed way along the canary",
        **rates(seen.released > _HALF_WAY, seen.member),
    )
    return WatchResult(
        **_verdict.decide(claim, mu, epsilon, faults=list(findings), doubts=doubts, notes=notes),
        confidence=float(log.confidence),
        relation="add-remove",
        rounds=rounds,
        witness=witness,
        scores=game_scores(seen.released, seen.member, seed=log.seed),
        mechanism=log.mechanism,
        seed=log.seed,
        assumptions=_ASSUMPTIONS,
        options=log.options,
        versions=versions("torch", "opacus"),
        findings=findings,
        steps=len(log.readings),
        copies=log.copies,
        clip_ratio=seen.clip_ratio,
        noise_ratio=seen.noise_ratio,
        sample_rate=log.sample_rate and min(1.0, log.sample_rate * log.accumulated),
        _noise_by_step=seen.noise_by_step,
    )


def _bound(claim: Claim, seen: Evidence, log: Log, level: float) -> Bound:
    """The better of the threshold that suits Gaussian noise, and of a search for other ones."""
    sides = Sides.of(seen.released, seen.member)
    found = lower_bound(claim, sides, 0.15 * level, fair=True, seed=log.seed)
    members, others, fixed = len(sides.inside), len(sides.outside), np.zeros(2)
    if members and others:
        (tp,), (fp,) = sides.at_least(np.array([_HALF_WAY]))
        fixed = box_bound(claim, [tp, members], members, [fp, 0], others, 0.85 * level)
    # Group privacy: if one example gives mu (or epsilon), k copies give at most k times that.
    return Bound(*(np.maximum([found.value, found.ceiling], fixed) / log.copies).tolist())


def _findings(log: Log, seen: Evidence, level: dict[str, float], leaks: bool) -> dict[str, str]:
    found = {
        "clipping": loose_clipping(seen, level["clipping"]),
        "fresh noise": stale_noise(seen, level["fresh noise"]),
        "noise": little_noise(seen, level["noise"]),
    }
    if found["fresh noise"] and seen.noise_ratio > 0.5:
        found["noise"] = None  # A few values, counted over and over, may be small by chance.
    if not any(found.values()):
        found["noise law"] = other_law(seen, level["noise law"])
    if leaks and not any(found.values()):
        sizes = (
            f"canaries passed at {seen.clip_ratio:.3g} times the claimed clipping norm, and the "
            f"gradient has {seen.noise_ratio:.3g} times the claimed noise."
        )
        if seen.clip_ratio > 1.1:
            found["clipping"] = f"Clipping is too loose for the noise: {sizes}"
        else:
            found["noise"] = f"The noise hides too little, or is not Gaussian: {sizes}"
    if log.batches is not None:
        received = _received(log.batches, log.readings)
        found["sampling"] = log.batches.fault(
            log.sample_rate, received, level["sampling"], log.accumulated
        )
    return {test: text for test, text in found.items() if text}


def _received(batches: Batches, readings: list[StepReading]) -> list[int]:
    """Each step's batch size. A loop that draws from the loader may pad its batches."""
    drawn = len(batches.sizes) >= len(readings)
    return [reading.examples if drawn else reading.rows for reading in readings]


def _notes(log: Log, multipliers: np.ndarray) -> list[str]:
    notes = []
    if log.batches is None:
        notes.append("The sampling was not tested. Pass loader= to test that it is Poisson.")
    elif len(log.batches.sizes) < len(log.readings):
        notes.append(
            f"The loader gave only {len(log.batches.sizes):,} batches for {len(log.readings):,} "
            "steps, so the sampling of the others was tested by their sizes alone."
        )
    elif not log.batches.gave(log.readings):
        notes.append(
            "The optimizer received batches of other sizes than the loader gave, so its sampling "
            "was tested by those sizes alone."
        )
    elif log.sample_rate is None:
        notes.append("The sampling rate is unknown and was not tested. Pass sample_rate=.")
    if multipliers.min() < multipliers.max():
        notes.append(
            f"The optimizer's noise multiplier moved between {multipliers.min():.3g} and "
            f"{multipliers.max():.3g}. Each step's noise was held to its own value, and mu to the "
            "weakest. Pass noise_multiplier= to hold every step to one value."
        )
    if log.not_finite:
        notes.append(
            f"{log.not_finite:,} step(s) had NaN or infinite gradients and were not tested. No "
            "noise hides such a gradient, so the claim does not cover those steps."
        )
    if log.withheld:
        notes.append(
            f"The optimizer made no step on {log.withheld:,} empty batch(es). That reveals that "
            "they were empty, which Poisson accounting does not allow for."
        )
    return notes
