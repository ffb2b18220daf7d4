"""Numba's compiler, with its cache wherever one can be kept."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the installation nor the user's home is writable.
            return numba.njit(**options)(function)

    return decorate
