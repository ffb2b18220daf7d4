"""A policy as a mechanism: a table goes in, and features of the actions come out.

The input is a dict of arrays with one row per step, that is, per user. "rewards" and, under
Joint DP, "contexts" are private. "canary" marks the row under attack and "queries" holds an
interactive adversary's plan; those two are the same on both sides of a pair.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mia_audit._run._timeout import alarm
from mia_audit.bandits._audit._features import ActionFeatures
from mia_audit.bandits._driver import (
    NO_ANSWER,
    Maker,
    Steps,
    answer_of,
    has_block_form,
    play_blocks,
    queried,
)

PolicyInput = dict[str, np.ndarray]


class Run(NamedTuple):
    """All that one run releases: blocks of equal actions, and a best-arm policy's answer."""

    arms: np.ndarray
    lengths: np.ndarray
    answer: int

    def actions(self) -> np.ndarray:
        return np.repeat(self.arms, self.lengths)


@dataclass(frozen=True, eq=False)
class PolicyRuns:
    """The batched mechanism. `features` are the public ones; `joint` hides the canary's action.

    With `ending_only`, the attacker reads just how the run ends, which makes a short witness.
    """

    maker: Maker
    features: np.ndarray | None
    joint: bool
    ending_only: bool = False
    is_batched = True

    @property
    def __name__(self) -> str:
        return self.maker.traits.name

    def player(self, data: PolicyInput) -> Callable[[np.random.Generator], Run]:
        """A function that plays one fresh policy on the table."""
        rewards, traits = data["rewards"], self.maker.traits
        horizon, n_arms = rewards.shape
        contexts = data.get("contexts", self.features)
        if contexts is not None and contexts.ndim == 3:
            contexts = contexts[:horizon]
        queries = data["queries"].tolist() if "queries" in data else None
        steps, ones = Steps(rewards, contexts, traits, queries), np.ones(horizon, dtype=np.int64)
        in_blocks = queries is None and (contexts is None or contexts.ndim == 2)
        features = None if steps.contexts is None else steps.contexts[0]
        sums = np.vstack([np.zeros(n_arms), rewards.cumsum(axis=0)]).item
        least, most = rewards.min(), rewards.max()

        def total(arm: int, start: int, size: int) -> float:
            return sums(start + size, arm) - sums(start, arm)  # type: ignore[no-any-return]

        def needs_no_clipping(policy: Any) -> bool:
            return bool(policy.reward_bounds[0] <= least and most <= policy.reward_bounds[1])

        def play(rng: np.random.Generator) -> Run:
            alarm.start()  # A timeout is for one run, not for a batch of them.
            policy = self.maker(rng)
            if in_blocks and has_block_form(policy) and needs_no_clipping(policy):
                blocks = play_blocks(policy, horizon, features, total, traits.stops)
                arms, lengths = np.array(blocks, dtype=np.int64)
            else:
                arms = steps.play(policy, traits.stops)
                lengths = ones[: len(arms)]
            answer = answer_of(policy, n_arms) if traits.stops else NO_ANSWER
            alarm.pause()
            return Run(arms, lengths, answer)

        return play

    def seen(self, played: Run, row: int) -> Run:
        """What the attacker sees of a run."""
        if not self.joint:
            return played
        actions = played.actions()
        others = np.delete(actions, row) if row < len(actions) else actions
        return Run(others, np.ones(len(others), dtype=np.int64), played.answer)

    def __call__(
        self, data: PolicyInput, rng: np.random.Generator, size: int
    ) -> dict[str, np.ndarray]:
        (horizon, n_arms), row = data["rewards"].shape, int(data["canary"].argmax())
        play = self.player(data)
        # With the canary's step taken out, the later ones move up by one.
        features = ActionFeatures(size, row - self.joint, n_arms, horizon)
        times, answers = np.empty(size), np.empty(size)
        for run in range(size):
            played, target = play(rng), -1
            if self.maker.traits.stops:
                times[run], answers[run] = played.lengths.sum(), played.answer
            played = self.seen(played, row)
            if self.joint:  # The canary's own arm is hidden, so the first arm stands in for it.
                target = 0
            elif "queries" in data and row < len(played.arms):
                target = queried(int(data["queries"][row]), int(played.arms[row]), n_arms)
            features.read(run, played.arms, played.lengths, target)
        outputs = features.by_name()
        if self.ending_only:
            outputs = {"final arm": outputs["final arm"]}
        if self.maker.traits.stops:
            outputs |= {"stopping time": times, "recommendation": answers}
        return outputs
