"""The histogram of a trusted curator."""

from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._claims import DP
from mia_audit._core._hints import DataFrame
from mia_audit._core._protocols import Score, batched
from mia_audit.errors import InputError
from mia_audit.mechanisms._counting._categories import Categories
from mia_audit.mechanisms._counting._detection import Estimates
from mia_audit.mechanisms._counting._draws import Rng, check_rng, rounds_of

# A replaced record leaves one bin and enters another.
SENSITIVITY = {"add-remove": 1, "replace": 2}


class NoisyHistogram:
    """Counts per category, plus independent noise of one symmetric law."""

    is_batched = True
    std_error: float

    def __init__(self, categories: Any, epsilon: float, relation: str) -> None:
        self._categories = Categories(categories)
        self.categories = self._categories.labels
        _checks.one_of("relation", relation, SENSITIVITY)
        self.claim = DP(_checks.number("epsilon", epsilon, above=0), relation=relation)
        self._rate = self.claim.epsilon / SENSITIVITY[relation]

    def _tail(self, values: np.ndarray) -> np.ndarray:
        """P(noise >= value)."""
        raise NotImplementedError

    def _log_density(self, values: np.ndarray) -> np.ndarray:
        """Of the noise, up to a constant."""
        raise NotImplementedError

    def _estimates(self, release: np.ndarray) -> Estimates:
        return Estimates(release, self.std_error, self._tail(release))

    def detect(
        self, release: Any, *, alpha: float = 0.05, correction: str = "bonferroni"
    ) -> DataFrame:
        """Test which bins of a released histogram are not empty.

        The columns are `estimate`, `std_error`, `p_value` and `detected`. `correction` is
        "bonferroni", "fdr" or "none", which flags bins above the noise's 1 − alpha quantile.
        """
        values = _checks.floats("release", release, ndim=1)
        if len(values) != len(self.categories):
            raise InputError(
                f"release must hold one count for each of the {len(self.categories):,} "
                f"categories, got {len(values):,}. Pass what this mechanism returned."
            )
        return self._estimates(values).table(self.categories, alpha, correction)

    def likelihood_ratio(self, without: Any, with_target: Any) -> Score | None:
        """The log likelihood ratio, as a batched score; None for data that is refused."""
        try:
            counts = self._categories.counts(without), self._categories.counts(with_target)
        except InputError:
            return None
        return batched(lambda outputs: shift_ratio(outputs, *counts, self._log_density))

    def __repr__(self) -> str:
        name, bins = type(self).__name__, len(self.categories)
        return f"<{name} of {bins:,} bins claiming {self.claim} ({self.claim.relation})>"


def shift_ratio(outputs: Any, before: np.ndarray, after: np.ndarray, log_density: Any) -> Any:
    """The log likelihood ratio of counts `after` to counts `before`, from noisy counts."""
    moved = np.flatnonzero(before != after)
    seen = np.reshape(outputs, (len(outputs), len(before)))[:, moved]
    ratio = log_density(seen - after[moved]) - log_density(seen - before[moved])
    # Rounding makes ties of the ratio's flat parts, where only float error differs.
    return ratio.sum(axis=1).round(6)


class LaplaceHistogram(NoisyHistogram):
    """The number of records in each category, plus Laplace noise.

    The noise is textbook floating point: this is a reference for audits and comparisons.
    `SecureHistogram` draws exact integer noise.

    Parameters
    ----------
    categories : int or list
        The bins, which must not be chosen from the data. A number k stands for 0, ..., k − 1.
    epsilon : float
    relation : {"replace", "add-remove"}
        The noise has scale 2/epsilon under "replace" and 1/epsilon under "add-remove".

    Attributes
    ----------
    std_error : float
        The standard deviation of each released count.

    Examples
    --------
    >>> histogram = LaplaceHistogram(["cat", "dog", "eel"], 1.0)
    >>> release = histogram(["cat"] * 60 + ["dog"] * 40, np.random.default_rng(0))
    >>> histogram.detect(release)["detected"].tolist()
    [True, True, False]
    """

    def __init__(self, categories: Any, epsilon: float, relation: str = "replace") -> None:
        super().__init__(categories, epsilon, relation)
        self.std_error = 2**0.5 / self._rate

    def __call__(self, data: Any, rng: Rng = None, size: int | None = None) -> np.ndarray:
        releases = self._categories.counts(data) + self._noise(rng, rounds_of(size))
        return releases[0] if size is None else releases

    def _noise(self, rng: Rng, rounds: int) -> np.ndarray:
        check_rng(rng)
        return np.random.default_rng(rng).laplace(0, 1 / self._rate, (rounds, len(self.categories)))

    def _tail(self, values: np.ndarray) -> np.ndarray:
        beyond = np.exp(self._log_density(values)) / 2
        return np.where(values > 0, beyond, 1 - beyond)

    def _log_density(self, values: np.ndarray) -> np.ndarray:
        return -self._rate * np.abs(values)
