import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

from mia_audit import models
from mia_audit.errors import AuditWarning, CheckpointError, InputError, MechanismError
from mia_audit.models._references._fits import Design

X, Y = make_classification(100, 6, flip_y=0.3, random_state=0)
TREE = DecisionTreeClassifier(min_samples_leaf=3, max_features=2)
QUICK = {"references": 4, "targets": 4, "seed": 0}


@pytest.mark.parametrize("share", [0.25, 0.5, 0.75])
def test_every_record_is_split_equally_often_in_models_of_the_right_size(share):
    design, rng = Design.nearest(8, share), np.random.default_rng(0)
    member = np.array([design.training_rows(np.arange(4000), pair, 0, rng) for pair in range(8)])
    assert ((member[:, 0] != member[:, 1]).sum(0) == design.splits).all()
    assert np.abs(member.mean(2) - share).max() < 0.03


def test_workers_and_dask_give_the_same_result():
    from distributed import Client

    here = models.exposure(TREE, X, Y, **QUICK).records
    pd.testing.assert_frame_equal(models.exposure(TREE, X, Y, n_jobs=2, **QUICK).records, here)
    with Client(processes=False, dashboard_address=None), joblib.parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(models.exposure(TREE, X, Y, **QUICK).records, here)


def test_failed_splits_are_drawn_again_and_noted():
    def picky(rows, y):
        if not np.isin(X[:3, 0], rows[:, 0]).any():
            raise ValueError("a secret cell")
        return DecisionTreeClassifier(min_samples_leaf=3).fit(rows, y)

    with pytest.warns(AuditWarning, match=r"failed on \d+ split.*ValueError in picky"):
        result = models.exposure(picky, X, Y, seed=0)
    assert result.auc.low > 0.5
    assert "secret" not in str(result)
    with pytest.raises(InputError, match="fair coins"):
        result.epsilon_lower()


def test_finished_fits_survive_a_failure(tmp_path, monkeypatch):
    whole, real, calls = models.exposure(TREE, X, Y, **QUICK), DecisionTreeClassifier.fit, []

    def counted(self, X, y):
        calls.append(1)
        if len(calls) > budget:
            raise OSError("the disk went away")
        return real(self, X, y)

    monkeypatch.setattr(DecisionTreeClassifier, "fit", counted)
    budget = 6
    with pytest.raises(MechanismError, match=r"(?s)finished fits are kept.*disk went away"):
        models.exposure(TREE, X, Y, checkpoint=tmp_path, **QUICK)
    calls.clear()
    budget = 4  # The last pair, and a stored one that is fitted again to check the checkpoint.
    assert models.exposure(TREE, X, Y, checkpoint=tmp_path, **QUICK).auc == whole.auc


@pytest.mark.parametrize(
    "change", [{"estimator": DecisionTreeClassifier(max_depth=1)}, {"X": X + 1}, {"y": 1 - Y}]
)
def test_a_checkpoint_is_refused_for_another_run(tmp_path, change):
    call = {"estimator": TREE, "X": X, "y": Y, "checkpoint": tmp_path, **QUICK}
    models.exposure(**call)
    with pytest.raises(CheckpointError):
        models.exposure(**call | change)
