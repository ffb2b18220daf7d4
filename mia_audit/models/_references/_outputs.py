"""What a fitted model says about each record's own label.

A classifier's outputs have shape (2, rows): the probability of the true class, and the sum of
the others. A regressor's have shape (1, rows): the residual.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from mia_audit._core._arrays import to_numpy
from mia_audit.errors import InputError, MechanismError
from mia_audit.models._data import Dataset, take

_METHODS = ("predict_proba", "decision_function", "predict")


def check_predicts(estimator: Any) -> None:
    if not any(hasattr(estimator, method) for method in _METHODS):
        raise InputError(
            f"The {type(estimator).__name__} has no scores to attack: it lacks predict_proba, "
            "decision_function and predict. Pass a classifier or a regressor, or a pipeline "
            "that ends in one."
        )
    kind = get_tags(estimator).estimator_type if isinstance(estimator, BaseEstimator) else None
    if kind not in ("classifier", "regressor", None):
        raise InputError(
            f"The {type(estimator).__name__} does not predict y, so it has no scores to attack. "
            "Pass a classifier or a regressor."
        )


def read_outputs(model: Any, data: Dataset, trained: np.ndarray) -> np.ndarray:
    """The outputs on every row, of a model that was fitted on the rows at `trained`."""
    method = next((name for name in _METHODS if hasattr(model, name)), None)
    if method is None and not callable(model):
        raise MechanismError(
            f"The function returned a {type(model).__name__}, which has no scores to attack. It "
            "must return a fitted estimator, or a function from X to probabilities, logits or "
            "predicted numbers."
        )
    X = take(data.X, np.arange(len(data)))  # A copy, since a scaler may work in place.
    said = to_numpy(model(X) if method is None else getattr(model, method)(X))
    if said.ndim == 2 and said.shape[1] == 1:
        said = said[:, 0]
    if said.ndim not in (1, 2) or len(said) != len(data):
        raise MechanismError(
            f"The model answered {len(data):,} rows with shape {said.shape}. It must give each "
            "row one number, or one per class."
        )
    classes = getattr(model, "classes_", None)
    if said.dtype.kind not in "biuf" or (method == "predict" and classes is not None):
        right = said == data.labels
        return np.array([right, ~right], dtype=float)
    said = said.astype(np.float64)
    # A log-probability of -inf is fine, if the row has another.
    if not np.isfinite(said.reshape(len(said), -1).max(1)).all():
        raise FloatingPointError("the model's predictions hold NaN or infinite values")
    if said.ndim == 1 and classes is None:
        two_classes = method != "predict" and len(pd.unique(data.labels)) == 2
        if not two_classes:
            return _residuals(said, data.labels)
    if classes is None:
        classes = _column_classes(2 if said.ndim == 1 else said.shape[1], data.labels, trained)
    probabilities = _probabilities(said, len(classes), logits=method == "decision_function")
    own = _own_columns(classes, data.labels, trained)[:, None] == np.arange(len(classes))
    # Summing the others keeps what 1 - p would round away, and members often have p near 1.
    return np.array([probabilities.sum(1, where=own), probabilities.sum(1, where=~own)])


def _own_columns(classes: Any, labels: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """The column of each row's class. One that the training rows lacked has none, and gets -1."""
    # A dictionary matches True with 1.0, as scikit-learn's conversions require.
    place = {name: column for column, name in enumerate(np.asarray(classes).tolist())}
    codes, names = pd.factorize(labels)
    columns = np.array([place.get(name, -1) for name in names.tolist()])[codes]
    if (columns[trained] < 0).any() and place.keys() - set(names.tolist()):
        raise MechanismError(
            "The model's `classes_` are not the labels in y. Pass y as the model is fitted on it, "
            "after any encoding of the labels."
        )
    return columns


def _residuals(predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind not in "biuf":
        raise MechanismError(
            "The model predicts one number per row, but y holds classes that are not numbers. "
            "Return one column of probabilities per class, in sorted order."
        )
    return (labels - predicted)[None]


def _column_classes(width: int, labels: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """The class of each column, for a predictor without `classes_`."""
    seen = np.unique(labels[trained])
    for classes in (np.unique(labels), seen):
        if len(classes) == width:
            return classes
    if labels.dtype.kind in "iu" and seen[0] >= 0 and seen[-1] < width:
        return np.arange(width)
    raise MechanismError(
        f"The model gives {width} columns, and y has {len(np.unique(labels)):,} classes. Return "
        "one column per class, in sorted order, or set `classes_` on the model."
    )


def _probabilities(said: np.ndarray, classes: int, *, logits: bool) -> np.ndarray:
    """One column per class, from probabilities or from logits."""
    logits = logits or said.min() < 0 or said.max() > 1 + 1e-6
    if said.ndim == 1:  # It speaks of the last class.
        said = np.column_stack([np.zeros(len(said)) if logits else (1 - said).clip(0), said])
        said = said[:, -classes:]
    if said.shape[1] != classes:
        raise MechanismError(
            f"The model gives {said.shape[1]} scores per row for {classes} classes. It must give "
            "one per class (for an SVC, use decision_function_shape='ovr')."
        )
    return special.softmax(said, axis=1) if logits else said
