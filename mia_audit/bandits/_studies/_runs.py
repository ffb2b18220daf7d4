"""Play independent runs of a policy against an environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._payload import Payload
from mia_audit._run._blocks import Block, Role
from mia_audit._run._sweep import sweep
from mia_audit.bandits._driver import (
    NO_ANSWER,
    Maker,
    Steps,
    answer_of,
    blaming,
    has_block_form,
    has_stopped,
    play_blocks,
)
from mia_audit.bandits._environments import Environment, FixedMeans

_FIRST_STRETCH, _MOST_CELLS = 256, 2**16


@dataclass(frozen=True, eq=False)
class Runs:
    """The task that plays a block of runs, and notes the regret of each at the steps in `marks`."""

    maker: Maker
    environment: Environment
    marks: tuple[int, ...]
    stop: bool = False

    def __call__(self, block: Block) -> Payload:
        for_rewards, for_policy = block.rng(Role.CRAFTER), block.rng(Role.MECHANISM)
        n_arms = self.environment.n_arms
        regrets = np.zeros((block.size, len(self.marks)))
        pulls = np.zeros((block.size, n_arms), dtype=np.int64)
        answers = np.full(block.size, NO_ANSWER)
        with blaming(self.maker.traits.name):
            for run in range(block.size):
                policy = self.maker(for_policy)
                quick = isinstance(self.environment, FixedMeans) and has_block_form(policy)
                play = self._in_blocks if quick else self._in_steps
                play(policy, for_rewards, regrets[run], pulls[run])
                if self.stop:
                    answers[run] = answer_of(policy, n_arms)
        return {"regret": regrets, "pulls": pulls, "answer": answers}

    def _in_blocks(self, policy: Any, rng: Any, regrets: np.ndarray, pulls: np.ndarray) -> None:
        world, marks, features = self.environment, self.marks, None
        assert isinstance(world, FixedMeans)
        if self.maker.traits.takes_features:
            features = np.eye(world.n_arms) if world.features is None else world.features

        def total(arm: int, start: int, size: int) -> float:
            return world._total(arm, start, size, rng, policy.reward_bounds)

        done, lost, mark = 0, 0.0, 0
        blocks = play_blocks(policy, marks[-1], features, total, self.stop)
        for arm, size in zip(*blocks, strict=True):
            pulls[arm] += size
            end = done + size
            while done < end:
                until = min(end, marks[mark])
                lost, done = lost + world._regret(arm, done, until), until
                if done == marks[mark]:
                    regrets[mark], mark = lost, mark + 1

    def _in_steps(self, policy: Any, rng: Any, regrets: np.ndarray, pulls: np.ndarray) -> None:
        world, marks = self.environment, np.array(self.marks)
        longest = max(1, _MOST_CELLS // (world.n_arms * world._width))
        done, lost = 0, 0.0
        while done < marks[-1] and not (self.stop and done and has_stopped(policy)):
            size = min(max(done, _FIRST_STRETCH), longest, self.marks[-1] - done)
            stretch = world._stretch(done, size, rng)
            arms = Steps(stretch.rewards, stretch.contexts, self.maker.traits).play(
                policy, self.stop
            )
            running = lost + stretch.gaps[np.arange(len(arms)), arms].cumsum()
            inside = (marks > done) & (marks <= done + len(arms))
            regrets[inside] = running[marks[inside] - done - 1]
            pulls += np.bincount(arms, minlength=world.n_arms)
            done, lost = done + len(arms), running[-1]


def play_runs(
    title: str, tasks: Sequence[Runs], runs: int, plan: dict[str, Any], **options: Any
) -> tuple[list[Payload], int]:
    """Each task's runs, and the seed."""
    first = tasks[0]
    for task in tasks:
        task.maker.traits.check_arms(task.environment.n_arms, "the environment")
    cells = runs * len(tasks) * (len(first.marks) + first.environment.n_arms)
    _checks.fits_in_memory(24.0 * cells, f"Keeping {runs:,} runs", "Make fewer runs.")
    return sweep(
        title,
        tasks,
        runs,
        plan={"steps": first.marks[-1], **plan},
        code={"policy": first.maker.factory},
        data={"environment": first.environment},
        **options,
    )
