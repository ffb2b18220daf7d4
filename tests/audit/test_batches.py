"""An output's features depend on that output alone, never on its batch or its container."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mia_audit as mia
from mia_audit._core._payload import TEXTS
from mia_audit.scores._learned._encoder import Encoder
from mia_audit.scores._learned._features import row_sums

ENCODER = Encoder(batched=True)


def _objects(outputs):
    return np.fromiter(outputs, dtype=object, count=len(outputs))


def _inferred(outputs):
    try:
        return np.array(outputs)
    except ValueError:  # Ragged.
        return _objects(outputs)


CONTAINERS = {
    "list": list,
    "objects": _objects,
    "array": _inferred,
    "list from an array": lambda outputs: _inferred(outputs).tolist(),
    "series": lambda outputs: np.asarray(pd.Series(outputs)),
}
cells = st.sampled_from([None, True, False, 0, 3, 2**60 + 1, 1.0, 2.5, np.nan, np.inf, "a", "b"])
outputs = cells | st.lists(cells, min_size=1, max_size=3) | st.tuples(cells, cells)


def fields(stack, row):
    is_list = isinstance(stack, list)
    payload = ENCODER.finish([*map(ENCODER.take, stack)]) if is_list else ENCODER.batch(stack)
    found = {key: array[row] for key, array in payload.items() if key != TEXTS}
    known = {key: np.flatnonzero(~np.isnan(values)) for key, values in found.items()}
    return {key: (at.tolist(), found[key][at].tolist()) for key, at in known.items() if len(at)}


@pytest.mark.parametrize("container", CONTAINERS)
@settings(max_examples=150, derandomize=True)
@given(st.lists(cells, min_size=1, max_size=5) | st.lists(outputs, min_size=1, max_size=4))
def test_an_output_is_read_as_if_it_were_alone(container, batch):
    stack = CONTAINERS[container](batch)
    for row, output in enumerate(batch):
        assert fields(stack, row) == fields([output], 0)


@settings(derandomize=True)
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4))
def test_a_dict_of_columns_is_read_like_a_list_of_dicts(batch):
    columns = {key: _inferred([row[j] for row in batch]) for j, key in enumerate("xy")}
    for row, (x, y) in enumerate(batch):
        assert fields(columns, row) == fields([{"x": x, "y": y}], 0)


@pytest.mark.parametrize("width", [3, 64, 200])
@pytest.mark.parametrize("order", "CF")
def test_a_rows_sum_rounds_the_same_in_any_batch(width, order):
    values = np.asarray(np.random.default_rng(0).normal(size=(40, width)), order=order)
    assert row_sums(values).tolist() == [row_sums(row[None].copy())[0] for row in values]


@pytest.mark.parametrize(("ratio", "accused"), [(np.e, 0), (30, 8)])
def test_a_rare_none_in_a_batch_accuses_only_a_mechanism_that_leaks(ratio, accused):
    @mia.batched
    def mechanism(bit, rng, size):
        return np.array([None if u < 0.02 * ratio**bit else 1.0 for u in rng.random(size)])

    options = {"rounds": 3000, "stop_early": True, "confidence": 0.99}
    runs = [mia.audit(mechanism, mia.Pair(0, 1), mia.DP(1), seed=s, **options) for s in range(8)]
    assert sum(result.violated for result in runs) == accused


def test_keys_are_named_alike_in_every_process():
    code = (
        "from mia_audit.scores._learned._row import key_text;"
        "print(key_text((frozenset('abcdefg'), 1)))"
    )
    names = {
        subprocess.check_output(
            [sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(names) == 1
