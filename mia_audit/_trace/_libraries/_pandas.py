"""Noise in pandas arithmetic.

A Series or DataFrame turns noise into plain floats. Those are recognised again by value when the
object is added to another: no data equal a fresh draw in all 53 bits.
"""

import functools
from typing import Any

import numpy as np

from mia_audit._core._arrays import is_pandas
from mia_audit._trace._follow._call import Call
from mia_audit._trace._follow._noise import Noise, as_floats
from mia_audit._trace._follow._patches import Patches

_SUMS = ("__add__", "__radd__", "__sub__", "__rsub__", "add", "radd", "sub", "rsub", "subtract")
_PRODUCTS = ("__mul__", "__rmul__", "mul", "multiply")
_QUOTIENTS = ("__truediv__", "div", "truediv", "divide")


def install(patches: Patches) -> None:
    import pandas as pd

    for kind in (pd.Series, pd.DataFrame):
        for name in _SUMS:
            patches.wrap(kind, name, _sum)
        for name in _PRODUCTS + _QUOTIENTS:
            patches.wrap(kind, name, functools.partial(_product, name in _PRODUCTS))


def _recognised(call: Call, operand: Any) -> Noise | None:
    if isinstance(operand, Noise):
        return operand
    if not call.parked or not (is_pandas(operand) or isinstance(operand, np.ndarray)):
        return None
    values = np.asarray(operand)
    if values.dtype.kind != "f" or not values.size or not values.any():
        return None
    for noise in reversed(call.parked):
        known = np.ravel(noise.values)
        if np.any(known == values.flat[0]):
            order = np.argsort(known)
            at = order[np.searchsorted(known, values, sorter=order).clip(max=known.size - 1)]
            if np.array_equal(known[at], values):
                return noise.moved(lambda array, at=at: np.ravel(array)[at])
    return None


def _like(model: Any, values: Any) -> Any:
    """`values` with the shape and labels of `model`."""
    values = np.array(np.broadcast_to(values, np.shape(model)), dtype=float)
    if not is_pandas(model):
        return values[()]
    return type(model)(values, *model.axes)


def _sum(call: Call, original: Any, left: Any, right: Any, *args: Any, **options: Any) -> Any:
    operands = [left, right]
    found = [_recognised(call, operand) for operand in operands]
    side = int(found[1] is not None)
    if (noise := found[side]) is None:
        return original(left, right, *args, **options)
    if isinstance(right, Noise):
        if not (args or options or found[0]) and original.__name__ in ("__add__", "add"):
            return right.added_to(left)
        if right.addend is not None or not right.is_live() or not right.is_two_sided:
            return original(left, right, *args, **options)  # It returns to Noise, or loses it.
        operands[1] = right.values
    if found[0] is not None and side:
        call.gaps.append(f"The noise drawn at {noise.site} went into a sum with other noise.")

    def result(noise_part: Any, data_part: Any) -> Any:
        """The same operation, so that pandas aligns and broadcasts each part as it does the sum."""
        parts = (data_part, noise_part) if side else (noise_part, data_part)
        with call.paused():
            return original(*parts, *args, **options)

    held, data = operands[side], operands[1 - side]
    noisy = result(held, data)
    if noisy is NotImplemented:
        return noisy
    scale, draws = (
        as_floats(result(_like(held, part), _like(data, 0))) for part in (noise.scale, noise.draws)
    )
    spread = noise.but(None, np.nan_to_num(scale), np.nan_to_num(np.abs(draws), nan=-1))
    return spread.record(result(_like(held, 0), data), noisy)


def _product(
    commutes: bool, call: Call, original: Any, left: Any, right: Any, *args: Any, **options: Any
) -> Any:
    found = [_recognised(call, left), _recognised(call, right) if commutes else None]
    if isinstance(right, Noise) or (found[0] is None) == (found[1] is None):
        return original(left, right, *args, **options)
    side = int(found[1] is not None)
    noise, held, factor = found[side], (left, right)[side], (right, left)[side]
    assert noise is not None

    def result(noise_part: Any, factor_part: Any) -> Any:
        parts = (factor_part, noise_part) if side else (noise_part, factor_part)
        with call.paused():
            return original(*parts, *args, **options)

    product = result(held, factor)
    if product is not NotImplemented:
        scale = as_floats(result(_like(held, noise.scale), factor))
        draws = as_floats(result(_like(held, noise.draws), _like(factor, 1)))
        if not np.isnan(draws).any():
            call.parked.append(noise.but(as_floats(product), scale, draws.astype(np.int64)))
    return product
