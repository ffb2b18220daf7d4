"""Stand-ins for random generators. They hand out `Noise`, and share every other draw.

Outside a traced call, and inside a declared step, a stand-in is an ordinary generator.
"""

import contextlib
import copy
import os
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from mia_audit._run._inspect import held_generators
from mia_audit._trace._follow._call import Call, current
from mia_audit._trace._follow._noise import EXPONENTIAL, ONE_SIDED_GEOMETRIC, Noise, plain
from mia_audit._trace._follow._patches import Patches
from mia_audit._trace._follow._steps import GAUSSIAN, LAPLACE, SharedDraw

Random = random.Random
_BITS = np.random.PCG64
_REALS = {int, float, np.float64}
_SEEDS = {int, np.int64, np.uint32, np.uint64}
_NO_DRAWS = {"get_state", "set_state", "getstate", "setstate", "seed", "spawn"}
_ORDERS = {"permutation", "permuted", "shuffle", "sample"}
# Draws that are hardly used except as noise. Shared, they could hide a whole mechanism.
_OTHER_NOISE = {"gumbel", "logistic", "standard_cauchy", "standard_t", "multivariate_normal"}
_OTHER_NOISE |= {"gamma", "standard_gamma", "gammavariate", "negative_binomial"}
# These sample each person's rows. One stream would fall out of step at the target, so each draw
# starts afresh, and everyone else keeps the same sample on both sides.
_PER_PERSON = {"pipeline_dp.pipeline_backend", "pipeline_dp.sampling_utils"}


def centred(call: Call, noise: Noise, centre: Any) -> Any:
    """Noise around `centre`: a whole step if the centre can be data, and still noise if it is 0."""
    if noise.site not in call.memory.centred:
        if not (centre if type(centre) in _REALS else np.any(np.asarray(centre) != 0)):
            call.uncentred.add(noise.site)
            return noise
        call.memory.centred.add(noise.site)
    return noise.added_to(centre if isinstance(centre, int | float) else np.asarray(centre))


def _numbers(value: Any) -> Any:
    return value if type(value) in (int, float) else np.array(plain(value), dtype=float)[()]


