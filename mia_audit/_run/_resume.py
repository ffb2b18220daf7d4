"""Decide which of a checkpoint's blocks can be reused, by playing a sample of them again.

A fingerprint cannot see a file, an environment variable or a service that the mechanism reads.
A replay can.
"""

import warnings
from collections.abc import Callable

import numpy as np

from mia_audit._core._payload import Payload, concatenate
from mia_audit._core._protocols import MEMBER, SCORE
from mia_audit._run._blocks import Block, Phase
from mia_audit._run._checkpoint import REPLAYED, REVISION, Checkpoint
from mia_audit._run._player import Outcome, differing_rounds
from mia_audit._run._workers import Work
from mia_audit.errors import AuditWarning, CheckpointError, MechanismError

# If the calls ignore the seed, a stored round is the odd one out beside two replays at most one
# time in three. So this many such rounds, with no replays at odds, show a change (p < 1e-4).
_CONVINCING_ROUNDS = 9
_RISK = 1e-4
_MOST_COMPARED_BLOCKS = 16


class _Changed(Exception):
    """The stored blocks are not what the code gives now. The argument says how that showed."""


class Resume:
    """A job's view of its checkpoint.

    `same_state` says that the fingerprints of changeable values matched. `replay` plays blocks.
    """

    def __init__(
        self,
        store: Checkpoint,
        rounds: int,
        replay: Callable[[Work], dict[Block, Outcome]],
        *,
        same_state: bool,
    ) -> None:
        self._store, self._rounds, self._replay = store, rounds, replay
        self._same_state, self._suffix = same_state, ""
        self._pilot_replayed = self._odd_rounds = 0
        self._ignores_seed = False

    def load(self, phase: Phase, block: Block) -> Payload | None:
        return self._store.load(block, phase.tag + self._suffix)

    def keep(self, phase: Phase, block: Block, outcome: Outcome) -> None:
        if not isinstance(outcome, MechanismError):
            self._store.save(block, phase.tag + self._suffix, outcome)

    def reusable(self, work: Work) -> set[Block]:
        """The blocks of `work` that are stored, once a sample of them has been checked."""
        stored = [(phase, block) for phase, block in work if self.load(phase, block) is not None]
        try:
            self._check([(p, b) for p, b in stored if p.rechecked or not self._same_state])
        except _Changed as change:
            if self._store.revision >= REVISION or self._suffix:
                raise CheckpointError(
                    f"The checkpoint {self._store.folder} was made with another mechanism, game or "
                    f"score: the code is the same, but {change}. Restore the values, files or "
                    "settings that it reads, or name a new folder."
                ) from None
            self._warn(f"is from an earlier release, and {change}. Its rounds are played again.")
            self._suffix, self._same_state, self._odd_rounds = REPLAYED, True, 0
            return self.reusable(work)
        return {block for _, block in stored}

    def _warn(self, text: str) -> None:
        warnings.warn(f"The checkpoint {self._store.folder} {text}", AuditWarning, stacklevel=2)

    def _sample(self, stored: Work) -> Work:
        """The first stored blocks of phase 0 and of each other one, within a seventh of the job."""
        sample, final_rounds, phases = [], 0, set()
        for phase, block in stored:
            if phase.number == 0 and final_rounds <= min(1000, self._rounds / 25):
                final_rounds += block.size
            elif phase.number and phase.number not in phases and self._has_room():
                self._pilot_replayed += block.size
                phases.add(phase.number)
            else:
                continue
            sample.append((phase, block))
        return sample

    def _has_room(self) -> bool:
        return not self._ignores_seed and self._pilot_replayed <= self._rounds / 16

    def _check(self, stored: Work) -> None:
        sample = self._sample(stored)
        fresh = self._replay(sample)
        for phase, block in sample:
            self._compare(phase, block, fresh[block])
        # A few odd rounds may be a change in rare outputs, or chance. More blocks tell which.
        for phase, block in stored:
            if self._odd_rounds and not self._ignores_seed and block not in fresh:
                fresh |= self._replay([(phase, block)])
                self._compare(phase, block, fresh[block])
        final = [(phase, block) for phase, block in stored if phase.number == 0]
        if final and self._ignores_seed:
            self._compare_laws(final, fresh)
        elif final and self._odd_rounds:
            raise _Changed("a stored block does not replay")

    def _compare(self, phase: Phase, block: Block, again: Outcome) -> None:
        if self._ignores_seed or (payload := self.load(phase, block)) is None:
            return
        if not (odd := differing_rounds(payload, again, block.size)):
            return
        if not self._same_state:
            raise _Changed("it holds other values and a stored block does not replay")
        if differing_rounds(again, self._replay([(phase, block)])[block], block.size):
            self._ignores_seed = True
            self._warn(
                "cannot be checked exactly, because the seed does not fix the mechanism's "
                "randomness. Its rounds are reused. If a file, a setting or a service that the "
                "mechanism reads has changed since, name a new folder."
            )
        else:
            self._odd_rounds += odd
            if self._odd_rounds >= _CONVINCING_ROUNDS:
                raise _Changed("a stored block does not replay")

    def _compare_laws(self, stored: Work, fresh: dict[Block, Outcome]) -> None:
        """Kolmogorov-Smirnov tests of stored against fresh scores, on each side of the game."""
        from scipy.stats import ks_2samp

        old = [self.load(phase, block) for phase, block in stored[:_MOST_COMPARED_BLOCKS]]
        new = [fresh.get(block) for _, block in stored]
        scored = [[p for p in ps if isinstance(p, dict) and SCORE in p] for ps in (old, new)]
        if not all(scored):
            return
        both = [concatenate([{k: p[k] for k in (SCORE, MEMBER)} for p in ps]) for ps in scored]
        for bit in (False, True):
            a, b = (np.nan_to_num(p[SCORE][p[MEMBER] == bit], nan=np.inf) for p in both)
            if min(len(a), len(b)) > 1 and ks_2samp(a, b, method="asymp").pvalue < _RISK / 2:
                raise _Changed("fresh rounds do not follow the law of the stored ones")
