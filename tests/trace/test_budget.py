"""Composition agrees with an independent accountant, and with closed forms."""

import math

import numpy as np
import pytest
from dp_accounting.pld import common
from dp_accounting.pld import privacy_loss_distribution as pld
from scipy import special

import mia_audit as mia
from mia_audit._trace._budget import TOLERANCE, Losses, spend


def losses(laplace=(), pure=(), rho=0.0, delta=0.0):
    return Losses(np.array(laplace, float), np.array(pure, float), rho, delta)


@pytest.mark.parametrize(
    ("laplace", "pure", "mu", "delta"),
    [
        ([1 / 16] * 16, [], 0, 1e-5),
        ([0.01] * 2000, [], 0, 1e-6),
        ([0.5], [], 0.2, 1e-9),
        ([], [0.1] * 50, 0, 1e-5),
        ([], [], 3.0, 1e-5),
        ([4, 6], [2], 1.5, 1e-5),
        (np.linspace(0.01, 0.2, 40), [], 0.1, 1e-5),
    ],
)
def test_epsilon_is_that_of_dp_accounting(laplace, pure, mu, delta):
    grid = {"value_discretization_interval": 2e-4 if max([*laplace, mu]) > 1 else 5e-5}
    parts = [
        pld.from_laplace_mechanism(1 / epsilon, **grid).self_compose(int(count))
        for epsilon, count in zip(*np.unique(laplace, return_counts=True), strict=True)
    ]
    if pure:
        step = common.DifferentialPrivacyParameters(pure[0], 0)
        parts.append(pld.from_privacy_parameters(step, **grid).self_compose(len(pure)))
    parts += [pld.from_gaussian_mechanism(1 / mu, **grid)] if mu else []
    whole = parts[0]
    for part in parts[1:]:
        whole = whole.compose(part)
    ours = spend(losses(laplace, pure, mu**2 / 2), mia.DP(1, delta))
    assert ours == pytest.approx(whole.get_epsilon_for_delta(delta), rel=TOLERANCE / 2)


def test_pure_steps_under_gaussian_claims():
    assert spend(losses(pure=[1]), mia.GDP(1)) == pytest.approx(
        -2 * special.ndtri(special.expit(-1)), rel=5e-4
    )
    assert spend(losses(pure=[1]), mia.ZCDP(1)) == pytest.approx(math.tanh(0.5))
    assert spend(losses(laplace=[1], rho=0.1), mia.ZCDP(1)) == pytest.approx(math.exp(-1) + 0.1)


def test_delta_must_be_covered():
    assert spend(losses(pure=[1], delta=1e-5), mia.DP(1, 1e-5)) == pytest.approx(1, rel=5e-4)
    for claim in (mia.DP(9, 0.99e-5), mia.DP(9), mia.GDP(9), mia.ZCDP(9)):
        assert spend(losses(pure=[1], delta=1e-5), claim) == math.inf
