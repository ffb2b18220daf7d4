"""PipelineDP on its local backend. Steps are matched between the sides by partition key."""

import functools
import math
from typing import Any

import numpy as np

from mia_audit._trace._follow import _distances
from mia_audit._trace._follow._call import NO_DRAW, Call
from mia_audit._trace._follow._patches import Patches
from mia_audit._trace._follow._steps import GAUSSIAN, LAPLACE, Cost, Declared

RELEASES = ("0.3",)


def install(patches: Patches) -> None:
    from pipeline_dp import dp_computations, partition_selection, pipeline_backend

    patches.wrap(pipeline_backend.LocalBackend, "map_values", _map_values)
    patches.wrap(pipeline_backend.LocalBackend, "filter", _filter)
    patches.wrap(dp_computations.AdditiveMechanism, "add_noise", _add_noise)
    patches.wrap(dp_computations, "apply_laplace_mechanism", _apply_laplace)
    patches.wrap(dp_computations, "apply_gaussian_mechanism", _apply_gaussian)
    patches.wrap(dp_computations, "compute_dp_quantiles", _quantiles)
    patches.wrap(partition_selection, "create_partition_selection_strategy", _Selector)


def _keyed(call: Call) -> Any:
    """For one stage: a way to run a function on behalf of a key."""
    site = call.here()
    stage = call.stages[site] = call.stages.get(site, 0) + 1

    def on_behalf(key: Any, function: Any, argument: Any) -> Any:
        outer, call.key = call.key, (site, (stage, key))
        try:
            return function(argument)
        finally:
            call.key = outer

    return on_behalf


def _map_values(
    call: Call, original: Any, backend: Any, col: Any, fn: Any, *args: Any, **kwargs: Any
) -> Any:
    on_behalf = _keyed(call)
    with_keys = ((key, (key, value)) for key, value in col)
    return original(backend, with_keys, lambda row: on_behalf(row[0], fn, row[1]), *args, **kwargs)


def _filter(
    call: Call, original: Any, backend: Any, col: Any, fn: Any, *args: Any, **kwargs: Any
) -> Any:
    on_behalf = _keyed(call)

    def keep(row: Any) -> Any:
        return on_behalf(row[0], fn, row) if isinstance(row, tuple) and row else fn(row)

    return original(backend, col, keep, *args, **kwargs)


def _record(call: Call, law: str, value: Any, scale: float, limit: float, perform: Any) -> Any:
    with call.paused():
        noisy = perform()
    if isinstance(value, np.ndarray):
        return call.add_many(law, value, scale, noisy, NO_DRAW, sensitivity=limit)
    return call.add_one(law, float(value), scale, noisy, NO_DRAW, sensitivity=limit)


def _add_noise(call: Call, original: Any, mechanism: Any, value: Any) -> Any:
    law = LAPLACE if mechanism.noise_kind.name == "LAPLACE" else GAUSSIAN
    scale, limit = mechanism.noise_parameter, mechanism.sensitivity
    return _record(call, law, value, scale, limit, lambda: original(mechanism, value))


def _apply_laplace(call: Call, original: Any, value: Any, eps: float, l1_sensitivity: float) -> Any:
    perform = functools.partial(original, value, eps, l1_sensitivity)
    return _record(call, LAPLACE, value, l1_sensitivity / eps, l1_sensitivity, perform)


def _sigma(epsilon: float, delta: float, sensitivity: float) -> float:
    from pipeline_dp import dp_computations

    return float(dp_computations.compute_sigma(epsilon, delta, sensitivity))


def _apply_gaussian(
    call: Call, original: Any, value: Any, eps: float, delta: float, l2_sensitivity: float
) -> Any:
    perform = functools.partial(original, value, eps, delta, l2_sensitivity)
    return _record(
        call, GAUSSIAN, value, _sigma(eps, delta, l2_sensitivity), l2_sensitivity, perform
    )


def _quantiles(call: Call, original: Any, *args: Any, **kwargs: Any) -> Any:
    call.gaps.append(f"PipelineDP's percentiles at {call.here()} add their noise in compiled code.")
    return original(*args, **kwargs)


class _Selector:
    """A partition selection strategy. A key that only one side has costs its chance to be kept."""

    def __init__(self, call: Call, original: Any, strategy: Any, *args: Any, **kwargs: Any) -> None:
        self._call, self._name = call, strategy.name
        self._real = original(strategy, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def _cost(self, shift: float) -> Cost:
        epsilon, delta, keys = self.epsilon, self.delta, self.max_partitions_contributed
        if "GAUSSIAN" in self._name:  # Half of delta goes to the noise, and half to the threshold.
            return Cost(rho=(shift / _sigma(epsilon, delta / 2, math.sqrt(keys))) ** 2 / 2)
        if "LAPLACE" in self._name:
            return Cost(laplace=shift * epsilon / keys)
        return Cost(shift * epsilon / keys, shift * delta / keys)

    def _select(self, method: Any, count: Any, dropped: Any) -> Any:
        if "WEIGHTED" in self._name or count != int(count):
            self._call.gaps.append(f"The partition selection at {self._call.here()} is weighted.")
            return method(count)
        declared = Declared(
            count,
            _distances.l1,
            self._cost,
            (self._name, self.epsilon, self.delta, self.max_partitions_contributed),
            chance_kept=self._real.probability_of_keep(int(count)),
            dropped=dropped,
        )
        return self._call.declare("partition selection", declared, lambda: method(count), 1.0)

    def should_keep(self, count: Any) -> Any:
        return self._select(self._real.should_keep, count, False)

    def noised_value_if_should_keep(self, count: Any) -> Any:
        return self._select(self._real.noised_value_if_should_keep, count, None)
