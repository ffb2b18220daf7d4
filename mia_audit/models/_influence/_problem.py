"""A scikit-learn estimator and its table, as a penalised objective in well-scaled coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import linear_model, preprocessing
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from mia_audit._core import _checks
from mia_audit._core._arrays import dense, is_pandas
from mia_audit._tables.encode import encode
from mia_audit.errors import InputError
from mia_audit.models._data import dataset
from mia_audit.models._estimators import model_name, unfitted
from mia_audit.models._influence._families import Family, Logistic, Poisson, Squares

_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)
_MOST_PARAMETERS = 2000
_FEWEST_ROWS = 10
_ABSENT_CLASS = -30.0  # The intercept that stands for a probability of zero.


@dataclass(frozen=True, eq=False)
class Problem:
    """The release minimises the sum of `n` losses plus θᵀ·penalty·θ/2.

    The release is the fitted coefficients and intercept, in the units that the pipeline's scalers
    give the whole table. θ holds the same model, one output after another, in the coordinates of
    `design`, whose columns are orthogonal. That removes collinear columns and wild scales.
    """

    estimator: Any
    X: np.ndarray  # What the estimator is fitted on.
    y: np.ndarray
    n: int
    family: Family
    design: np.ndarray
    penalty: np.ndarray
    to_design: np.ndarray  # From one output's coefficients and intercept to its part of θ.
    from_design: np.ndarray
    unit_points: np.ndarray  # The two rows that the table's scalers turn into zeros and ones.
    columns: list[str]
    index: Any
    decisions: tuple[str, ...]

    def noise_covariance(self) -> np.ndarray:
        """Of θ, when every released number gets standard normal noise."""
        return np.kron(np.eye(self.family.outputs), self.to_design @ self.to_design.T)

    def release(self, model: Any, noise: float, rng: np.random.Generator) -> np.ndarray:
        """θ for a fitted copy of the estimator, with noise on each released number."""
        *scalers, last = _steps(model)
        zeros, ones = _scaled(scalers, self.unit_points)
        weights = np.atleast_2d(last.coef_)
        released = np.column_stack([weights * (ones - zeros), last.intercept_ + weights @ zeros])
        if isinstance(self.family, Logistic) and self.family.outputs > 1:
            every = np.zeros((self.family.outputs + 1, released.shape[1]))
            every[:, -1] = _ABSENT_CLASS
            every[last.classes_] = released if len(released) > 1 else released * [[-0.5], [0.5]]
            released = self.family.contrasts.T @ every
        return (rng.normal(released, noise) @ self.to_design.T).ravel()


def _steps(estimator: Any) -> list[Any]:
    if not isinstance(estimator, Pipeline):
        return [estimator]
    steps = (step for _, step in estimator.steps if step not in (None, "passthrough"))
    return [inner for step in steps for inner in _steps(step)]


def _scaled(scalers: list[Any], X: np.ndarray) -> np.ndarray:
    for scaler in scalers:
        X = np.asarray(scaler.transform(X.copy()))
    return X


def _not_covered(what: str) -> InputError:
    return InputError(
        f"The prediction does not cover {what}. It covers LinearRegression, Ridge, "
        "LogisticRegression and PoissonRegressor with an L2 penalty or none, alone or after "
        "scalers. models.exposure measures any estimator."
    )


def _option(estimator: Any, name: str, default: Any) -> Any:
    """An option's value, or `default` if scikit-learn is retiring it and it was not set."""
    value = getattr(estimator, name, "deprecated")
    return default if value == "deprecated" else value


def _penalty_strength(last: Any, n: int) -> float:
    """Against the sum of the losses. This refuses whatever is not a smooth, unweighted fit."""
    kind, options = type(last), last.get_params() if hasattr(last, "get_params") else {}
    for option in ("positive", "class_weight"):
        if options.get(option):
            raise _not_covered(f"{model_name(last)} with {option}")
    if kind is linear_model.LinearRegression:
        return 0.0
    if kind in (linear_model.Ridge, linear_model.PoissonRegressor):
        alpha = _checks.number("alpha", np.squeeze(last.alpha), at_least=0)
        return alpha * (n if kind is linear_model.PoissonRegressor else 1)
    if kind is not linear_model.LogisticRegression:
        raise _not_covered(model_name(last))
    if options.get("penalty") in ("l1", "elasticnet") or options.get("l1_ratio"):
        raise _not_covered("an L1 penalty")
    if options.get("multi_class") == "ovr":
        raise _not_covered("one-against-rest fits")
    if options.get("penalty", "l2") is None:
        return 0.0
    if (inverse := _option(last, "C", None)) is None:  # scikit-learn 1.10 has alpha instead.
        return _checks.number("alpha", options.get("alpha"), at_least=0)
    return 0.0 if inverse == np.inf else 1 / _checks.number("C", inverse, above=0)


