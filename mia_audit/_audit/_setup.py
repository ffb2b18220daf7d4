"""The checked arguments of one audit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mia_audit._core._claims import Claim, check_relation
from mia_audit._core._protocols import Adversary, Mechanism, Score, is_batched, name_of
from mia_audit._game._crafters import Game, check_game, stated_relation
from mia_audit._game._rounds import Rounds
from mia_audit._run._blocks import block_size
from mia_audit.errors import InputError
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


def checked_games(game: Any, claim: Claim) -> list[Game]:
    if isinstance(game, Search):
        check_relation(claim, str(game.relation))
        return []
    games = list(game) if isinstance(game, list | tuple) else [game]
    if not games:
        raise InputError("game is an empty list; there must be at least one pair to search.")
    for one in games:
        check_game(one)
        if (relation := stated_relation(one)) is not None:
            check_relation(claim, relation)
    if {"replace", "add-remove"} <= set(map(stated_relation, games)):
        raise InputError(
            "The pairs mix the 'replace' and 'add-remove' relations, and one epsilon cannot be "
            "meant for both. Keep the pairs of the relation that the claim is for."
        )
    if (
        len(
            {
                game.user is None
                for game in games
                if isinstance(game, Pair) and game.relation != "custom"
            }
        )
        > 1
    ):
        raise InputError(
            "Some pairs differ in a person (user=) and others in one record, and one epsilon "
            "cannot be meant for both. Give every pair the unit that the claim is for."
        )
    return games
