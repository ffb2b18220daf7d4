import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, make_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import mia_audit as mia
from mia_audit import models
from mia_audit.errors import AuditWarning, InputError, MechanismError

pytestmark = pytest.mark.filterwarnings("ignore::mia_audit.errors.AuditWarning")

X, Y = make_classification(200, 8, n_informative=5, n_classes=3, flip_y=0.3, random_state=0)
TREE = DecisionTreeClassifier(min_samples_leaf=2)
QUICK = {"references": 6, "targets": 6, "seed": 0}


@pytest.fixture(scope="module")
def leaky():
    frame = pd.DataFrame(X, index=[f"<p{i}>" for i in range(len(X))])
    return models.exposure(TREE, frame, np.array(["a", "b", "c"])[Y], seed=0)


def test_an_overfitted_model_is_exposed(leaky):
    assert leaky.auc.low > 0.75
    assert leaky.auc == leaky.attacks.loc["stack", "auc"] > leaky.attacks.loc["loss", "auc"] + 0.03
    assert leaky.power(0.01) == leaky.attacks.loc["stack", "power_1pct"]
    assert leaky.power(0.01).low > 0.01
    assert leaky.epsilon_lower() > 1
    assert leaky.population_auc.low < leaky.auc.low
    assert leaky.power(0.1, population=True).high >= leaky.power(0.1).high


def test_records_keep_their_labels_in_order_of_exposure(leaky):
    assert sorted(leaky.records.index) == sorted(f"<p{i}>" for i in range(len(X)))
    assert leaky.records["advantage"].is_monotonic_decreasing
    own = leaky.records["own_advantage"].to_numpy()
    assert own[:40].mean() > own[-40:].mean() + 0.3
    assert leaky.top_auc > leaky.auc


def test_a_result_prints_saves_and_reports(leaky, tmp_path):
    leaky.save(tmp_path / "result")
    again = mia.load(tmp_path / "result")
    assert str(again) == str(leaky)
    assert "of members at 1% false positives" in str(leaky)
    pd.testing.assert_frame_equal(again.records, leaky.records)
    assert "&lt;p" in (html := again.to_html())
    assert leaky.records.index[0] not in html
    roc = leaky.plot().axes[0]
    assert (roc.get_xscale(), roc.get_yscale()) == ("log", "log")


def test_a_model_that_ignores_its_records_is_not_accused():
    """Its outputs vary from fit to fit, so the ranking has plenty of noise to choose from."""

    def unrelated(_X, _y):
        rows = np.random.permutation(len(X))[:100]
        return DecisionTreeClassifier(min_samples_leaf=3).fit(X[rows], Y[rows])

    result = models.exposure(unrelated, X, Y, targets=40, seed=0)
    assert abs(result.attacks["auc"] - 0.5).max() < 0.03
    assert result.auc.low < 0.5 < result.auc.high
    assert result.top_auc.low < 0.5 < result.top_auc.high
    assert result.records["advantage"].head(20).mean() < 0.1
    assert result.epsilon_lower() == 0
    assert "no proof of privacy" in " ".join(str(result).split())


def test_a_fixed_random_state_does_not_cancel_a_models_noise():
    class Noisy(RidgeClassifier):
        def fit(self, X, y):
            super().fit(X, y)
            self.coef_ += np.random.default_rng(self.random_state).normal(0, 50, self.coef_.shape)
            return self

    noisy = make_pipeline(StandardScaler(), Noisy(random_state=0))
    assert models.exposure(noisy, X, Y, seed=0).auc.low < 0.5


def test_the_only_record_of_a_class_is_found():
    labels = np.where(np.arange(len(Y)) == 17, -1, Y)  # It shifts every other class's column.
    result = models.exposure(LogisticRegression(), X, labels, seed=0)
    assert result.records.index[0] == 17
    assert result.records["advantage"].iloc[0] == 1
    assert result.auc < 0.7


def test_copies_and_groups_share_a_coin():
    rows = np.repeat(np.arange(100), 4)
    with pytest.warns(AuditWarning, match="400 rows have identical copies"):
        copies = models.exposure(TREE, X[rows], Y[rows], **QUICK)
    with pytest.warns(AuditWarning, match="copies in other groups"):
        apart = models.exposure(TREE, X[rows], Y[rows], groups=np.arange(400), **QUICK)
    jittered = X[rows] + np.random.default_rng(0).normal(0, 1e-3, (400, 8))
    people = models.exposure(TREE, jittered, Y[rows], groups=[f"p{i}" for i in rows], **QUICK)
    assert min(copies.auc, people.auc) > apart.auc + 0.1
    assert people.epsilon_lower() > 0
    with pytest.raises(InputError, match="own fair coins"):
        copies.epsilon_lower()


def test_a_regressor_is_attacked_alike_in_any_units():
    features, y = load_diabetes(return_X_y=True)
    tree = DecisionTreeRegressor(min_samples_leaf=2)
    small, large = (models.exposure(tree, features, y * unit, **QUICK) for unit in (1, 2**30))
    assert small.auc.low > 0.75
    assert small.attacks["auc"].min() > 0.6
    assert small.auc == pytest.approx(large.auc, abs=0.01)


