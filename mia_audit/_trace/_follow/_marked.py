"""Mark a function as one noisy step."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._arrays import is_pandas
from mia_audit._core._claims import DP, GDP, Claim, check_claim
from mia_audit._core._protocols import check_callable, name_of, signature_of
from mia_audit._trace._follow._call import current
from mia_audit._trace._follow._distances import NORMS
from mia_audit._trace._follow._steps import Cost, Declared
from mia_audit.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
_PLAIN = (int, float, str, list, tuple, dict, set, np.ndarray, np.generic)


def in_proportion(cost: Cost, sensitivity: float) -> Callable[[float], Cost]:
    """The cost of a shift, if it grows as that of added noise does."""

    def of(shift: float) -> Cost:
        share = shift / sensitivity if sensitivity else math.inf
        if share == math.inf:
            return Cost(epsilon=math.inf)
        # Past the sensitivity, delta grows as in group privacy; at least in proportion.
        return Cost(cost.epsilon * share, cost.delta * share, cost.rho * share * share)

    return of


def _cost_of(claim: Claim) -> Cost:
    if isinstance(claim, DP):
        return Cost(claim.epsilon, claim.delta)
    return Cost(rho=claim.mu**2 / 2 if isinstance(claim, GDP) else claim.rho)


def _reader(name: str, setting: Any, known: list[str]) -> Callable[[dict[str, Any]], Any]:
    """A setting as a function of the step's arguments."""
    if not callable(setting):
        return lambda arguments: setting
    wanted = list(signature_of(setting).parameters)
    if unknown := [word for word in wanted if word not in known]:
        raise InputError(
            f"{name} asks for the argument {unknown[0]!r}, and the step has: {', '.join(known)}."
        )
    return lambda arguments: setting(**{word: arguments[word] for word in wanted})


def noisy_step(
    *,
    input: str,
    sensitivity: float | Callable[..., float],
    cost: Claim | Callable[..., Claim],
    norm: str | Callable[[Any, Any], float] = "l1",
) -> Callable[[Function], Function]:
    """Mark a function as one step, whose cost `trace` takes on trust. Elsewhere it does nothing.

    Use it for noise that `trace` cannot follow, and for a block that costs less than the sum of
    its noise: noisy max, sparse vector, subsampling. Test the function itself with `audit`.

    Parameters
    ----------
    input : str
        The argument that depends on the data. The function must read the data in no other way.
    sensitivity : float or callable
        How far the input may move between neighbours.
    cost : DP, GDP, ZCDP or callable
        The function's guarantee for that sensitivity. Either setting may be a function of some of
        the step's arguments, by name.
    norm : {"l1", "l2", "linf", "records"} or callable
        How a move is measured. "records" counts the rows added, removed or replaced, and a
        callable takes the two inputs.

    Examples
    --------
    >>> import mia_audit as mia
    >>> @mia.noisy_step(
    ...     input="counts", sensitivity=1, norm="linf", cost=lambda epsilon: mia.DP(epsilon)
    ... )
    ... def noisy_max(counts, epsilon, rng):
    ...     return np.argmax(counts + rng.laplace(scale=2 / epsilon, size=len(counts)))
    >>> def favourite(votes, rng):
    ...     return noisy_max(np.sum(votes, axis=0), 1.0, rng)
    >>> pair = mia.Pair([[1, 0, 1]], [[1, 0, 1], [1, 1, 1]])
    >>> mia.trace(favourite, pair, mia.DP(1.0), seed=0).verdict
    'nothing flagged'
    """
    distance = norm if callable(norm) else NORMS[_checks.one_of("norm", norm, NORMS)]
    if not callable(sensitivity):
        _checks.number("sensitivity", sensitivity, at_least=0)
    if not callable(cost):
        check_claim(cost)

    def mark(function: Function) -> Function:
        check_callable("noisy_step's target", function)
        signature = signature_of(function)
        names = list(signature.parameters)
        _checks.one_of(f"input, an argument of {name_of(function)},", input, names)
        read_sensitivity = _reader("sensitivity", sensitivity, names)
        read_cost = _reader("cost", cost, names)

        @functools.wraps(function)
        def step(*args: Any, **kwargs: Any) -> Any:
            if (call := current()) is None:
                return function(*args, **kwargs)
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            given = bound.arguments
            limit = float(read_sensitivity(given))
            price = _cost_of(check_claim(read_cost(given)))
            others = {
                name: value
                for name, value in given.items()
                if name != input and (isinstance(value, _PLAIN) or is_pandas(value))
            }
            value, others = copy.deepcopy((given[input], others))
            declared = Declared(
                value,
                distance,
                in_proportion(price, limit),
                (limit, price, others),
                full_cost=price,
                strict=True,
            )
            return call.declare(
                name_of(function), declared, lambda: function(*args, **kwargs), limit
            )

        return step  # type: ignore[return-value]

    return mark