def _symmetric(law: str, sampler: str) -> Callable[..., Any]:
    def draw(call: Call, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        if size is None and type(scale) in _REALS and type(loc) in _REALS:
            value = getattr(call.memory.noise, sampler)(0.0, scale)
            call.drawn += 1
            return centred(call, Noise(call, call.here(), law, value, scale, call.drawn - 1), loc)
        if isinstance(loc, Noise):
            loc = plain(loc)
        if size is None:
            size = np.broadcast_shapes(np.shape(loc), np.shape(scale)) or None
        scale = _numbers(scale)
        values = getattr(call.memory.noise, sampler)(0.0, scale, size)
        return centred(call, Noise.fresh(call, call.here(), law, values, scale), loc)

    return draw


def _standard(law: str, sampler: str) -> Callable[..., Any]:
    def draw(call: Call, size: Any = None, *args: Any, **options: Any) -> Any:
        values = getattr(call.memory.noise, sampler)(size, *args, **options)
        noise = Noise.fresh(call, call.here(), law, values, 1.0)
        return noise if options.get("out") is None else noise.lose("was written to out=")

    return draw


def _exponential(call: Call, scale: Any = 1.0, size: Any = None) -> Noise:
    values = call.memory.noise.exponential(scale := _numbers(scale), size)
    return Noise.fresh(call, call.here(), EXPONENTIAL, values, scale)


def _geometric(call: Call, p: Any, size: Any = None) -> Noise:
    values = call.memory.noise.geometric(p := _numbers(p), size)
    with np.errstate(divide="ignore"):
        scale = -1 / np.log1p(-p)
    return Noise.fresh(call, call.here(), ONE_SIDED_GEOMETRIC, values, scale, grid=1.0)


_normal = _symmetric(GAUSSIAN, "normal")
NOISE: dict[str, Callable[..., Any]] = {
    "laplace": _symmetric(LAPLACE, "laplace"),
    "normal": _normal,
    "standard_normal": _standard(GAUSSIAN, "standard_normal"),
    "randn": lambda call, *shape: _normal(call, size=shape or None),
    "exponential": _exponential,
    "standard_exponential": _standard(EXPONENTIAL, "standard_exponential"),
    "geometric": _geometric,
    "gauss": lambda call, mu=0.0, sigma=1.0: _normal(call, mu, sigma),
    "normalvariate": lambda call, mu=0.0, sigma=1.0: _normal(call, mu, sigma),
    "expovariate": lambda call, lambd=1.0: _exponential(call, 1 / lambd),
}


def _shared_source(call: Call, kind: type, restart: bool) -> Any:
    if restart or kind not in call.generators:
        call.generators[kind] = Random(call.seed) if kind is Random else kind(_BITS(call.seed))
    return call.generators[kind]


def _is_order(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> bool:
    named = dict(zip(("a", "size", "replace", "p"), args, strict=False)) | options
    return name in _ORDERS or (
        name == "choice" and not named.get("replace", True) and named.get("p") is None
    )


def _method(kind: type, name: str) -> Callable[..., Any]:
    original, noise = getattr(kind, name), NOISE.get(name)

    def method(self: Any, *args: Any, **options: Any) -> Any:
        if (call := current()) is None:
            return original(self, *args, **options)
        if noise is not None:
            if self.fixed_seed or call.reseeded:
                check_seed(call, self)
            return noise(call, *args, **options)
        if name not in _ORDERS:  # A shuffle works in place.
            args, options = plain(args), plain(options)
        per_person = sys._getframe(1).f_globals.get("__name__") in _PER_PERSON
        source = self if self.fixed_seed else _shared_source(call, kind, restart=per_person)
        with call.paused():
            value = original(source, *args, **options)
        if name in _OTHER_NOISE:
            call.gaps.append(f"Noise from {name}, drawn at {call.here()}, is not followed.")
        elif call.logging_draws and not per_person:
            arguments = None if _is_order(name, args, options) else copy.deepcopy((args, options))
            seed = int(value) if isinstance(value, int | np.integer) and value > 255 else None
            call.shared.append(SharedDraw(call.here(), name, arguments, len(call.steps), seed))
        return value

    return method


def check_seed(call: Call, source: Any) -> None:
    """Note noise whose `source`, a generator or a seed, is the same in every call."""
    if type(source) in _SEEDS:
        fixed = is_fixed(call, source)
    else:
        fixed = getattr(source, "fixed_seed", False) or type(source) in call.reseeded
    if fixed:
        call.doubts.append(
            f"The noise at {call.here()} comes from a generator that the call seeds itself, so it "
            "may be the same in every release. Seed it from the rng argument, or not at all."
        )


def is_fixed(call: Call, seed: Any) -> bool:
    """Whether a seed is the mechanism's own. One that it drew is no other use of randomness."""
    if seed is None or isinstance(seed, np.random.BitGenerator | np.random.SeedSequence):
        return False
    parts = np.ravel(np.array(seed, dtype=object)).tolist()
    drawn = [draw for draw in call.shared if draw.seed is not None and draw.seed in parts]
    call.seeds += [draw.seed for draw in drawn]
    call.shared[:] = [draw for draw in call.shared if all(draw is not d for d in drawn)]
    return not any(part in call.seeds for part in parts)


def _stand_in_class(kind: type) -> Any:
    class Meta(type):
        # The class takes the original's name for a while, and must answer for its instances.
        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, kind)

    class StandIn(kind, metaclass=Meta):  # type: ignore[misc]
        fixed_seed = False

        def __init__(self, *args: Any, **options: Any) -> None:
            call = current()
            with call.paused() if call else contextlib.nullcontext():
                super().__init__(*args, **options)
            if call is not None:
                self.fixed_seed = is_fixed(call, next(iter([*args, *options.values()]), None))

        def __deepcopy__(self, memo: Any) -> Any:
            return self  # A plain copy would draw out of sight.

        def __reduce__(self) -> Any:
            if (call := current()) is not None:
                call.gaps.append(f"A generator was copied or pickled at {call.here()}.")
            return super().__reduce__()

    def seed(self: Any, *args: Any, **options: Any) -> None:
        kind.seed(self, *args, **options)  # type: ignore[attr-defined]
        if (call := current()) and is_fixed(call, next(iter([*args, *options.values()]), None)):
            call.reseeded.add(StandIn)

    for name in dir(kind):
        if name[0] != "_" and name not in _NO_DRAWS and callable(getattr(kind, name)):
            setattr(StandIn, name, _method(kind, name))
    if hasattr(kind, "seed"):
        StandIn.seed = seed
    StandIn.__name__ = StandIn.__qualname__ = kind.__name__
    return StandIn


TracedGenerator, TracedState, TracedRandom = map(_stand_in_class, (Generator, RandomState, Random))


def _default_rng(call: Call, original: Any, seed: Any = None) -> Any:
    if type(seed) is TracedGenerator:
        return seed
    generator = TracedGenerator(original(seed).bit_generator)
    generator.fixed_seed = not isinstance(seed, Generator | RandomState) and is_fixed(call, seed)
    return generator


def _system_randomness(call: Call, original: Any, *args: Any) -> Any:
    if sys._getframe(2).f_globals.get("__name__") != "uuid":  # joblib names each run with one.
        call.gaps.append(f"The system's randomness, drawn at {call.here()}, cannot be replayed.")
    return original(*args)


def _state(generator: Any) -> str:
    if isinstance(generator, np.random.BitGenerator):
        state: Any = generator.state
    elif isinstance(generator, RandomState):
        state = generator.get_state(legacy=False)
    elif isinstance(generator, Random):
        state = generator.getstate()
    else:
        state = generator.get_state().tolist()
    with np.printoptions(threshold=sys.maxsize):
        return repr(state)


def follow_generators(patches: Patches, mechanism: Any, seed: int) -> Callable[[], bool]:
    """Put stand-ins wherever a generator can be reached from. Call this after other patches.

    Returns a test of whether some generator has since been used behind their backs.
    """
    originals = [np.random.mtrand._rand, random.random.__self__, *held_generators(mechanism)]  # type: ignore[attr-defined]
    if hasattr(torch := sys.modules.get("torch"), "default_generator"):
        originals.append(torch.default_generator)  # type: ignore[union-attr]
    originals = [g for g in originals if not isinstance(g, random.SystemRandom)]
    states = list(map(_state, originals))
    made: dict[int, Any] = {}

    def stand_in(value: Any) -> Any:
        owner = getattr(value, "__self__", None) if callable(value) else None
        if type(owner) in (Generator, RandomState, Random):
            return getattr(stand_in(owner), value.__name__)
        if type(value) not in (Generator, RandomState, Random):
            return value
        if id(value) not in made:
            bits = _BITS([seed, len(made)])
            made[id(value)] = (
                TracedGenerator(bits)
                if type(value) is Generator
                else (TracedState if type(value) is RandomState else TracedRandom)(
                    int(bits.random_raw()) % 2**32
                )
            )
        return made[id(value)]

    for module in (np.random, random):
        for name, value in list(vars(module).items()):
            if name[0] != "_" and (new := stand_in(value)) is not value:
                patches.set(module, name, new)
    state = stand_in(np.random.mtrand._rand)
    for name in ("seed", "ranf", "sample"):  # Functions, and not methods of the global state.
        patches.set(np.random, name, state.seed if name == "seed" else state.random_sample)
    patches.set(np.random.mtrand, "_rand", state)  # Where scikit-learn finds it.
    patches.wrap(np.random, "default_rng", _default_rng)
    patches.set(np.random, "Generator", TracedGenerator)
    patches.set(np.random, "RandomState", TracedState)
    patches.set(random, "Random", TracedRandom)
    patches.wrap(os, "urandom", _system_randomness)
    for name in ("random", "getrandbits", "randbytes"):
        patches.wrap(random.SystemRandom, name, _system_randomness)
    patches.reach_into(mechanism, stand_in)
    return lambda: list(map(_state, originals)) != states
