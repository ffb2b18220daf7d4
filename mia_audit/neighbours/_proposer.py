"""Where a search gets its pairs: from the history so far to more proposals."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


@dataclass(frozen=True, eq=False)
class Proposal:
    """A game that is not built until it is played, since a dataset may be large."""

    key: str  # The same in every run, and different for each proposal of a search.
    recipe: Any  # What its proposer builds it from.
    traits: tuple[str, ...] = ("",)  # What about it might cause a fault, the likeliest first.
    complexity: float = 0.0  # Between two that do equally well, the simpler is the better witness.
    lone_rows: int = 0  # How many of the target's rows share a key that no other record has.
    new_keys: tuple[str, ...] = ()  # Texts that were made up for the target alone.

    @property
    def suspicion(self) -> str:
        """The kind of fault that it tests for."""
        return self.traits[0]


@dataclass(frozen=True)
class Trial:
    """What the rounds so far say of a proposal."""

    proposal: Proposal
    effect: float  # How far apart the sides' outputs are, in their own spread; -inf if it raised.
    form: Hashable  # The keys and types that every output without the target had.


class Proposer(Protocol):
    def propose(
        self, history: Sequence[Trial], count: int, rng: np.random.Generator
    ) -> list[Proposal]:
        """At most `count` proposals that are not in `history`; none if there are no more."""

    def build(self, proposal: Proposal) -> Any:
        """The game."""


class Listed:
    """The proposer of a fixed list of games."""

    def __init__(self, games: Sequence[Any]) -> None:
        self.proposals = [Proposal(str(i), game) for i, game in enumerate(games)]

    def propose(
        self, history: Sequence[Trial], count: int, rng: np.random.Generator
    ) -> list[Proposal]:
        return self.proposals[len(history) : len(history) + count]

    def build(self, proposal: Proposal) -> Any:
        return proposal.recipe