def test_text_is_encoded_only_for_an_estimator_that_needs_it():
    frame = pd.DataFrame({"x": X[:, 0], "town": np.array(list("abcd"))[np.arange(200) % 4]})
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    assert models.exposure(make_pipeline(encoder, TREE), frame, Y, **QUICK).notes == ()
    with pytest.warns(AuditWarning, match="One-hot encoded: town"):
        assert models.exposure(TREE, frame, Y, **QUICK).auc.low > 0.6


@pytest.mark.parametrize("form", [sparse.coo_matrix, np.ndarray.tolist])
def test_other_forms_of_a_table_give_the_same_result(form):
    plain, other = (models.exposure(TREE, table, Y, **QUICK) for table in (X, form(X)))
    assert other.auc == pytest.approx(plain.auc, abs=0.02)


def test_labels_are_matched_after_scikit_learn_converts_them():
    plain, nullable = (
        models.exposure(TREE, X, y, **QUICK) for y in (Y > 0, pd.Series(Y > 0, dtype="boolean"))
    )
    assert nullable.auc == plain.auc > 0.6


def test_the_table_is_safe_from_a_scaler_that_works_in_place():
    table = X + 5
    models.exposure(make_pipeline(StandardScaler(copy=False), TREE), table, Y, **QUICK)
    assert (table == X + 5).all()


def test_a_torch_function_is_attacked_and_repeats():
    import torch

    def fit(inputs, labels):
        network = torch.nn.Sequential(
            torch.nn.Linear(8, 64), torch.nn.ReLU(), torch.nn.Linear(64, 3)
        )
        for _ in range(60):
            network.zero_grad()
            torch.nn.functional.cross_entropy(network(inputs), labels).backward()
            for weights in network.parameters():
                weights.data -= 0.5 * weights.grad
        return network

    data = torch.tensor(X, dtype=torch.float32), torch.tensor(Y)
    first, second = (models.exposure(fit, *data, **QUICK) for _ in range(2))
    assert first.auc.low > 0.6
    assert first.auc == second.auc


@pytest.mark.parametrize(
    "predictor",
    [
        lambda model: lambda X: model.predict_proba(X)[:, 1],
        lambda model: model.predict_proba,
        lambda model: model.predict_log_proba,
        lambda model: model.decision_function,
    ],
)
def test_probabilities_and_logits_are_read_alike(predictor):
    def figures(wrap):
        fit = lambda X, y: wrap(LogisticRegression().fit(X, y))  # noqa: E731
        return models.exposure(fit, X[:60], Y[:60] > 0, **QUICK).attacks["auc"]

    assert np.allclose(figures(predictor), figures(lambda model: model), atol=0.01)


@pytest.mark.parametrize(
    ("fit", "note"),
    [
        (lambda X, y: lambda X: np.full((len(X), 3), 1 / 3), "nothing was tested"),
        (DecisionTreeClassifier(), "only 0 and 1"),
        (LogisticRegression(max_iter=1), "ConvergenceWarning in 6 of 6"),
    ],
)
def test_doubts_become_notes(fit, note):
    with pytest.warns(AuditWarning, match=note):
        assert np.isfinite(models.exposure(fit, X, Y, **QUICK).attacks).all(axis=None)


class Unclonable:
    def fit(self, X, y):
        return self


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimator": Unclonable()}, "cannot be cloned"),
        ({"estimator": LogisticRegression}, "not its class"),
        ({"estimator": StandardScaler()}, "no scores"),
        ({"estimator": KMeans()}, "does not predict y"),
        ({"estimator": "forest"}, "no scikit-learn estimator"),
        ({"references": 5}, "even"),
        ({"targets": 2}, "at least 4"),
        ({"references": 10**9}, "memory"),
        ({"y": Y[1:]}, "200 rows and y has 199"),
        ({"y": np.eye(3)[Y]}, "one-hot"),
        ({"y": np.r_[Y[1:], np.nan]}, "position 199"),
        ({"y": Y * 0}, "same value"),
        ({"X": X[:10], "y": Y[:10]}, "at least 20"),
        ({"groups": "person"}, "one label for each"),
        ({"groups": [None, *range(199)]}, "missing"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        models.exposure(**{"estimator": TREE, "X": X, "y": Y} | change)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda X, y: LogisticRegression().fit(X, y + 1), "not the labels in y"),
        (lambda X, y: None, "returned a NoneType"),
        (lambda X, y: lambda X: np.ones(3), "shape"),
        (lambda X, y: lambda X: np.ones((len(X), 2)), "2 columns"),
        (lambda X, y: lambda X: np.full((len(X), 3), np.nan), "NaN"),
    ],
)
def test_unusable_predictions_are_named(fit, message):
    with pytest.raises(MechanismError, match=message):
        models.exposure(fit, X, Y)
