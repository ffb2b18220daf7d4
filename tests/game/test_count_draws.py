import numpy as np
import pytest

import mia_audit as mia
from mia_audit._game._draws import MOST_DRAWS, count_draws

HELD = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("mechanism", "draws"),
    [
        (sum, 0),
        (lambda data, rng: rng.laplace(), 1),
        (lambda data, rng: [rng.laplace() for _ in range(16)], 16),
        (lambda data: np.random.laplace(size=12), 12),
        (lambda data, rng: HELD.laplace(size=5) + rng.laplace(size=5), 10),
        (mia.batched(lambda data, rng, size: rng.laplace(size=(size, 3))), 3),
        (lambda data, rng: rng.normal(size=10**5), MOST_DRAWS),
        (lambda data, rng: rng.laplace() + data[9], 1),
    ],
)
def test_draws_are_counted_and_the_generators_are_left_alone(mechanism, draws):
    before = HELD.bit_generator.state
    assert count_draws(mechanism, mia.Pair([0], [1]), seed=0) == draws
    assert HELD.bit_generator.state == before
