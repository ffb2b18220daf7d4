"""The rounds before the final ones: play them for any pair, and learn an attack from them."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from mia_audit._audit._resume import PhaseNames, is_current
from mia_audit._audit._setup import Setup
from mia_audit._core._payload import Payload, concatenate, length
from mia_audit._core._protocols import MEMBER, RAISED, SCORE, Score
from mia_audit._game._coupling import CommonRounds
from mia_audit._game._crafters import Game, RandomDataset
from mia_audit._game._rounds import MechanismRaised
from mia_audit._game._scorer import Scorer
from mia_audit._run._blocks import Phase
from mia_audit._run._runner import Runner
from mia_audit.errors import MechanismError
from mia_audit.neighbours._pair import Pair
from mia_audit.neighbours._proposer import Listed, Proposal, Proposer
from mia_audit.neighbours._target import differing_records
from mia_audit.scores._learned._encoder import ENCODING, Encoder
from mia_audit.scores._learned._features import Features
from mia_audit.scores._learned._learn import Learner
from mia_audit.scores._learned._target import Target
from mia_audit.scores._linear import Covariance
from mia_audit.stats._promise import Promise, promise

MOST_CELLS = 50_000_000  # Numbers kept at once, over all pairs.


@dataclass(eq=False)
class Contender:
    """A proposal, and what the pilot has found of it."""

    proposal: Proposal
    game: Game | None = None  # Built when it is played.
    adversary: Encoder | Scorer | None = None
    parts: list[Payload] = field(default_factory=list)
    stream: int = 0  # Where its next rounds start in the noise that all pairs draw from.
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

    def payload(self) -> Payload:
        self.parts = [concatenate(self.parts)]
        return self.parts[0]

    def forget(self) -> None:
        """Free the memory of its rounds and its data. It can still be played again."""
        self.parts, self.learner, self.game, self.adversary = [], None, None, None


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
        # A made-up record may be one that the mechanism's own formula cannot take.
        ratio = (
            mechanism.likelihood_ratio(game.without, game.with_target)
            if game.in_range or not setup.search
            else None
        )
        return {} if ratio is None else {"the log likelihood ratio": ratio}
    return {}


class Pilot:
    def __init__(self, setup: Setup, runner: Runner) -> None:
        self.setup, self.runner, self.mechanism = setup, runner, setup.mechanism
        self.proposer: Proposer = setup.search or Listed(setup.games)
        self.contenders: list[Contender] = []
        self.spent, self._numbers = 0, itertools.count(1)
        self.phases: PhaseNames = set()
        self.resumes_first_release = False
        # Giving both sides the same noise makes faint differences between pairs show sooner.
        # That is harmless here, since the bound never sees these rounds.
        self.twins = len(setup.games) != 1

    def enter(self, proposals: Sequence[Proposal]) -> list[Contender]:
        new = [Contender(proposal) for proposal in proposals]
        self.contenders += new
        return new

    def game_of(self, contender: Contender) -> Game:
        if contender.game is None:
            contender.game = self.proposer.build(contender.proposal)
        return contender.game

    def _adversary_of(self, contender: Contender) -> Encoder | Scorer:
        setup, game = self.setup, self.game_of(contender)
        if contender.adversary is None and setup.score is not None:
            contender.adversary = Scorer(setup.score)
        elif contender.adversary is None:
            bounds = setup.search.ranges if setup.search else {}
            differing = differing_records(game, bounds) if isinstance(game, Pair) else None
            batched = setup.task(game, Encoder()).vectorised
            # Whole stacks of numbers are read without a look for keys.
            new_keys = () if batched else contender.proposal.new_keys
            target = dataclasses.replace(Target(*differing or ()), new_keys=new_keys)
            contender.adversary = Encoder(target, batched=batched)
        return contender.adversary

    def _phase(self, contender: Contender, rounds: int) -> Phase:
        setup, size, adversary = self.setup, self.setup.block_size, self._adversary_of(contender)
        task = dataclasses.replace(setup.task(self.game_of(contender), adversary), twins=self.twins)
        if self.twins:
            rounds, size = rounds - rounds % 2, size + size % 2
        phase = Phase(next(self._numbers), task, rounds, size)
        if isinstance(adversary, Scorer) and setup.search is None:
            return phase
        if self.twins:
            task = CommonRounds.of(task, mechanism=self.mechanism, stream=contender.stream)
        elif isinstance(adversary, Encoder) and is_current(phase, adversary, self.runner):
            self.resumes_first_release = True
            return phase
        tag = f"{contender.proposal.key}n{contender.stream}n{rounds}{ENCODING}"
        return dataclasses.replace(phase, task=task, tag=tag)

    def play(self, orders: Sequence[tuple[Contender, int]]) -> None:
        phases = [self._phase(contender, rounds) for contender, rounds in orders]
        owners = {phase.number: order[0] for phase, order in zip(phases, orders, strict=True)}
        self.phases |= {(phase.number, phase.tag) for phase in phases}
        for phase, outcome in self.runner.outcomes(phases):
            contender = owners[phase.number]
            if isinstance(outcome, MechanismRaised) and self.twins:
                contender.failure = contender.failure or outcome
                self.spent += outcome.calls
            elif isinstance(outcome, MechanismError):
                raise outcome
            else:
                contender.parts.append(outcome)
                contender.stream += length(outcome)
                self.spent += length(outcome)

    def assess(self, contender: Contender, final_rounds: int, thorough: bool) -> None:
        if not contender.parts:
            return
        setup, payload = self.setup, dict(contender.payload())
        member = payload.pop(MEMBER)
        payload.pop(RAISED, None)
        if isinstance(contender.adversary, Encoder) and self.twins:
            # A promise allows for a final test at 95%. A stricter one is like having fewer rounds.
            final_rounds = int(
                final_rounds * min(1, 2 / (0.35 + special.ndtri(setup.confidence))) ** 2
            )
        judge = functools.partial(
            promise, setup.claim, member=member, final_rounds=final_rounds, twins=self.twins
        )
        if isinstance(contender.adversary, Encoder):
            contender.learner = Learner(
                payload,
                member,
                judge,
                encoder=contender.adversary,
                features=Features(payload, setup.float_bits, setup.name_part),
                known=_known_scores(setup, self.game_of(contender)),
                thorough=thorough,
                twins=self.twins,
            )
            contender.promise = contender.learner.promise
            return
        scores = np.where(np.isnan(payload[SCORE]), np.inf, payload[SCORE])
        both = {sign: judge(sign * scores) for sign in (1, -1)}
        contender.sign = max(both, key=lambda sign: both[sign].value)
        contender.promise = both[contender.sign]

    def clearly_refutes(self, found: Promise) -> bool:
        """With a standard error to spare, since the pair was picked from many."""
        return dataclasses.replace(found, value=found.value - found.error).refutes(self.setup.claim)
