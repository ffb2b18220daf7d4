"""RAPPOR as a plain Python loop over users, the baseline for the vectorised code."""

from __future__ import annotations

import hashlib
import random

import numpy as np

from mia_audit.mechanisms import Rappor
from mia_audit.mechanisms._counting._rappor_decoder import Decoder

_MASK = 2**64 - 1


def _report(rappor: Rappor, value: str, rng: random.Random) -> tuple[int, list[bool]]:
    cohort = rng.randrange(rappor.cohorts)
    seed = int.from_bytes(hashlib.blake2b(value.encode(), digest_size=8).digest(), "little")
    bloom = [False] * rappor.bits
    for j in range(rappor.hashes):
        x = (seed + (cohort * rappor.hashes + j + 1) * 0x9E3779B97F4A7C15) & _MASK
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        x = (x ^ x >> 27) * 0x94D049BB133111EB & _MASK
        bloom[(x ^ x >> 31) % rappor.bits] = True
    uniform, p, q, flip = rng.random, rappor.p, rappor.q, rappor.f / 2
    if flip:
        bloom = [bit != (uniform() < flip) for bit in bloom]
    return cohort, [uniform() < (q if bit else p) for bit in bloom]


def encode_and_decode(rappor: Rappor, values: list[str], candidates: list[str]) -> np.ndarray:
    """Each candidate's estimated count. Only the final regression is the library's."""
    rng = random.Random(0)
    ones, sizes = [[0] * rappor.bits for _ in range(rappor.cohorts)], [0] * rappor.cohorts
    for value in values:
        cohort, bits = _report(rappor, value, rng)
        sizes[cohort] += 1
        row = ones[cohort]
        for i, bit in enumerate(bits):
            if bit:
                row[i] += 1
    return Decoder(rappor, candidates).estimates(np.array([ones]), np.array([sizes])).estimate
