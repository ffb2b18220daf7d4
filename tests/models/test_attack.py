import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier

from mia_audit import models
from mia_audit.errors import AuditWarning, InputError

X, Y = make_classification(600, 8, n_informative=5, flip_y=0.4, random_state=0)
MEMBERS, OTHERS = (X[:450], Y[:450]), (X[450:], Y[450:])


def tree(X, y):
    return DecisionTreeClassifier(min_samples_leaf=2, random_state=0).fit(X, y)


def test_a_fitted_model_is_attacked_and_left_alone():
    frame, y = pd.DataFrame(X).set_axis(np.arange(600) + 1000), pd.Series(Y)
    members, others = (frame[:450], y[:450]), (frame[450:], y[450:])
    fitted = tree(*members)
    before = fitted.predict_proba(frame)
    result = models.attack(fitted, members, others, seed=0)
    assert result.auc.low > 0.65
    assert result.notes == ()
    assert sorted(result.records.index[result.records["member"]]) == list(range(1000, 1450))
    assert (fitted.predict_proba(frame) == before).all()
    assert "450 members and 150 others" in result.to_html()
    with pytest.raises(InputError, match="fair coins"):
        result.epsilon_lower()


def test_a_model_that_saw_neither_set_is_not_accused():
    result = models.attack(
        tree(X[400:], Y[400:]), (X[:200], Y[:200]), (X[200:400], Y[200:400]), seed=0
    )
    assert result.auc.low < 0.5 < result.auc.high
    assert result.power(0.05).low < 0.05


def test_references_are_as_large_as_the_members():
    sizes = []

    def fit(X, y):
        sizes.append(len(y))
        return tree(X, y).predict_proba

    assert models.attack(tree(*MEMBERS).predict_proba, MEMBERS, OTHERS, fit=fit, seed=0).auc > 0.65
    assert len(sizes) == 16
    assert np.mean(sizes) == 450


@pytest.mark.parametrize(
    ("others", "note"),
    [
        ((X[450:] + 3 * np.eye(8)[0], Y[450:]), "told apart without the model"),
        ((X[450:], 1 - Y[450:]), "told apart without the model"),
        ((X[440:], Y[440:]), "10 record.* both the members and the others"),
        ((X[450:470], Y[450:470]), "weakens the attack"),
    ],
)
def test_doubtful_sets_are_noted(others, note):
    with pytest.warns(AuditWarning) as caught:
        models.attack(tree(*MEMBERS), MEMBERS, others, references=8, seed=0)
    assert any(re.search(note, str(warning.message)) for warning in caught)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fitted": DecisionTreeClassifier()}, "not fitted"),
        ({"fitted": np.sign}, "Pass fit="),
        ({"members": X}, "pair"),
        ({"others": (X[450:, :3], Y[450:])}, "same columns"),
        ({"others": (X[450:], Y[451:])}, "In others"),
        ({"others": (X[595:], Y[595:])}, "at least 10 rows"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        models.attack(**{"fitted": tree(*MEMBERS), "members": MEMBERS, "others": OTHERS} | change)


def test_a_model_that_gives_everyone_away_has_intervals_near_one():
    from sklearn.neighbors import KNeighborsRegressor

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    result = models.exposure(KNeighborsRegressor(1), X, y, references=8, targets=8, seed=0)
    assert result.power(0.2) == 1
    assert result.power(0.2).low > 0.9
