"""diffprivlib's mechanisms. Truncating and folding stay the library's own post-processing."""

import copy
import functools
import inspect
import math
from typing import Any

import numpy as np

from mia_audit._trace._follow import _distances
from mia_audit._trace._follow._call import NO_DRAW, Call
from mia_audit._trace._follow._generators import check_seed
from mia_audit._trace._follow._marked import in_proportion
from mia_audit._trace._follow._patches import Patches
from mia_audit._trace._follow._steps import GAUSSIAN, GEOMETRIC, LAPLACE, Cost, Declared

RELEASES = ("0.6",)

_NUMERIC = (
    "LaplaceBoundedDomain",
    "LaplaceBoundedNoise",
    "GaussianDiscrete",
    "Snapping",
    "Staircase",
    "Uniform",
)
_SETTINGS = ("lower", "upper", "gamma", "value0", "value1", "candidates", "measure", "monotonic")


def install(patches: Patches) -> None:
    from diffprivlib import mechanisms, models, tools

    for name, law in (("Laplace", LAPLACE), ("Gaussian", GAUSSIAN), ("Geometric", GEOMETRIC)):
        patches.wrap(getattr(mechanisms, name), "randomise", functools.partial(_additive, law))
    distances = dict.fromkeys(_NUMERIC, _distances.l1) | {
        "Exponential": _distances.linf,
        "PermuteAndFlip": _distances.linf,
        "Binary": _distances.discrete,
        "ExponentialCategorical": _distances.discrete,
        "Bingham": lambda a, b: np.linalg.norm(a - b, 2) if a.shape == b.shape else math.inf,
    }
    for name, distance in distances.items():
        patches.wrap(getattr(mechanisms, name), "randomise", functools.partial(_opaque, distance))
    patches.wrap(mechanisms.Vector, "randomise", _perturbed_objective)
    # These two are private as wholes, by arguments that no single mechanism's input carries.
    patches.wrap(models.logistic_regression, "_logistic_regression_path", _logistic_fit)
    patches.wrap(tools.quantiles, "quantile", _quantile)
    patches.set(tools, "quantile", tools.quantiles.quantile)
    patches.wrap(models.KMeans, "_init_centers", _without_data)


def _additive(law: str, call: Call, original: Any, mechanism: Any, value: Any) -> Any:
    check_seed(call, mechanism.random_state)
    with call.paused():
        noisy = original(mechanism, value)
    if law == GAUSSIAN:
        scale = mechanism._scale
    else:
        scale = mechanism.sensitivity / (mechanism.epsilon - math.log1p(-mechanism.delta))
    whole = law == GEOMETRIC
    seen = call.add_one(
        law,
        float(value),
        scale,
        noisy,
        NO_DRAW,
        sensitivity=mechanism.sensitivity,
        grid=float(whole),
        precision=float(np.finfo(value if isinstance(value, np.floating) else float).eps),
    )
    return int(seen) if whole else np.float64(seen)


def _declare(
    call: Call,
    name: str,
    value: Any,
    distance: Any,
    sensitivity: float,
    cost: Cost,
    settings: Any,
    perform: Any,
) -> Any:
    value, settings = copy.deepcopy((value, settings))
    price = in_proportion(cost, sensitivity)
    declared = Declared(value, distance, price, (sensitivity, cost, settings), full_cost=cost)
    return call.declare(name, declared, perform, sensitivity)


def _opaque(distance: Any, call: Call, original: Any, mechanism: Any, value: Any = None) -> Any:
    check_seed(call, mechanism.random_state)
    if getattr(mechanism, "measure", None):
        call.gaps.append(f"The Exponential mechanism at {call.here()} has a base measure.")
    return _declare(
        call,
        type(mechanism).__name__,
        getattr(mechanism, "utility", value),
        distance,
        getattr(mechanism, "sensitivity", 1.0),
        Cost(mechanism.epsilon, mechanism.delta),
        [getattr(mechanism, name, None) for name in _SETTINGS],
        lambda: original(mechanism, value),
    )


def _perturbed_objective(call: Call, original: Any, mechanism: Any, value: Any) -> Any:
    call.gaps.append(f"The Vector mechanism at {call.here()} returns a function of the data.")
    with call.paused():
        return original(mechanism, value)


def _arguments(function: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


def _logistic_fit(call: Call, original: Any, *args: Any, **kwargs: Any) -> Any:
    given = _arguments(original, args, kwargs)
    check_seed(call, given["random_state"])
    return _declare(
        call,
        "objective perturbation",
        (given["X"], given["y"] == given["pos_class"]),
        _distances.records,
        1.0,
        Cost(given["epsilon"]),
        [given[name] for name in ("data_norm", "Cs", "fit_intercept", "coef")],
        lambda: original(*args, **kwargs),
    )


def _quantile(call: Call, original: Any, *args: Any, **kwargs: Any) -> Any:
    given = _arguments(original, args, kwargs)
    if np.size(given["quant"]) > 1 or given["axis"] is not None or given["keepdims"]:
        return original(*args, **kwargs)  # It calls itself for each quantile and column.
    values, bounds = np.ravel(given["array"]).astype(float), given["bounds"]
    if bounds is None:
        bounds = values.min(), values.max()
    return _declare(
        call,
        "quantile",
        np.clip(values, *bounds),
        _distances.records,
        1.0,
        Cost(given["epsilon"]),
        (given["quant"], bounds, bool(np.isnan(values).any())),  # It answers NaN with NaN.
        lambda: original(*args, **kwargs),
    )


def _without_data(call: Call, original: Any, *args: Any, **kwargs: Any) -> Any:
    """Run a function whose random draws never meet the data."""
    call.logging_draws = False
    try:
        return original(*args, **kwargs)
    finally:
        call.logging_draws = True
