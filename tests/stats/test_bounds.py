import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mia_audit as mia
from mia_audit.stats._cuts import Sides, all_cuts
from mia_audit.stats._sequential import sequential_test
from specimens.score_laws import GAUSSIAN, HARD_CASES, TIGHTNESS, laplace, scores_of, too_often


@pytest.mark.filterwarnings("ignore::mia_audit.errors.AuditWarning")
@pytest.mark.parametrize("design", [600, (300, 300), (600, 60), (60, 600)], ids=str)
@pytest.mark.parametrize("case", HARD_CASES)
def test_bound_rarely_exceeds_the_truth(case, design):
    law, rng = HARD_CASES[case], np.random.default_rng(0)
    bounds = [scores_of(law, design, rng).epsilon_lower(law.delta) for _ in range(250)]
    assert not too_often(sum(bound > law.epsilon for bound in bounds), 250)


@pytest.mark.parametrize("case", TIGHTNESS)
def test_bound_comes_near_the_truth(case):
    (law, target), rng = TIGHTNESS[case], np.random.default_rng(0)
    bounds = [scores_of(law, (10_000, 10_000), rng).epsilon_lower(law.delta) for _ in range(100)]
    assert target <= np.mean(bounds) < law.epsilon


@pytest.mark.parametrize("design", [(20_000, 2000), (2000, 20_000)], ids=str)
def test_unbalanced_classes_come_near_the_truth(design):
    rng = np.random.default_rng(0)
    assert np.mean([scores_of(laplace(1), design, rng).epsilon_lower() for _ in range(20)]) > 0.87


def _stopped(law, claim, rng):
    test = sequential_test(claim, 0.05, 2000, either_way=True)
    while test.rounds < 2000 and not test.refuted():
        bits = rng.random(50) < 0.5
        test.add(law.draw(bits, rng), bits)
    return test


@pytest.mark.parametrize("case", HARD_CASES)
def test_looking_after_every_block_stays_valid(case):
    law, rng = HARD_CASES[case], np.random.default_rng(0)
    claim = mia.DP(law.epsilon, law.delta)
    assert not too_often(sum(_stopped(law, claim, rng).refuted() for _ in range(100)), 100)


@pytest.mark.parametrize(("law", "claim"), [(laplace(2), mia.DP(1)), (GAUSSIAN, mia.GDP(0.3))])
def test_a_false_claim_stops_early(law, claim):
    rng = np.random.default_rng(0)
    tests = [_stopped(law, claim, rng) for _ in range(20)]
    assert all(test.bound().value > claim.value for test in tests)
    assert np.median([test.rounds for test in tests]) <= 500


values = st.lists(st.sampled_from([-np.inf, -1.0, 0.0, 0.5, 2.0, np.inf]), min_size=1, max_size=60)


@given(values, values)
def test_tails_never_overlap_and_ignore_membership(a, b):
    cuts = all_cuts(Sides(np.sort(a), np.sort(b)))
    pooled = all_cuts(Sides(np.sort(a + b), np.empty(0)))
    if len(set(a + b)) == 1:
        assert cuts is None
    else:
        assert cuts.top.min() > cuts.bottom.max()
        np.testing.assert_array_equal([cuts.top, cuts.bottom], [pooled.top, pooled.bottom])


def test_pooled_order_statistics_of_large_samples_match_a_sort():
    rng = np.random.default_rng(0)
    a, b = np.sort(rng.normal(size=90_000).round(2)), np.sort(rng.normal(3, size=30_000))
    ranks = np.r_[0, rng.integers(120_000, size=500), 119_999]
    np.testing.assert_array_equal(Sides(a, b).pooled(ranks), np.sort(np.r_[a, b])[ranks])
