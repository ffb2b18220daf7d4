"""Policies that pull arms in phases, and drop the poor ones after each."""

import math

from mia_audit._core import _checks
from mia_audit._core._claims import DP
from mia_audit.bandits._policies._base import (
    FOREVER,
    BlockForm,
    FixedArms,
    Rng,
    built_in,
    generator,
)
from mia_audit.errors import InputError


class Phased(BlockForm):
    """A phase ends once every arm's quota of rewards is in. Rewards beyond a quota are not used."""

    _phase = 0

    def _begin(self, active: list[int]) -> None:
        self._active, self._arm = active, active[0]
        self._left: dict[int, int] = {}
        if len(active) > 1:
            self._phase += 1
            quotas = zip(active, self._quotas(), strict=True)
            self._left = {arm: quota for arm, quota in quotas if quota}
            self._sums, self._arm = dict.fromkeys(active, 0.0), next(iter(self._left))

    def _steps_left(self, arm: int) -> int:
        return self._left.get(arm, FOREVER)

    def _absorb(self, arm: int, steps: int, total: float) -> None:
        if arm not in self._left:
            return
        self._sums[arm] += total
        self._left[arm] -= steps
        if not self._left[arm]:
            del self._left[arm]
            if self._left:
                self._arm = next(iter(self._left))
            else:
                self._begin(self._survivors(list(self._sums.values())))

    def _quotas(self) -> list[int]:
        """The pulls of each active arm in the phase that starts."""
        raise NotImplementedError

    def _survivors(self, sums: list[float]) -> list[int]:
        """The arms to keep, given each active arm's sum in the phase that ends."""
        raise NotImplementedError


@built_in
class DPSE(FixedArms, Phased):
    """Private successive elimination, of Sajed and Sheffet. ε-Interactive DP.

    It serves both for regret and for best-arm identification, where it stops at one arm. Each
    epoch pulls the arms one after another, so regret within an epoch depends on their order.

    Parameters
    ----------
    n_arms, epsilon, rng
        As in `AdaPUCB`.
    delta : float, optional
        The chance of dropping the best arm; no part of the privacy claim. By default 0.01.
    horizon : int, optional
        For regret, in place of `delta`: it sets that chance to 1 / horizon.
    """

    def __init__(
        self,
        n_arms: int,
        epsilon: float,
        *,
        delta: float | None = None,
        horizon: int | None = None,
        rng: Rng = None,
    ) -> None:
        super().__init__(n_arms)
        if horizon is not None:
            if delta is not None:
                raise InputError("Give delta (for the best arm) or horizon (for regret), not both.")
            delta = 1 / _checks.count("horizon", horizon, at_least=2)
        self.delta = _checks.number("delta", 0.01 if delta is None else delta, above=0, below=1)
        self._epsilon, self._rng = self._budget(DP, epsilon), generator(rng)
        self._begin(list(range(self.n_arms)))

    @property
    def stopped(self) -> bool:
        """Whether one arm is left. From then on it plays that arm."""
        return len(self._active) == 1

    def recommend(self) -> int | None:
        """The arm that is left, or None while there are several."""
        return self._active[0] if self.stopped else None

    def select(self) -> int:
        """The arm to play next."""
        return self._arm

    def _quotas(self) -> list[int]:
        v = math.log(4 * len(self._active) * self._phase**2 / self.delta)
        u, scale = v + math.log(2), 2.0**self._phase
        self._pulls = pulls = 1 + int(max(32 * u * scale**2, 8 * v * scale / self._epsilon))
        self._margin = 2 * (math.sqrt(u / (2 * pulls)) + v / (self._epsilon * pulls))
        return [pulls] * len(self._active)

    def _survivors(self, sums: list[float]) -> list[int]:
        means = [(s + self._rng.laplace(0.0, 1 / self._epsilon)) / self._pulls for s in sums]
        least = max(means) - self._margin
        return [arm for arm, mean in zip(self._active, means, strict=True) if mean >= least]
