"""Successive halving: learn an attack on each pair, drop the weaker half, and play on."""

from mia_audit._audit import _rare
from mia_audit._audit._pilot import MOST_CELLS, Contender, Pilot
from mia_audit.errors import MechanismError
from mia_audit.stats._promise import Promise

PROBE_ROUNDS = 4
_MOST_PILOT_ROUNDS = 600_000  # Per stage; more teaches an attack little.
_OPTIMISM = 3.0  # In standard errors.


def stages_for(pairs: int) -> int:
    """How many halvings leave one pair. A single pair still needs one stage, to learn in."""
    return max(1, (pairs - 1).bit_length())


def affordable(budget: int, each: int, most: int) -> int:
    """How many pairs can enter a halving with `each` rounds in its first stage."""
    return max([1, *(n for n in range(2, most + 1) if each * n * stages_for(n) <= budget)])


class Halving:
    def __init__(self, pilot: Pilot) -> None:
        self.pilot, self.setup = pilot, pilot.setup
        self._ends_early = self.setup.stop_early and self.setup.search is not None
        self.refuting: list[Contender] = []  # Dropped from a search, though they refute the claim.
        self.rare: dict[Contender, float] = {}  # Those whose one-sided event exceeded delta.

    def survivors(self, contenders: list[Contender]) -> list[Contender]:
        """Those that have not raised; if all have, those that were dropped as weaker."""
        everyone = self.pilot.contenders
        for group in (contenders, sorted(everyone, key=lambda c: -c.promise.value)):
            if working := [c for c in group if c.failure is None]:
                return working[: max(len(contenders), 1)]
        raise MechanismError(
            f"The mechanism raised on all {len(everyone)} pairs. {everyone[0].failure}"
        )

    def run(self, entrants: list[Contender], budget: int) -> Contender:
        """Spend at most `budget` more rounds, in stages that each drop the weaker half."""
        pilot = self.pilot
        end, alive = pilot.spent + budget, self.survivors(entrants)
        for stages in range(stages_for(len(alive)), 0, -1):
            each = min((end - pilot.spent) // stages, _MOST_PILOT_ROUNDS * len(alive) ** 0.5)
            each = int(each // len(alive))
            # A few first rounds show which pairs raise, and how much room an output takes.
            probe, fresh = min(each, PROBE_ROUNDS), [c for c in alive if not c.parts]
            pilot.play([(c, probe) for c in fresh])
            orders = []
            for c in alive:
                if c.failure is None and c.parts:
                    room = MOST_CELLS // len(alive) * c.rounds // c.cells - c.rounds
                    orders.append((c, max(0, min(room, each - probe * (c in fresh)))))
            pilot.play(orders)
            alive = self.survivors(alive)
            for c in alive:
                # Slow candidates join when few pairs are left, or when they cost little.
                cheap = self.setup.search is None and c.cells * len(alive) < 3e6
                pilot.assess(c, self.setup.rounds - end, thorough=len(alive) <= 2 or cheap)
                if _rare.is_convincing(c, self.setup.claim, least=0.5):
                    self.rare[c] = _rare.excess(c, self.setup.claim)
            alive = self._in_order(alive)
            if self._ends_early and pilot.clearly_refutes(alive[0].promise):
                break
            for c in alive[(len(alive) + 1) // 2 :]:
                if self.setup.search is not None and pilot.clearly_refutes(c.promise):
                    self.refuting.append(c)
                else:
                    c.forget()
            alive = alive[: (len(alive) + 1) // 2]
        return alive[0]

    def _in_order(self, contenders: list[Contender]) -> list[Contender]:
        """In the order in which they deserve more rounds."""
        ranked = sorted(contenders, key=lambda c: 0.01 * c.proposal.complexity - c.promise.value)
        if self.setup.score is not None and self.setup.search is None:
            return ranked
        if not ranked[0].promise.refutes(self.setup.claim):
            # A pair that surely sits at the claim is worth less than one that may be beyond it.
            errors = _OPTIMISM if len(ranked) > 2 else _OPTIMISM / 2
            return sorted(
                ranked, key=lambda c: -_hope(c.promise, errors) + 0.01 * c.proposal.complexity
            )
        if self.setup.search is None:
            return ranked
        # An open case comes before a second sighting of a fault.
        return sorted(
            ranked, key=lambda c: c is not ranked[0] and self.pilot.clearly_refutes(c.promise)
        )


def _hope(found: Promise, errors: float) -> float:
    """A promise is cautious. If it shows anything at all, the truth may be some errors higher."""
    return found.value + errors * found.error * (found.value > 0)
