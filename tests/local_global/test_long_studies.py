import functools

import pytest

from mia_audit import local_global
from mia_audit.errors import CheckpointError

STUDIES = [
    functools.partial(local_global.compare_models, {"a": 9, "b": 1, "c": 0}, users=[100, 1000]),
    functools.partial(local_global.evaluate_recommender, users=[100, 1000]),
    functools.partial(
        local_global.evaluate_recommender, visits=local_global.synthetic_visits(50, seed=0)
    ),
]


@pytest.mark.parametrize("study", STUDIES)
def test_workers_and_a_resumed_checkpoint_give_the_same_table(study, tmp_path):
    expected = study(repeats=3, seed=0).table
    assert study(repeats=3, seed=0, n_jobs=2, checkpoint=tmp_path).table.equals(expected)
    min(tmp_path.glob("*.block")).unlink()
    assert study(repeats=3, checkpoint=tmp_path).table.equals(expected)
    with pytest.raises(CheckpointError, match=r"another .*users"):
        study(repeats=3, checkpoint=tmp_path, users=[10, 20])
