"""Noise from `scipy.stats`, frozen distributions included."""

import functools
from typing import Any

import numpy as np

from mia_audit._trace._follow._call import Call
from mia_audit._trace._follow._generators import NOISE, centred, check_seed
from mia_audit._trace._follow._noise import Noise
from mia_audit._trace._follow._patches import Patches
from mia_audit._trace._follow._steps import GEOMETRIC


def install(patches: Patches) -> None:
    from scipy import stats

    patches.wrap(type(stats.laplace), "rvs", functools.partial(_continuous, "laplace"))
    patches.wrap(type(stats.norm), "rvs", functools.partial(_continuous, "normal"))
    patches.wrap(type(stats.dlaplace), "rvs", _discrete_laplace)


def _continuous(
    sampler: str, call: Call, original: Any, law: Any, *args: Any, **options: Any
) -> Any:
    check_seed(call, options.pop("random_state", None))
    return NOISE[sampler](call, *args, **options)


def _discrete_laplace(
    call: Call, original: Any, law: Any, a: Any, loc: Any = 0, size: Any = None, **options: Any
) -> Any:
    check_seed(call, options.get("random_state"))
    if size is None:
        size = np.broadcast_shapes(np.shape(a), np.shape(loc)) or None
    with call.paused():
        values = original(law, a, size=size, random_state=call.memory.noise)
    noise = Noise.fresh(call, call.here(), GEOMETRIC, values, 1 / np.asarray(a, float)[()], 1.0)
    return centred(call, noise, loc)
