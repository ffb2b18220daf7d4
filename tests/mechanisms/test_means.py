import numpy as np
import pandas as pd
import pytest

import mia_audit as mia
from mia_audit.errors import InputError
from mia_audit.mechanisms import (
    GaussianMean,
    GaussianNoise,
    LaplaceMean,
    Mean,
    SubsampleColumns,
    SubsampleRows,
)


@pytest.mark.parametrize("kind", [LaplaceMean, GaussianMean])
@pytest.mark.parametrize("bounds", [(-1, 2), ([0, -1, 0], [1, 2, 5])], ids=["scalar", "columns"])
def test_private_means_keep_their_claim_and_no_smaller_one(kind, bounds):
    low, high = np.array(bounds, dtype=float)
    pair, mechanism = mia.Pair([low - 5, low], [high + 5, low]), kind(1.0, bounds=bounds)
    result = mia.audit(mechanism, pair, mechanism.claim, rounds=100_000, confidence=0.999, seed=0)
    assert result.verdict == "not refuted"
    assert result.lower_bound > 0.88
    assert mia.audit(
        kind(1.3, bounds=bounds), pair, mechanism.claim, rounds=100_000, seed=0
    ).violated


def test_private_means_survive_hostile_records():
    mechanism = LaplaceMean(1.0, bounds=(0, 1))
    pairs = mia.neighbours.of_records(np.linspace(0, 1, 5), bounds=(0, 1), relation="replace")
    assert mia.testing.assert_not_violated(mechanism, pairs, mechanism.claim).notes == ()


def test_noise_is_per_column_and_shrinks_with_n():
    release, rng = GaussianNoise(Mean(), [0, 2]), np.random.default_rng(0)
    outputs = np.array([release(np.ones((16, 2)), rng) for _ in range(3000)])
    np.testing.assert_allclose(outputs.std(axis=0), [0, 0.5], atol=0.03)


@pytest.mark.parametrize(
    "data", [list(range(10)), np.arange(10), pd.DataFrame({"a": range(10)})], ids=type
)
def test_row_sampling_keeps_the_type_and_never_repeats(data):
    sample = SubsampleRows(lambda rows: rows, 0.5)(data, np.random.default_rng(0))
    assert type(sample) is type(data)
    assert len(np.unique(sample)) == len(sample) == 5


def test_columns_are_sampled_on_their_own():
    data = np.arange(100.0)[:, None] * np.ones(2)
    sample = SubsampleColumns(lambda rows: rows, 0.2)(data, np.random.default_rng(0))
    assert sample.shape == (20, 2)
    assert set(sample[:, 0]) != set(sample[:, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LaplaceMean(0, bounds=(0, 1)), "epsilon"),
        (lambda: LaplaceMean(1, bounds=(1, 0)), "low < high"),
        (lambda: GaussianMean(1, bounds=3), "pair"),
        (lambda: GaussianNoise(Mean(), -1), "negative"),
        (lambda: SubsampleRows(Mean(), 0), "rate"),
        (lambda: SubsampleRows(0.5, Mean()), "callable"),
        (lambda: Mean()([]), "n >= 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
