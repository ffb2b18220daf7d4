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
_ONE_BLOCK = threading.RLock()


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


@contextlib.contextmanager
def block_streams(block: Block, held: list[Any]) -> Iterator[None]:
    torch_generators = []
    if hasattr(torch := sys.modules.get("torch"), "cuda"):
        assert torch is not None
        torch_generators = [torch.default_generator, *torch.cuda.default_generators]
    # Torch comes last: whether it is loaded must not shift the other generators' seeds.
    generators = [np.random, random, *held, *torch_generators]
    seeds = block.rng(Role.SHARED).integers(2**63, size=len(generators)).tolist()
    with _ONE_BLOCK, contextlib.ExitStack() as restore:
        for generator, seed in zip(generators, seeds, strict=True):
            restore.callback(_reseed(generator, seed))
        yield
