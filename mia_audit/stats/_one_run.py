"""Bounds from one run with many canaries, each included by its own fair coin."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from mia_audit import _checks
from mia_audit._claims import DP, GDP, Claim
from mia_audit._records import Record
from mia_audit.errors import AuditWarning, InputError
from mia_audit.stats._betting import largest_refuted
from mia_audit.stats._bounds import Bound
from mia_audit.stats._cuts import Sides, cuts_at
from mia_audit.stats._scores import REVERSED_WARNING, labelled_scores, looks_reversed


def _check_counts(canaries: int, guesses: int, correct: int) -> tuple[int, int, int]:
    m = _checks.count("canaries", canaries)
    r = _checks.count("guesses", guesses, at_least=0)
    v = _checks.count("correct", correct, at_least=0)
    if not v <= r <= m:
        raise InputError(f"Need correct <= guesses <= canaries, got {v}, {r} and {m}.")
    return m, r, v


def _p_value(m: int, r: int, v: int, epsilon: float, delta: float) -> float:
    if v == 0:
        return 1.0
    q = special.expit(epsilon)
    tail = float(special.betainc(v, r - v + 1, q))
    if delta == 0:
        return tail
    k = np.arange(v - 1, -1, -1)
    log_choose = -np.log(r + 1) - special.betaln(k + 1, r - k + 1)
    mass = np.exp(
        log_choose + k * special.log_expit(epsilon) + (r - k) * special.log_expit(-epsilon)
    )
    return min(1.0, tail + 2 * m * delta * float((mass.cumsum() / np.arange(1, v + 1)).max()))


def _epsilon(m: int, r: int, v: int, delta: float, alpha: float) -> float:
    return largest_refuted(lambda epsilon: alpha - _p_value(m, r, v, epsilon, delta))


def _curve_refuted(m: int, r: int, v: int, least_fpr: Callable[[float], float], a: float) -> bool:
    right, wrong = a * v / m, a * (r - v) / m
    for i in range(v - 1, -1, -1):
        raised = least_fpr(right)
        if raised <= wrong or right + wrong > r / m:  # Neither can change the answer any more.
            break
        right, wrong = min(1.0, right + (raised - wrong) * i / (r - i)), raised
    return right + wrong > r / m


def _mu(m: int, r: int, v: int, alpha: float) -> float:
    def margin(mu: float) -> float:
        refuted = _curve_refuted(m, r, v, lambda x: special.ndtr(special.ndtri(x) - mu), alpha)
        return 1.0 if refuted else -1.0

    return largest_refuted(margin)


def one_run_p_value(
    *, canaries: int, guesses: int, correct: int, epsilon: float, delta: float = 0.0
) -> float:
    """P-value of (epsilon, delta)-DP, after Steinke, Nasr and Jagielski (arXiv:2305.08846)."""
    claim = DP(epsilon, delta)
    return _p_value(*_check_counts(canaries, guesses, correct), claim.epsilon, claim.delta)


def one_run_epsilon(
    *, canaries: int, guesses: int, correct: int, delta: float = 0.0, confidence: float = 0.95
) -> float:
    """The largest epsilon that `one_run_p_value` refutes. Fix `guesses` beforehand.

    >>> round(one_run_epsilon(canaries=100, guesses=100, correct=75), 3)
    0.702
    """
    counts = _check_counts(canaries, guesses, correct)
    return _epsilon(*counts, DP(0, delta).delta, _checks.error_level(confidence))


def one_run_mu(*, canaries: int, guesses: int, correct: int, confidence: float = 0.95) -> float:
    """Lower bound on Gaussian DP's mu, after Mahloujifar, Melis and Chaudhuri (arXiv:2410.22235).

    Fix `guesses` beforehand. Converting mu to an epsilon assumes a Gaussian trade-off curve.
    """
    return _mu(*_check_counts(canaries, guesses, correct), _checks.error_level(confidence))


@dataclass(frozen=True, eq=False, repr=False, init=False)
class OneRun(Record):
    """Scores of many canaries after one run; a higher score means "included".

    Each canary must have been included by its own fair coin. Half of the guesses go to the
    highest scores and half to the lowest. Unless `guesses` fixes their number, the error level
    is split over a fixed grid: all canaries, a third, a ninth, and so on.
    """

    scores: np.ndarray
    member: np.ndarray

    def __init__(self, scores: ArrayLike, member: ArrayLike) -> None:
        values, bits = labelled_scores(scores, member)
        included, m = int(bits.sum()), len(bits)
        if included in (0, m) or special.bdtr(min(included, m - included), m, 0.5) < 1e-7:
            raise InputError(
                f"{included:,} of {m:,} canaries are members, which fair coins would not give. "
                "A one-run bound needs each canary included by its own fair coin."
            )
        self.__dict__.update(scores=values, member=bits)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"<OneRun of {len(self):,} canaries>"

    def epsilon_lower(
        self, delta: float = 0.0, *, confidence: float = 0.95, guesses: int | None = None
    ) -> float:
        """A lower bound on epsilon, with no assumption on the mechanism."""
        return self._bound(DP(0, delta), _checks.error_level(confidence), guesses).value

    def mu_lower(self, *, confidence: float = 0.95, guesses: int | None = None) -> float:
        """A lower bound on the mu of Gaussian DP."""
        return self._bound(GDP(0), _checks.error_level(confidence), guesses).value

    def _sides(self) -> Sides:
        return Sides.of(self.scores, self.member)

    def _bound(self, claim: Claim, alpha: float, guesses: int | None = None) -> Bound:
        if not isinstance(claim, DP | GDP):
            raise InputError("One-run bounds test DP and GDP claims; there is none for zCDP.")
        m, sides = len(self), self._sides()
        if guesses is None:
            grid = [m // 3**k for k in range(20) if k == 0 or m // 3**k >= 20]
        else:
            grid = [_check_counts(m, _checks.count("guesses", guesses, at_least=2), 0)[1]]
        if looks_reversed(sides):
            warnings.warn(REVERSED_WARNING, AuditWarning, stacklevel=3)

        def solve(r: int, v: int) -> float:
            level = alpha / len(grid)
            return (
                _mu(m, r, v, level)
                if isinstance(claim, GDP)
                else _epsilon(m, r, v, claim._delta, level)
            )

        ceiling = solve(grid[0], grid[0])
        if cuts_at(sides, np.array([1])) is None:
            return Bound(0.0, ceiling)
        # Both bounds need exactly r guesses. Ties are broken by coins, never by row order,
        # which may follow membership.
        ties = np.random.default_rng([m, int(self.member.sum())]).permutation(m)
        ranked = self.member[np.lexsort((ties, self.scores))]
        value = max(
            solve(r, int(ranked[m - (r - r // 2) :].sum() + (~ranked[: r // 2]).sum()))
            for r in grid
        )
        return Bound(value, max(ceiling, value))
