"""Choose what the final rounds measure: one pair or a few, and an attack on each."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mia_audit._audit import _rare
from mia_audit._audit._explore import Explorer
from mia_audit._audit._faults import distinct_faults, simplify
from mia_audit._audit._halving import PROBE_ROUNDS, Halving, affordable, stages_for
from mia_audit._audit._pilot import Contender, Pilot
from mia_audit._audit._resume import PhaseNames
from mia_audit._audit._setup import Setup
from mia_audit._audit._witness import Event
from mia_audit._core._text import shorten
from mia_audit._game._crafters import Game, label_of
from mia_audit._game._scorer import Scorer
from mia_audit._run._runner import Runner
from mia_audit.neighbours._proposer import Listed
from mia_audit.neighbours._search import Search
from mia_audit.scores._learned._commonest import Commonest, commonest_output
from mia_audit.scores._learned._learn import Learned
from mia_audit.scores._learned._one_sided import OneSided
from mia_audit.stats._betting import Focus
from mia_audit.stats._planner import PILOT_SHARE

_LIST_SHARE = 1 / 3
# With this many rounds for each pair, the final rounds gain more from a share than the pilot does.
_AMPLE_PER_PAIR, _AMPLE_SHARE = 100_000, 1 / 4
_EXPLORING_SHARE, _HALVING_SHARE = 0.22, 0.16  # Of a search.
_DISCRETE_HALVING_SHARE = 0.28  # Shared noise tells less about discrete outputs.
_FEWEST_PER_PAIR = 8
_FINALIST_ROUNDS, _MOST_FINALISTS = 30, 8
_FEWEST_EXPLORED = 12  # With fewer, some kinds of fault have had no turn.
_MOST_NAMED = 3  # Of the pairs that raised.


@dataclass(frozen=True)
class Choice:
    """What the final rounds will measure. Nothing in it has seen them."""

    game: Game
    adversary: Learned | Scorer
    sign: int = 1
    focus: Focus | None = None
    sample: np.ndarray = field(default_factory=lambda: np.empty(0))  # Scores of pilot rounds.
    tag: str = ""
    spent: int = 0
    deterministic: bool = True  # As far as the pilot can tell.
    raised: tuple[str, ...] = ()  # The pairs of a list that did.
    starved: bool = False  # Whether the pairs had too few rounds each to be compared.
    commonest: Commonest = field(default_factory=Commonest)
    searched: int = 1  # How many pairs were tried.
    event: Event | None = None  # Set if the attack is itself one event.
    rare: bool = False  # Whether that event is too rare for an early stop to be worth its cost.
    separates: bool = False  # Whether the pilot looks like a total leak.
    resumes_first_release: bool = False
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def _of_list(pilot: Pilot, halving: Halving) -> tuple[Contender, bool]:
    """The winner among the given games, and whether they had too few rounds."""
    setup, pairs = pilot.setup, len(pilot.setup.games)
    ample = setup.score is None and setup.rounds >= _AMPLE_PER_PAIR * pairs
    budget = int(
        setup.rounds * (PILOT_SHARE if pairs == 1 else _AMPLE_SHARE if ample else _LIST_SHARE)
    )
    fewest = _FEWEST_PER_PAIR * pairs * stages_for(pairs)
    starved = budget < (fewest if pairs > 1 else PROBE_ROUNDS)
    entrants = None
    if pairs > 1 and setup.score is None and (setup.stop_early or starved):
        explorer = Explorer(pilot, budget // 2)
        explorer.screen(pairs)
        if explorer.decisive is not None:
            return explorer.decisive, False
        if starved:
            entrants = explorer.best(affordable(budget - pilot.spent, _FEWEST_PER_PAIR, pairs))
    pilot.enter(Listed(setup.games).proposals[len(pilot.contenders) :])
    entrants = entrants or pilot.contenders
    # An audit that may stop early first tries small pilots, in case the fault is plain.
    trial = 4 * fewest
    while setup.stop_early and 4 * trial <= budget - pilot.spent:
        winner = halving.run(entrants, trial)
        if winner.promise.refutes(setup.claim):
            return winner, starved
        trial *= 3 if pairs == 1 else 8
    return halving.run(entrants, budget - pilot.spent), starved


def _of_search(pilot: Pilot, halving: Halving, search: Search) -> tuple[Contender, bool]:
    explorer = Explorer(pilot, int(_EXPLORING_SHARE * pilot.setup.rounds))
    explorer.explore(search)
    if explorer.decisive is not None:
        return explorer.decisive, False
    if not pilot.contenders:  # The rounds were too few to try even one.
        pilot.enter(search.propose([], 1, np.random.default_rng(0)))
    share = _DISCRETE_HALVING_SHARE if explorer.discrete else _HALVING_SHARE
    budget = int(share * pilot.setup.rounds) + explorer.left
    lone = _rare.lone_key_suspect(pilot)
    # A rare event needs every round that is left, so the halving goes first only if it is hopeful.
    for suspect in () if explorer.found_striking else (lone, _rare.many_keys_suspect(pilot)):
        if found := _rare.pursue(pilot, suspect):
            return found, False
    count = affordable(budget, _FINALIST_ROUNDS, _MOST_FINALISTS)
    finalists = explorer.finalists(count, budget // count // stages_for(count))
    for contender in set(pilot.contenders) - set(finalists):
        contender.forget()
    if explorer.found_striking and lone is not None:
        halving.rare[lone] = 0.0
    varied = len(pilot.contenders) >= search.count_openings(_FEWEST_EXPLORED)
    return halving.run(finalists, budget), not varied


def _with_rare_events(pilot: Pilot, halving: Halving, winner: Contender) -> Contender:
    """If the winner promises no refutation, an event on one side only may still give one."""
    claim = pilot.setup.claim
    if winner.promise.refutes(claim):
        return winner
    if _rare.is_convincing(winner, claim):
        return _rare.attacking_it(winner)
    suspects = [c for c in halving.rare if c.failure is None and pilot.twins]
    return _rare.pursue(pilot, max(suspects, key=lambda c: halving.rare[c], default=None)) or winner


def _assumptions(setup: Setup, adversary: Learned | Scorer) -> Iterator[str]:
    if (search := setup.search) is not None:
        if not search.outside:
            yield "Only records within the bounds, and of the base's shape and types, were tried."
        if search.keys:
            yield f"The columns {shorten(search.keys, 200)} have no bounds, and were taken as keys."
    if isinstance(adversary, Learned) and (parts := adversary.features.estimator_parts()):
        yield f"The fitted estimator was taken to release {', '.join(parts)}, and nothing else."


def _raised_note(pilot: Pilot) -> Iterator[str]:
    """A search may meet hundreds of pairs that raise, so only the first of each kind is named."""
    failed = [c for c in pilot.contenders if c.failure]
    kinds = {(c.proposal.suspicion, c.failure.brief): c for c in reversed(failed) if c.failure}
    named = [c for c in failed if c in kinds.values()][:_MOST_NAMED]
    examples = (f"{label_of(pilot.game_of(c))} ({c.failure.brief})" for c in named if c.failure)
    if failed:
        yield (
            f"The mechanism raised on {len(failed):,} of {len(pilot.contenders):,} pairs, which "
            f"were left out, such as: {'; '.join(examples)}. An exception on one neighbour only "
            "is itself a leak; errors='outcome' audits it."
        )


def _event(adversary: Learned | Scorer) -> Event | None:
    attack = adversary.attack if isinstance(adversary, Learned) else None
    return Event(0.0, attack.with_target) if isinstance(attack, OneSided) else None


def _choice(pilot: Pilot, contender: Contender) -> Choice:
    setup, learner = pilot.setup, contender.learner
    adversary: Learned | Scorer
    if learner is not None:
        adversary, sample, tag = learner.adversary()
    else:
        adversary = Scorer(_no_score if setup.score is None else setup.score)
        sample, tag = np.empty(0), ""
    event, focus = _event(adversary), (learner or contender).promise.focus
    rare = event is not None and not contender.promise.refutes(setup.claim)
    if event is not None and rare:
        focus = Focus(0 if event.above else 1, 0.0, one_sided=True)
    return Choice(
        pilot.game_of(contender),
        adversary,
        sign=contender.sign,
        focus=focus,
        sample=sample,
        tag=f"{contender.proposal.key}x{tag}",
        spent=pilot.spent,
        deterministic=learner is None or learner.deterministic,
        event=event,
        rare=rare,
        searched=len(pilot.contenders),
        separates=setup.stop_early and learner is not None and learner.separates,
        resumes_first_release=pilot.resumes_first_release,
        assumptions=tuple(_assumptions(setup, adversary)),
        commonest=commonest_output(contender.payload()) if learner else Commonest(),
    )


def choose(setup: Setup, runner: Runner) -> tuple[list[Choice], PhaseNames]:
    """What to measure, in order, and the phases that it took to choose."""
    if len(setup.games) == 1 and setup.score is not None:
        return [Choice(setup.games[0], Scorer(setup.score))], set()
    pilot = Pilot(setup, runner)
    halving, raised, notes = Halving(pilot), tuple[str, ...](), tuple[str, ...]()
    if setup.search is None:
        winner, starved = _of_list(pilot, halving)
        winners = [_with_rare_events(pilot, halving, winner)]
        if winners[0].learner is not None and winners[0].learner.combines_features:
            simplify(pilot, winners[0], winners[0].promise.value - winners[0].promise.error)
        failed = [(pilot.game_of(c), c.failure) for c in pilot.contenders if c.failure]
        raised = tuple(f"{label_of(game)} ({error.brief})" for game, error in failed)
    else:
        winner, starved = _of_search(pilot, halving, setup.search)
        winners = distinct_faults(
            pilot, _with_rare_events(pilot, halving, winner), halving.refuting
        )
        notes = tuple(_raised_note(pilot))
    first, *further = (_choice(pilot, contender) for contender in winners)
    starved = starved or not winners[0].parts
    first = dataclasses.replace(first, starved=starved, raised=raised, notes=notes)
    return [first, *further], pilot.phases


def _no_score(output: object) -> float:
    """The attack when the budget left no pilot round to learn from."""
    return 0.0
