"""Read a fitted estimator: its public fitted attributes, and its answers on the target."""

import contextlib
import warnings
from collections.abc import Iterable
from typing import Any

from mia_audit.scores._learned._row import Row, Unreadable

FITTED = "a fitted "
# The first of each group that the estimator has is called.
_METHODS = (("predict_proba", "decision_function", "predict"), ("transform",))
_MOST_MEMBERS = 8  # Of an ensemble. Its answers speak for the rest.


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "__dict__") and callable(getattr(type(value), "fit", None))


def _attributes(estimator: Any) -> Iterable[tuple[str, Any]]:
    """By scikit-learn's convention, what `fit` learns has a name that ends in an underscore."""
    for name, value in vars(estimator).items():
        if name == "steps" and isinstance(value, list):  # A pipeline.
            yield from ((f"[{key!r}]", step) for key, step in value if _is_estimator(step))
        elif name.endswith("_") and not name.startswith("_"):
            is_ensemble = isinstance(value, list) and value and _is_estimator(value[0])
            yield f".{name}", value[:_MOST_MEMBERS] if is_ensemble else value


def _answers(estimator: Any, inputs: Any) -> Iterable[tuple[str, Any]]:
    for group in _METHODS:
        if (name := next((name for name in group if hasattr(estimator, name)), None)) is None:
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                answer = getattr(estimator, name)(inputs.copy())
        except Exception as error:  # A hostile target, or a model fitted on other columns.
            answer = type(error).__name__
        yield f".{name}(target)", answer


def read_estimator(row: Row, value: Any, path: str) -> bool:
    if not _is_estimator(value):
        return False
    parts = list(_attributes(value))
    # A part of a pipeline or an ensemble is not fitted on the records as they were given.
    is_whole = path.count(".") == 0 and row.depth <= 2
    if is_whole and row.target.inputs is not None:
        parts += _answers(value, row.target.inputs)
    if not parts:
        return False
    row.fields[f"label|{path}"] = row.code(FITTED + type(value).__name__)
    for suffix, part in parts:
        # Such as a tree's compiled structure. The result lists what was read.
        with contextlib.suppress(Unreadable):
            row.add(part, path + suffix)
    return True
