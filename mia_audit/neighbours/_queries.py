"""Neighbouring vectors of query answers, after the patterns of StatDP (Ding et al., 2018)."""

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._core._text import shorten
from mia_audit.errors import InputError
from mia_audit.neighbours._pair import Pair


def of_queries(length: int, *, differ: str = "one", centre: ArrayLike = 1.0) -> list[Pair]:
    """Pairs of float arrays of `length` query answers, each of sensitivity 1.

    `differ` says whether "one" answer may change, as in a histogram, or "all" of them, as in
    noisy max and the sparse vector technique. The answers lie around `centre`, one number or one
    per query: put it where the mechanism decides, such as at its threshold. The pairs' relation
    is "custom".

    >>> len(of_queries(5, differ="one")), len(of_queries(5, differ="all"))
    (2, 9)
    """
    length = _checks.count("length", length)
    ones = np.ones(length)
    first, half = np.arange(length) == 0, np.arange(length) < length // 2
    changes = [first * 1.0]
    if _checks.one_of("differ", differ, ("one", "all")) == "all":
        changes += [2.0 * first - 1, 2.0 * half - 1, ones]
    sides: list[tuple[np.ndarray, np.ndarray]] = [
        (ones, ones + sign * change) for change in changes for sign in (1, -1)
    ]
    if differ == "all":
        sides.append((half * 1.0, 1.0 - half))

    shift = _checks.floats("centre", centre) - 1
    if shift.shape not in ((), (length,)):
        raise InputError(f"centre must be one number or {length}, got shape {shift.shape}.")
    sides = [(a + shift, b + shift) for a, b in sides]

    def show(answers: np.ndarray) -> str:
        return shorten(f"[{', '.join(f'{answer:.12g}' for answer in answers)}]", 40)

    distinct = {(a.tobytes(), b.tobytes()): (a, b) for a, b in sides}
    return [
        Pair(a, b, relation="custom", label=f"the answers are {show(a)} or {show(b)}")
        for a, b in distinct.values()
    ]
