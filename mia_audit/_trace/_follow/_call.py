"""One call of the mechanism, as it is recorded or replayed."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
import threading
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

from mia_audit._trace._follow._sites import Site, Sites
from mia_audit._trace._follow._steps import DOUBLE, Declared, SharedDraw, Step

LONE = -1  # The match of a value that the recording lacks.
NO_DRAW = -1  # The draw behind a library's value, which is never used twice.

# For each stream, the recorded position of its first, second, ... value.
Alignment = Mapping[Hashable, Sequence[int]]
# The noise for unmatched values, from their step, inputs and scales.
LoneNoise = Callable[[Step, np.ndarray, np.ndarray], Any]

_active: Call | None = None


def current() -> Call | None:
    """The call that is being traced, unless the running code is inside a declared step."""
    if (call := _active) is None:
        return None
    if call.thread == threading.get_ident():
        return call if call.following else None
    call.gaps.append("Randomness was drawn in another thread. Trace the release in one thread.")
    return None


@dataclass
class Memory:
    """What the calls of one trace have in common."""

    noise: np.random.Generator  # Never restarted: a replay must not depend on the noise it draws.
    sites: Sites = field(default_factory=Sites)
    # Sites such as rng.laplace(count, scale), which a count of zero would hide.
    centred: set[Site] = field(default_factory=set)


class Call:
    """The steps of one call. Given a `recording`, each step hands back the recorded output."""

    def __init__(
        self,
        memory: Memory,
        seed: int,
        recording: Call | None = None,
        alignment: Alignment | None = None,
        lone_noise: LoneNoise | None = None,
    ) -> None:
        self.memory, self.seed, self.recording = memory, seed, recording
        self._alignment, self._lone_noise = alignment or {}, lone_noise
        self._counterparts = {**(recording.streams if recording else {}), **self._alignment}
        self.thread, self.following = threading.get_ident(), True
        self._root: FrameType | None = None

        self.steps: list[Step] = []
        self.inputs, self.scales, self.outputs = array("d"), array("d"), array("d")
        self.draws, self.matches = array("q"), array("q")
        self.streams: dict[Hashable, array[int]] = defaultdict(functools.partial(array, "q"))
        self._labelled: dict[Hashable, list[Step]] = {}
        self.key: tuple[Site, Hashable] | None = None  # Set by a library that knows the key.
        self.stages: dict[Site, int] = {}  # How many lazy stages each site has set up.

        self.drawn = 0
        self.uncentred: set[Site] = set()
        self.merged: list[tuple[Site, Any]] = []  # Draws that were combined into other noise.
        self.parked: list[Any] = []  # Noise that was put into a pandas object.
        self.shared: list[SharedDraw] = []
        self.seeds: list[int | None] = []  # Shared draws that went on to seed a generator.
        self.reseeded: set[type] = set()  # Kinds of generator that were given a fixed seed.
        self.logging_draws = True
        self.generators: dict[type, Any] = {}  # The source of shared draws, by kind.
        self.gaps: list[str] = []  # What could not be followed, so that nothing may be flagged.
        self.doubts: list[str] = []  # What rules out a pass, but no finding.
        self.output: Any = None

    def run(self, mechanism: Callable[[Any], Any], data: Any, read: Callable[[Any], Any]) -> None:
        """Call the mechanism and `read` its output, since a lazy one adds its noise only then."""
        global _active
        outer, _active, self._root = _active, self, sys._getframe()
        try:
            self.output = read(mechanism(data))
        finally:
            _active, self._root = outer, None
            self._check_settled()

    def _check_settled(self) -> None:
        """Note the noise that went out of sight or was combined twice."""
        if not (self.parked or self.merged):
            return
        uses = np.concatenate([self.draws, *(np.ravel(draws) for _, draws in self.merged)])
        counts = np.bincount(uses[uses >= 0], minlength=self.drawn)
        for noise in self.parked:
            if not counts[noise.draws].all():
                self.gaps.append(
                    f"The {noise.law} noise drawn at {noise.site} went into a plain array, and was "
                    "not seen to be added to anything."
                )
        for site, draws in self.merged:
            if np.any(counts[draws] > 1):
                self.gaps.append(f"The noise drawn at {site} is mixed into several values.")

    def here(self) -> Site:
        return self.key[0] if self.key else self.memory.sites.here(self._root, 2)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        before, self.following = self.following, False
        try:
            yield
        finally:
            self.following = before

    def _begin(self, law: str, size: int) -> tuple[Step, array[int]]:
        """A new step, and the positions of the values that its stream has had so far."""
        site = self.memory.sites.here(self._root, 3)
        stream: Hashable = site
        if self.key is not None:
            # A lazy pipeline runs where it is read, which says nothing about the step.
            site, stream = self.key[0], (self.key, site.in_library)
        self.steps.append(step := Step(site, stream, law, len(self.inputs), size))
        return step, self.streams[stream]

    def _append(
        self, step: Step, positions: array[int], value: float, scale: float, draw: int
    ) -> int:
        """Keep one value, and return the position of its match in the recording."""
        match = LONE
        if self.recording is not None:
            known, at = self._counterparts.get(step.stream, ()), len(positions)
            self.matches.append(match := known[at] if at < len(known) else LONE)
        positions.append(step.start)
        self.inputs.append(value)
        self.scales.append(scale)
        self.draws.append(draw)
        return match

    def add_one(
        self,
        law: str,
        value: float,
        scale: float,
        noisy: float,
        draw: int,
        grid: float = 0.0,
        sensitivity: float | None = None,
        precision: float = DOUBLE,
    ) -> float:
        """Record that `value` became `noisy`, and return what the mechanism is to see."""
        step, positions = self._begin(law, 1)
        step.grid, step.sensitivity, step.precision = grid, sensitivity, precision
        match = self._append(step, positions, value, scale, draw)
        if self.recording is not None:
            if match != LONE:
                noisy = self.recording.outputs[match]
            else:
                noisy = float(self._lone(step, np.array([value]), np.array([scale]))[0])
        self.outputs.append(noisy)
        return noisy

    def add_many(
        self,
        law: str,
        values: Any,
        scales: Any,
        noisy: np.ndarray,
        draws: Any,
        grid: float = 0.0,
        sensitivity: float | None = None,
        precision: float = DOUBLE,
        axes: Any = None,
    ) -> np.ndarray:
        """The same for an array, to whose shape the other arguments broadcast."""
        shape = noisy.shape
        values, scales, noisy = (_flat(part, shape, float) for part in (values, scales, noisy))
        step, positions = self._begin(law, noisy.size)
        step.grid, step.sensitivity, step.precision, step.axes = grid, sensitivity, precision, axes
        if self.recording is not None:
            matches = self._match_many(step, len(positions))
            self.matches.frombytes(matches.tobytes())
            found = matches != LONE
            if found.all():
                noisy = np.asarray(self.recording.outputs)[matches]
            else:
                noisy = self._lone(step, values, scales)
                noisy[found] = np.asarray(self.recording.outputs)[matches[found]]
        if step.axes is not None:
            self._labelled.setdefault(step.stream, []).append(step)
        positions.frombytes(np.arange(step.start, step.span.stop, dtype=np.int64).tobytes())
        self.inputs.frombytes(values.tobytes())
        self.scales.frombytes(scales.tobytes())
        self.outputs.frombytes(noisy.tobytes())
        self.draws.frombytes(_flat(draws, shape, np.int64).tobytes())
        return noisy.reshape(shape)

    def _match_many(self, step: Step, at: int) -> np.ndarray:
        assert self.recording is not None
        if step.axes is not None and step.stream not in self._alignment:
            turn = len(self._labelled.get(step.stream, ()))
            for other in self.recording._labelled.get(step.stream, [])[turn : turn + 1]:
                if len(other.axes) == len(step.axes) and all(a.is_unique for a in other.axes):
                    return _by_label(other, step)
        known = self._counterparts.get(step.stream, ())[at : at + step.size]
        matches = np.full(step.size, LONE, dtype=np.int64)
        matches[: len(known)] = known
        return matches

    def _lone(self, step: Step, values: np.ndarray, scales: np.ndarray) -> np.ndarray:
        return values + (self._lone_noise(step, values, scales) if self._lone_noise else 0.0)

    def declare(
        self,
        law: str,
        declared: Declared,
        perform: Callable[[], Any],
        sensitivity: float | None = None,
    ) -> Any:
        """Record a step that is not looked into, and return what the mechanism is to see."""
        step, positions = self._begin(law, 1)
        step.declared, step.sensitivity = declared, sensitivity
        # A number helps to match the steps of a loop whose keys differ between the sides.
        hint = declared.value if isinstance(declared.value, int | float | np.number) else 0.0
        match = self._append(step, positions, float(hint), 0.0, NO_DRAW)
        self.outputs.append(0.0)
        with self.paused():
            # It runs in a replay too, for its effects and its own checks.
            output = perform()
            if self.recording is not None and match != LONE:
                output = copy.deepcopy(self.recording.step_at(match).output)
            elif self.recording is not None and declared.chance_kept is not None:
                output = declared.dropped
            step.output = copy.deepcopy(output)
        return output

    def step_at(self, position: int) -> Step:
        return self.steps[bisect_right(self.steps, position, key=lambda step: step.start) - 1]


def _flat(values: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    flat = np.empty(shape, dtype)
    flat[...] = values
    return flat.ravel()


def _by_label(recorded: Step, step: Step) -> np.ndarray:
    """The recorded position of the cell with the same labels, for each cell."""
    positions, missing = np.zeros((), np.int64), np.zeros((), bool)
    for theirs, ours in zip(recorded.axes, step.axes, strict=True):
        found = np.arange(len(ours)) if theirs.equals(ours) else theirs.get_indexer(ours)
        positions = np.add.outer(positions * len(theirs), found)
        missing = np.logical_or.outer(missing, found < 0)
    return np.where(missing, LONE, recorded.start + positions).ravel()
