"""Newton's method for a whole fit, and the small linear algebra that goes with it."""

from dataclasses import dataclass

import numpy as np

from mia_audit.models._influence._problem import Problem

_STEPS = 60


def solve(matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """One small system per row. Division is many times quicker where there is one output."""
    return right / matrices if matrices.shape[-1] == 1 else np.linalg.solve(matrices, right)


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("rab,rb->ra", matrices, vectors)


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ra,ra->r", first, second)


def spread(per_output: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The gradient in θ of something whose gradient in each row's outputs is `per_output`."""
    return (per_output[:, :, None] * x[:, None]).reshape(len(x), -1)


def outputs_of(thetas: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Each row's outputs under its own θ."""
    return times(thetas.reshape(len(x), -1, x.shape[1]), x)


@dataclass(frozen=True, eq=False)
class Fit:
    theta: np.ndarray
    hessian: np.ndarray
    mean_loss: float

    def outputs(self, x: np.ndarray) -> np.ndarray:
        return x @ self.theta.reshape(-1, x.shape[1]).T


def minimise(
    problem: Problem, weights: np.ndarray, start: np.ndarray | None = None, tolerance: float = 1e-6
) -> Fit:
    """Fit the table, with each row counted `weights` times.

    The last step is the first that promises to lower the objective by under `tolerance` / 2.
    """
    family, penalty, used = problem.family, problem.penalty, weights > 0
    x, y, weights = problem.design[used], problem.y[used], weights[used]
    k, width = family.outputs, x.shape[1]

    def losses(theta: np.ndarray) -> float:
        return float(weights @ family.loss(x @ theta.reshape(k, width).T, y))

    def objective(theta: np.ndarray) -> float:
        return losses(theta) + float(theta @ penalty @ theta) / 2

    theta = np.zeros(k * width) if start is None else start
    for _ in range(_STEPS):
        output = x @ theta.reshape(k, width).T
        gradient = ((family.residual(output, y).T * weights) @ x).ravel() + penalty @ theta
        curvature = family.curvature(output) * weights[:, None, None]
        hessian = penalty + np.vstack([x.T @ spread(curvature[:, a], x) for a in range(k)])
        step, now = np.linalg.solve(hessian, gradient), objective(theta)
        if step @ gradient < tolerance * min(1, abs(now)):
            theta = theta - step
            break
        # Far from the optimum a full step can overshoot.
        size = next((s for s in 0.5 ** np.arange(60) if objective(theta - s * step) < now), 0)
        if size == 0:
            break
        theta = theta - size * step
    return Fit(theta, hessian, losses(theta) / weights.sum())
