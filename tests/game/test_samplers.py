import numpy as np
import pytest
from scipy import stats

import mia_audit as mia
from mia_audit._game._binomial import binomial_columns
from mia_audit.errors import InputError
from mia_audit.mechanisms import GaussianNoise, Mean, SubsampleColumns, SubsampleRows
from mia_audit.populations import Bernoulli, Empirical, Gaussian

POPULATIONS = {
    "bernoulli": Bernoulli([0.1, 0.5, 0.8]),
    "diagonal": Gaussian([0, 1, 0], [0.1, 0.2, 0.1]),
    "dense": Gaussian([0, 1, 0], np.eye(3) / 10 + 0.2),
    "long table": Empirical(np.random.default_rng(0).exponential(size=(40, 3))),
    "short table": Empirical(np.random.default_rng(0).exponential(size=(3, 3))),
}
MECHANISMS = {
    "mean": Mean(),
    "noise after rows": GaussianNoise(SubsampleRows(Mean(), 0.5), [0.1, 0.5, 1]),
    "noise within rows": SubsampleRows(GaussianNoise(Mean(), 0.5), 0.5),
}
CASES = [(p, m, "replace") for p in POPULATIONS for m in MECHANISMS.values()]
CASES += [(p, SubsampleColumns(Mean(), 0.5), "replace") for p in ("bernoulli", "diagonal")]
CASES += [("bernoulli", m, "add-remove") for m in MECHANISMS.values()]


@pytest.mark.parametrize(("population", "mechanism", "relation"), CASES)
def test_sampler_has_the_law_of_the_literal_game(population, mechanism, relation):
    game = mia.RandomDataset(POPULATIONS[population], [3, -1, 2], n=6, relation=relation)
    score = mia.scores.Linear([1, -0.7, 1.3], 0.2)
    literal = mia.play(mechanism, game, score, rounds=4000, seed=0)
    quick = mia.play(mechanism, game, score, rounds=20_000, seed=1, shortcut=True)
    for bit in (False, True):
        a, b = (played.scores[played.member == bit].round(9) for played in (literal, quick))
        assert stats.ks_2samp(a, b).pvalue > 1e-4


@pytest.mark.parametrize("n", [0, 1, 7, 1000, 10**6, 10**9])
def test_counts_are_binomial_and_independent(n):
    p = np.array([0, 1e-3, 0.3, 0.3, 0.5, 0.999, 1])
    counts = binomial_columns(n, p, 100_000, np.random.default_rng(0))
    for column, rate in zip(counts.T, p, strict=True):
        values, seen = np.unique(column, return_counts=True)
        # The Dvoretzky-Kiefer-Wolfowitz inequality allows this gap with probability 1e-4.
        assert np.abs(seen.cumsum() / 1e5 - stats.binom.cdf(values, n, rate)).max() < 0.007
    if n:
        assert abs(np.corrcoef(counts[:, 2], counts[:, 3])[0, 1]) < 0.015
        assert abs(np.corrcoef(counts[1:, 2], counts[:-1, 2])[0, 1]) < 0.015


class _Median(Mean):
    def __call__(self, data):
        return np.median(data, axis=0)


class _Coins(Bernoulli):
    pass


@pytest.mark.parametrize(
    ("mechanism", "population"),
    [
        (_Median(), POPULATIONS["bernoulli"]),
        (Mean(), _Coins([0.5] * 3)),
        (SubsampleColumns(Mean(), 0.5), POPULATIONS["dense"]),
    ],
)
def test_anything_else_has_no_shortcut(mechanism, population):
    with pytest.raises(InputError, match="literal game"):
        mia.play(
            mechanism, mia.RandomDataset(population, [1, 1, 1], n=4), sum, rounds=10, shortcut=True
        )
