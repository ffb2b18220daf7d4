"""Binomial counts for many columns, from one alias table per column (Walker, 1977)."""

import functools

import numpy as np

from mia_audit._core._compiled import compiled

_MOST_TABLE_CELLS = 2**25
_TILE = 1024


@compiled()
def _fill_tables(n: int, p: np.ndarray, first: np.ndarray, tables: np.ndarray) -> None:
    """Each entry packs a 48-bit threshold above a 16-bit alias."""
    width = tables.shape[1]
    mass, small, large = np.empty(width), np.empty(width, np.int64), np.empty(width, np.int64)
    for j in range(len(p)):
        mode = min(int((n + 1) * p[j]), n) - first[j]
        mass[:] = 0
        mass[mode] = 1
        for i in range(mode + 1, min(width, n - first[j] + 1)):
            k = first[j] + i
            mass[i] = mass[i - 1] * (n - k + 1) / k * p[j] / (1 - p[j])
        for i in range(mode - 1, -1, -1):
            k = first[j] + i
            mass[i] = mass[i + 1] * (k + 1) / (n - k) * (1 - p[j]) / p[j]
        mass *= width / mass.sum()
        smalls = larges = 0
        for i in range(width):
            tables[j, i] = i
            if mass[i] < 1:
                small[smalls], smalls = i, smalls + 1
            else:
                large[larges], larges = i, larges + 1
        while smalls and larges:
            smalls -= 1
            low, high = small[smalls], large[larges - 1]
            tables[j, low] = (np.uint64(mass[low] * 2.0**48) << np.uint64(16)) | np.uint64(high)
            mass[high] -= 1 - mass[low]
            if mass[high] < 1:
                small[smalls], smalls, larges = high, smalls + 1, larges - 1


@compiled(inline="always")
def _draw(table: np.ndarray, key: np.uint64, words: np.ndarray, entries: np.ndarray) -> None:
    """Fill `words` with draws from one table, using SplitMix64's words from `key`."""
    mask, low_bits = np.uint64(len(table) - 1), np.uint64(0xFFFF)
    # Separate plain loops compile to vector instructions, with no branch to mispredict.
    for i in range(len(words)):
        z = key + np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        words[i] = z ^ (z >> np.uint64(31))
    for i in range(len(words)):
        entries[i] = table[words[i] & mask]
    for i in range(len(words)):
        word, entry = words[i], entries[i]
        words[i] = word & mask if word | low_bits < entry else entry & low_bits


@compiled(nogil=True)
def _accumulate(
    tables: np.ndarray, first: np.ndarray, weights: np.ndarray, keys: np.ndarray, out: np.ndarray
) -> None:
    """Add weights[j] times column j's counts to row j of `out`, or to its only row."""
    words, entries = np.empty(out.shape[1], np.uint64), np.empty(out.shape[1], np.uint64)
    for j in range(len(tables)):
        _draw(tables[j], keys[j], words, entries)
        row, weight, base = out[j % len(out)], weights[j], float(first[j])
        for i in range(len(words)):
            row[i] += weight * (base + np.int32(words[i]))


def _width(n: int, p: np.ndarray) -> int:
    """A power of two that spans all counts but a mass below 1e-13 = 2 exp(-30.7)."""
    bernstein = 30.7 / 3 + np.sqrt((30.7 / 3) ** 2 + 2 * 30.7 * n * (p * (1 - p)).max())
    hoeffding = np.sqrt(30.7 * n / 2)
    return 1 << int(min(n, 2 * min(bernstein, hoeffding) + 3)).bit_length()


@functools.lru_cache(maxsize=4)
def _tables(n: int, p_bytes: bytes) -> tuple[np.ndarray, np.ndarray]:
    p = np.frombuffer(p_bytes).copy()
    width = _width(n, p)
    first = np.clip((n * p).astype(np.int64) - width // 2, 0, max(0, n + 1 - width))
    tables = np.empty((len(p), width), dtype=np.uint64)
    _fill_tables(n, p, first, tables)
    return tables, first


def has_tables(n: int, p: np.ndarray) -> bool:
    return (width := _width(n, p)) <= 2**16 and width * len(p) <= _MOST_TABLE_CELLS


def _fill(
    n: int, p: np.ndarray, weights: np.ndarray, out: np.ndarray, rng: np.random.Generator
) -> None:
    keys = rng.integers(2**64, size=len(p), dtype=np.uint64)
    _accumulate(*_tables(n, p.tobytes()), weights, keys, out)


def binomial_columns(n: int, p: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Floats of shape (size, len(p)), with column j drawn from Binomial(n, p[j])."""
    if not has_tables(n, p):
        return rng.binomial(n, p, (size, len(p))).astype(np.float64)
    _fill(n, p, np.ones(len(p)), out := np.zeros((len(p), size)), rng)
    return out.T


def weighted_binomials(
    n: int, p: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """As `binomial_columns(...) @ weights`, with no count ever leaving the processor's cache."""
    out = np.zeros(size)
    for start in range(0, size, _TILE):
        _fill(n, p, weights, out[None, start : start + _TILE], rng)
    return out
