"""Try many pairs on a few rounds each, and let the proposer adapt to what they show."""

import itertools
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from mia_audit._audit._effect import effect, form, outcome_codes, unevenness
from mia_audit._audit._pilot import MOST_CELLS, Contender, Pilot
from mia_audit._core._protocols import Mechanism
from mia_audit._game._coupling import SeededFromRng
from mia_audit.neighbours._proposer import Proposal, Trial
from mia_audit.neighbours._search import Search

_SCREENED, _SCREEN_BATCH = 32, 8  # Pairs that a search first looks at, and how many at a time.
_FEWEST_SHARED, _FEWEST_INDEPENDENT = 8, 12  # Rounds for a first look at a pair.
_CALIBRATING_ROUNDS = 12
_STRIKING_EFFECT, _DECIDING_ROUNDS = 1.5, 40
_GROSS_EFFECT = 6.0
_GENERATIONS = 12
# The best quarter of the pairs get three times the rounds, and so again. That doubles the cost.
_PROMOTED_SHARE, _GROWTH, _RUNGS, _PROMOTION_COST = 0.25, 3, 3, 2
_MOST_PAIRS, _MOST_DISCRETE_PAIRS, _MOST_FIRST_ROUNDS = 600, 120, 1000
_MOST_BUILT_CELLS = 100_000_000  # Building a pair takes time in proportion to the data.
_MOST_KEPT, _CONFIRMED = 40, 10
_FRESH_STREAM = 2**60  # Beyond any that the exploration draws from.


