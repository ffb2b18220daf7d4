"""What the attacker reads from one run: features of the actions, and of nothing else."""

import numpy as np

from mia_audit._core._compiled import compiled

# The canary arm is the one pulled in the canary's row. A feature that names no arm is about it.
_NAMES = (
    "canary arm",
    "return step",
    "rank sum",
    "arms played before the return",
    "pulls of the canary arm",
    "last step of the canary arm",
    "changes of arm",
    "share of later steps",
    "final arm",
)
_TARGET, _RETURN, _RANK, _BEFORE, _PULLS, _LAST, _SWITCHES, _SHARE, _FINAL = range(len(_NAMES))
_NEXT_ACTIONS, _MOST_ARMS, _MOST_DOUBLINGS = 4, 12, 16


@compiled()
def _fill(
    arms: np.ndarray,
    lengths: np.ndarray,
    row: int,
    target: int,
    n_arms: int,
    horizon: int,
    values: np.ndarray,
    ranks: np.ndarray,
    returns: np.ndarray,
    upcoming: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Read blocks of equal actions. `row` counts from 0; steps in features count from 1."""
    counts, seen = np.zeros(n_arms, np.int64), np.zeros(n_arms, np.int64)
    start = later = starts = doublings = 0
    values[_RETURN] = horizon + 1
    for j in range(len(returns)):
        returns[j] = horizon + 1
    for block in range(len(arms)):
        arm, end = arms[block], start + lengths[block]
        first = max(start, row + 1)  # The block's first step after the canary.
        if target < 0 and start <= row < end:
            target = arm
        if first < end:
            if block and arm != arms[block - 1]:
                values[_SWITCHES] += 1
            for step in range(first, min(end, row + 1 + len(upcoming))):
                upcoming[step - row - 1] = arm
            if arm == target:
                if not later:
                    values[_RETURN] = first + 1
                # Weights of 1 / (steps since the canary) give every doubling of time an equal say.
                values[_SHARE] += np.log((end - row) / (first - row))
                while doublings < len(returns) and 2 << doublings <= later + end - first:
                    returns[doublings] = first + (2 << doublings) - later
                    doublings += 1
                later += end - first
                power = 1
                while power < counts[arm] + first - start:
                    power *= 2
                while power < counts[arm] + end - start:  # An episode starts at this count.
                    ahead = 0
                    for other in range(n_arms):
                        ahead += counts[other] > power
                    values[_RANK] += ahead
                    if starts < len(ranks):
                        ranks[starts] = ahead
                    starts, power = starts + 1, 2 * power
            elif not later and not seen[arm]:
                seen[arm] = 1
                values[_BEFORE] += 1
        if arm == target:
            values[_LAST] = end
        counts[arm] += end - start
        start, values[_FINAL] = end, arm
    values[_TARGET] = target
    values[_SHARE] /= np.log(horizon - row + 1)
    if target >= 0:
        values[_PULLS] = counts[target]
    for j in range(starts, len(ranks)):
        ranks[j] = n_arms
    for arm in range(len(totals)):
        totals[arm] = counts[arm]


class ActionFeatures:
    """The features of `size` runs, with the canary in `row`."""

    def __init__(self, size: int, row: int, n_arms: int, horizon: int) -> None:
        self._setting = row, n_arms, horizon
        doublings = min(max((horizon - row).bit_length() - 2, 0), _MOST_DOUBLINGS)
        groups = [
            _NAMES,
            [f"rank at later episode {j + 1}" for j in range(doublings)],
            [f"step of later pull {2 << j}" for j in range(doublings)],
            [f"arm at canary row + {j + 1}" for j in range(_NEXT_ACTIONS)],
            [f"pulls of arm {arm}" for arm in range(min(n_arms, _MOST_ARMS))],
        ]
        self._groups = [(names, np.zeros((size, len(names)))) for names in groups]

    def read(self, run: int, arms: np.ndarray, lengths: np.ndarray, target: int = -1) -> None:
        """By default the canary arm, `target`, is the one played in the canary's row."""
        row, n_arms, horizon = self._setting
        outputs = [values[run] for _, values in self._groups]
        _fill(arms, lengths, row, target, n_arms, horizon, *outputs)

    def by_name(self) -> dict[str, np.ndarray]:
        return {n: values[:, j] for names, values in self._groups for j, n in enumerate(names)}
