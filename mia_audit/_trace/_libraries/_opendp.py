"""OpenDP's measurements. Each is one step, priced by its own privacy map."""

import copy
import dataclasses
import math
from typing import Any

from mia_audit._trace._follow import _distances
from mia_audit._trace._follow._call import Call
from mia_audit._trace._follow._patches import Patches
from mia_audit._trace._follow._steps import Cost, Declared, NotFollowedError

RELEASES = ("0.14", "0.15", "0.16")

_DISTANCES: dict[str, Any] = {
    "SymmetricDistance": lambda a, b: sum(_distances.added_and_removed(a, b)),
    "InsertDeleteDistance": lambda a, b: sum(_distances.added_and_removed(a, b)),
    "ChangeOneDistance": _distances.records,
    "HammingDistance": _distances.positions,
    "DiscreteDistance": _distances.discrete,
    "AbsoluteDistance": _distances.l1,
    "L1Distance": _distances.l1,
    "L2Distance": _distances.l2,
    "LInfDistance": _distances.linf,
    "L01InfDistance": lambda *sides: _norms(_distances.l1, *sides),
    "L02InfDistance": lambda *sides: _norms(_distances.l2, *sides),
}
_COSTS: dict[str, Any] = {
    "MaxDivergence": lambda epsilon: Cost(epsilon),
    "Approximate(MaxDivergence)": lambda both: Cost(*both),
    "ZeroConcentratedDivergence": lambda rho: Cost(rho=rho),
    "Approximate(ZeroConcentratedDivergence)": lambda both: Cost(rho=both[0], delta=both[1]),
}
# Set on OpenDP's objects during a trace: what a chain was made of, and a queryable's data.
_PARTS, _DATA = "_traced_parts", "_traced_data"


def _norms(middle: Any, a: Any, b: Any) -> tuple[float, ...]:
    return _distances.l0(a, b), middle(a, b), _distances.linf(a, b)


def install(patches: Patches) -> None:
    from opendp import combinators, core

    # The classes look these functions up at each call.
    patches.wrap(core, "measurement_invoke", _invoke)
    patches.wrap(core, "odometer_invoke", _start_odometer)
    patches.wrap(core, "queryable_eval", _query)
    patches.wrap(core, "odometer_queryable_invoke", _query)
    for name in ("make_chain_mt", "make_chain_tt", "make_chain_pm"):
        patches.wrap(combinators, name, _chain)


def _chain(call: Call, original: Any, *args: Any, **kwargs: Any) -> Any:
    """A chain hides its parts, and with them bounds or scales that were read from the data."""
    chained = original(*args, **kwargs)
    setattr(chained, _PARTS, (*args, *kwargs.values()))
    return chained


def _settings(part: Any) -> Any:
    if hasattr(part, _PARTS):
        return [_settings(inner) for inner in getattr(part, _PARTS)]
    if hasattr(part, "output_domain"):
        return str(part.output_domain)
    if not hasattr(part, "output_measure"):
        return None
    try:
        return _cost(part, (1, 1, 1) if "InfDistance(A" in str(part.input_metric) else 1)
    except NotFollowedError:
        return None


def _cost(measurement: Any, distance: Any) -> Cost:
    from opendp.mod import OpenDPException

    measure = str(measurement.output_measure)
    if measure not in _COSTS:
        raise NotFollowedError(f"states its loss as {measure}; fix its delta with make_fix_delta")
    parts = distance if isinstance(distance, tuple) else (distance,)
    if math.inf in parts:
        return Cost(math.inf)
    whole = "f" not in str(measurement.input_distance_type)
    parts = tuple(
        math.ceil(part) if whole or (k == 0 and len(parts) > 1) else float(part)
        for k, part in enumerate(parts)
    )
    try:
        return _COSTS[measure](measurement.map(parts if len(parts) > 1 else parts[0]))
    except (OpenDPException, TypeError, ValueError):
        raise NotFollowedError("has a privacy map that refuses the distance seen") from None


def _step(call: Call, measurement: Any, data: Any, perform: Any) -> Any:
    from opendp.mod import OdometerQueryable, Queryable

    with call.paused():
        answer = perform()
        settings = _settings(measurement)
    if isinstance(answer, Queryable | OdometerQueryable):
        setattr(answer.value, _DATA, data)  # Nothing is released until it is queried.
        return answer
    metric = str(measurement.input_metric).partition("(")[0]
    if metric not in _DISTANCES or "Frame" in str(measurement.input_carrier_type):
        call.gaps.append(
            f"The OpenDP measurement at {call.here()} takes a Polars frame or has an unknown "
            f"metric ({metric})."
        )
        return answer
    declared = Declared(data, _DISTANCES[metric], lambda d: _cost(measurement, d), settings)
    if isinstance(answer, list) and "Approximate" not in str(measurement.output_measure):
        # Frozen, the answer would hide that its categories came from the data.
        declared = dataclasses.replace(declared, parameters=(settings, len(answer)))
    return call.declare("OpenDP", declared, lambda: answer)


def _invoke(call: Call, original: Any, this: Any, arg: Any) -> Any:
    return _step(call, this, _kept(arg), lambda: original(this, arg))


def _kept(data: Any) -> Any:
    return data if hasattr(data, "collect") else copy.deepcopy(data)


def _start_odometer(call: Call, original: Any, this: Any, arg: Any) -> Any:
    queryable = original(this, arg)
    setattr(queryable.value, _DATA, _kept(arg))
    return queryable


def _query(call: Call, original: Any, queryable: Any, query: Any) -> Any:
    if not (hasattr(queryable, _DATA) and hasattr(query, "output_measure")):
        call.gaps.append(
            f"The OpenDP queryable at {call.here()} was not made from this call's data."
        )
        return original(queryable, query)
    return _step(call, query, getattr(queryable, _DATA), lambda: original(queryable, query))
