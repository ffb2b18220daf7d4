"""Bounds from one run with many canaries, each included by its own fair coin."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from mia_audit._core import _checks
from mia_audit._core._claims import DP, GDP, Claim, epsilon_claim
from mia_audit._core._record import Record
from mia_audit.errors import AuditWarning, InputError
from mia_audit.stats._betting import largest_refuted
from mia_audit.stats._bounds import Bound
from mia_audit.stats._cuts import Sides, cuts_at
from mia_audit.stats._scores import REVERSED_WARNING, labelled_scores, looks_reversed


def _check_counts(canaries: int, guesses: int, correct: int) -> tuple[int, int, int]:
    canaries = _checks.count("canaries", canaries)
    guesses = _checks.count("guesses", guesses, at_least=0)
    correct = _checks.count("correct", correct, at_least=0)
    if not correct <= guesses <= canaries:
        raise InputError(
            f"Need correct <= guesses <= canaries, got {correct}, {guesses} and {canaries}."
        )
    return canaries, guesses, correct


def _p_value(canaries: int, guesses: int, correct: int, epsilon: float, delta: float) -> float:
    """The bound of Steinke, Nasr and Jagielski, when `correct` of the `guesses` are right."""
    if correct == 0:
        return 1.0
    tail = float(special.bdtrc(correct - 1, guesses, special.expit(epsilon)))
    if delta == 0:
        return tail
    right = np.arange(correct - 1, -1, -1)  # binom.pmf would double the bound's time.
    log_mass = right * special.log_expit(epsilon) + (guesses - right) * special.log_expit(-epsilon)
    mass = np.exp(log_mass - np.log(guesses + 1) - special.betaln(right + 1, guesses - right + 1))
    return min(
        1.0, tail + 2 * canaries * delta * float((mass.cumsum() / np.arange(1, correct + 1)).max())
    )


def _epsilon(canaries: int, guesses: int, correct: int, delta: float, alpha: float) -> float:
    return largest_refuted(
        lambda epsilon: alpha - _p_value(canaries, guesses, correct, epsilon, delta)
    )


def _curve_refuted(
    canaries: int, guesses: int, correct: int, least_fpr: Callable[[float], float], alpha: float
) -> bool:
    right, wrong = alpha * correct / canaries, alpha * (guesses - correct) / canaries
    for i in range(correct - 1, -1, -1):
        raised = least_fpr(right)
        if raised <= wrong or right + wrong > guesses / canaries:
            break  # Neither can change the answer any more.
        right, wrong = min(1.0, right + (raised - wrong) * i / (guesses - i)), raised
    return right + wrong > guesses / canaries


def _mu(canaries: int, guesses: int, correct: int, alpha: float) -> float:
    def margin(mu: float) -> float:
        refuted = _curve_refuted(
            canaries, guesses, correct, lambda x: special.ndtr(special.ndtri(x) - mu), alpha
        )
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
        included, canaries = int(bits.sum()), len(bits)
        if (
            included in (0, canaries)
            or special.bdtr(min(included, canaries - included), canaries, 0.5) < 1e-7
        ):
            raise InputError(
                f"{included:,} of {canaries:,} canaries are members, which fair coins would not "
                "give. A one-run bound needs each canary included by its own fair coin."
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
        return one_run_bound(self, DP(0, delta), _checks.error_level(confidence), guesses).value

    def mu_lower(self, *, confidence: float = 0.95, guesses: int | None = None) -> float:
        """A lower bound on the mu of Gaussian DP."""
        return one_run_bound(self, GDP(0), _checks.error_level(confidence), guesses).value


def check_one_run_claim(claim: Claim) -> None:
    if claim.parameter == "rho":
        raise InputError("One-run bounds test DP and GDP claims; there is none for zCDP.")


def one_run_bound(run: OneRun, claim: Claim, alpha: float, guesses: int | None = None) -> Bound:
    check_one_run_claim(claim)
    canaries, sides = len(run), Sides.of(run.scores, run.member)
    if guesses is None:
        grid = [canaries // 3**k for k in range(20) if k == 0 or canaries // 3**k >= 20]
    else:
        grid = [_check_counts(canaries, _checks.count("guesses", guesses, at_least=2), 0)[1]]
    if looks_reversed(sides):
        warnings.warn(REVERSED_WARNING, AuditWarning, stacklevel=3)

    def solve(made: int, correct: int, level: float) -> float:
        if claim.parameter == "mu":
            return _mu(canaries, made, correct, level)
        return _epsilon(canaries, made, correct, epsilon_claim(claim).delta, level)

    level = alpha / len(grid)
    ceiling, value = solve(grid[0], grid[0], level), 0.0
    if cuts_at(sides, np.array([1])) is None:
        return Bound(0.0, ceiling)
    _, group, sizes = np.unique(run.scores, return_inverse=True, return_counts=True)
    edges = np.r_[0, sizes.cumsum()]
    members_below = np.r_[0, np.bincount(group, weights=run.member).cumsum()]
    for made in grid:
        # Both bounds need exactly that many guesses, so coins would have to split tied scores,
        # and any fixed coins favour some order of the rows. At least half of all draws reach the
        # mean count, so testing that count at half the level is valid by Markov's inequality.
        cuts = np.array([made // 2, canaries - (made - made // 2)])
        in_bottom, below_top = np.interp(cuts, edges, members_below)
        correct = int(cuts[0] - in_bottom + members_below[-1] - below_top + 1e-6)
        value = max(value, solve(made, correct, level if np.isin(cuts, edges).all() else level / 2))
    return Bound(value, max(ceiling, value))
