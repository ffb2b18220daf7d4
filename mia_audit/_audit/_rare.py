"""Events on one side only that are too rare to win the halving, yet more common than delta.

A key that is published for one person in 1% of calls breaks a claim with delta = 0.5%. On a
pilot's few rounds it promises less than any pair that sits at the claim.
"""

import dataclasses

import numpy as np
from scipy import special

from mia_audit._audit._pilot import MOST_CELLS, Contender, Pilot
from mia_audit._core._claims import Claim, epsilon_claim

# Shares of all rounds that a suspect has had after each look. Most end at the first.
_LOOKS = (0.05, 0.08, 0.11, 0.15)
_ENOUGH_ROWS = 20  # More than most bounds on a person's rows.
_SURE, _CONVINCING = 2.5, 1.5
_UNLIKELY = 0.005  # The chance that delta alone gives so many of the target's new keys.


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
    if event.foreseen and event.count > 1:
        allowed = epsilon_claim(claim).delta * contender.rounds / 2
        if special.pdtrc(event.count - 1, allowed) < _UNLIKELY:
            return True
    # An event that both sides give at rates within the claim may still fall on one side by chance.
    same_side = 1 / (1 + np.exp(-min(claim.value, 1.0)))
    no_fluke = event.count >= np.log2(20 * event.rivals) and same_side**event.count < 0.05
    return bool(no_fluke and excess(contender, claim) >= least)


def lone_key_suspect(pilot: Pilot) -> Contender | None:
    """The pair that is likeliest to get a key of the target's alone past a threshold."""
    lone = [c for c in pilot.contenders if c.proposal.lone_rows and c.failure is None]
    most = max((min(c.proposal.lone_rows, _ENOUGH_ROWS) for c in lone), default=0)
    heavy = (c for c in lone if c.proposal.lone_rows >= most)
    return min(heavy, key=lambda contender: contender.proposal.complexity, default=None)


def many_keys_suspect(pilot: Pilot) -> Contender | None:
    """The person with the most new keys, of which delta may have paid for only one."""
    if not epsilon_claim(pilot.setup.claim).delta:
        return None
    spread = [c for c in pilot.contenders if len(c.proposal.new_keys) > 1 and c.failure is None]
    return max(
        spread,
        key=lambda c: (min(len(c.proposal.new_keys), _ENOUGH_ROWS), -c.proposal.complexity),
        default=None,
    )


def pursue(pilot: Pilot, suspect: Contender | None) -> Contender | None:
    """Play fresh rounds while they favour a rare event. If it holds, return its attacker."""
    setup = pilot.setup
    if suspect is None or setup.score is not None:
        return None
    suspect = dataclasses.replace(suspect, parts=[])  # The original keeps its own rounds.
    for share in _LOOKS:
        if not suspect.parts:  # A few rounds show how much room an output takes.
            pilot.play([(suspect, min(4, int(share * setup.rounds)))])
        room = MOST_CELLS * suspect.rounds // max(suspect.cells, 1)
        pilot.play([(suspect, max(0, min(int(share * setup.rounds), room) - suspect.rounds))])
        if suspect.failure is not None:
            return None
        pilot.assess(suspect, setup.rounds - pilot.spent, thorough=False)
        if excess(suspect, setup.claim) <= 0 or is_convincing(suspect, setup.claim, _SURE):
            break
    return attacking_it(suspect) if is_convincing(suspect, setup.claim) else None


def attacking_it(contender: Contender) -> Contender:
    """The contender, with its one-sided event as its attack."""
    assert contender.learner is not None
    contender.learner.take_one_sided()
    contender.promise = contender.learner.promise
    return contender
