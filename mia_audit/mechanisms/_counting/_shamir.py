"""Shamir's threshold sharing, with party i holding the polynomial's value at i + 1."""

import math
from collections.abc import Sequence

import numpy as np

from mia_audit.mechanisms._counting._draws import Rng, below

# The product of two field elements fits in 64 bits, and one element is exact as a float.
PRIME = 2**31 - 1


def split(secrets: np.ndarray, parties: int, degree: int, rng: Rng) -> np.ndarray:
    """Shares along a new first axis. Any `degree` of them are uniform, whatever the secrets."""
    points = np.arange(1, parties + 1).reshape(-1, *[1] * secrets.ndim)
    shares = np.zeros((parties, *secrets.shape), dtype=np.int64)
    for power in range(degree):
        if power:
            shares %= PRIME
        shares += below(rng, PRIME, secrets.size).reshape(secrets.shape)
        shares *= points
    shares += secrets
    return shares - shares // PRIME * PRIME


def recombine(shares: np.ndarray, parties: Sequence[int]) -> np.ndarray:
    """The value at zero of the polynomial through these parties' shares, as signed integers."""
    total = np.zeros(shares.shape[1:], dtype=np.int64)
    for share, i in zip(shares, parties, strict=True):
        weight = math.prod((j + 1) * pow(j - i, -1, PRIME) for j in parties if j != i) % PRIME
        total = (total + weight * share) % PRIME
    return np.where(total > PRIME // 2, total - PRIME, total)
