"""Each record's influence on the fit, and the two attacks that follow from it.

With H the objective's Hessian, v a record's centred gradient and S the covariance of a sum of n
gradients, the record moves θ by Δ = -H⁻¹v, and θ varies by Σ = H⁻¹SH⁻¹. The linear attack weighs
θ by (Σ + noise)⁻¹Δ, as the covariance attack weighs a mean. The output attack looks at the model's
output on the record. A record also pins the fit, which shrinks the spread of both scores.
"""

from dataclasses import dataclass

import numpy as np

from mia_audit.models._influence._laws import Normals
from mia_audit.models._influence._newton import dot, minimise, outputs_of, solve, spread, times
from mia_audit.models._influence._problem import Problem

_MOST_FREEDOM = 0.98


@dataclass(frozen=True, eq=False)
class Aim:
    """Per row, the weights on θ of the linear and of the output attack, and what they reach."""

    weights: np.ndarray  # Shape (2, rows, parameters).
    noise_variance: np.ndarray  # Shape (2, rows): what the output noise adds to each score.
    move: np.ndarray  # Δ.
    first_order: np.ndarray  # The uncorrected leakage score, Δᵀ(Σ + noise)⁻¹Δ.
    laws: Normals  # Of the better attack's score.


class Influence:
    """The fit on n records from the table, which stands for the population."""

    def __init__(self, problem: Problem) -> None:
        x, rows = problem.design, len(problem.design)
        self.problem, self.weight = problem, problem.n / (rows - 1)  # One row will be left out.
        self.fit = minimise(problem, np.full(rows, self.weight))
        self.inverse = np.linalg.inv(self.fit.hessian)
        gradients = spread(problem.family.residual(self.fit.outputs(x), problem.y), x)
        self.gradients = gradients - gradients.mean(0)
        self.scatter = self.weight * self.gradients.T @ self.gradients
        self.own_weight = self.weight * rows / (rows - 1)  # Of a row's gradient in the scatter.
        # The degrees of freedom, as a share of the records.
        self.freedom = (len(self.inverse) - np.sum(self.inverse * problem.penalty)) / problem.n


class Attacker:
    """Aims at rows of the table, for a release with noise of this deviation."""

    def __init__(self, influence: Influence, noise: float) -> None:
        self._influence, hessian = influence, influence.fit.hessian
        self._noise = noise**2 * influence.problem.noise_covariance() if noise else None
        total = influence.scatter
        if self._noise is not None:
            total = total + hessian @ self._noise @ hessian
        diagonal = 1e-9 * (np.diag(total) + np.diag(influence.scatter).mean()) + 1e-100
        self._precision = np.linalg.inv(total + np.diag(diagonal))

    def aim(self, rows: np.ndarray) -> Aim:
        left = _LeftOut(self._influence, rows)
        weights = np.array([self._linear_weights(left), left.gradient])
        first_order = dot(weights[0], left.move)
        weights /= np.abs(weights).max(2, keepdims=True) + 1e-300
        added = np.zeros(weights.shape[:2])
        if self._noise is not None:
            added = ((weights @ self._noise) * weights).sum(2)
        linear, output = map(left.laws, weights, added)
        return Aim(weights, added, left.move, first_order, linear.or_better(output))

    def _linear_weights(self, left: "_LeftOut") -> np.ndarray:
        """-H(S + H·noise·H)⁻¹v. Woodbury's identity takes each row out of H and S."""
        whole, count = self._influence, len(left.x)
        vectors = left.own_gradient[:, None]
        middle = np.full((count, 1, 1), -whole.own_weight)
        if self._noise is not None:
            k, lost = whole.problem.family.outputs, left.lost_curvature
            jacobian = np.einsum("ab,rj->rabj", np.eye(k), left.x).reshape(count, k, -1)
            noisy = _product(jacobian, self._noise)
            vectors = np.hstack([vectors, jacobian, _product(noisy, whole.fit.hessian)])
            middle = np.pad(middle, [(0, 0), (0, 2 * k), (0, 2 * k)])
            first, second = slice(1, k + 1), slice(k + 1, None)
            middle[:, first, first] = lost @ noisy @ jacobian.swapaxes(1, 2) @ lost
            middle[:, first, second] = middle[:, second, first] = -lost
        weighed = _product(vectors, self._precision)
        inner = np.eye(middle.shape[1]) + middle @ weighed @ vectors.swapaxes(1, 2)
        amounts = solve(inner, middle @ times(weighed, left.centred)[:, :, None])[:, :, 0]
        solved = left.centred @ self._precision - times(weighed.swapaxes(1, 2), amounts)
        own = spread(times(left.lost_curvature, outputs_of(solved, left.x)), left.x)
        return own - solved @ whole.fit.hessian


