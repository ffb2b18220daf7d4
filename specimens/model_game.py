"""The real game on a generalised linear model, for many targets at once.

Thousands of scikit-learn refits per target would take hours, so the refits here are Newton's
method on a whole batch of samples. The attacks are aimed by an exact fit without the target.
"""

import numpy as np
from scipy import linalg

from mia_audit.models._influence._families import Logistic, Poisson, Squares

_BATCH = 100


class RefittingGame:
    """`kind` is "squares", "poisson" or "logistic"; `strength` is against the summed loss."""

    def __init__(self, kind, strength, X, y, *, n, samples, noise=0.0, seed=0):
        families = {"squares": Squares(), "poisson": Poisson()}
        self.family = families.get(kind) or Logistic(len(np.unique(y)))
        self.x, self.y, self.n, self.noise = np.column_stack([X, np.ones(len(X))]), y, n, noise
        self.penalty = np.tile(np.r_[np.full(X.shape[1], strength), 0], self.family.outputs) + 1e-8
        self.rng = np.random.default_rng(seed)
        self.samples = self.rng.integers(len(y), size=(samples, n))
        start = self.fit(np.arange(len(y))[None], np.zeros((1, len(self.penalty))), n / len(y))
        self.fits = self._fit_all(self.samples, start.repeat(samples, 0))

    def _outputs(self, x, thetas):
        outputs = x @ thetas.reshape(len(x), self.family.outputs, -1).swapaxes(1, 2)
        return outputs.reshape(-1, self.family.outputs)

    def _hessians(self, x, outputs, weight):
        k = self.family.outputs
        bend = weight * self.family.curvature(outputs).reshape(*x.shape[:2], k, k)
        blocks = [
            [x.swapaxes(1, 2) @ (x * bend[..., a, b, None]) for b in range(k)] for a in range(k)
        ]
        return np.block(blocks) + np.diag(self.penalty)

    def fit(self, rows, thetas, weight=1.0):
        """One model per row of `rows`, starting from `thetas`."""
        x, y = self.x[rows], self.y[rows].ravel()

        def objective(thetas):
            losses = self.family.loss(self._outputs(x, thetas), y).reshape(rows.shape)
            return weight * losses.sum(1) + thetas**2 @ self.penalty / 2

        for _ in range(50):
            outputs = self._outputs(x, thetas)
            residuals = self.family.residual(outputs, y).reshape(*rows.shape, -1)
            gradients = weight * (residuals.swapaxes(1, 2) @ x).reshape(thetas.shape)
            gradients += thetas * self.penalty
            steps = np.linalg.solve(self._hessians(x, outputs, weight), gradients[..., None])[
                ..., 0
            ]
            if isinstance(self.family, Squares) or (steps * gradients).sum(1).max() < 1e-3:
                return thetas - steps
            now = objective(thetas)
            while (worse := objective(thetas - steps) > now + 1e-9).any():
                steps[worse] /= 2
            thetas = thetas - steps
        return thetas

    def _fit_all(self, samples, starts):
        cuts = range(0, len(samples), _BATCH)
        return np.vstack([self.fit(samples[i : i + _BATCH], starts[i : i + _BATCH]) for i in cuts])

    def _weights(self, target):
        others = np.delete(np.arange(len(self.y)), target)
        weight = self.n / len(others)
        theta = self.fit(others[None], self.fits.mean(0, keepdims=True), weight)
        outputs = self._outputs(self.x[None], theta)
        gradients = self.family.residual(outputs, self.y)[:, :, None] * self.x[:, None]
        gradients = gradients.reshape(len(self.y), -1)
        inverse = linalg.inv(self._hessians(self.x[others][None], outputs[others], weight)[0])
        spread = inverse @ (self.n * np.cov(gradients[others].T)) @ inverse
        spread += (self.noise**2 + 1e-12) * np.eye(len(spread))
        move = inverse @ (gradients[others].mean(0) - gradients[target])
        return np.linalg.solve(spread, move), gradients[target]

    def advantage(self, target):
        """The better of the linear attack and a two-sided test on the model's output."""
        lacking = (self.samples != target).all(1)
        samples, without = self.samples[lacking], self.fits[lacking]
        samples[:, 0] = target
        noise = self.rng.normal(0, self.noise, without.shape)
        releases = np.array([without, self._fit_all(samples, without)]) + noise
        linear, output = (releases @ weights for weights in self._weights(target))
        (out_mean, in_mean), (out_size, in_size) = output.mean(1), output.std(1) + 1e-12
        two_sided = ((output - out_mean) / out_size) ** 2 - ((output - in_mean) / in_size) ** 2
        return max(_cross_fitted(linear), _cross_fitted(two_sided))


def _cross_fitted(scores):
    """TPR - FPR on each half of the rounds, at the other half's best threshold."""
    cuts = np.quantile(scores, np.linspace(0, 1, 201))
    halves = [(scores[:, i::2, None] > cuts).mean(1) for i in (0, 1)]
    first, second = (rates[1] - rates[0] for rates in halves)
    return float(first[second.argmax()] + second[first.argmax()]) / 2


def spread_over(ranking, count):
    """Rows whose ranks are evenly spaced on a log scale, so that the most exposed are tested."""
    ranks = np.geomspace(1, len(ranking) - count + 1, count).astype(int) + np.arange(count) - 1
    return ranking.iloc[ranks]
