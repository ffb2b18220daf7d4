"""The upper confidence limit that the KL-UCB policies share."""

import math

from mia_audit._core._compiled import compiled


@compiled()
def divergence(p: float, q: float, epsilon: float) -> float:
    """The least ε(z - p) + kl(z, q) over z in [p, q], for p <= q < 1. At ε = ∞ it is kl(p, q)."""
    z, cost = p, 0.0
    if epsilon < 700:
        z = max(p, q / (q + (1 - q) * math.exp(epsilon)))
        cost = epsilon * (z - p)
    if z > 0:
        cost += z * math.log(z / q)
    return cost + (1 - z) * math.log((1 - z) / (1 - q))


@compiled()
def upper_limit(mean: float, level: float, epsilon: float) -> float:
    """The largest q whose divergence from the clipped mean is at most `level`."""
    p = min(max(mean, 0.0), 1.0)
    low, high = p, 1.0
    while high - low > 1e-12:
        middle = (low + high) / 2
        if divergence(p, middle, epsilon) <= level:
            low = middle
        else:
            high = middle
    return 1.0 if high == 1.0 else low