def _product(stacks: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return (stacks.reshape(-1, len(matrix)) @ matrix).reshape(stacks.shape)


def inverse_on_rows(inverse: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How θ, and each row's own outputs, answer a unit pull on those outputs.

    The shapes are (rows, outputs, parameters) and (rows, outputs, outputs).
    """
    count, width = x.shape
    k = len(inverse) // width
    response = (x @ inverse.reshape(k, width, -1)).swapaxes(0, 1)
    return response, (response.reshape(count, k, k, width) @ x[:, None, :, None])[..., 0]


class _LeftOut:
    """The fit without each of some rows in turn: one Newton step, and updates of H⁻¹ and S.

    A row that is left in hides its own influence.
    """

    def __init__(self, whole: Influence, rows: np.ndarray) -> None:
        problem, family = whole.problem, whole.problem.family
        self._whole, self.x, y = whole, problem.design[rows], problem.y[rows]
        self.own_gradient, self._identity = whole.gradients[rows], np.eye(family.outputs)
        output = whole.fit.outputs(self.x)
        self.lost_curvature = whole.weight * family.curvature(output)
        self._response, leverage = inverse_on_rows(whole.inverse, self.x)
        self._remaining = self._identity - self.lost_curvature @ leverage
        step = whole.weight * self._inverse(spread(family.residual(output, y), self.x))
        output = output + outputs_of(step, self.x)
        self._leverage = solve(self._remaining.swapaxes(1, 2), leverage)
        self._curvature = family.curvature(output)
        self.gradient = spread(family.residual(output, y), self.x)
        # At the optimum the mean gradient balances the penalty's, so it is not zero.
        self.centred = self.gradient + (whole.fit.theta + step) @ problem.penalty / problem.n
        self.move = -self._inverse(self.centred)

    def _inverse(self, vectors: np.ndarray) -> np.ndarray:
        """H⁻¹ without each row, times that row's vector."""
        pull = self.lost_curvature @ times(self._response, vectors)[:, :, None]
        extra = times(self._response.swapaxes(1, 2), solve(self._remaining, pull)[:, :, 0])
        return vectors @ self._whole.inverse + extra

    def _variance(self, weights: np.ndarray) -> np.ndarray:
        pulled, whole = self._inverse(weights), self._whole
        own = whole.own_weight * dot(pulled, self.own_gradient) ** 2
        return np.maximum(dot(pulled @ whole.scatter, pulled) - own, 0)

    def laws(self, weights: np.ndarray, noise: np.ndarray) -> Normals:
        """N(0, cΣ) against N(cAΔ, cAΣAᵀ), seen through `weights`.

        c corrects for the degrees of freedom, and A = (I + cH⁻¹H_z)⁻¹ is the record's own pull.
        """
        c = 1 / (1 - min(self._whole.freedom, _MOST_FREEDOM))
        reach = self._curvature @ outputs_of(self._inverse(weights), self.x)[:, :, None]
        held = solve(self._identity + c * self._curvature @ self._leverage, reach)[:, :, 0]
        pinned = weights - c * spread(held, self.x)
        without, with_target = (c * self._variance(w) + noise for w in (weights, pinned))
        return Normals.of(c * dot(pinned, self.move), without, with_target)
