"""Randomized response over any number of categories."""

import math
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._claims import DP
from mia_audit._core._hints import DataFrame
from mia_audit._core._protocols import Score, batched
from mia_audit.errors import InputError
from mia_audit.mechanisms._counting._categories import Categories, one_record
from mia_audit.mechanisms._counting._detection import Estimates
from mia_audit.mechanisms._counting._draws import Rng, below, coins, rounds_of

LN_3 = math.log(3)


class RandomizedResponse:
    """Tell the truth, or else give a uniformly random answer. The data is one user's record.

    The default is the coin protocol: the truth on tails, and on heads a second coin's answer.
    Without an `rng`, the coins come from the system's cryptographic generator.

    Parameters
    ----------
    epsilon : float
        The true answer is exp(epsilon) times as likely as any other.
    categories : int or list
        The possible answers. A number k stands for 0, ..., k − 1; False and True count as 0 and 1.

    Examples
    --------
    >>> survey = RandomizedResponse()
    >>> reports = survey.encode([True] * 3000 + [False] * 7000, np.random.default_rng(0))
    >>> survey.decode(reports)["estimate"].round(-3).tolist()
    [7000.0, 3000.0]
    """

    is_batched = True

    def __init__(self, epsilon: float = LN_3, *, categories: Any = 2) -> None:
        self.claim = DP(_checks.number("epsilon", epsilon, above=0), relation="replace")
        self._categories = Categories(categories, at_least=2)
        self.categories = labels = self._categories.labels
        numeric = set(map(type, labels)) in ({bool}, {int}, {float})
        self._answers = np.array(labels) if numeric else np.fromiter(labels, object, len(labels))
        odds = math.exp(-self.claim.epsilon)
        self._other = odds / (1 + (len(labels) - 1) * odds)  # The chance of one wrong answer.
        self._truthful = -math.expm1(-self.claim.epsilon) / (1 + (len(labels) - 1) * odds)

    def _respond(self, codes: np.ndarray, rng: Rng) -> np.ndarray:
        k = len(self.categories)
        random = coins(rng, min(1.0, k * self._other), codes.shape)
        return self._answers[np.where(random, below(rng, k, len(codes)), codes)]

    def __call__(self, data: Any, rng: Rng = None, size: int | None = None) -> Any:
        code = self._categories.codes(one_record(data, self))
        reports = self._respond(code.repeat(rounds_of(size)), rng)
        return reports[0] if size is None else reports

    def encode(self, values: Any, rng: Rng = None) -> np.ndarray:
        """One report for each user's value."""
        return self._respond(self._categories.codes(values), rng)

    def decode(
        self, reports: Any, *, alpha: float = 0.05, correction: str = "bonferroni"
    ) -> DataFrame:
        """Estimate how many users hold each category, without bias, and test it against zero.

        The columns are `estimate`, `std_error`, `p_value` and `detected`. `correction` is
        "bonferroni", "fdr" or "none".
        """
        tally = self._categories.counts(reports)
        if not tally.any():
            raise InputError("reports is empty.")
        return self._estimates(tally).table(self.categories, alpha, correction)

    def _estimates(self, tally: np.ndarray) -> Estimates:
        from scipy.stats import binom

        n, other, own = tally.sum(), self._other, self._other + self._truthful
        estimate = (tally - n * other) / self._truthful
        holders = estimate.clip(0, n)
        variance = holders * own * max(0.0, 1 - own) + (n - holders) * other * (1 - other)
        p_value = binom.sf(tally - 1, n, other)
        return Estimates(estimate, np.sqrt(variance) / self._truthful, p_value)

    def likelihood_ratio(self, without: Any, with_target: Any) -> Score | None:
        """The exact log likelihood ratio, as a batched score; None for data that is refused."""
        try:
            codes = [self._categories.codes(one_record(d, self))[0] for d in (without, with_target)]
        except InputError:
            return None

        def score(outputs: Any) -> np.ndarray:
            answers = self._categories.codes(outputs)
            return self.claim.epsilon * (1.0 * (answers == codes[1]) - (answers == codes[0]))

        return batched(score)

    def __repr__(self) -> str:
        return (
            f"<RandomizedResponse over {len(self.categories):,} categories claiming {self.claim}>"
        )
