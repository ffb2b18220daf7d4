"""The checked arguments of one audit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mia_audit._core._claims import Claim
from mia_audit._core._protocols import Adversary, Mechanism, Score, is_batched, name_of
from mia_audit._game._crafters import Game
from mia_audit._game._rounds import Rounds
from mia_audit._run._blocks import block_size
from mia_audit.neighbours._pair import Pair
from mia_audit.neighbours._search import Search


@dataclass(frozen=True)
class Setup:
    mechanism: Mechanism
    games: list[Game]  # Empty if there is a `search`.
    claim: Claim
    score: Score | None
    rounds: int
    confidence: float
    float_bits: bool
    errors: str
    stop_early: bool
    name_part: Callable[[str], str] = str  # From the path of a part of the output to its words.
    search: Search | None = None

    @property
    def alpha(self) -> float:
        return 1.0 - self.confidence

    @property
    def options(self) -> dict[str, Any]:
        names = "rounds", "float_bits", "errors", "stop_early"
        score = None if self.score is None else name_of(self.score)
        return {name: getattr(self, name) for name in names} | {"score": score}

    def task(self, game: Game, adversary: Adversary) -> Rounds:
        return Rounds(self.mechanism, game, adversary, self.errors)

    @property
    def block_size(self) -> int:
        pairs = all(isinstance(game, Pair) for game in self.games)
        size = block_size(self.rounds, vectorised=pairs and is_batched(self.mechanism))
        # An early stop can come only between blocks.
        return min(size, max(16, int(self.rounds**0.5) // 2)) if self.stop_early else size
