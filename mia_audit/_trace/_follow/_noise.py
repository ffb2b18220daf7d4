"""Noise that has been drawn and not yet added to anything.

It is no ndarray, on purpose: every way to get at its numbers passes through this class, so noise
is either followed to the addition or known to be lost.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mia_audit._core._arrays import is_pandas
from mia_audit._trace._follow._call import Call, current
from mia_audit._trace._follow._sites import Site
from mia_audit._trace._follow._steps import GAUSSIAN, GEOMETRIC, LAPLACE

# One-sided laws hide nothing alone. The difference of two is the law on the right.
EXPONENTIAL, ONE_SIDED_GEOMETRIC = "exponential", "one-sided geometric"
_DIFFERENCES = {EXPONENTIAL: LAPLACE, ONE_SIDED_GEOMETRIC: GEOMETRIC}

_SCALARS = frozenset({int, float, bool, np.float64, np.int64})
_MOVES = ("reshape", "ravel", "flatten", "transpose", "squeeze", "swapaxes", "copy", "take")
_MOVING_FUNCTIONS = {np.reshape, np.ravel, np.transpose, np.squeeze, np.expand_dims, np.copy}
_MOVING_FUNCTIONS |= {np.atleast_1d, np.atleast_2d, np.take, np.flip}
_BLIND_FUNCTIONS = {np.shape, np.ndim, np.size, np.zeros_like, np.ones_like, np.empty_like}


class Noise:
    """`values`, each of which is `scale` times the standard draw that `draws` numbers."""

    __slots__ = ("addend", "call", "draws", "grid", "law", "scale", "site", "values")
    __pandas_priority__ = 5000

    def __init__(
        self, call: Call, site: Site, law: str, values: Any, scale: Any, draws: Any, grid: float = 0
    ) -> None:
        self.call, self.site, self.law = call, site, law
        self.values, self.scale, self.draws, self.grid = values, scale, draws, grid
        self.addend: Any = None  # The x of x + g1 - g2, while g2 is awaited.

    @classmethod
    def fresh(
        cls, call: Call, site: Site, law: str, values: Any, scale: Any, grid: float = 0
    ) -> Noise:
        draws: Any = call.drawn
        if isinstance(values, np.ndarray):
            draws = np.arange(draws, draws + values.size).reshape(values.shape)
            call.drawn += values.size
        else:
            call.drawn += 1
        return cls(call, site, law, values, scale, draws, grid)

    def but(self, values: Any, scale: Any, draws: Any, grid: float | None = None) -> Noise:
        grid = self.grid if grid is None else grid
        return Noise(self.call, self.site, self.law, values, scale, draws, grid)

    @property
    def total(self) -> Any:
        return self.values if self.addend is None else self.addend + self.values

    def lose(self, how: str) -> Any:
        """Give up following this noise, and return its plain value."""
        if (call := current()) is not None:
            if self.law in _DIFFERENCES:
                how = "is followed only as the difference of two such draws"
            call.gaps.append(f"The {self.law} noise drawn at {self.site} {how}.")
        else:
            self.call.gaps.append(f"The noise drawn at {self.site} was passed into a marked step.")
        return self.total

    def _lose_to(self, what: str) -> Any:
        return self.lose(f"went into {what} before it was added to anything")

    @property
    def is_two_sided(self) -> bool:
        return self.law not in _DIFFERENCES

    def is_live(self) -> bool:
        return current() is self.call

    # Adding

    def added_to(self, other: Any, sign: int = 1) -> Any:
        """`other` plus the noise, or minus it."""
        if current() is not self.call:
            return plain(other) + sign * self.lose("was kept from an earlier call")
        if sign < 0:
            return (-self).added_to(other) if self.addend is None else other - self._lose_to("-")
        if type(other) in _SCALARS and type(self.draws) is int and self.law not in _DIFFERENCES:
            noisy = other + self.values
            seen = self.call.add_one(self.law, other, self.scale, noisy, self.draws, self.grid)
            return noisy if seen is noisy else _as(noisy, seen)
        if isinstance(other, Noise):
            return self._merged(other)
        if not _is_numeric(other):
            return other + self._lose_to(f"a sum with a {type(other).__name__}")
        if self.law in _DIFFERENCES:
            waiting = self.but(self.values, self.scale, self.draws)
            waiting.addend = other if self.addend is None else self.addend + other
            return waiting
        with self.call.paused():
            noisy = other + self.values
        return self.record(other, noisy)

    def record(self, inputs: Any, noisy: Any) -> Any:
        """Record the step from `inputs` to `noisy`, and return it as the mechanism is to see it."""
        numbers, before = as_floats(noisy), np.asarray(inputs)
        seen = self.call.add_many(
            self.law,
            as_floats(inputs),
            self.scale,
            numbers,
            self.draws,
            grid=self.grid,
            precision=float(np.finfo(before.dtype if before.dtype.kind == "f" else float).eps),
            axes=noisy.axes if is_pandas(noisy) else None,
        )
        if self.call.recording is None:
            return noisy
        if is_pandas(noisy):
            return _relabelled(noisy, seen)
        return (
            seen.astype(noisy.dtype) if isinstance(noisy, np.ndarray) else _as(noisy, seen.item())
        )

    def _merged(self, other: Noise) -> Any:
        if other.is_live() and self.law == other.law and self.grid == other.grid:
            law, scale = None, self.scale
            if self.law == GAUSSIAN and not self.grid:
                law, scale = GAUSSIAN, np.hypot(self.scale, other.scale)
            elif self.law in _DIFFERENCES and np.all(self.scale == -other.scale):
                law = _DIFFERENCES[self.law]
            if law is not None and np.shape(self.values) == np.shape(other.values):
                self.call.merged += [(self.site, self.draws), (other.site, other.draws)]
                values = self.values + other.values
                both = Noise.fresh(self.call, self.site, law, values, scale, self.grid)
                addends = [part.addend for part in (self, other) if part.addend is not None]
                return both.added_to(sum(addends[1:], addends[0])) if addends else both
        return self._lose_to("a sum with other noise") + other.total

    def __add__(self, other: Any) -> Any:
        return self.added_to(other)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        bare_geometric = self.law == ONE_SIDED_GEOMETRIC and self.addend is None
        if bare_geometric and type(other) is int and other == 1:
            # NumPy counts trials from one, and textbooks count failures from zero.
            return self.but(self.values - 1, self.scale, self.draws)
        return self.added_to(-other if isinstance(other, Noise) else np.negative(other))

    def __rsub__(self, other: Any) -> Any:
        return self.added_to(other, -1)

    # Scaling and rounding

    def scaled(self, operation: Callable[[Any, Any], Any], factor: Any) -> Any:
        simple = type(factor) in _SCALARS
        if self.addend is not None or not (simple or _is_numeric(factor)):
            return operation(self._lose_to("a product"), plain(factor))
        if simple:
            values, grid = operation(self.values, factor), abs(operation(self.grid, factor))
            return self.but(values, operation(self.scale, factor), self.draws, grid)
        if self.grid and np.ndim(factor):
            return operation(self._lose_to("a product with an array"), factor)
        with self.call.paused():
            values = operation(self.values, factor)
        numbers, factor = np.asarray(values) if np.ndim(values) else values, as_floats(factor)
        draws = np.broadcast_to(self.draws, np.shape(values))
        grid = self.grid and abs(float(operation(self.grid, factor)))
        result = self.but(numbers, operation(self.scale, factor), draws, grid)
        if is_pandas(values):
            self.call.parked.append(result)
            return values
        return result

    def __mul__(self, factor: Any) -> Any:
        return self.scaled(operator.mul, factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Any:
        return self.scaled(operator.truediv, divisor)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Noise:
        return self

    def _rounded(self, rounding: Callable[[Any], Any], digits: int | None = None) -> Any:
        """Rounded noise is as good as rounding the sum, for inputs on the same grid."""
        if digits or self.law in _DIFFERENCES or self.grid not in (0, 1):
            return rounding(self._lose_to("rounding"))
        return self.but(rounding(self.values), self.scale, self.draws, 1.0)

    def __round__(self, digits: int | None = None) -> Any:
        return self._rounded(lambda values: round(values, digits), digits)

    def round(self, decimals: int = 0) -> Any:
        return self._rounded(lambda values: np.round(values, decimals), decimals)

    def astype(self, dtype: Any, **options: Any) -> Any:
        kind = np.dtype(dtype).kind
        if self.addend is None and (kind == "f" or (kind == "i" and self.grid == 1)):
            return self.but(np.asarray(self.values).astype(dtype)[()], self.scale, self.draws)
        return np.asarray(self._lose_to("astype")).astype(dtype, **options)[()]

    # Indexing and reshaping

    def moved(self, move: Callable[[Any], Any]) -> Any:
        if self.addend is not None:
            return move(self._lose_to("indexing"))
        values, scale = move(np.asarray(self.values)), self.scale
        if type(scale) not in _SCALARS:
            scale = move(np.broadcast_to(scale, self.shape))
        draws = move(np.asarray(self.draws))
        return self.but(values, scale, draws if isinstance(values, np.ndarray) else int(draws))

    def __getitem__(self, index: Any) -> Any:
        return self.moved(lambda array: array[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self._lose_to("an assignment")[index] = plain(value)

    def __len__(self) -> int:
        return len(self.total)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def item(self, *index: Any) -> Any:
        return self.moved(lambda array: array.item(*index))

    def tolist(self) -> Any:
        return [part.tolist() for part in self] if self.ndim else self.item()

    def __copy__(self) -> Noise:
        return self

    def __deepcopy__(self, memo: Any) -> Noise:
        return self

    def __reduce__(self) -> Any:
        return operator.pos, (self._lose_to("pickle"),)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.total)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"noise that is being traced has no attribute {name!r}")
        if name in ("size", "dtype"):
            return getattr(np.asarray(self.total), name)
        if name == "T":
            return self.moved(np.transpose)
        if name in _MOVES:
            return lambda *args, **kwargs: self.moved(operator.methodcaller(name, *args, **kwargs))
        return getattr(np.asanyarray(self._lose_to(f".{name}")), name)

    # NumPy's protocols

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self.is_live() and not self.grid and self.law not in _DIFFERENCES and self.ndim:
            self.call.parked.append(self)  # A pandas object may bring it to an addition yet.
            return np.array(self.values, dtype=dtype)
        return np.array(self._lose_to("a plain array"), dtype=dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.add and inputs[-1] is self and method == "__call__" and not options:
            return self.added_to(inputs[0])
        if method != "__call__" or options.keys() - {"out"} or ufunc not in _UFUNCS:
            lost = _without_noise((inputs, options), ufunc.__name__)
            return getattr(ufunc, method)(*lost[0], **lost[1])
        if inputs[0] is self:
            result = _UFUNCS[ufunc](*inputs)
        elif ufunc is np.true_divide:
            result = inputs[0] / self._lose_to("a divisor")
        else:
            result = (
                self.__rsub__(inputs[0])
                if ufunc is np.subtract
                else _UFUNCS[ufunc](self, inputs[0])
            )
        if not options:
            return result
        (out,) = _without_noise(options["out"], "out=")
        if isinstance(result, Noise):
            result = result.lose("was written into an array before it was added to anything")
        np.copyto(out, result)
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if args and args[0] is self:
            if function in _BLIND_FUNCTIONS:
                return function(self.total, *args[1:], **kwargs)
            if function in _MOVING_FUNCTIONS:
                return self.moved(lambda array: function(array, *args[1:], **kwargs))
            if function in (np.round, np.around):
                return self.round(*args[1:], **kwargs)
        args, kwargs = _without_noise((args, kwargs), function.__name__)
        return function(*args, **kwargs)

    def __repr__(self) -> str:
        return repr(self.total)  # Printed noise that reaches the output fails the repeat check.

    def __format__(self, spec: str) -> str:
        return format(self.total, spec)


_UFUNCS: dict[Any, Callable[..., Any]] = {
    np.add: Noise.__add__,
    np.subtract: Noise.__sub__,
    np.multiply: Noise.__mul__,
    np.true_divide: Noise.__truediv__,
    np.negative: Noise.__neg__,
    np.rint: Noise.round,
}


def _losing(name: str, function: Callable[..., Any], what: str, reflected: bool = False) -> None:
    def method(*operands: Any) -> Any:
        return function(*_without_noise(operands[::-1] if reflected else operands, what))

    setattr(Noise, f"__{name}__", method)


for _kind in (float, int, bool, abs, hash):
    _losing(_kind.__name__, _kind, f"{_kind.__name__}()")
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    _losing(_name, getattr(operator, _name), "a comparison")
for _name in ("pow", "mod", "floordiv", "matmul"):
    _losing(_name, getattr(operator, _name), _name)
    _losing(f"r{_name}", getattr(operator, _name), _name, reflected=True)
_losing("rtruediv", operator.truediv, "a divisor", reflected=True)


def _without_noise(value: Any, what: str) -> Any:
    if isinstance(value, Noise):
        return value.lose(f"went into {what} before it was added to anything")
    if isinstance(value, list | tuple):
        parts = [_without_noise(part, what) for part in value]
        return parts if isinstance(value, list) else tuple(parts)
    if isinstance(value, dict):
        return {key: _without_noise(part, what) for key, part in value.items()}
    return value


def plain(value: Any) -> Any:
    """`value`, with any noise in it given up."""
    return _without_noise(value, "something that is not followed")


def _is_numeric(value: Any) -> bool:
    if is_pandas(value):
        dtypes = [value.dtype] if value.ndim == 1 else value.dtypes
        return value.empty or all(dtype.kind in "biufO" for dtype in dtypes)
    if isinstance(value, list | tuple):
        return not any(isinstance(item, Noise) for item in value)
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in "biufO"
    return isinstance(value, int | float)


def as_floats(value: Any) -> np.ndarray:
    if is_pandas(value):
        return value.to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(value, dtype=float)


def _as(model: Any, number: float) -> Any:
    """`number` in the type of `model`, where that can hold it."""
    return type(model)(number) if abs(number) < 2**63 else number


def _relabelled(model: Any, numbers: np.ndarray) -> Any:
    if model.ndim == 1:
        table = type(model)(numbers, index=model.index, name=model.name)
        return table if table.dtype == model.dtype else table.astype(model.dtype)
    table = type(model)(numbers, index=model.index, columns=model.columns)
    return table if (model.dtypes == np.float64).all() else table.astype(model.dtypes)
