"""How much randomness one call of a mechanism draws, which tells a composed release."""

import contextlib
from typing import Any

import numpy as np

from mia_audit._core._protocols import Mechanism, with_rng
from mia_audit._game._crafters import Game, crafter_of
from mia_audit._run._blocks import Block, Role
from mia_audit._run._inspect import held_generators
from mia_audit._run._randomness import block_streams

MOST_DRAWS = 4096
_PHASE = 2**31 + 2  # No job has a phase of this number, so no bound sees these streams.


def count_draws(mechanism: Mechanism, game: Game, seed: int) -> int:
    """About how many random numbers one call draws through NumPy, up to `MOST_DRAWS`.

    It makes that call, and reads how far the passed, held and global generators advanced. Noise
    from a library's secure source is not counted. An exception only ends the count.
    """
    block, held = Block(seed, _PHASE, 0, 0, 1), held_generators(mechanism)
    rng = block.rng(Role.MECHANISM)
    sources = [g for g in held if isinstance(g, np.random.BitGenerator | np.random.RandomState)]
    sources = list(
        {id(g): g for g in (rng.bit_generator, np.random.mtrand._rand, *sources)}.values()
    )
    with block_streams(block, held):
        data = crafter_of(game, block.rng(Role.CRAFTER))(1)
        before = list(map(_copy, sources))
        with contextlib.suppress(Exception):
            with_rng(mechanism, rng)(data)
        return min(MOST_DRAWS, sum(map(_distance, before, map(_copy, sources))))


def _copy(source: Any) -> np.random.BitGenerator:
    legacy = isinstance(source, np.random.RandomState)
    state = source.get_state(legacy=False) if legacy else source.state
    bits: np.random.BitGenerator = getattr(np.random, state["bit_generator"])(0)
    bits.state = state
    return bits


def _distance(before: np.random.BitGenerator, after: np.random.BitGenerator) -> int:
    words = 2 if isinstance(before, np.random.MT19937) else 1  # For one double.
    found = np.flatnonzero(before.random_raw(words * MOST_DRAWS) == after.random_raw())
    return int(found[0]) // words if len(found) else MOST_DRAWS
