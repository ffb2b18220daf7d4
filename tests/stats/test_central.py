"""The tests of GDP and zCDP claims, from both sides."""

import numpy as np
import pytest
from scipy import special

import mia_audit as mia
from specimens.score_laws import GAUSSIAN, Law, response, scores_of, too_often

pytestmark = pytest.mark.filterwarnings("ignore::mia_audit.errors.AuditWarning")
RIGHT = special.expit(1)
# Each law with its true mu and rho. Randomized response meets both tests' limits exactly.
LAWS = {
    "Gaussian": (GAUSSIAN, 1.0, 0.5),
    "randomized response": (response(1), 2 * special.ndtri(RIGHT), 2 * RIGHT - 1),
    "no signal": (response(0), 0.0, 0.0),
}


@pytest.mark.parametrize("design", [40, 2000, (1500, 150)], ids=str)
@pytest.mark.parametrize("name", LAWS)
def test_the_bounds_rarely_exceed_the_truth(name, design):
    (law, mu, rho), rng = LAWS[name], np.random.default_rng(0)
    runs = [scores_of(law, design, rng) for _ in range(150)]
    assert not too_often(sum(run.mu_lower() > mu for run in runs), 150)
    assert not too_often(sum(run.rho_lower() > rho for run in runs), 150)


def test_the_bounds_come_near_a_gaussians_truth_on_any_scale():
    rng = np.random.default_rng(0)
    runs = [scores_of(GAUSSIAN, 20_000, rng) for _ in range(100)]
    assert np.mean([run.mu_lower() for run in runs]) >= 0.96
    assert np.mean([run.rho_lower() for run in runs]) >= 0.88 * 0.5
    skewed = mia.Scores(np.exp(5 * runs[0].scores), runs[0].member)
    assert skewed.rho_lower(seed=0) == runs[0].rho_lower(seed=0)


def test_a_fault_that_lives_in_a_tail_is_still_found():
    """Accuracy shows mu = 0.4 here, and the tail far more."""
    law = Law(lambda b, rng: np.where(rng.random(len(b)) < 0.06 * b, 9, rng.normal(0.3 * b)), 0)
    rng = np.random.default_rng(0)
    runs = [scores_of(law, 20_000, rng) for _ in range(20)]
    assert sum(run.mu_lower() > 1 for run in runs) >= 18
    assert sum(run.rho_lower() > 0.5 for run in runs) >= 18


@pytest.mark.parametrize("stop_early", [False, True])
def test_an_audit_refutes_a_rho_that_is_a_quarter_too_low(stop_early):
    count = mia.batched(lambda x, rng, size: x + rng.normal(size=size))
    for rho, verdict in ((0.4, "violated"), (0.5, "not refuted")):
        result = mia.audit(count, mia.Pair(0, 1), mia.ZCDP(rho), seed=0, stop_early=stop_early)
        assert result.verdict == verdict
