"""A Laplace count, and the pair that it is tight on."""

import mia_audit as mia

PAIR = mia.Pair([0, 1], [1, 1])


def laplace_count(epsilon: float):
    return lambda data, rng: sum(data) + rng.laplace(scale=1 / epsilon)
