"""Refuse rounds that are plainly dependent. Each test fires on independent ones with p < 1e-10."""

import numpy as np

from mia_audit.errors import DependentRoundsError

_MOST_BLOCKS, _MOST_ROUNDS = 128, 512
_QUICK_LOOK = 64
_LOG_RISK = np.log(1e-15)  # Per pair of blocks, of which there are at most 2^13.

_REPEATS = (
    "Separate blocks of rounds gave the same sequence of outputs. That comes from a fixed seed, or "
    "from a generator that is copied to workers or restarted."
)
_STICKS = (
    "Consecutive outputs are related. That comes from noise that is cached or carried over between "
    "calls, or from a batched mechanism that draws once for the whole batch and ignores `size`."
)


def _repeats(grid: np.ndarray, log_chance: np.ndarray) -> bool:
    """Whether two rows agree wherever both are set, by far more than their values explain."""
    head = grid[:, :_QUICK_LOOK]
    for row in range(1, len(grid)):
        clash = (head[:row] != head[row]) & (head[:row] >= 0) & (head[row] >= 0)
        others = grid[:row][~clash.any(axis=1)]
        both = (others >= 0) & (grid[row] >= 0)
        same = ~(both & (others != grid[row])).any(axis=1)
        if same.any() and (both[same] @ log_chance[row]).min() < _LOG_RISK:
            return True
    return False


def _all_agree(grid: np.ndarray, log_mode: float) -> bool:
    """Whether all rows agree in every column. This needs far fewer rounds than one pair does."""
    valid = grid >= 0
    if ((grid != grid.max(axis=0)) & valid).any():
        return False
    return bool(np.maximum(valid.sum(axis=0) - 1, 0).sum() * log_mode < _LOG_RISK)


def _sticks(codes: np.ndarray) -> bool:
    """A runs test around each row's middle, summed over rows. Rows are padded with -1."""
    sizes = (codes >= 0).sum(axis=1)
    codes, n = codes[sizes >= 4], sizes[sizes >= 4].astype(float)
    if not len(n):
        return False
    valid = codes >= 0
    middle = np.sort(np.where(valid, codes, 2**62))[np.arange(len(n)), n.astype(int) // 2, None]
    above, from_middle = codes > middle, codes >= middle
    closer = np.abs(above.sum(axis=1) - n / 2) <= np.abs(from_middle.sum(axis=1) - n / 2)
    high = np.where(closer[:, None], above, from_middle)
    changes = ((high[:, 1:] != high[:, :-1]) & valid[:, 1:]).sum()
    expected = 2 * high.sum(axis=1) * (n - high.sum(axis=1)) / n
    variance = (expected * (expected - 1) / (n - 1)).sum()
    # The constant covers the Poisson-like tail when one outcome is rare.
    return bool(abs(changes - expected.sum()) > 7 * np.sqrt(variance) + 20)


def _is_stuck(codes: np.ndarray, log_mode: float) -> bool:
    """Whether every row changes value at most once, as when each call draws its noise once."""
    valid = codes >= 0
    if (((codes[:, 1:] != codes[:, :-1]) & valid[:, 1:]).sum(axis=1) > 1).any():
        return False
    n = np.maximum(valid.sum(axis=1), 2)
    return bool(np.minimum(np.log(n) + (n - 2) * log_mode, 0).sum() < _LOG_RISK)


def check_independent(scores: np.ndarray, member: np.ndarray, block_size: int) -> None:
    """Examine the start of up to 128 blocks, spread over the run."""
    starts = np.arange(0, len(scores), block_size)
    if len(starts) > _MOST_BLOCKS:
        half = _MOST_BLOCKS // 2
        starts = np.r_[starts[:half], starts[np.linspace(half, len(starts) - 1, half).astype(int)]]
    at = starts[:, None] + np.arange(min(block_size, _MOST_ROUNDS))
    played = at < len(scores)
    values, bits = scores.take(at, mode="clip"), member.take(at, mode="clip")
    cause = None
    for bit in (False, True):
        side = played & (bits == bit)
        if not side.any():
            continue
        _, found, counts = np.unique(values[side], return_inverse=True, return_counts=True)
        codes = np.full(at.shape, -1)
        codes[side] = found
        log_chance = np.zeros(at.shape)
        log_chance[side] = np.log(counts[found] / len(found))
        # A plain mechanism repeats round by round; a batched one within each side.
        order = np.argsort(~side, axis=1, kind="stable")
        packed = np.take_along_axis(codes, order, axis=1)
        grids = (codes, log_chance), (packed, np.take_along_axis(log_chance, order, 1))
        log_mode = np.log(counts.max() / len(found))
        if any(_all_agree(grid, log_mode) or _repeats(grid, chance) for grid, chance in grids):
            cause = _REPEATS
        elif _sticks(packed) or _is_stuck(packed, log_mode):
            cause = cause or _STICKS
    if cause:
        raise DependentRoundsError(
            f"The rounds are not independent, so no bound would be valid. {cause} Draw fresh "
            "noise for every output, from the `rng` argument."
        )
