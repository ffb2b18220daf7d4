"""The tests of Poisson sampling, on samplers alone."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from mia_audit.training._watch._sampling import Batches
from specimens.training_digits import digits, private

RECORDS, RATE = 1000, 0.04


class Sampler:
    def __init__(self, epoch, seed):
        self.epoch, self.rng = epoch, np.random.default_rng(seed)

    def __iter__(self):
        return iter(self.epoch(self.rng))


def poisson(rng, rate=RATE):
    return [np.flatnonzero(rng.random(RECORDS) < rate) for _ in range(25)]


def fault(epoch, seed=0, level=0.001):
    sampler = Sampler(epoch, seed)
    batches = Batches(DataLoader(range(RECORDS), batch_sampler=sampler))
    with batches.recorded():
        sizes = [len(batch) for _ in range(4) for batch in sampler]
    return batches.fault(RATE, sizes, level)


@pytest.mark.parametrize("rate", [RATE, RATE / 2, 0.0005])
def test_poisson_samples_keep_the_error_level(rate):
    accused = [fault(lambda rng: poisson(rng, rate), seed, 0.2) for seed in range(40)]
    assert sum(map(bool, accused)) <= 8


def uneven_shuffle(rng):
    return np.split(rng.permutation(RECORDS), rng.multinomial(RECORDS, [RATE] * 25).cumsum()[:-1])


@pytest.mark.parametrize(
    ("epoch", "words"),
    [
        (lambda rng: rng.permutation(RECORDS).reshape(25, -1), "exactly 40"),
        (lambda rng: [rng.choice(RECORDS, 40, replace=False) for _ in range(25)], "exactly 40"),
        (uneven_shuffle, "shuffled"),
        (lambda rng: poisson(rng, 1.2 * RATE), "sampling rate is 0.04"),
        (lambda rng: poisson(np.random.default_rng(0)), "drawn twice"),
        (lambda rng: [np.union1d(batch, [7]) for batch in poisson(rng, 0.035)], "record 7"),
        (lambda rng: [rng.integers(RECORDS, size=rng.poisson(40)) for _ in range(25)], "twice"),
    ],
)
def test_other_samplers_are_refuted(epoch, words):
    assert words in fault(epoch)


def test_a_loop_over_the_original_loader_is_refuted():
    run = private()
    with run.watch(seed=0) as auditor:
        run.train(30, DataLoader(TensorDataset(*digits()), 64, shuffle=True))
    assert "did not draw them from the loader" in auditor.result().findings["sampling"]


def test_untested_sampling_is_said():
    torch.manual_seed(0)
    result = private(poisson_sampling=False).audit(30, loader=None)
    assert not result.violated
    assert "sampling was not tested" in str(result)