def _family(last: Any, labels: np.ndarray) -> tuple[Family, np.ndarray]:
    if isinstance(last, linear_model.LogisticRegression):
        if labels.dtype.kind == "f" and (labels % 1).any():
            raise InputError("y holds fractions, and LogisticRegression needs classes.")
        classes, codes = np.unique(labels, return_inverse=True)
        if last.solver == "liblinear" and len(classes) > 2:
            raise _not_covered("liblinear with more than two classes")
        return Logistic(len(classes)), codes
    y = _checks.floats("y", labels)
    if not isinstance(last, linear_model.PoissonRegressor):
        return Squares(), y
    if y.min() < 0:
        raise InputError("y holds negative numbers, and PoissonRegressor needs counts or rates.")
    return Poisson(), y


def _orthogonal(X: np.ndarray, intercept: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `design`, `to_design` and `from_design` of a Problem."""
    rows, width = X.shape
    mean = X.mean(0) if intercept else np.zeros(width)
    left, sizes, right = np.linalg.svd(X - mean, full_matrices=False)
    kept = sizes > 1e-11 * sizes[0]
    design, right, sizes = left[:, kept] * np.sqrt(rows), right[kept], sizes[kept] / np.sqrt(rows)
    to_design = np.column_stack([sizes[:, None] * right, np.zeros(len(sizes))])
    slopes = right.T / sizes
    from_design = np.vstack([slopes, -mean @ slopes])
    if intercept:
        design = np.column_stack([design, np.ones(rows)])
        to_design = np.vstack([to_design, np.r_[mean, 1]])
        from_design = np.column_stack([from_design, np.r_[np.zeros(width), 1]])
    return design, to_design, from_design


def problem_of(estimator: Any, X: Any, y: Any, n: int | None) -> Problem:
    estimator, data = unfitted(estimator), dataset(X, y)
    n = len(data) if n is None else _checks.count("n", n, at_least=2)
    *scalers, last = _steps(estimator)
    strength = _penalty_strength(last, n)
    for scaler in scalers:
        if type(scaler) not in _SCALERS or getattr(scaler, "clip", False):
            raise _not_covered(f"a pipeline with this {model_name(scaler)}")
    if len(data) < _FEWEST_ROWS:
        raise InputError(f"The table has {len(data)} rows, and {_FEWEST_ROWS} are needed.")
    family, labels = _family(last, data.labels)
    encoded = encode(data.X) if is_pandas(data.X) else None
    width = (data.X if encoded is None else encoded.reference).shape[-1]
    if (parameters := (width + 1) * family.outputs) > _MOST_PARAMETERS:
        raise InputError(
            f"The model has {parameters:,} parameters, and the prediction's limit is "
            f"{_MOST_PARAMETERS:,}. models.exposure measures any estimator."
        )
    _checks.fits_in_memory(48.0 * len(data) * parameters, "The prediction", "Use fewer rows.")
    raw = _checks.floats("X", dense(data.X) if encoded is None else encoded.reference, ndim=2)

    fitted: list[Any] = []
    scaled = raw
    for scaler in scalers:
        fitted.append(clone(scaler).fit(scaled))
        scaled = _scaled(fitted[-1:], scaled)
    corners = np.array([np.zeros(width), np.ones(width)])
    zeros, ones = _scaled(fitted, corners)
    design, to_design, from_design = _orthogonal(scaled, last.fit_intercept)
    penalised = np.r_[np.ones(width), 0.0]
    if getattr(last, "solver", None) == "liblinear":  # It alone penalises the intercept.
        penalised[-1] = _option(last, "intercept_scaling", 1.0) ** -2
    # The trace of ridge keeps a direction that one row alone supports from dividing by zero.
    penalty = strength * (from_design.T * penalised) @ from_design + 1e-7 * np.eye(len(to_design))
    return Problem(
        estimator=estimator,
        X=raw,
        y=labels,
        n=n,
        family=family,
        design=design,
        penalty=np.kron(np.eye(family.outputs), penalty),
        to_design=to_design,
        from_design=from_design,
        unit_points=(corners - zeros) / (ones - zeros),
        columns=(encoded and encoded.columns) or [f"column {j}" for j in range(width)],
        index=data.index if encoded is None else encoded.labels,
        decisions=() if encoded is None else encoded.decisions,
    )
