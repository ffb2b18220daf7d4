import collections

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import mia_audit as mia
from specimens.searched import SYNTHESIZERS

CLAIM = mia.DP(1)
Metrics = collections.namedtuple("Metrics", "count total")
ROWS = [("Oslo", float(age)) for age in range(20, 50)]
TABLES = {
    "frame": lambda rows: pd.DataFrame(rows, columns=["city", "age"]),
    "tuples": list,
    "dicts": lambda rows: [{"city": city, "age": age} for city, age in rows],
    "object array": lambda rows: np.array(rows, dtype=object),
    "ages": lambda rows: np.array([age for _, age in rows]),
    "cities": lambda rows: [city for city, _ in rows],
}


@pytest.mark.parametrize("form", TABLES)
def test_a_resampled_row_is_found_wherever_it_lands(form):
    def resample(rows, rng):
        return TABLES[form]([rows[i] for i in rng.integers(len(rows), size=30)])

    pair = mia.Pair(ROWS, [*ROWS, ("Lima", 35.5)])
    result = mia.audit(resample, pair, CLAIM, rounds=400, seed=0)
    assert result.epsilon_lower > 2.5
    assert "Lima" in result.witness.event or "target" in result.witness.event


KEYED = {
    "frame": lambda rows: pd.DataFrame(rows, columns=["key", "count", "total"]),
    "index": lambda rows: pd.DataFrame(rows, columns=["key", "count", "total"]).set_index("key"),
    "pairs": lambda rows: [(key, Metrics(*rest)) for key, *rest in rows],
    "headed": lambda rows: [["key", "count", "total"], *map(list, rows)],
    "integer keys": lambda rows: [(ord(key), *rest) for key, *rest in rows],
}


@pytest.mark.parametrize("form", KEYED)
def test_shuffled_results_are_joined_on_their_key(form):
    def audit(shift):
        def grouped(bit, rng):
            noise = rng.laplace(size=(8, 2))
            noise[2, 1] += shift * bit
            return KEYED[form]([("abcdefgh"[k], *noise[k]) for k in rng.permutation(8)])

        return mia.audit(grouped, mia.Pair(0, 1), CLAIM, rounds=500, confidence=0.99, seed=0)

    assert not audit(1).violated
    assert audit(4).epsilon_lower > 2


def test_a_synthesizer_with_too_little_noise_is_refuted_and_a_correct_one_is_not():
    case = SYNTHESIZERS["a quarter of the noise"]
    assert case.audit(case.broken, rounds=2000, seed=0, stop_early=True).violated
    assert not case.audit(case.fixed, rounds=600, seed=0).violated


def test_a_wide_sum_is_attacked_along_the_pairs_difference():
    record = np.random.default_rng(0).choice([-1, 1], 2000) / 2000**0.5
    pair = mia.Pair(np.zeros((1, 2000)), np.r_[np.zeros((1, 2000)), [record]])

    @mia.batched
    def mechanism(data, rng, size):
        return data.sum(axis=0) + rng.normal(scale=0.5, size=(size, 2000))

    result = mia.audit(mechanism, pair, mia.GDP(2), rounds=2000, seed=0)
    assert 1.5 < result.lower_bound < 2
    assert "along the pair's difference" in result.witness.event


class NoisyMean(BaseEstimator):
    def __init__(self, rng, keeps_size):
        self.rng, self.keeps_size = rng, keeps_size

    def fit(self, x, y):
        self._exact = y.sum()  # Private by its name, and so not released.
        self.total_ = self._exact + self.rng.laplace()
        if self.keeps_size:
            self.n_samples_ = len(y)
        return self

    def predict(self, x):
        return np.full(len(x), self.total_)


X, Y = np.arange(6.0)[:, None], np.r_[np.zeros(5), 1]
LABELLED = mia.Pair((X[:5], Y[:5]), (X, Y))


@pytest.mark.parametrize("leaks", [False, True])
def test_an_estimator_releases_its_public_fitted_attributes(leaks):
    def fit(data, rng):
        return NoisyMean(rng, leaks).fit(*data)

    result = mia.audit(fit, LABELLED, CLAIM, rounds=600, confidence=0.999, seed=0)
    assert result.violated == leaks
    assert f"{'n_samples_, ' * leaks}predict(target), total_, and" in " ".join(result.assumptions)


def test_a_pipeline_gives_itself_away_by_its_prediction_on_the_target():
    def fit(data):
        return make_pipeline(StandardScaler(), DecisionTreeRegressor()).fit(*data)

    pair = mia.Pair((X, np.zeros(6)), (X, Y))
    result = mia.audit(fit, pair, CLAIM, rounds=100, seed=0)
    assert result.violated
    assert "predict(target)" in result.witness.event