class Explorer:
    """Asynchronous successive halving (Li et al., 2020) over what a proposer offers."""

    def __init__(self, pilot: Pilot, budget: int) -> None:
        self._pilot, self._end = pilot, pilot.spent + budget
        self._rng = np.random.default_rng([pilot.runner.seed, 1])
        self._effects: dict[Contender, float] = {}
        self._forms: dict[Contender, Hashable] = {}
        self._unevenness: dict[Contender, float] = {}
        self._outputs: dict[Contender, bytes] = {}  # Of the first rounds.
        self._rungs: list[dict[Contender, float]] = [{} for _ in range(_RUNGS)]
        self._examined: dict[Contender, int] = {}
        self.shared = self.discrete = False
        self.decisive: Contender | None = None  # Under `stop_early`, a pair that ends the search.

    @property
    def left(self) -> int:
        return self._end - self._pilot.spent

    @property
    def _fewest(self) -> int:
        return _FEWEST_SHARED if self.shared else _FEWEST_INDEPENDENT

    def calibrate(self, search: Search) -> None:
        """Find out whether two calls can share their noise, and whether outputs repeat."""
        pilot, game, rounds = (
            self._pilot,
            search.unchanged(),
            min(_CALIBRATING_ROUNDS, self.left // 4),
        )
        ways: list[Mechanism] = [pilot.mechanism, SeededFromRng(pilot.mechanism)]
        for number, mechanism in enumerate(ways):
            pilot.mechanism, probe = mechanism, Contender(Proposal(f"base{number}", None), game)
            pilot.play([(probe, rounds)])
            if probe.failure is not None:
                raise probe.failure
            if not probe.parts:
                break
            codes = outcome_codes(probe.payload())
            self.discrete = len(np.unique(codes[::2])) < len(codes) // 2
            self.shared = bool((codes[::2] == codes[1::2]).all())
            if self.shared:
                return
            if getattr(probe.adversary, "batched", False):
                break
        pilot.mechanism = pilot.setup.mechanism

    def _bring_to(self, orders: Sequence[tuple[Contender, int]]) -> None:
        """Play each pair up to that many rounds, in order, for as long as the budget lasts."""
        wanted = [
            (c, rounds - c.rounds) for c, rounds in orders if not c.failure and rounds > c.rounds
        ]
        costs = itertools.accumulate(rounds for _, rounds in wanted)
        wanted = [order for order, cost in zip(wanted, costs, strict=True) if cost <= self.left]
        self._pilot.play(wanted)
        for contender, _ in wanted:
            if contender.failure is None:
                payload = contender.payload()
                self._effects[contender] = effect(payload, self._pilot.setup.claim, self.shared)
                self._forms[contender] = form(payload)
                if self.shared and not self.discrete:
                    self._unevenness[contender] = unevenness(payload)
                self._outputs.setdefault(
                    contender, outcome_codes(payload)[: self._fewest].tobytes()
                )
            else:
                self._effects[contender] = -np.inf
                self._forms[contender] = contender.failure.brief.partition(" ")[0]
                contender.forget()

    def _try_new(self, count: int, rounds: int) -> list[Contender]:
        pilot, count = self._pilot, min(count, self.left // rounds)
        history = [Trial(c.proposal, self._fitness(c), self._forms[c]) for c in pilot.contenders]
        new = pilot.enter(pilot.proposer.propose(history, count, self._rng) if count else [])
        if self.discrete:
            # Mutations would learn the luck of a few common draws, so each pair gets its own.
            for number, contender in enumerate(new, start=len(history)):
                contender.stream = number * pilot.setup.rounds
        self._bring_to([(contender, rounds) for contender in new])
        return new

    def screen(self, most: int) -> None:
        """A glance at the first pairs, for an event that only one side gives."""
        pilot = self._pilot
        while (room := most - len(pilot.contenders)) > 0 and self.decisive is None:
            if not (new := self._try_new(min(room, _SCREEN_BATCH), self._fewest)):
                return
            self._look_for_decisive(new)

    def _look_for_decisive(self, contenders: Sequence[Contender]) -> None:
        pilot = self._pilot
        unseen = [c for c in contenders if c.rounds > self._examined.get(c, 0)]
        if not pilot.setup.stop_early or not unseen:
            return
        leader, rounds = max(unseen, key=self._merit), _DECIDING_ROUNDS
        while self._effects[leader] >= _STRIKING_EFFECT:
            self._bring_to([(leader, rounds)])
            if leader.rounds <= self._examined.get(leader, 0):
                return
            self._examined[leader] = leader.rounds
            pilot.assess(leader, pilot.setup.rounds - pilot.spent, thorough=False)
            if pilot.clearly_refutes(leader.promise):
                self.decisive = leader
            # Under a large epsilon it takes more perfect guesses to tell.
            if self.decisive or leader.learner is None or not leader.learner.separates:
                return
            rounds = 2 * leader.rounds

    def explore(self, search: Search) -> None:
        pilot = self._pilot
        self.calibrate(search)
        pairs = _MOST_DISCRETE_PAIRS if self.discrete else max(120, pilot.setup.rounds // 150)
        pairs = max(_SCREENED, min(pairs, _MOST_PAIRS, _MOST_BUILT_CELLS // search.cells))
        self.screen(min(_SCREENED, int(self.left / (self._fewest * _PROMOTION_COST) * 0.8) + 1))
        if self.decisive is not None or not (tried := [c for c in pilot.contenders if c.parts]):
            return
        room = MOST_CELLS // _MOST_KEPT // _GROWTH**2 * tried[0].rounds // max(tried[0].cells, 1)
        rounds = min(self.left // (_PROMOTION_COST * pairs), _MOST_FIRST_ROUNDS, room)
        rounds = max(self._fewest, rounds - rounds % 2)
        self._bring_to([(contender, rounds) for contender in tried])
        new, reserve = tried, self.left // 8
        for generations in range(_GENERATIONS, -1, -1):
            self._rungs[0] |= {contender: self._merit(contender) for contender in new}
            self._promote(rounds)
            if not generations:
                self._confirm_best(rounds)
            self._look_for_decisive(pilot.contenders)
            if self.decisive is not None:
                return
            self._free_memory()
            if not generations:
                return
            # Some rounds are held back, so that the last generation's best can rise too.
            affordable = (self.left - reserve) // (rounds * _PROMOTION_COST)
            count = -(-min(affordable, pairs - len(pilot.contenders)) // generations)
            new = self._try_new(max(count, 0), rounds)

    def _confirm_best(self, rounds: int) -> None:
        """Spend what is left on the leaders that have had the fewest rounds, to weed out flukes."""
        while True:
            leaders = [
                c for c in self.best(_CONFIRMED) if c.rounds < rounds * _GROWTH ** (_RUNGS - 1)
            ]
            fewest, spent = min((c.rounds for c in leaders), default=0), self._pilot.spent
            self._bring_to(
                [(c, max(fewest, rounds) * _GROWTH) for c in leaders if c.rounds == fewest]
            )
            if self._pilot.spent == spent:
                return

    def _promote(self, rounds: int) -> None:
        """Each suspicion has its own race, so that one gross fault does not hide the others."""
        for level, (rung, above) in enumerate(itertools.pairwise(self._rungs), start=1):
            chosen = []
            ranked = sorted(self._distinct(rung), key=lambda c: -rung[c])
            for suspicion in dict.fromkeys(c.proposal.suspicion for c in ranked):
                rivals = [c for c in ranked if c.proposal.suspicion == suspicion]
                chosen += rivals[: int(len(rivals) * _PROMOTED_SHARE + 0.5 / level)]
            chosen = [c for c in ranked if c not in above and (c in chosen or c is ranked[0])]
            self._bring_to([(contender, rounds * _GROWTH**level) for contender in chosen])
            above |= {c: self._merit(c) for c in chosen if c.rounds >= rounds * _GROWTH**level}

    @property
    def found_striking(self) -> bool:
        return max(self._effects.values(), default=0.0) >= _STRIKING_EFFECT

    def _distinct(self, contenders: Iterable[Contender]) -> list[Contender]:
        """Those that have not raised. Of several with the very same outputs, only the simplest."""
        working = [c for c in contenders if c.failure is None]
        if self.discrete or not self.shared:
            return working
        by_simplicity = sorted(working, key=lambda c: c.proposal.complexity)
        kept = set({self._outputs.get(c): c for c in reversed(by_simplicity)}.values())
        return [contender for contender in working if contender in kept]

    def _free_memory(self) -> None:
        kept = set(self.best(_MOST_KEPT))
        for contender in self._pilot.contenders:
            if contender not in kept:
                contender.forget()

    def _merit(self, contender: Contender) -> float:
        """Its effect, less a little for complexity. Among gross faults the simplest wins."""
        found = min(
            self._effects.get(contender, 0.0),
            max(_GROSS_EFFECT, 1.5 * self._pilot.setup.claim.value),
        )
        return (
            found - 0.03 * abs(found) * contender.proposal.complexity if found > -np.inf else found
        )

    def _fitness(self, contender: Contender) -> float:
        """Its merit as a parent. Pairs that had the very same noise compare exactly on it."""
        latest = self._merit(contender)
        first = (
            self._rungs[0].get(contender, latest) if self.shared and not self.discrete else latest
        )
        return first if latest > first / 2 else latest  # Unless later rounds showed a fluke.

    def finalists(self, count: int, rounds: int) -> list[Contender]:
        """The best pairs, ready to be compared on `rounds` more each."""
        chosen = self.best(count)
        # If their rounds so far can be spared: on common noise, free of the luck that led here.
        if self.shared and all(contender.rounds <= rounds for contender in chosen):
            for contender in chosen:
                contender.parts, contender.stream = [], _FRESH_STREAM
        return chosen

    def best(self, count: int) -> list[Contender]:
        """The best pairs, with places kept for other suspicions and for the plainest pairs."""
        working = self._distinct(self._pilot.contenders)
        ranked = sorted(working, key=lambda contender: -self._merit(contender))
        leaders = {c.proposal.suspicion: c for c in reversed(ranked)}.values()
        least = min(1.0, 0.6 * self._merit(ranked[0])) if ranked else 0.0
        varied = [c for c in ranked if c in leaders and self._merit(c) >= least][: (count + 1) // 2]
        # A few rounds may mislead. They favour common outcomes, though a rare one may leak more.
        usual = working[:1] if count > 2 else []
        plain = [c for c in ranked if not c.proposal.complexity][
            : count // (2 if self.discrete else 4)
        ]
        # Where noise is clamped or drawn again, the shift understates the leak.
        uneven = sorted(ranked, key=lambda c: -self._unevenness.get(c, 0.0))[: count // 8]
        return list(dict.fromkeys([*varied, *plain, *usual, *uneven, *ranked]))[:count]
