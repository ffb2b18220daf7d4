"""The pilot: search the pairs by successive halving, and pick the attack on the winner."""

import dataclasses
import functools
import itertools
from dataclasses import dataclass, field

import numpy as np

from mia_audit._audit._setup import Setup
from mia_audit._core._payload import Payload, concatenate, length
from mia_audit._core._protocols import MEMBER, RAISED, SCORE, Score
from mia_audit._game._crafters import Game, RandomDataset, label_of
from mia_audit._game._rounds import MechanismRaised
from mia_audit._game._scorer import Scorer
from mia_audit._run._blocks import Phase
from mia_audit._run._runner import Runner
from mia_audit.errors import MechanismError
from mia_audit.neighbours._pair import Pair
from mia_audit.scores._learned._commonest import Commonest, commonest_output
from mia_audit.scores._learned._encoder import Encoder
from mia_audit.scores._learned._features import Features
from mia_audit.scores._learned._learn import Learned, Learner
from mia_audit.scores._linear import Covariance
from mia_audit.stats._betting import Focus
from mia_audit.stats._planner import PILOT_SHARE
from mia_audit.stats._promise import Promise, promise

_SEARCH_SHARE = 1 / 3
_MOST_PILOT_ROUNDS = 600_000  # Per stage; more teaches an attack little.
_MOST_PILOT_CELLS = 50_000_000  # Numbers kept at once, over all pairs.
_PROBE_ROUNDS = 4
_FEWEST_PER_PAIR = 8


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
    raised: tuple[str, ...] = ()
    starved: bool = False  # Whether the pairs had too few rounds each to be compared.
    commonest: Commonest = field(default_factory=Commonest)


@dataclass(eq=False)
class _Contender:
    game: Game
    parts: list[Payload] = field(default_factory=list)
    promise: Promise = field(default_factory=lambda: Promise(-np.inf))
    sign: int = 1
    learner: Learner | None = None
    failure: MechanismRaised | None = None

    @property
    def rounds(self) -> int:
        return sum(map(length, self.parts))

    @property
    def cells(self) -> int:
        return sum(array.size for part in self.parts for array in part.values())


def _known_scores(setup: Setup, game: Game) -> dict[str, Score]:
    """Scores that theory suggests. They are only candidates, so a wrong one is harmless."""
    mechanism = setup.mechanism
    if isinstance(game, RandomDataset) and game.population.d > 1:
        noise = getattr(mechanism, "noise", 0.0)
        noise = (
            noise if isinstance(noise, np.ndarray) and noise.size in (1, game.population.d) else 0.0
        )
        score = Covariance(game.population, game.target, n=game.n, noise=np.squeeze(noise))
        return {"the covariance score": score}
    if isinstance(game, Pair) and hasattr(mechanism, "likelihood_ratio"):
        ratio = mechanism.likelihood_ratio(game.without, game.with_target)
        return {} if ratio is None else {"the log likelihood ratio": ratio}
    return {}


def _stages(pairs: int) -> int:
    """How many halvings leave one pair. A single pair still needs one stage, to learn in."""
    return max(1, (pairs - 1).bit_length())


