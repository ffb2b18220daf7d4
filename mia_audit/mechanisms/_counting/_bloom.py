"""Bloom filters that are the same in every process, on every platform and in every release."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from mia_audit._core._text import shorten
from mia_audit.errors import InputError


def fingerprints(strings: Sequence[Any]) -> np.ndarray:
    """The 8-byte BLAKE2b digest of each string's UTF-8, as a little-endian integer."""
    try:
        distinct = {string: _fingerprint(string) for string in set(strings)}
    except TypeError:
        other = next(value for value in strings if not isinstance(value, str))
        raise InputError(
            f"RAPPOR hashes strings, got {shorten(repr(other))} of type {type(other).__name__}. "
            "Convert values with str(), and give missing ones a name."
        ) from None
    return np.fromiter(map(distinct.__getitem__, strings), np.uint64, len(strings))


def _fingerprint(string: str) -> int:
    text = str.encode(string, errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


def positions(prints: np.ndarray, cohort: np.ndarray, hashes: int, bits: int) -> np.ndarray:
    """The bits that each string sets in its cohort, along a new last axis.

    Hash j of cohort c is output number c·hashes + j + 1 of SplitMix64 (Steele, Lea and Flood),
    seeded with the fingerprint, modulo `bits`.
    """
    step = cohort[..., None].astype(np.int64) * hashes + np.arange(1, hashes + 1)
    x = prints[..., None] + step.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return (x - x // np.uint64(bits) * np.uint64(bits)).view(np.int64)


def filters(prints: np.ndarray, cohort: np.ndarray, hashes: int, bits: int) -> np.ndarray:
    """One row of booleans for each string and its cohort."""
    rows = np.zeros(len(prints) * bits, dtype=bool)
    rows[positions(prints, cohort, hashes, bits) + bits * np.arange(len(prints))[:, None]] = True
    return rows.reshape(-1, bits)
