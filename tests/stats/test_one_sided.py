import numpy as np
import pytest
from scipy import special

from mia_audit.stats._betting import Focus, betting_bound
from mia_audit.stats._cuts import Sides


def bound(rng, rates, delta, path, rounds=4000):
    """The 95% bound from an event with these chances, on the side that it favours and the other."""
    member = rng.random(rounds) < 0.5
    happened = rng.random(rounds) < np.where(member == (path == 0), *rates)
    sides = Sides.of(happened * (1.0 if path == 0 else -1.0), member)
    return betting_bound(sides, delta, 0.05, focus=Focus(path, 0.0, one_sided=True))[0]


@pytest.mark.parametrize("path", [0, 1])
@pytest.mark.parametrize(
    ("rates", "delta", "epsilon"),
    [
        ((0.005, 0), 0.005, 0),
        ((0.004, 0.004 / np.e), 0, 1),
        ((0.002 + 0.004, 0.002), 0.002, np.log(2)),
    ],
)
def test_a_bold_bet_exceeds_the_truth_no_more_often_than_allowed(rates, delta, epsilon, path):
    rng = np.random.default_rng(0)
    assert np.mean([bound(rng, rates, delta, path) > epsilon for _ in range(400)]) <= 0.06


@pytest.mark.parametrize("path", [0, 1])
def test_a_bold_bet_is_nearly_the_exact_test_of_its_event(path):
    sign = 1.0 if path == 0 else -1.0
    favoured, other = np.sort(sign * (np.arange(3000) < 30)), np.zeros(3000)
    sides = Sides(favoured, other) if path == 0 else Sides(other, favoured)
    found, _ = betting_bound(sides, 1e-5, 0.001, focus=Focus(path, 0.0, one_sided=True))
    exact = special.logit(0.001 ** (1 / 30))
    assert exact - 0.04 < found < exact