class _Pilot:
    def __init__(self, setup: Setup, runner: Runner) -> None:
        self.setup, self.runner = setup, runner
        self.adversary = Encoder() if setup.score is None else Scorer(setup.score)
        self.contenders = [_Contender(game) for game in setup.games]
        self.spent, self._numbers = 0, itertools.count(1)
        # Giving both sides the same noise makes faint differences between pairs show sooner.
        # That is harmless here, since the bound never sees these rounds.
        self.twins = len(setup.games) > 1

    def play(self, orders: list[tuple[_Contender, int]]) -> None:
        setup, phases, owners = self.setup, [], {}
        for contender, rounds in orders:
            task = dataclasses.replace(setup.task(contender.game, self.adversary), twins=self.twins)
            size = setup.block_size
            if self.twins:
                rounds, size = rounds - rounds % 2, size + size % 2
            phases.append(Phase(next(self._numbers), task, rounds, size))
            owners[phases[-1].number] = contender
        for phase, outcome in self.runner.outcomes(phases):
            contender = owners[phase.number]
            if isinstance(outcome, MechanismRaised) and len(self.contenders) > 1:
                contender.failure = contender.failure or outcome
                self.spent += outcome.calls
            elif isinstance(outcome, MechanismError):
                raise outcome
            else:
                contender.parts.append(outcome)
                self.spent += length(outcome)

    def survivors(self, contenders: list[_Contender]) -> list[_Contender]:
        """Those that have not raised; if all have, those that were dropped as weaker."""
        for group in (contenders, sorted(self.contenders, key=lambda c: -c.promise.value)):
            if working := [c for c in group if c.failure is None]:
                return working[: len(contenders)]
        first = self.contenders[0].failure
        raise MechanismError(f"The mechanism raised on all {len(self.contenders)} pairs. {first}")

    def assess(self, contender: _Contender, final_rounds: int, thorough: bool) -> None:
        if not contender.parts:
            return
        contender.parts = [concatenate(contender.parts)]
        payload = dict(contender.parts[0])
        member = payload.pop(MEMBER)
        payload.pop(RAISED, None)
        judge = functools.partial(
            promise, self.setup.claim, member=member, final_rounds=final_rounds, twins=self.twins
        )
        if self.setup.score is None:
            contender.learner = Learner(
                payload,
                member,
                judge,
                features=Features(payload, self.setup.float_bits, self.setup.name_part),
                known=_known_scores(self.setup, contender.game),
                thorough=thorough,
            )
            contender.promise = contender.learner.promise
            return
        scores = np.where(np.isnan(payload[SCORE]), np.inf, payload[SCORE])
        both = {sign: judge(sign * scores) for sign in (1, -1)}
        contender.sign = max(both, key=lambda sign: both[sign].value)
        contender.promise = both[contender.sign]

    def search(self, budget: int) -> _Contender:
        """Spend at most `budget` more rounds, in stages that each drop the weaker half."""
        end, alive = self.spent + budget, self.survivors(self.contenders)
        for stages in range(_stages(len(alive)), 0, -1):
            each = min((end - self.spent) // stages, _MOST_PILOT_ROUNDS * len(alive) ** 0.5)
            each = int(each // len(alive))
            # A few first rounds show which pairs raise, and how much room an output takes.
            probe, fresh = min(each, _PROBE_ROUNDS), [c for c in alive if not c.parts]
            self.play([(c, probe) for c in fresh])
            orders = []
            for c in alive:
                if c.failure is None and c.parts:
                    room = _MOST_PILOT_CELLS // len(alive) * c.rounds // c.cells - c.rounds
                    orders.append((c, max(0, min(room, each - probe * (c in fresh)))))
            self.play(orders)
            alive = self.survivors(alive)
            final_rounds = self.setup.rounds - end
            for c in alive:
                # Slow candidates join when few pairs are left, or when they cost little.
                self.assess(c, final_rounds, thorough=len(alive) <= 2 or c.cells * len(alive) < 3e6)
            alive.sort(key=lambda c: -c.promise.value)
            for c in alive[(len(alive) + 1) // 2 :]:
                c.parts, c.learner = [], None
            alive = alive[: (len(alive) + 1) // 2]
        return alive[0]


def choose(setup: Setup, runner: Runner) -> Choice:
    pairs = len(setup.games)
    if pairs == 1 and setup.score is not None:
        return Choice(setup.games[0], Scorer(setup.score))
    pilot = _Pilot(setup, runner)
    budget = int(setup.rounds * (PILOT_SHARE if pairs == 1 else _SEARCH_SHARE))
    fewest = _FEWEST_PER_PAIR * pairs * _stages(pairs)
    # An audit that may stop early first tries small pilots, in case the fault is plain.
    trial = 4 * fewest
    while setup.stop_early and 4 * trial <= budget - pilot.spent:
        winner = pilot.search(trial)
        if winner.promise.refutes(setup.claim):
            break
        trial *= 3 if pairs == 1 else 8
    else:
        winner = pilot.search(budget - pilot.spent)
    adversary: Learned | Scorer
    if winner.learner is not None:
        adversary, sample, tag = winner.learner.adversary()
    else:
        adversary = Scorer(_no_score if setup.score is None else setup.score)
        sample, tag = np.empty(0), ""
    raised = (f"{label_of(c.game)} ({c.failure.brief})" for c in pilot.contenders if c.failure)
    return Choice(
        winner.game,
        adversary,
        sign=winner.sign,
        focus=winner.promise.focus,
        sample=sample,
        tag=f"{pilot.contenders.index(winner)}x{tag}",
        spent=pilot.spent,
        deterministic=winner.learner is None or winner.learner.deterministic,
        raised=tuple(raised),
        starved=not winner.parts or budget < (fewest if pairs > 1 else _PROBE_ROUNDS),
        commonest=Commonest() if winner.learner is None else commonest_output(winner.parts[0]),
    )


def _no_score(output: object) -> float:
    """The attack when the budget left no pilot round to learn from."""
    return 0.0
