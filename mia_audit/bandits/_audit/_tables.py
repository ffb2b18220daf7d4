"""The neighbouring tables that an audit of a policy may try, and words for them."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mia_audit.bandits._audit._mechanism import PolicyInput
from mia_audit.bandits._driver import FOLLOW, NEXT_ARM
from mia_audit.neighbours._pair import Pair


class Puller(enum.IntEnum):
    """Which arms are pulled under Interactive DP."""

    FOLLOWS = 0
    IN_TURN = 1
    STAYS = 2
    SHIFTS = 3


class Context(enum.IntEnum):
    """How the canary's context differs under Joint DP."""

    SAME = 0
    COPIED = 1
    REVERSED = 2


_ADVERSARIES = {
    Puller.IN_TURN: "the arms in turn",
    Puller.STAYS: "each arm once and then only the last",
    Puller.SHIFTS: "the arm after the selected one",
}
GIVEN = -1.0  # In place of a level, the caller's own background.


class Plan(NamedTuple):
    """One pair of tables. Rewards are given as shares of the way from low to high.

    Arm 0 pays `level + gap / 2` and the others `level - gap / 2`. In `row`, all pay the least
    without the target and the most with it. With `coins`, those are the means of fixed
    flips between low and high. With `steps`, the tables end after that many rows.
    """

    row: int
    level: float = 0.5
    gap: float = 0.0
    adversary: int = Puller.FOLLOWS
    context: int = Context.SAME
    coins: bool = False
    steps: int = 0

    @classmethod
    def of(cls, cells: np.ndarray) -> Plan:
        row, level, gap, adversary, context, coins, steps = cells.tolist()
        return cls(int(row), level, gap, int(adversary), int(context), bool(coins), int(steps))


@dataclass(frozen=True, eq=False)
class Tables:
    """Builds the tables of plans."""

    privacy: str
    horizon: int
    n_arms: int
    bounds: tuple[float, float]
    features: np.ndarray | None
    given: np.ndarray | None

    def _reward(self, share: float) -> float:
        low, high = self.bounds
        return min(max(low + share * (high - low), low), high)

    def background(self, plan: Plan, schedule: np.ndarray | None = None) -> np.ndarray:
        """The rewards. A View DP list gets its gap from the arm that `schedule` expects."""
        shape = self.horizon, self.n_arms
        if plan.level == GIVEN:
            assert self.given is not None
            return self.given.copy()
        rewards = np.full(shape, self._reward(plan.level - plan.gap / 2))
        favoured = np.s_[:, 0] if schedule is None else schedule == 0
        rewards[favoured] = self._reward(plan.level + plan.gap / 2)
        if plan.coins:  # All arms share a row's coin, so equal arms stay equal.
            low, high = self.bounds
            coins = np.random.default_rng(0).uniform(low, high, (self.horizon, 1))
            return np.where(coins < rewards, high, low)
        return rewards

    def sides(self, plan: Plan, schedule: np.ndarray | None) -> tuple[PolicyInput, PolicyInput]:
        steps, rewards = np.arange(self.horizon), self.background(plan, schedule)
        public = {"canary": steps == plan.row}
        if plan.adversary != Puller.FOLLOWS:
            public["queries"] = self._queries(plan.adversary, steps)
        without, with_target = {"rewards": rewards, **public}, {"rewards": rewards.copy(), **public}
        without["rewards"][plan.row], with_target["rewards"][plan.row] = self.bounds
        if plan.context != Context.SAME:
            assert self.features is not None
            shape = self.horizon, *self.features.shape[-2:]
            for side, arm in ((without, 0), (with_target, -1)):
                side["contexts"] = np.array(np.broadcast_to(self.features, shape), order="C")
                # Both are made of the caller's own features, so the policy must accept them.
                own = side["contexts"][plan.row].copy()
                side["contexts"][plan.row] = (
                    own[arm] if plan.context == Context.COPIED else own[:: -1 if arm else 1]
                )
        cut = [{k: v[: plan.steps or None] for k, v in s.items()} for s in (without, with_target)]
        return cut[0], cut[1]

    def _queries(self, adversary: int, steps: np.ndarray) -> np.ndarray:
        if adversary == Puller.IN_TURN:
            return steps % self.n_arms
        if adversary == Puller.STAYS:
            return np.minimum(steps, self.n_arms - 1)
        return np.where(steps < self.n_arms, FOLLOW, NEXT_ARM)

    def pair(self, plan: Plan, schedule: np.ndarray | None) -> Pair:
        """The pair, which checks for itself that the two tables differ in one row."""
        return Pair(*self.sides(plan, schedule), relation="replace", label=self._words(plan))

    def _words(self, plan: Plan) -> str:
        low, high = self.bounds
        words = f"row {plan.row} pays {low:g} without the target and {high:g} with it"
        if plan.context == Context.COPIED:
            words += ", and its arms all have the first arm's features or all the last one's"
        elif plan.context == Context.REVERSED:
            words += ", and its arms come in reverse order with the target"
        if plan.level == GIVEN:
            words += "; other rows are the given background"
        elif plan.gap:
            more, less = (self._reward(plan.level + sign * plan.gap / 2) for sign in (1, -1))
            where = "where arm 0 is expected" if self.privacy == "view" else "for arm 0"
            words += f"; other rows pay {more:.6g} {where} and {less:.6g} otherwise"
        else:
            words += f"; other rows pay {self._reward(plan.level):g}"
        if plan.coins and plan.level != GIVEN:
            words += " on average, by fixed coin flips"
        if plan.steps:
            words += f"; the run ends after {plan.steps:,} steps"
        if plan.adversary != Puller.FOLLOWS:
            words += f"; the adversary pulls {_ADVERSARIES[Puller(plan.adversary)]}"
        return words
