"""Faulty policies, and an adapter for MABWiser. The benchmark and the tests share them."""

from __future__ import annotations

import numpy as np

from mia_audit import bandits


class ScaledNoise(np.random.Generator):
    """A generator whose noise is too small, which breaks a policy and leaves its code as it is."""

    def __init__(self, rng, factor):
        super().__init__(rng.bit_generator)
        self.factor = factor

    def laplace(self, *args):
        return self.factor * super().laplace(*args)

    def normal(self, *args):
        return self.factor * super().normal(*args)


class RedrawnNoise(bandits.AdaPUCB):
    """Stores exact means, and draws new noise for every index."""

    def _noise(self):
        return 0.0

    def _indices(self, log):
        draw, scale = self._rng.laplace, 1 / self._epsilon
        exact = zip(super()._indices(log), self._sizes, strict=True)
        return [index + draw(0.0, scale / n) for index, n in exact]


class NoForgetting(bandits.AdaPUCB):
    """Releases the mean of all rewards so far, with the noise that suits one episode."""

    def __init__(self, n_arms, epsilon, *, rng):
        super().__init__(n_arms, epsilon, rng=rng)
        self.history = [0.0] * n_arms

    def _release(self, arm, total, size):
        self.history[arm] += total
        super()._release(arm, size * self.history[arm] / self._counts[arm], size)


FAULTS = {
    "no noise": lambda rng: bandits.AdaPUCB(4, 1.0, rng=ScaledNoise(rng, 0.0)),
    "half noise": lambda rng: bandits.AdaPUCB(4, 1.0, rng=ScaledNoise(rng, 0.5)),
    "noise redrawn": lambda rng: RedrawnNoise(4, 1.0, rng=rng),
    "no forgetting": lambda rng: NoForgetting(4, 1.0, rng=rng),
}


class MABWiserUCB1:
    def __init__(self, n_arms):
        from mabwiser.mab import MAB, LearningPolicy

        self.n_arms, self.untried = n_arms, list(range(n_arms))
        self.bandit = MAB(list(range(n_arms)), LearningPolicy.UCB1(alpha=1.0))

    def select(self):
        return self.untried[0] if self.untried else self.bandit.predict()

    def update(self, arm, reward):
        self.untried = [other for other in self.untried if other != arm]
        self.bandit.partial_fit([arm], [reward])
