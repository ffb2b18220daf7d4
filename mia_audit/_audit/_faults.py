"""Which of the pairs that refute a claim are worth a witness each, and by which event."""

from mia_audit._audit._pilot import Contender, Pilot

_MOST_WITNESSES = 3
_NEARLY_AS_GOOD, _MUCH_STRONGER = 0.7, 1.6


def simplify(pilot: Pilot, contender: Contender, least: float) -> None:
    """Take the simplest attack that promises `least` and still refutes the claim."""
    if contender.learner is not None:
        contender.learner.simplify(
            lambda found: found.value >= least and pilot.clearly_refutes(found)
        )


def distinct_faults(pilot: Pilot, winner: Contender, others: list[Contender]) -> list[Contender]:
    """The winner or a simpler pair nearly as good, then the pairs that show other faults."""
    if not pilot.clearly_refutes(winner.promise):
        return [winner]
    found = [winner, *(c for c in others if c is not winner and c.failure is None)]
    # The first must be a safe bet, since the others are tested only if it refutes.
    best = max(c.promise.value for c in found)
    safe = min(_NEARLY_AS_GOOD * best, 2 * pilot.setup.claim.value + 0.5)
    risky = [c for c in found if c.promise.value < safe and not _separates(c)]
    found.sort(key=lambda c: (c in risky, c.proposal.complexity, -c.promise.value))
    chosen: list[Contender] = []
    for contender in found:
        # Plain words are worth half of the bound, but not the risk of losing the refutation.
        value = contender.promise.value
        simplify(pilot, contender, min(value, max(value / 2, 1.5 * pilot.setup.claim.value)))
        if not any(_explains(other, contender) for other in chosen):
            chosen.append(contender)
    further = sorted(chosen[1:], key=lambda c: -c.promise.value)
    return [chosen[0], *further][: 1 if pilot.setup.stop_early else _MOST_WITNESSES]


def _separates(contender: Contender) -> bool:
    """Its promise is then limited by its rounds, and says nothing of its strength."""
    return contender.learner is not None and contender.learner.separates


def _explains(a: Contender, b: Contender) -> bool:
    """Whether the fault that `a` shows would account for `b` as well."""
    if a.proposal.suspicion == b.proposal.suspicion:
        return True
    if (
        a.proposal.suspicion not in b.proposal.traits
        and b.proposal.suspicion not in a.proposal.traits
    ):
        return False
    if a.learner and b.learner and bool(a.learner.symptom) != bool(b.learner.symptom):
        return False
    simpler, other = sorted((a, b), key=lambda c: c.proposal.complexity)
    return _separates(simpler) or other.promise.value < _MUCH_STRONGER * simpler.promise.value
