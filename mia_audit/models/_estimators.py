"""Fit the user's estimator or function afresh, and say what went wrong when that fails."""

import traceback
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from mia_audit._core._text import shorten
from mia_audit.errors import InputError, MechanismError


class FitFailed(MechanismError):
    """The user's code raised. Its message may quote the data, and `brief` never does."""

    brief = ""

    @classmethod
    def because(cls, error: BaseException, what: str, fix: str) -> "FitFailed":
        brief = f"{what}, with {failure_name(error)}. {fix}"
        failure = cls(f"{brief}\n\n{''.join(traceback.format_exception(error))}")
        failure.brief = brief
        return failure


def failure_name(error: BaseException) -> str:
    """The exception's type and place, without its message."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name} ({Path(frame.filename).name}:{frame.lineno})"


def is_estimator(model: Any) -> bool:
    return hasattr(model, "fit")


def unfitted(estimator: Any) -> Any:
    """A clone of an estimator, or a function `fit(X, y)` as it is."""
    if isinstance(estimator, type):
        raise InputError(f"Pass an estimator, not its class: write {estimator.__name__}().")
    instead = "Pass a function fit(X, y) that trains a new model and returns it."
    if not is_estimator(estimator):
        if not callable(estimator) or hasattr(estimator, "state_dict"):
            raise InputError(
                f"A {type(estimator).__name__} is no scikit-learn estimator, so it cannot be "
                f"fitted again. {instead}"
            )
        return estimator
    try:
        return clone(estimator)
    except (TypeError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"The {type(estimator).__name__} cannot be cloned, so it cannot be fitted again: "
            f"`get_params` must return the arguments of its constructor. {instead}"
        ) from error


def fit(estimator: Any, X: Any, y: Any, rng: np.random.Generator) -> Any:
    """A newly fitted model.

    Every `random_state` is drawn anew. With a fixed one all models would share their noise, and
    the attack would see through noise that protects a real release.
    """
    if not is_estimator(estimator):
        return estimator(X, y)
    model = clone(estimator)
    names = [name for name in model.get_params() if name.split("__")[-1] == "random_state"]
    if names:
        model.set_params(**{name: int(rng.integers(2**31)) for name in names})
    model.fit(X, y)
    return model


def model_name(estimator: Any) -> str:
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    return shorten(getattr(estimator, "__name__", type(estimator).__name__))
