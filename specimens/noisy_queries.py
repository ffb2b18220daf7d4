"""Noisy max and sparse vector variants, as benchmarked by StatDP and DP-Sniper at epsilon = 0.1.

The sparse vector answers 1 for above and 0 for below; -1 pads the answers after it stops.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import mia_audit as mia


def noisy_max(exponential: bool, release_value: bool) -> Callable[..., Any]:
    @mia.batched
    def mechanism(answers: np.ndarray, rng: np.random.Generator, size: int) -> np.ndarray:
        draw = rng.exponential if exponential else rng.laplace
        noisy = answers + draw(scale=20, size=(size, len(answers)))
        return noisy.max(axis=1) if release_value else noisy.argmax(axis=1)

    return mechanism


def sparse_vector(
    threshold: float,
    threshold_scale: float,
    query_scale: float,
    stops: bool = True,
    release_value: bool = False,
) -> Callable[..., Any]:
    @mia.batched
    def mechanism(answers: np.ndarray, rng: np.random.Generator, size: int) -> np.ndarray:
        noisy = answers + rng.laplace(scale=query_scale, size=(size, len(answers)))
        above = noisy >= threshold + rng.laplace(scale=threshold_scale, size=(size, 1))
        output = np.where(above, noisy if release_value else 1.0, 0.0)
        if stops:
            output[above.cumsum(axis=1) > above] = -1
        return output

    return mechanism


# Name: (mechanism, queries, whether it is private, DP-Sniper's published bound).
SUITE = {
    "RNM1": (noisy_max(False, False), 5, True, 0.0923),
    "RNM2": (noisy_max(True, False), 5, True, 0.0975),
    "RNM3": (noisy_max(False, True), 5, False, 0.2478),
    "RNM4": (noisy_max(True, True), 5, False, 0.3463),
    "SVT1": (sparse_vector(0.5, 20, 40), 10, True, 0.0858),
    "SVT3": (sparse_vector(1, 20, 20, release_value=True), 10, False, 0.1716),
    "SVT4": (sparse_vector(1, 40, 40 / 3), 10, False, 0.1687),
    "SVT5": (sparse_vector(1, 20, 0, stops=False), 10, False, 1.761),
    "SVT6": (sparse_vector(1, 20, 20, stops=False), 10, False, 0.2720),
}
