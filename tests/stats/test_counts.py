"""The expected values were computed with jax-privacy 2.0.0 (mu: its later source)."""

import numpy as np
import pytest

import mia_audit as mia
from mia_audit import stats, theory
from mia_audit.errors import InputError
from specimens.score_laws import least_favourable, response, too_often


@pytest.mark.parametrize(
    ("counts", "delta", "expected"),
    [
        ((500, 500, 100, 900), 0, 1.3597527148510107),
        ((900, 100, 500, 500), 1e-5, 1.3597313721461446),
        ((1000, 0, 0, 1000), 0, 5.600587531298923),
        ((50, 950, 0, 1000), 1e-5, 2.316195127642076),
        ((80, 20, 100, 900), 0, 1.77277791992852),
        ((500, 500, 500, 500), 0, 0.0),
    ],
)
def test_clopper_pearson(counts, delta, expected):
    named = dict(zip(("tp", "fn", "fp", "tn"), counts, strict=True))
    assert stats.epsilon_from_counts(**named, delta=delta) == pytest.approx(expected, abs=1e-8)


def test_mu_from_counts():
    mu = stats.mu_from_counts(tp=731, fn=269, fp=269, tn=731, confidence=1 - 0.05 / 3)
    assert theory.epsilon(mu**2, 1e-5) == pytest.approx(4.508716060786806, abs=1e-5)


@pytest.mark.parametrize(
    "bound", [stats.epsilon_from_counts, stats.mu_from_counts, stats.rho_from_counts]
)
def test_a_test_worse_than_guessing_shows_nothing(bound):
    assert bound(tp=100, fn=900, fp=900, tn=100) == 0


def test_rho_of_randomized_response_is_approached_from_below():
    truth = np.tanh(0.5)  # epsilon·tanh(epsilon / 2), at epsilon = 1
    hits = round(10**8 * np.e / (1 + np.e))
    found = stats.rho_from_counts(tp=hits, fn=10**8 - hits, fp=10**8 - hits, tn=hits)
    assert truth - 0.002 < found < truth


@pytest.mark.parametrize(
    ("m", "r", "v", "delta", "epsilon", "p_value", "gaussian"),
    [
        (100, 100, 75, 1e-4, 0.6994669106, 0.005782986302030884, 1.3325053219),
        (1000, 100, 100, 1e-5, 3.4653762294, 0.00041945437447438904, 5.5490279999),
        (100_000, 1510, 1439, 1e-5, 2.6758509126, 0.0036509762898014634, 3.3090835240),
    ],
)
def test_one_run_bounds(m, r, v, delta, epsilon, p_value, gaussian):
    counts = {"canaries": m, "guesses": r, "correct": v}
    assert stats.one_run_epsilon(**counts, delta=delta) == pytest.approx(epsilon, abs=2e-5)
    assert stats.one_run_p_value(**counts, epsilon=0.5, delta=delta) == pytest.approx(p_value)
    assert theory.epsilon(stats.one_run_mu(**counts) ** 2, delta) == pytest.approx(
        gaussian, abs=1e-4
    )


@pytest.mark.parametrize("epsilon", [0.0, 1.0])
def test_one_run_scores_from_both_sides(epsilon):
    rng, law, bounds = np.random.default_rng(0), least_favourable(epsilon), []
    for _ in range(300):
        bits = rng.random(2000) < 0.5
        bounds.append(stats.OneRun(law.draw(bits, rng), bits).epsilon_lower())
    assert not too_often(sum(bound > epsilon for bound in bounds), 300)
    assert np.mean(bounds) >= 0.85 * epsilon


def test_one_run_mu_from_both_sides():
    rng, bounds = np.random.default_rng(0), []
    for _ in range(20):
        bits = rng.random(2000) < 0.5
        bounds.append(stats.OneRun(bits + rng.normal(size=2000), bits).mu_lower())
    assert 0.5 < np.mean(bounds) < max(bounds) < 1


def test_one_run_ties_do_not_follow_row_order():
    member = np.arange(1000) >= 500
    assert stats.OneRun(np.r_[np.zeros(999), 1], member).epsilon_lower() == 0


def test_impossible_counts_are_refused():
    with pytest.raises(InputError, match="correct <= guesses"):
        stats.one_run_epsilon(canaries=10, guesses=5, correct=6)
    with pytest.raises(InputError, match="both classes"):
        stats.epsilon_from_counts(tp=0, fn=0, fp=1, tn=5)
    with pytest.raises(InputError, match="fair coin"):
        stats.OneRun(np.arange(1100), np.arange(1100) < 100)


@pytest.mark.parametrize(
    ("claim", "truth", "noise"),
    [(mia.DP(1), 1.5, "laplace"), (mia.GDP(1), 1.5, "normal"), (mia.ZCDP(0.7), 1.125, "normal")],
)
def test_planned_rounds_suffice_and_are_not_wasteful(claim, truth, noise):
    mechanism = mia.batched(lambda x, rng, size: 1.5 * x + getattr(rng, noise)(size=size))
    planned = stats.rounds_to_refute(claim, truth)

    def refuted(rounds):
        return sum(
            mia.audit(mechanism, mia.Pair(0, 1), claim, rounds=rounds, seed=s).violated
            for s in range(20)
        )

    assert refuted(planned) >= 15
    assert refuted(planned // 4) <= 14


def test_the_planner_needs_an_excess():
    with pytest.raises(InputError, match="truth must be a finite number above 1"):
        stats.rounds_to_refute(mia.DP(1), 0.9)


@pytest.mark.parametrize("members_first", [True, False])
def test_one_run_ties_favour_no_order_of_the_rows(members_first):
    rng, accused = np.random.default_rng(0), 0
    for _ in range(300):
        member = np.sort(rng.random(48) < 0.5)[:: -1 if members_first else 1]
        accused += stats.OneRun(np.arange(48) == rng.integers(48), member).epsilon_lower() > 0
    assert accused == 0


def test_one_run_tied_scores_from_both_sides():
    rng, bounds = np.random.default_rng(0), []
    for _ in range(200):
        bits = np.sort(rng.random(1000) < 0.5)
        bounds.append(stats.OneRun(response(1).draw(bits, rng), bits).epsilon_lower())
    assert not too_often(sum(bound > 1 for bound in bounds), 200)
    assert np.mean(bounds) > 0.75


def test_a_composed_release_needs_the_rounds_planned_for_it():
    counts = mia.batched(lambda x, rng, size: x + rng.laplace(scale=6 / 2, size=(size, 6)))
    arguments = counts, mia.Pair(0, 1), mia.DP(1.6)
    best_score = mia.batched(lambda outputs: outputs.clip(0, 1).sum(axis=1))

    def refuted(rounds):
        runs = (mia.audit(*arguments, score=best_score, rounds=rounds, seed=s) for s in range(10))
        return sum(result.violated for result in runs)

    planned = stats.rounds_to_refute(mia.DP(1.6), 2, releases=6)
    assert refuted(planned) >= 7
    assert refuted(planned // 5) <= 5
    assert planned > 10 * stats.rounds_to_refute(mia.DP(1.6), 2)
