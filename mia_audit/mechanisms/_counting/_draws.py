"""Exact discrete draws, all made from random 64-bit words.

With `rng=None` the words come from the operating system's cryptographic generator. Nothing else
differs, so a seeded audit runs the same code as a real release.
"""

import math
import os
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit.errors import InputError

Rng = np.random.Generator | None
_UNIT = 2**40  # A geometric rate is rounded down to a multiple of 1 / _UNIT, which adds noise.


def check_rng(rng: Any) -> None:
    if rng is not None and not isinstance(rng, np.random.Generator):
        raise InputError(
            f"rng must be a NumPy Generator, got {rng!r:.60}. Pass numpy.random.default_rng(seed)."
        )


def rounds_of(size: Any) -> int:
    return 1 if size is None else _checks.count("size", size)


def _words(rng: Rng, n: int) -> np.ndarray:
    check_rng(rng)
    if rng is None:
        return np.frombuffer(os.urandom(8 * n), dtype=np.uint64)
    return rng.integers(0, 2**64, n, dtype=np.uint64)


def below(rng: Rng, high: int | np.ndarray, n: int) -> np.ndarray:
    """n uniform integers in [0, high), where `high` is one limit or one for each."""
    limit, words = np.asarray(high, dtype=np.uint64), _words(rng, n)
    start = words // limit * limit
    draws = (words - start).view(np.int64)
    # The last run of `high` words may be cut short at 2^64, which would favour small values.
    unfair = np.flatnonzero(start > ~(limit - np.uint64(1)))
    if len(unfair):
        draws[unfair] = below(rng, limit[unfair] if limit.ndim else high, len(unfair))
    return draws


def coins(rng: Rng, chance: float, shape: tuple[int, ...]) -> np.ndarray:
    """Booleans that are true with exactly this chance, at about one random byte each."""
    if chance in (0, 1):
        return np.full(shape, bool(chance))
    n = math.prod(shape)
    # A uniform number is compared with `chance` in base 256. Only ties need the next digit.
    rest, digit = math.modf(256 * chance)
    digits = _words(rng, -(-n // 8)).view(np.uint8)[:n]
    heads = digits < int(digit)
    if rest and len(ties := np.flatnonzero(digits == int(digit))):
        heads[ties] = coins(rng, rest, ties.shape)
    return heads.reshape(shape)


def _exp_coins(rng: Rng, units: np.ndarray) -> np.ndarray:
    """True with chance exp(−x), for x = units / _UNIT in [0, 1].

    Coins of chance x, x/2, x/3, ... first fail at an odd step with that probability (Canonne,
    Kamath and Steinke, The Discrete Gaussian for Differential Privacy).
    """
    heads, going, step = np.ones(len(units), dtype=bool), np.arange(len(units)), 1
    while len(going):
        going = going[below(rng, step * _UNIT, len(going)) < units[going]]
        heads[going] = step % 2 == 0
        step += 1
    return heads


def geometric(rng: Rng, rate: float, n: int) -> np.ndarray:
    """n draws with P(x) ∝ exp(−rate·x) on 0, 1, 2, ..., in integer arithmetic."""
    # `units` is an exponential variable, in steps of 1 / _UNIT: its fraction, then its whole part.
    units, going = np.empty(n, dtype=np.int64), np.arange(n)
    while len(going):
        units[going] = fraction = below(rng, _UNIT, len(going))
        going = going[~_exp_coins(rng, fraction)]
    going = np.arange(n)
    while len(going):
        going = going[_exp_coins(rng, np.full(len(going), _UNIT))]
        units[going] += _UNIT
    return units // int(min(rate * _UNIT, 2**62))


def negative_binomial(rng: Rng, parts: int, rate: float, n: int) -> np.ndarray:
    """n draws with shape 1/parts and success probability 1 − exp(−rate).

    A geometric total is cut up like the cycles of a random permutation, and each piece is kept
    with chance 1/parts. What is kept is beta-binomial given the total, as one part of it must be.
    """
    left, kept = geometric(rng, rate, n), np.zeros(n, dtype=np.int64)
    going = np.flatnonzero(left)
    while len(going):
        piece = 1 + below(rng, left[going], len(going))
        kept[going] += piece * (below(rng, parts, len(going)) == 0)
        left[going] -= piece
        going = going[left[going] > 0]
    return kept
