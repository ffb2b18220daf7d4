"""What is recorded of a noisy step."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from mia_audit._trace._follow._sites import Site

LAPLACE, GAUSSIAN, GEOMETRIC = "Laplace", "Gaussian", "geometric"
DOUBLE = 2.0**-52  # The precision of a float64.


class Cost(NamedTuple):
    """The privacy loss of one step. Its parts compose, and most steps have one."""

    epsilon: float = 0.0  # Of any pure mechanism.
    delta: float = 0.0
    rho: float = 0.0  # A Gaussian step has mu ** 2 / 2.
    laplace: float = 0.0  # Epsilon of a Laplace step, which composes better.


class NotFollowedError(Exception):
    """An adapter cannot price a step. The message completes "the step at FILE:LINE ..."."""


@dataclass(frozen=True)
class Declared:
    """A step that is taken at its word: a marked function, or a library's mechanism."""

    value: Any
    distance: Callable[[Any, Any], Any]
    cost: Callable[[Any], Cost]  # Of a distance.
    parameters: Any = None  # Must be equal on both sides.
    # What `cost` is where it is only known in full: a part of the sensitivity may cost as much.
    full_cost: Cost | None = None
    strict: bool = False  # Whether passing the sensitivity is a finding even within the budget.
    # For a step that selects a key: the chance that it is kept, and the output if it is not.
    chance_kept: float | None = None
    dropped: Any = None


@dataclass(slots=True)
class Step:
    """One addition of noise, or one declared step. Its numbers lie in the arrays of its `Call`."""

    site: Site
    stream: Hashable  # Steps of one stream are matched between the sides in order.
    law: str
    start: int
    size: int
    sensitivity: float | None = None
    grid: float = 0.0  # The spacing of the noise's values; zero if it is continuous.
    precision: float = DOUBLE
    axes: Any = None  # The labels of a pandas input.
    declared: Declared | None = None
    output: Any = None  # Of a declared step.

    @property
    def by_hand(self) -> bool:
        """Whether the user's own arithmetic added the noise. A library states a sensitivity."""
        return self.declared is None and self.sensitivity is None

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)


class SharedDraw(NamedTuple):
    """Randomness that is no known noise. Both sides get the same."""

    site: Site
    name: str
    arguments: Any  # None for a random order, whose length may differ between the sides.
    steps_before: int
    seed: int | None = None  # The value, if it could go on to seed a generator.
