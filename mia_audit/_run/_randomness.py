"""Give global and captured generators their own stream in each block, then put them back."""

import contextlib
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mia_audit._run._blocks import Block, Role

# Global generators are shared by a process's threads, so it plays one block at a time.
ONE_BLOCK = threading.RLock()


def _reseed(generator: Any, seed: int) -> Callable[[], Any]:
    """Seed `generator` and return what restores its state."""
    if isinstance(generator, np.random.BitGenerator):
        state: Any = generator.state
        generator.state = type(generator)(seed).state  # type: ignore[call-arg]
        return lambda: setattr(generator, "state", state)
    if generator is np.random or isinstance(generator, np.random.RandomState):
        state = generator.get_state(legacy=False)
        if state["bit_generator"] == "MT19937":
            generator.seed(divmod(seed, 2**32))
        else:
            fresh = getattr(np.random, state["bit_generator"])(seed).state
            generator.set_state({**fresh, "has_gauss": 0, "gauss": 0.0})
        return lambda: generator.set_state(state)
    if generator is random or isinstance(generator, random.Random):
        state = generator.getstate()
        generator.seed(seed)
        return lambda: generator.setstate(state)
    state = generator.get_state()
    generator.manual_seed(seed)
    return lambda: generator.set_state(state)


def _reseed_children(parent: Any, seed: int) -> Callable[[], Any]:
    """Give a seed sequence other children to spawn, and return what restores its own."""
    state, pool = parent.state, parent.pool.copy()

    def become(**fields: Any) -> None:
        # Its fields are read-only. The pool stays, so that code which seeds every call from the
        # sequence itself is still seen to have a fixed seed.
        np.random.SeedSequence.__init__(parent, **fields)
        parent.pool[:] = pool

    become(entropy=seed, pool_size=len(pool))
    return lambda: become(**state)


def _seed_sequences(held: list[Any]) -> list[np.random.SeedSequence]:
    found = (x.seed_seq if isinstance(x, np.random.BitGenerator) else x for x in held)
    return list({id(x): x for x in found if isinstance(x, np.random.SeedSequence)}.values())


def _seeds(block: Block, role: Role, generators: list[Any]) -> Iterator[tuple[Any, int]]:
    seeds = block.rng(role).integers(2**63, size=len(generators)).tolist() if generators else []
    return zip(generators, seeds, strict=True)


@contextlib.contextmanager
def block_streams(block: Block, held: list[Any]) -> Iterator[None]:
    generators = [np.random, random]
    generators += [x for x in held if not isinstance(x, np.random.SeedSequence)]
    # Torch comes last: whether it is loaded must not shift the other generators' seeds.
    if hasattr(torch := sys.modules.get("torch"), "cuda"):
        assert torch is not None
        generators += [torch.default_generator, *torch.cuda.default_generators]
    with ONE_BLOCK, contextlib.ExitStack() as restore:
        for generator, seed in _seeds(block, Role.SHARED, generators):
            restore.callback(_reseed(generator, seed))
        for parent, seed in _seeds(block, Role.SPAWNED, _seed_sequences(held)):
            restore.callback(_reseed_children(parent, seed))
        yield
