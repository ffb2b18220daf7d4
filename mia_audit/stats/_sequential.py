"""Bounds that stay valid when the audit stops as soon as the claim is refuted."""

import numpy as np
from scipy import special

from mia_audit._core._claims import DP, Claim
from mia_audit.stats._betting import largest_refuted, log_wealth, stakes
from mia_audit.stats._bounds import REVERSED_SHARE, Bound, lower_bound
from mia_audit.stats._cuts import Cuts, Sides, cuts_at


class _History:
    def __init__(self, claim: Claim, alpha: float, planned: int, either_way: bool) -> None:
        self.claim, self.alpha, self.planned, self.either_way = claim, alpha, planned, either_way
        self.rounds = 0
        self._scores: list[np.ndarray] = []
        self._member: list[np.ndarray] = []

    def _remember(self, scores: np.ndarray, member: np.ndarray) -> None:
        self._scores.append(scores)
        self._member.append(member)

    def _sides(self) -> Sides:
        return Sides.of(np.concatenate(self._scores), np.concatenate(self._member))


class TimeOrderBetting(_History):
    """Bet on each block with thresholds taken from earlier rounds only."""

    def __init__(self, claim: DP, alpha: float, planned: int, either_way: bool) -> None:
        super().__init__(claim, alpha, planned, either_way)
        self._delta = claim.delta
        self._shares = 0.5 / 2.0 ** np.arange(0, max(1, np.log2(max(planned, 1) / 16)), 0.5)
        # Most mechanisms leak in broad tails; deep ones get a polynomially smaller weight.
        weights = 1 / (2 + np.arange(len(self._shares))) ** 1.5
        self._log_weights = np.log(weights / weights.sum())
        self._right = np.zeros((3, len(self._shares)), dtype=np.int64)
        self._wrong = np.zeros_like(self._right)
        self._cuts: Cuts | None = None
        self._cut_from = 0

    def warm_up(self, scores: np.ndarray) -> None:
        """Take first thresholds from scores of rounds that are not part of the test."""
        self._remember(scores, np.zeros(len(scores), dtype=bool))

    def add(self, scores: np.ndarray, member: np.ndarray) -> None:
        seen = sum(map(len, self._scores))
        if seen > 1.5 * self._cut_from:
            depths = np.ceil(self._shares * seen).astype(np.int64)
            self._cuts, self._cut_from = cuts_at(self._sides(), depths), seen
        if self._cuts is not None:
            right, wrong = self._cuts.tally(Sides.of(scores, member))
            self._right += right
            self._wrong += wrong
        self._remember(scores, member)
        self.rounds += len(scores)

    def _margin(self, right: np.ndarray, wrong: np.ndarray, alpha: float, epsilon: float) -> float:
        wealth = log_wealth(right, wrong, stakes(self.planned), self.rounds * self._delta / 2)
        return float(special.logsumexp(wealth(epsilon) + self._log_weights) + np.log(alpha))

    def _tests(self) -> list[tuple[np.ndarray, np.ndarray, float]]:
        spare = self.alpha * REVERSED_SHARE if self.either_way else 0.0
        forwards = self._right, self._wrong, self.alpha - spare
        return [forwards, (self._wrong, self._right, spare)] if spare else [forwards]

    def refuted(self) -> bool:
        # The small step keeps the reported bound strictly above the claim when this is true.
        return any(self._margin(*test, self.claim.value + 1e-6) > 0 for test in self._tests())

    def bound(self) -> Bound:
        def solve(right: np.ndarray, wrong: np.ndarray, alpha: float) -> float:
            return largest_refuted(lambda epsilon: self._margin(right, wrong, alpha, epsilon))

        values = [solve(*test) for test in self._tests()]
        perfect = np.outer([0.5, 0.5, 1], 2 * self._shares * self.rounds)
        ceiling = solve(perfect, 0 * perfect, self._tests()[0][2])
        return Bound(max(values), ceiling, values[-1] > values[0])


class PlannedLooks(_History):
    """Test at 1/64, 1/16, 1/4 and all of the planned rounds, sharing alpha among the looks."""

    def __init__(self, claim: Claim, alpha: float, planned: int, either_way: bool) -> None:
        super().__init__(claim, alpha, planned, either_way)
        self._looks = {planned / 64: 1 / 6, planned / 16: 1 / 6, planned / 4: 1 / 6, planned: 1 / 2}
        self._best = Bound(0.0, 0.0)

    def warm_up(self, scores: np.ndarray) -> None:
        """Each look chooses its own threshold, so earlier scores are not needed."""

    def add(self, scores: np.ndarray, member: np.ndarray) -> None:
        self._remember(scores, member)
        self.rounds += len(scores)
        share = sum(self._looks.pop(at) for at in list(self._looks) if at <= self.rounds)
        if share:
            new = lower_bound(
                self.claim, self._sides(), self.alpha * share, fair=True, either_way=self.either_way
            )
            best = new if new.value >= self._best.value else self._best
            self._best = Bound(best.value, new.ceiling, best.reversed)

    def refuted(self) -> bool:
        return self._best.value > self.claim.value

    def bound(self) -> Bound:
        return self._best


def sequential_test(
    claim: Claim, alpha: float, planned: int, either_way: bool
) -> TimeOrderBetting | PlannedLooks:
    if isinstance(claim, DP):
        return TimeOrderBetting(claim, alpha, planned, either_way)
    return PlannedLooks(claim, alpha, planned, either_way)
