"""The pairs that a trace plays, from any game that `audit` takes."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from mia_audit._core._protocols import name_of
from mia_audit._game._crafters import Game, RandomDataset, crafter_of, stated_relation
from mia_audit._run._blocks import Block, Role
from mia_audit._run._inspect import held_generators
from mia_audit._run._randomness import block_streams
from mia_audit.errors import InputError, MechanismError
from mia_audit.neighbours._compare import same
from mia_audit.neighbours._pair import Pair
from mia_audit.neighbours._search import Search

_MOST_CRAFTED = 24  # Pairs from each random game. Later trials repeat them with fresh noise.


def pairs_of(game: Any, games: list[Game], count: int, seed: int) -> list[Pair]:
    """Every given pair, or up to `count` that are made.

    They are made before anything is patched, since a crafter's draws are no noise.
    """
    if isinstance(game, Search):
        return game.pairs(count)
    each = max(1, min(_MOST_CRAFTED, count // len(games)))
    made = [[one] if isinstance(one, Pair) else list(_crafted(one, each, seed)) for one in games]
    return [pair for turn in itertools.zip_longest(*made) for pair in turn if pair is not None]


def _crafted(game: Game, count: int, seed: int) -> Iterator[Pair]:
    held = held_generators(game)

    def craft(bit: int, index: int) -> Any:
        block = Block(seed, 0, index, 0, 1)
        with block_streams(block, held):
            try:
                return crafter_of(game, block.rng(Role.CRAFTER))(bit)
            except Exception as error:
                raise MechanismError(f"The crafter {name_of(game)} raised {error!r}.") from error

    for index in range(count):
        with_target = craft(1, index)
        if isinstance(game, RandomDataset) and game.relation == "add-remove":
            target = np.flatnonzero((with_target == game.target).all(axis=1))[0]
            yield Pair(np.delete(with_target, target, axis=0), with_target, relation=game.relation)
            continue
        without = craft(0, index)
        if not same(craft(0, index), without):
            raise InputError(
                f"The crafter {name_of(game)} gives other data each time, from the same seed. A "
                "trace needs both sides to share their other records: draw them from `rng`."
            )
        if same(without, with_target):  # The target replaced a record just like it.
            yield Pair(without, with_target, relation="custom")
            continue
        try:
            yield Pair(without, with_target, relation=stated_relation(game))
        except InputError as error:
            raise InputError(
                f"From the same seed, the two inputs of the crafter {name_of(game)} are not "
                f"neighbours. Draw the other records first and alike for both bits. {error}"
            ) from None
