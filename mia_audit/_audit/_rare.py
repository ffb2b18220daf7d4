"""Events on one side only that are too rare to win the halving, yet more common than delta.

A key that is published for one person in 1% of calls breaks a claim with delta = 0.5%. On a
pilot's few rounds it promises less than any pair that sits at the claim.
"""

import numpy as np

from mia_audit._audit._pilot import MOST_CELLS, Contender, Pilot
from mia_audit._core._claims import Claim, epsilon_claim

# Shares of all rounds that a suspect has had after each look. Most end at the first.
_LOOKS = (0.04, 0.09, 0.15)
_SURE, _CONVINCING = 3.0, 1.5


def excess(contender: Contender, claim: Claim) -> float:
    """By how many standard errors its one-sided event is more common than delta allows."""
    if contender.learner is None or (event := contender.learner.one_sided) is None:
        return -np.inf
    return float(
        (event.count - epsilon_claim(claim).delta * contender.rounds / 2) / event.count**0.5
    )


def is_convincing(contender: Contender, claim: Claim, least: float = _CONVINCING) -> bool:
    if contender.learner is None or (event := contender.learner.one_sided) is None:
        return False
    # An event that both sides give at rates within the claim may still fall on one side by chance.
    same_side = 1 / (1 + np.exp(-min(claim.value, 1.0)))
    no_fluke = event.count >= np.log2(20 * event.rivals) and same_side**event.count < 0.05
    return bool(no_fluke and excess(contender, claim) >= least)


def pursue(pilot: Pilot, suspect: Contender) -> bool:
    """Play fresh rounds for as long as they favour a rare event. Return whether it holds."""
    setup = pilot.setup
    suspect.forget()
    for share in _LOOKS:
        room = MOST_CELLS * suspect.rounds // suspect.cells if suspect.parts else 4
        if not suspect.parts:
            pilot.play([(suspect, min(room, int(share * setup.rounds)))])
            room = MOST_CELLS * suspect.rounds // max(suspect.cells, 1)
        pilot.play([(suspect, max(0, min(int(share * setup.rounds), room) - suspect.rounds))])
        if suspect.failure is not None:
            return False
        pilot.assess(suspect, setup.rounds - pilot.spent, thorough=False)
        if excess(suspect, setup.claim) <= 0 or is_convincing(suspect, setup.claim, _SURE):
            break
    return is_convincing(suspect, setup.claim)
