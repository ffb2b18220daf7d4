"""The one place that decides a verdict and words it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mia_audit._core._claims import Claim
from mia_audit._core._text import percent
from mia_audit.stats._bounds import Bound

VIOLATED, NOT_REFUTED, INCONCLUSIVE = "violated", "not refuted", "inconclusive"
STRONG_FROM, WEAK_BELOW = 0.7, 0.3  # Shares of the claim that an attack shows.
_TONES = {VIOLATED: "alarm", INCONCLUSIVE: "caution"}


def decide(
    claim: Claim | None,
    bound: Bound,
    epsilon: Bound,
    *,
    faults: Sequence[str] = (),
    doubts: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> dict[str, Any]:
    """The fields of a result that hold its verdict, its bounds and its notes.

    A fault is a premise of the claim that a test has refuted. A doubt is a sentence on why the
    audit might not have seen a violation: it withholds a pass, and never accuses.
    """
    verdict: str | None
    if faults or (claim is not None and bound.value > claim.value):
        verdict, doubts = VIOLATED, ()
    elif doubts or (claim is not None and bound.ceiling <= claim.value):
        verdict = INCONCLUSIVE
    else:
        verdict = None if claim is None else NOT_REFUTED
    return {
        "verdict": verdict,
        "claim": claim,
        "lower_bound": bound.value,
        "ceiling": max(bound.ceiling, bound.value),
        "epsilon_lower": epsilon.value,
        "epsilon_ceiling": max(epsilon.ceiling, epsilon.value),
        "notes": tuple(dict.fromkeys([*notes, *doubts])),
    }


@dataclass(frozen=True)
class Meanings:
    """What each verdict means for one kind of audit."""

    violated: str = "The mechanism leaks more than the claim allows."
    not_refuted: str = (
        "This is no proof of privacy: other inputs, a better attack or more rounds may still "
        "refute the claim."
    )
    too_few: str = (
        "These rounds were too few to refute the claim, whatever the mechanism does. Run more."
    )
    doubted: str = "This audit was not a fair test of the claim; the notes say why."


OF_ROUNDS = Meanings()
OF_ONE_RUN = replace(
    OF_ROUNDS,
    not_refuted="This is no proof of privacy: other canaries, more of them or a better attack may "
    "still refute the claim.",
    too_few="These canaries were too few to refute the claim, whatever the training does. Raise "
    "`canaries`.",
)
OF_STEPS = replace(
    OF_ROUNDS,
    not_refuted="No test found a fault in these steps. This is no proof of privacy: a small "
    "fault, or one outside the optimizer, may remain.",
    too_few="These steps were too few to refute the claim, whatever the loop does. Watch more.",
    doubted="The canaries hardly reached the gradient. See the note below.",
)
OF_SCORES = Meanings(
    "The scores reveal more than the claim allows.",
    "This is no proof of privacy: a better attack or more rounds may still refute the claim.",
    "These scores were too few to refute the claim, whatever the mechanism does. Collect more.",
    "Members score lower than non-members, so the bound misses the leak. A higher score must mean "
    "'member': add or remove --reverse, or check the membership column.",
)
_NO_CLAIM = (
    "The true epsilon is at least this, and may be far larger. No claim was tested; state one "
    "with --epsilon."
)


class Wording(NamedTuple):
    headline: str
    meaning: str
    tone: str
    strength: dict[str, str]  # A fact on the attack, for a claim that was not refuted.


def word(
    result: Any,
    meanings: Meanings,
    *,
    faults: Sequence[str] = (),
    doubt: str = "",
    unbounded: str = "",
    caveat: str = "",
) -> Wording:
    """Word a result that has the fields of `decide`, and a `confidence`.

    `faults`, or a `doubt` that voids the bound, are phrases for the headline. Where faults alone
    refute the claim, `unbounded` says why there is no bound, and `caveat` ends the meaning.
    """
    claim, verdict, at = result.claim, result.verdict, f"{percent(result.confidence)} confidence"
    name, claimed = ("epsilon", 0.0) if claim is None else (claim.parameter, claim.value)
    found = f"{name} >= {_rounded_down(result.lower_bound, claimed)} at {at}"
    found += f", claimed {round(claimed, 6)}" * (claim is not None)
    lead, named = (verdict or "lower bound").capitalize(), "; ".join(faults)
    if faults and result.lower_bound <= claimed:
        why = unbounded or f"The bound on one step's {name} does not show that by itself: {found}."
        meaning = f"The run does not do what its claim states. {why} {caveat}".rstrip()
        lead, found = f"{lead} at {at}", named
    elif verdict == VIOLATED:
        found, meaning = f"{named} ({found})" if faults else found, meanings.violated
    elif verdict == INCONCLUSIVE:
        doubted = doubt or result.ceiling > claimed
        found, meaning = doubt or found, meanings.doubted if doubted else meanings.too_few
    else:
        meaning = _NO_CLAIM if claim is None else meanings.not_refuted
    strength = {"Attack": _strength(result.lower_bound, claim)} if verdict == NOT_REFUTED else {}
    return Wording(f"{lead}: {found}", meaning, _TONES.get(verdict, "neutral"), strength)


def _strength(bound: float, claim: Claim) -> str:
    share = bound / claim.value if claim.value else 0.0
    shown = f"it showed {math.floor(100 * share)}% of the claimed {claim.parameter}"
    if share >= STRONG_FROM:
        return f"Strong: {shown}, so a much larger leak of the same kind would have been caught."
    if share >= WEAK_BELOW:
        return f"Moderate: {shown}, so a leak of twice the claim might have been missed."
    return (
        f"Weak: {shown}. Either the mechanism is far more private than claimed, or this attack "
        "misses where it leaks."
    )


def _rounded_down(value: float, above: float) -> str:
    """Three significant digits, or as many as it takes to stay above the claim."""
    for digits in range(3, 16):
        shown = float(f"{value:.{digits}g}")
        if shown > value:
            shown -= 10.0 ** (int(f"{value:e}".partition("e")[2]) - digits + 1)
        if shown > above or value <= above:
            break
    return f"{shown:.{digits}g}"
