"""A histogram that several aggregators compute, none of whom is trusted alone."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from mia_audit._core import _checks
from mia_audit._core._protocols import Score, batched
from mia_audit.errors import InputError
from mia_audit.mechanisms._counting._draws import Rng, negative_binomial, rounds_of
from mia_audit.mechanisms._counting._histogram import NoisyHistogram, shift_ratio
from mia_audit.mechanisms._counting._shamir import PRIME, recombine, split

_CHUNK_CELLS = 2**19
_LEAST_EPSILON = 1e-6  # With less, the noise could wrap around the field.
_CERTAIN = 1000.0  # Stands for an infinite log likelihood ratio.


def noise_share(rng: Rng, parts: int, rate: float, shape: tuple[int, ...]) -> np.ndarray:
    """One aggregator's noise. Any `parts` of these add up to discrete Laplace noise."""
    draws = negative_binomial(rng, parts, rate, 2 * math.prod(shape)).reshape(2, *shape)
    return draws[0] - draws[1]


class _Difference:
    """The law of X − Y, for independent negative binomial X and Y."""

    def __init__(self, shape: float, rate: float) -> None:
        self._shape, self._rate = shape, min(rate, 100.0)
        # Every small value of Y, and large ones in narrow groups, rounded down: this overstates
        # the upper tail a little and never understates it.
        top = (40 + 4 * shape) / self._rate + 2
        self._y = np.unique(np.r_[0, np.geomspace(1, top, 2000).astype(np.int64)])
        self._weights = -np.diff(self._at_least(self._y), append=0)

    def _at_least(self, x: np.ndarray) -> np.ndarray:
        tail = special.betainc(np.maximum(x, 1), self._shape, math.exp(-self._rate))
        return np.where(x > 0, tail, 1.0)

    def _mass(self, x: np.ndarray) -> np.ndarray:
        ways = special.gammaln(x + self._shape) - special.gammaln(x + 1)
        scale = self._shape * math.log(-math.expm1(-self._rate)) - math.lgamma(self._shape)
        return np.exp(ways + scale - self._rate * x)

    def _over_y(self, law: Callable[..., np.ndarray], values: np.ndarray) -> np.ndarray:
        distinct, where = np.unique(values, return_inverse=True)
        blocks = np.array_split(distinct, len(distinct) // 256 + 1)
        sums = np.concatenate([law(block[:, None] + self._y) @ self._weights for block in blocks])
        return sums[where].reshape(values.shape)

    def tail(self, values: np.ndarray) -> np.ndarray:
        return self._over_y(self._at_least, np.ceil(values)).clip(0, 1)

    def log_mass(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(self._over_y(self._mass, np.abs(values)), 1e-300))


class SecureHistogram(NoisyHistogram):
    """A noisy histogram by secure aggregation: no one ever holds a record or the exact counts.

    Each user sends Shamir shares of a one-hot record to the aggregators. Each aggregator shares
    integer noise of its own, and only the sum of everything is opened. Calling the mechanism
    plays all parties in this process and returns that sum; `local_global.run_aggregators` uses
    separate processes. Without an `rng`, shares and noise come from the system's cryptographic
    generator.

    Aggregators see how many users take part, so the claim is for the "replace" relation. All
    parties are assumed to follow the protocol.

    Parameters
    ----------
    categories : int or list
        The bins. A number k stands for 0, ..., k − 1.
    epsilon : float
    aggregators : int
    corrupt : int
        The most aggregators that may pool what they see with the analyst.

    Attributes
    ----------
    std_error : float
        The standard deviation of each released count. Its square is aggregators / (aggregators −
        corrupt) times the variance of a trusted curator's discrete Laplace noise.

    Examples
    --------
    >>> import mia_audit as mia
    >>> secure = SecureHistogram(["no", "yes"], 1.0)
    >>> pair = mia.Pair(["no", "no"], ["no", "yes"])
    >>> [mia.audit(secure.view(m), pair, secure.claim, rounds=2000, seed=0).verdict for m in (1, 2)]
    ['not refuted', 'violated']
    """

    def __init__(
        self, categories: Any, epsilon: float, aggregators: int = 3, corrupt: int = 1
    ) -> None:
        epsilon = _checks.number("epsilon", epsilon, at_least=_LEAST_EPSILON)
        super().__init__(categories, epsilon, "replace")
        self.aggregators = _checks.count("aggregators", aggregators, at_least=2)
        self.corrupt = _checks.count("corrupt", corrupt, at_least=0)
        if self.corrupt >= self.aggregators:
            raise InputError(
                f"corrupt must be below aggregators, got {corrupt} of {aggregators}: with no "
                "honest aggregator nothing stays secret. Lower corrupt or add aggregators."
            )
        self._honest = self.aggregators - self.corrupt
        shape = self.aggregators / self._honest
        self.std_error = math.sqrt(2 * shape * math.exp(-self._rate)) / -math.expm1(-self._rate)
        self._law = _Difference(shape, self._rate)

    def __call__(self, data: Any, rng: Rng = None, size: int | None = None) -> np.ndarray:
        releases = self._play(self._categories.codes(data), rng, rounds_of(size), 0, self._honest)
        return releases[0] if size is None else releases

    def view(self, members: int | None = None, *, noise_sized_for: int | None = None) -> Any:
        """What the analyst and `members` aggregators see together, as a mechanism to audit.

        Its output is one flat array: the result, each member's noise, then each member's shares
        of every record and of every aggregator's noise.

        Parameters
        ----------
        members : int, optional
            By default `corrupt`, the largest coalition that the claim covers.
        noise_sized_for : int, optional
            Audit a variant in which this many aggregators' noise adds up to what epsilon needs.
            The protocol uses aggregators − corrupt; more is the usual mistake.
        """
        members = _checks.count("members", self.corrupt if members is None else members, at_least=0)
        if members > self.aggregators:
            raise InputError(f"members must be at most {self.aggregators}, got {members}.")
        parts = self._honest if noise_sized_for is None else noise_sized_for
        return CoalitionView(self, members, _checks.count("noise_sized_for", parts))

    def _share_records(self, codes: np.ndarray, rng: Rng, rounds: int) -> Iterator[np.ndarray]:
        """The users' messages, a few users at a time, as (aggregator, round, user, bin)."""
        bins = len(self.categories)
        step = max(1, _CHUNK_CELLS // (self.aggregators * rounds * bins))
        for start in range(0, len(codes), step):
            one_hot = codes[start : start + step, None] == np.arange(bins)
            records = np.broadcast_to(one_hot, (rounds, *one_hot.shape))
            yield split(records, self.aggregators, self.corrupt, rng)

    def _play(
        self, codes: np.ndarray, rng: Rng, rounds: int, members: int, parts: int
    ) -> np.ndarray:
        """Run the protocol. Each row is what the analyst and the first `members` see."""
        k, bins = self.aggregators, len(self.categories)
        step = max(1, _CHUNK_CELLS // (k * k * bins))
        if rounds > step:
            sizes = [min(step, rounds - start) for start in range(0, rounds, step)]
            return np.concatenate([self._play(codes, rng, n, members, parts) for n in sizes])
        sums, seen = np.zeros((k, rounds, bins), dtype=np.int64), []

        def receive(shares: np.ndarray) -> None:
            np.remainder(sums + shares.sum(axis=2), PRIME, out=sums)
            seen.append(shares[:members].copy())

        for shares in self._share_records(codes, rng, rounds):
            receive(shares)
        noise = noise_share(rng, parts, self._rate, (rounds, k, bins))
        receive(split(noise, k, self.corrupt, rng))
        result = recombine(sums[: self.corrupt + 1], range(self.corrupt + 1))
        views = result, noise[:, :members], np.concatenate(seen, axis=2).swapaxes(0, 1)
        return np.hstack([part.reshape(rounds, -1) for part in views])

    def _noise(self, rng: Rng, rounds: int) -> np.ndarray:
        """The noise in the opened sum, where the shares have cancelled."""
        shape = (rounds, self.aggregators, len(self.categories))
        return noise_share(rng, self._honest, self._rate, shape).sum(axis=1)

    def _tail(self, values: np.ndarray) -> np.ndarray:
        return self._law.tail(values)

    def _log_density(self, values: np.ndarray) -> np.ndarray:
        return self._law.log_mass(values)


class CoalitionView:
    """The mechanism that `SecureHistogram.view` returns."""

    is_batched = True

    def __init__(self, histogram: SecureHistogram, members: int, parts: int) -> None:
        self._histogram, self._members, self._parts = histogram, members, parts
        self.claim = histogram.claim
        coalition = f"{members} of {histogram.aggregators} aggregators"
        self.__name__ = f"{type(histogram).__name__} as seen by {coalition}"

    def __call__(self, data: Any, rng: Rng = None, size: int | None = None) -> np.ndarray:
        histogram, rounds = self._histogram, rounds_of(size)
        codes = histogram._categories.codes(data)
        _checks.fits_in_memory(
            24.0 * rounds * self._members * len(codes) * len(histogram.categories),
            "Keeping every share that the coalition sees",
            "Audit fewer records: the others only shift the counts.",
        )
        views = histogram._play(codes, rng, rounds, self._members, self._parts)
        return views[0] if size is None else views

    def likelihood_ratio(self, without: Any, with_target: Any) -> Score | None:
        """The coalition's attack, as a batched score; None for data that it cannot compare.

        It takes its own noise off the result, and tries to open the target's shares. It tries
        with too few shares as well, so that sharing with too low a threshold is caught.
        """
        histogram, members = self._histogram, self._members
        try:
            codes = [histogram._categories.codes(data) for data in (without, with_target)]
        except InputError:
            return None
        if len(codes[0]) != len(codes[1]):
            return None
        bins, rows = len(histogram.categories), np.flatnonzero(codes[0] != codes[1])
        before, after = (np.bincount(side, minlength=bins) for side in codes)
        hidden = (histogram.aggregators - members) / self._parts
        log_mass = _Difference(hidden, histogram._rate).log_mass if hidden else np.zeros_like

        def opens_to(opened: np.ndarray, side: np.ndarray) -> np.ndarray:
            return (opened == (side[rows, None] == np.arange(bins))).all(axis=(1, 2))

        def score(outputs: Any) -> np.ndarray:
            views = np.reshape(outputs, (len(outputs), -1, bins))
            rest = views[:, 0] - views[:, 1 : 1 + members].sum(axis=1)
            ratio = shift_ratio(rest, before, after, log_mass)
            if not members:
                return ratio
            shares = views[:, 1 + members :].reshape(len(views), members, -1, bins)[:, :, rows]
            opened = recombine(shares.astype(np.int64).swapaxes(0, 1), range(members))
            verdict = 1.0 * opens_to(opened, codes[1]) - opens_to(opened, codes[0])
            return np.where(verdict == 0, ratio, _CERTAIN * verdict)

        return batched(score)

    def __repr__(self) -> str:
        return f"<{self.__name__}, claiming {self.claim}>"
