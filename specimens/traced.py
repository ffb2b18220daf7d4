"""Releases of many noisy steps, for `trace`. A fault's line ends in a comment that names it."""

import inspect
import random

import numpy as np
import pandas as pd
from numpy.random import laplace as imported_laplace
from scipy import stats

import mia_audit as mia

SUMS = 16
TABLE = np.random.default_rng(0).random((30, SUMS))
PURE, APPROXIMATE = mia.DP(1.0), mia.DP(1.0, 1e-5)


def table_search(outside=True):
    return mia.neighbours.search(TABLE, relation="add-remove", bounds=(0, 1), outside=outside)


def sixteen_sums(data, rng, fault=None):
    """Sixteen sums of values in [0, 1] share epsilon = 1. A fault touches only the sixth."""
    data, out, noise = np.nan_to_num(np.asarray(data, float)), {}, None
    for j in range(SUMS):
        column, here = np.clip(data[:, j], 0, 1), fault if j == 5 else None
        if here == "short":
            out[j] = column.sum() + rng.laplace(scale=0.9 * SUMS)  # short
        elif here == "clip":
            out[j] = np.clip(data[:, j], 0, 2).sum() + rng.laplace(scale=SUMS)  # clip
        elif here == "scale":
            out[j] = column.sum() + rng.laplace(scale=SUMS * column.max(initial=0.1))  # scale
        elif here == "branch":
            if column.max(initial=0) > 0.99:
                out[j] = column.sum() + rng.laplace(scale=SUMS)  # branch
        elif here == "exact":
            out[j] = column.sum()  # exact
        elif here == "reuse":
            out[j] = column.sum() + noise  # reuse
        else:
            noise = rng.laplace(scale=SUMS)
            out[j] = column.sum() + noise
    return out


# The kind of finding that each fault of `sixteen_sums` should give.
FAULTS = {
    "short": "budget",
    "clip": "budget",
    "scale": "scale",
    "branch": "branch",
    "exact": "output",
    "reuse": "reuse",
}


def line_of(fault, function=sixteen_sums):
    lines, first = inspect.getsourcelines(function)
    return first + next(k for k, line in enumerate(lines) if line.endswith(f"# {fault}\n"))


def textbook_gaussian(data, rng, scale=None):
    """The textbook scale is proved for epsilon below 1, and is too small at (16, 1e-5)."""
    scale = scale or np.sqrt(2 * np.log(1.25 / 1e-5)) / 16
    return np.clip(np.nan_to_num(data), 0, 1).sum() + rng.normal(0, scale)


# Ways to add noise to four sums in [0, 1]. Each is correct with `b` = 4, and 10% short with 3.6.

HELD, HELD_STATE = np.random.default_rng(1), np.random.RandomState(1)
SIGMA = 1.8654  # Times b, the least that gives (1, 1e-5)-DP to a shift of 2.
COLUMNS = list("abcd")
NARROW = TABLE[:, :4]


def narrow_search(relation="add-remove"):
    return mia.neighbours.search(NARROW, relation=relation, bounds=(0, 1), outside=False)


def _sums(data):
    return np.clip(data, 0, 1).sum(axis=0)


def _counts(data):
    return (data > 0.5).sum(axis=0)


def _series(data):
    return pd.DataFrame(data, columns=COLUMNS).clip(0, 1).sum()


def _in_place(data, rng, b):
    sums = _sums(data)
    sums += rng.laplace(0, b, sums.shape)
    return sums


def _by_index(data, rng, b):
    sums, noise = _sums(data), rng.laplace(size=10) * b
    for j in range(4):
        sums[j] -= noise[j + 2]
    return sums


def _column_in_place(data, rng, b):
    table = _series(data).to_frame("total")
    table["total"] += rng.laplace(scale=b, size=len(table))
    return table


def _noise_column(data, rng, b):
    table = _series(data).to_frame("total")
    table["noise"] = rng.laplace(size=len(table))
    return (table["total"] + b * table["noise"]).to_dict()


def _geometric(data, rng, b):
    p = 1 - np.exp(-1 / b)
    return _counts(data) + rng.geometric(p, 4) - rng.geometric(p, 4)


def _geometric_from_zero(data, rng, b):
    p = 1 - np.exp(-1 / b)
    return [int(c) + ((rng.geometric(p) - 1) - (rng.geometric(p) - 1)) for c in _counts(data)]


def _adaptive(data, rng, b):
    centre = np.zeros(4)
    for _ in range(2):
        steps = np.clip(data - centre, -1, 1).sum(axis=0)
        centre = centre + (steps + rng.laplace(0, 2 * b, 4)) / 1000
    return centre


def _synthetic(data, rng, b):
    weights = np.maximum(_sums(data) + rng.laplace(0, b, 4), 0) + 1
    return rng.choice(COLUMNS, size=20, p=weights / weights.sum())


def _own_generator(data, rng, b):
    return _sums(data) + np.random.default_rng(rng.integers(2**32)).laplace(0, b, 4)


class _Holder:
    def __init__(self):
        self.draw = np.random.default_rng(2).laplace

    def __call__(self, data, rng, b):
        return _sums(data) + self.draw(0, b, 4)


