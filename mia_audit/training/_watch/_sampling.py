"""Record the batches that a loader draws, and test them against Poisson sampling."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special, stats

from mia_audit.errors import InputError
from mia_audit.stats._counts import rate_high, rate_low
from mia_audit.training._watch._readings import StepReading

_BETS = np.array([-3, -1, -0.3, -0.1, -0.03, 0.03, 0.1, 0.3, 1])
_FIX = (
    "Poisson accounting does not cover this. Train on the loader that make_private returns, with "
    "poisson_sampling=True."
)


class Batches:
    """What is kept of a loader's batches of indices. A pass is one `iter()` of its sampler."""

    def __init__(self, loader: Any) -> None:
        sampler = getattr(loader, "batch_sampler", None)
        if type(sampler).__name__ == "BatchSplittingSampler":  # BatchMemoryManager's
            sampler = sampler.sampler  # type: ignore[union-attr]
        dataset: Any = getattr(loader, "dataset", None)
        indexed = hasattr(dataset, "__len__")
        endless = type(getattr(sampler, "sampler", None)).__name__ == "_InfiniteConstantSampler"
        if not indexed or endless or not hasattr(sampler, "__dict__"):
            raise InputError(
                f"watch cannot see the batches of this {type(loader).__name__}. loader must be a "
                "DataLoader with a batch sampler object over an indexed dataset, not an "
                "IterableDataset or a list of batches. Leave it out to skip the sampling test."
            )
        self._sampler, self.records = sampler, len(dataset)
        self.sizes: list[int] = []
        self._counts = np.zeros(self.records, dtype=np.int64)
        self._digests: set[bytes] = set()
        self._repeated = 0  # The size of the least likely batch that came twice.
        self._doubled = False
        self._again, self._again_expected = 0, 0.0

    @contextlib.contextmanager
    def recorded(self) -> Iterator[None]:
        # The sampler stays the same object, since BatchMemoryManager may hold it already.
        kind: Any = type(self._sampler)

        def batches(sampler: Any) -> Iterator[Any]:
            seen, distinct = np.zeros(self.records, dtype=bool), 0
            for batch in kind.__iter__(sampler):
                distinct += self._add(batch, seen, distinct)
                yield batch

        def as_unwatched(sampler: Any, protocol: int) -> Any:
            return object.__new__, (kind,), vars(sampler)

        methods = {"__iter__": batches, "__reduce_ex__": as_unwatched}
        self._sampler.__class__ = type(kind.__name__, (kind,), methods)
        try:
            yield
        finally:
            self._sampler.__class__ = kind

    def _log_choices(self, size: int) -> float:
        return float(-np.log(self.records + 1) - special.betaln(size + 1, self.records - size + 1))

    def _add(self, batch: Any, seen: np.ndarray, distinct: int) -> int:
        """Take in one batch, and return how many of its records are new to this pass."""
        try:
            members = np.unique(np.asarray(batch, dtype=np.int64))
            again = int(seen[members].sum())
        except (TypeError, ValueError, IndexError):
            raise InputError(
                f"The loader's sampler gave {batch!r:.60}, not positions in its dataset. Leave "
                "loader out of watch to skip the sampling test."
            ) from None
        self.sizes.append(size := len(members))
        self._doubled |= size < len(batch)
        self._counts[members] += 1
        seen[members] = True
        self._again += again
        self._again_expected += size * distinct / self.records
        digest = hashlib.blake2b(members.tobytes(), digest_size=16).digest()
        if digest in self._digests:
            self._repeated = max(self._repeated, size, key=self._log_choices)
        self._digests.add(digest)
        return size - again

    def gave(self, readings: Sequence[StepReading]) -> bool:
        """Whether the steps' sizes, with or without padding, occur in order among the loader's."""
        drawn = iter(self.sizes)
        return all(any(r.examples <= size <= r.rows for size in drawn) for r in readings)

    def fault(
        self, rate: float | None, received: Sequence[int], level: float, passes: int = 1
    ) -> str | None:
        """`received` are the batch sizes that the optimizer saw, wherever they came from.

        The accounting multiplies the `rate` by the backward `passes` of a step.
        """
        level /= 7
        if fixed := _fixed_sizes(self.sizes, self.records, level):
            return f"The batches are not Poisson samples: {fixed}. {_FIX}"
        if fixed := _fixed_sizes(received, self.records, level):
            return (
                f"The batches are not Poisson samples: {fixed}. The loop did not draw them from "
                f"the loader given to watch. {_FIX}"
            )
        if found := self.sizes and self._uneven(rate, level):
            return f"The batches are not the Poisson samples that are accounted for: {found}"
        trials = len(received) * self.records
        if rate is not None and rate_low(min(sum(received), trials), trials, level) > rate * passes:
            return (
                f"The optimizer received {np.mean(received):,.1f} examples a step, and the "
                f"accounting assumes {rate * passes * self.records:,.1f}. Take one step for each "
                "batch of the loader, with one row for each of its records."
            )
        return None

    def _uneven(self, rate: float | None, level: float) -> str | None:
        batches, total = len(self.sizes), sum(self.sizes)
        if self._doubled:
            return f"a batch holds one record twice. {_FIX}"
        if 2 * np.log(batches) - self._log_choices(self._repeated) < np.log(level):
            return "a whole batch was drawn twice. Look for a generator that is seeded again."
        # Given its size, a batch's overlap with the pass so far is hypergeometric. A Poisson
        # count's moment generating function bounds that, so each bet's wealth has mean <= 1.
        wealth = _BETS * self._again - np.expm1(_BETS) * self._again_expected
        if special.logsumexp(wealth) - np.log(len(_BETS)) > -np.log(level):
            like = "shuffled" if self._again < self._again_expected else "weighted or dependent"
            return (
                f"records came back within an epoch {self._again:,} times, where about "
                f"{self._again_expected:,.0f} are expected, as in {like} batches. {_FIX}"
            )
        if rate is None:
            return None
        if rate_low(total, batches * self.records, level) > rate:
            return (
                f"the sampling rate is {total / batches / self.records:.3g}, and the accounting "
                f"assumes {rate:.3g}."
            )
        if rate_low(most := self._counts.max(), batches, level / self.records) > rate:
            return (
                f"record {self._counts.argmax()} is in {most:,} of {batches:,} batches, and the "
                f"accounting assumes a sampling rate of {rate:.3g}."
            )
        return None


def _fixed_sizes(sizes: Sequence[int], records: int, level: float) -> str | None:
    """Whether one batch size is more common than a binomial law of any fitting rate allows."""
    steps, trials = len(sizes), len(sizes) * records
    if steps < 2 or max(sizes) > records:
        return None
    rates = np.array([limit(sum(sizes), trials, level / 4) for limit in (rate_low, rate_high)])
    likeliest = stats.binom.pmf(np.minimum((records + 1) * rates // 1, records), records, rates)
    values, counts = np.unique(sizes, return_counts=True)
    most = int(counts.max())
    # Some `most` of the steps must agree: C(steps, most) · Σ_v p_v^most.
    ways = -np.log(steps + 1) - special.betaln(most + 1, steps - most + 1)
    if ways + (most - 1) * np.log(likeliest.max()) > np.log(level / 2):
        return None
    return (
        f"{most:,} of {steps:,} hold exactly {values[counts.argmax()]:,} records, as shuffled or "
        "fixed-size batches do"
    )
