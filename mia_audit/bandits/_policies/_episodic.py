"""Index policies made private by doubling episodes.

Each reward enters one episode's sum, and that sum gets noise once, when the episode ends. The
actions are computed from those noisy sums and from pull counts alone. An arm's episode ends when
its *observed* count doubles, so the argument also holds when someone else picks the arms.
"""

import math

from mia_audit._core import _checks
from mia_audit._core._claims import DP, ZCDP
from mia_audit.bandits._policies._base import BlockForm, FixedArms, Rng, built_in, generator
from mia_audit.bandits._policies._kl import upper_limit


class _Episodic(FixedArms, BlockForm):
    def __init__(self, n_arms: int, alpha: float, rng: Rng) -> None:
        super().__init__(n_arms)
        self._alpha, self._rng = _checks.number("alpha", alpha, above=0), generator(rng)
        self._counts, self._ends = [0] * self.n_arms, [1] * self.n_arms
        self._open_sums = [0.0] * self.n_arms
        # The released mean of each arm, and the number of rewards in it.
        self._means, self._sizes = [0.0] * self.n_arms, [0] * self.n_arms
        self._arm = 0

    def select(self) -> int:
        """The arm to play next."""
        return self._arm

    def _steps_left(self, arm: int) -> int:
        return self._ends[arm] - self._counts[arm]

    def _absorb(self, arm: int, steps: int, total: float) -> None:
        self._open_sums[arm] += total
        self._counts[arm] = count = self._counts[arm] + steps
        if count == self._ends[arm]:
            self._release(arm, self._open_sums[arm], (count + 1) // 2)
            self._open_sums[arm], self._ends[arm] = 0.0, 2 * count
            if 0 in self._sizes:
                self._arm = self._sizes.index(0)
            else:
                indices = self._indices(self._alpha * math.log(sum(self._counts) + 1))
                self._arm = indices.index(max(indices))

    def _release(self, arm: int, total: float, size: int) -> None:
        """Replace the arm's mean by that of the episode just ended, forgetting earlier ones."""
        self._means[arm], self._sizes[arm] = (total + self._noise()) / size, size

    def _noise(self) -> float:
        """Noise for a sum that one reward moves by at most 1."""
        raise NotImplementedError

    def _indices(self, log: float) -> list[float]:
        """Each arm's index, where `log` is α ln t."""
        raise NotImplementedError


class _LaplaceEpisodic(_Episodic):
    def __init__(self, n_arms: int, epsilon: float, *, alpha: float = 3.1, rng: Rng = None) -> None:
        super().__init__(n_arms, alpha, rng)
        self._epsilon = self._budget(DP, epsilon)

    def _noise(self) -> float:
        return self._rng.laplace(0.0, 1 / self._epsilon)


@built_in
class AdaPUCB(_LaplaceEpisodic):
    """UCB on the noisy mean of each arm's last episode. ε-Interactive DP.

    From Azize and Basu (arXiv:2209.02570). The index is m + √(L/2n) + L/(εn), where L = α ln t,
    and m is the noisy mean of the last episode's n rewards.

    Parameters
    ----------
    n_arms : int
    epsilon : float
        Infinity gives the same policy without noise, and without a claim.
    alpha : float
        The weight of exploration. The regret bound is proven for α > 3.
    rng : Generator or int, optional

    Examples
    --------
    >>> policy = AdaPUCB(n_arms=3, epsilon=1.0, rng=0)
    >>> policy.update(policy.select(), 0.7)
    >>> policy.select(), str(policy.claim)
    (1, '1-DP')
    """

    def _indices(self, log: float) -> list[float]:
        half, shift = log / 2, log / self._epsilon
        arms = zip(self._means, self._sizes, strict=True)
        return [m + math.sqrt(half / n) + shift / n for m, n in arms]


@built_in
class AdaPKLUCB(_LaplaceEpisodic):
    """KL-UCB on the noisy mean of each arm's last episode. ε-Interactive DP.

    From Azize and Basu (arXiv:2209.02570). The index is the largest q with
    n·kl(m + L/(εn), q) <= L. The parameters are those of `AdaPUCB`.
    """

    def _indices(self, log: float) -> list[float]:
        arms = zip(self._means, self._sizes, strict=True)
        return [upper_limit(m + log / (self._epsilon * n), log / n, math.inf) for m, n in arms]


@built_in
class DPKLUCB(_LaplaceEpisodic):
    """KL-UCB on a running sum of noisy episode sums, which forgets nothing. ε-Interactive DP.

    After arXiv:2505.05613. The index is the largest q with N·d(p, q) <= ln t, where d(p, q) is
    the least ε(z - p) + kl(z, q) over z in [p, q].
    """

    def __init__(self, n_arms: int, epsilon: float, *, rng: Rng = None) -> None:
        super().__init__(n_arms, epsilon, alpha=1.0, rng=rng)

    def _release(self, arm: int, total: float, size: int) -> None:
        earlier = self._means[arm] * self._sizes[arm]
        self._sizes[arm] += size
        self._means[arm] = (earlier + total + self._noise()) / self._sizes[arm]

    def _indices(self, log: float) -> list[float]:
        arms = zip(self._means, self._sizes, strict=True)
        return [upper_limit(m, log / n, self._epsilon) for m, n in arms]


@built_in
class AdaCUCB(_Episodic):
    """`AdaPUCB` with Gaussian noise. ρ-Interactive zCDP.

    From Azize and Basu (arXiv:2309.00557). The index is m + √(L(1/2n + 1/(ρn²))).
    """

    def __init__(self, n_arms: int, rho: float, *, alpha: float = 3.1, rng: Rng = None) -> None:
        super().__init__(n_arms, alpha, rng)
        self._rho = self._budget(ZCDP, rho)

    def _noise(self) -> float:
        return self._rng.normal(0.0, math.sqrt(0.5 / self._rho))

    def _indices(self, log: float) -> list[float]:
        arms = zip(self._means, self._sizes, strict=True)
        return [m + math.sqrt(log * (0.5 + 1 / (self._rho * n)) / n) for m, n in arms]