LAPLACE_WAYS = {
    "an array": lambda data, rng, b: _sums(data) + rng.laplace(scale=b, size=4),
    "a loop": lambda data, rng, b: [float(s) + rng.laplace(scale=b) for s in _sums(data)],
    "zip": lambda d, rng, b: [n + s for s, n in zip(_sums(d), rng.laplace(0, b, 4), strict=True)],
    "scaled": lambda data, rng, b: _sums(data) + 2 * rng.laplace(size=4) * b / 2,
    "a scale each": lambda d, rng, b: (
        _sums(d) * [1, 2, 3, 4] + rng.laplace(size=4) * b * np.arange(1, 5)
    ),
    "reshaped": lambda d, rng, b: np.add(
        _sums(d).reshape(2, 2), rng.laplace(0, b, 4).reshape(2, 2).T
    ),
    "loc": lambda data, rng, b: [max(0, rng.laplace(s, b)) for s in _sums(data)],
    "loc array": lambda data, rng, b: rng.laplace(_sums(data), b).round(1),
    "in place": _in_place,
    "indexed": _by_index,
    "float32": lambda d, rng, b: _sums(d.astype("f4")) + rng.laplace(0, b, 4).astype("f4"),
    "a Series": lambda data, rng, b: _series(data) + rng.laplace(0, b, 4),
    "a DataFrame": lambda d, rng, b: rng.laplace(0, b, (4, 1)) + _series(d).to_frame(),
    "a column in place": _column_in_place,
    "a column of noise": _noise_column,
    "a Series of noise": lambda d, rng, b: (
        _series(d) + pd.Series(rng.laplace(0, b, 4), COLUMNS[::-1])
    ),
    "Series.sub": lambda data, rng, b: _series(data).sub(rng.laplace(0, b, 4)),
    "Series.apply": lambda data, rng, b: _series(data).apply(lambda s: s + rng.laplace(0, b)),
    "np.random": lambda data, rng, b: _sums(data) + np.random.laplace(0, b, 4),
    "from-import": lambda data, rng, b: _sums(data) + imported_laplace(0, b, 4),
    "a held Generator": lambda data, rng, b: _sums(data) + HELD.laplace(0, b, 4),
    "a held RandomState": lambda data, rng, b: _sums(data) + HELD_STATE.laplace(0, b, 4),
    "a held method": _Holder(),
    "a new generator": lambda d, rng, b: _sums(d) + np.random.default_rng().laplace(0, b, 4),
    "a derived generator": _own_generator,
    "spawned": lambda data, rng, b: _sums(data) + rng.spawn(1)[0].laplace(0, b, 4),
    "SciPy": lambda d, rng, b: _sums(d) + stats.laplace(scale=b).rvs(4, random_state=rng),
    "two exponentials": lambda d, rng, b: (
        _sums(d) + (rng.exponential(b, 4) - rng.exponential(b, 4))
    ),
    "two geometrics": _geometric,
    "geometrics from zero": _geometric_from_zero,
    "SciPy's dlaplace": lambda data, rng, b: _counts(data) + stats.dlaplace.rvs(1 / b, size=4),
    "rounded": lambda d, rng, b: _counts(d) + np.round(rng.laplace(0, b, 4)).astype(int),
    "adaptive": _adaptive,
    "shuffled": lambda data, rng, b: _sums(rng.permutation(data)) + rng.laplace(0, b, 4),
    "synthetic rows": _synthetic,
}
GAUSSIAN_WAYS = {
    "normal": lambda data, rng, b: _sums(data) + rng.normal(0, SIGMA * b, 4),
    "standard_normal": lambda data, rng, b: _sums(data) + SIGMA * b * rng.standard_normal(4),
    "randn": lambda data, rng, b: _sums(data) + np.random.randn(4) * SIGMA * b,
    "random.gauss": lambda d, rng, b: [s + random.gauss(0, SIGMA * b) for s in _sums(d)],
    "two normals": lambda d, rng, b: (
        _sums(d) + SIGMA * b * (rng.normal(0, 0.6, 4) + rng.normal(0, 0.8, 4))
    ),
}
WAYS = {name: (way, PURE) for name, way in LAPLACE_WAYS.items()}
WAYS |= {name: (way, APPROXIMATE) for name, way in GAUSSIAN_WAYS.items()}


# Blocks that cost less than their steps.


def noisy_max(counts, rng):
    return int(np.argmax(counts + rng.laplace(scale=2, size=len(counts))))


def sparse_vector(counts, rng):
    threshold = 20 + rng.laplace(scale=2)
    return next(
        (k for k, count in enumerate(counts) if count + rng.laplace(scale=4) >= threshold), None
    )


def selection(data, rng, select, marked=True):
    if marked:
        select = mia.noisy_step(input="counts", sensitivity=1, norm="linf", cost=PURE)(select)
    return select(_counts(data), rng)


# Counts of the keys in the data, released above a threshold.

_pages = np.random.default_rng(0).choice(list("abcdef"), 150, p=[0.4, 0.3, 0.2, 0.06, 0.03, 0.01])
PAGES = _pages.tolist()
THRESHOLD = 1 + np.log(1 / (2 * APPROXIMATE.delta))


def keys_by_pandas(pages, rng, threshold=THRESHOLD):
    counts = pd.Series(pages, dtype=object).value_counts()
    noisy = counts + rng.laplace(size=len(counts))
    return noisy[noisy > threshold].to_dict()


def keys_by_numpy(pages, rng, threshold=THRESHOLD):
    keys, counts = np.unique(pages, return_counts=True)
    noisy = counts + rng.laplace(size=len(counts))
    return keys[noisy > threshold], noisy[noisy > threshold]


def keys_by_loop(pages, rng, threshold=THRESHOLD):
    noisy = {key: pages.count(key) + rng.laplace() for key in dict.fromkeys(pages)}
    return {key: count for key, count in noisy.items() if count > threshold}


THRESHOLDED = [keys_by_pandas, keys_by_numpy, keys_by_loop]
