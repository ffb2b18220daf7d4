"""The losses of the generalised linear models that are covered.

A model has k outputs per row, and each method takes them with shape (rows, k). The residual is
the loss's gradient in the outputs, and the curvature its Hessian, of shape (rows, k, k).
"""

from typing import Protocol

import numpy as np
from scipy import linalg, special


class Family(Protocol):
    outputs: int

    def loss(self, output: np.ndarray, y: np.ndarray) -> np.ndarray: ...

    def residual(self, output: np.ndarray, y: np.ndarray) -> np.ndarray: ...

    def curvature(self, output: np.ndarray) -> np.ndarray: ...


class Squares:
    outputs = 1

    def loss(self, output: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (output[:, 0] - y) ** 2 / 2

    def residual(self, output: np.ndarray, y: np.ndarray) -> np.ndarray:
        return output - y[:, None]

    def curvature(self, output: np.ndarray) -> np.ndarray:
        return np.ones((len(output), 1, 1))


class Poisson:
    outputs = 1

    def loss(self, output: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._rate(output)[:, 0] - y * output[:, 0]

    def residual(self, output: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._rate(output) - y[:, None]

    def curvature(self, output: np.ndarray) -> np.ndarray:
        return self._rate(output)[:, :, None]

    def _rate(self, output: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(output, 50))  # A trial step may overshoot.


class Logistic:
    """`y` numbers the classes. K classes have K - 1 contrasts, or the Hessian would be singular.

    The contrasts are orthonormal, so the penalty and the noise are the same in them as in
    scikit-learn's coefficients.
    """

    def __init__(self, classes: int) -> None:
        self.outputs = classes - 1
        self.contrasts = np.array([[0.0], [1.0]]) if classes == 2 else linalg.helmert(classes).T

    def loss(self, output: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self.outputs == 1:
            return -special.log_expit((2 * y - 1) * output[:, 0])
        return -special.log_softmax(output @ self.contrasts.T, axis=1)[np.arange(len(y)), y]

    def residual(self, output: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._probabilities(output) @ self.contrasts - self.contrasts[y]

    def curvature(self, output: np.ndarray) -> np.ndarray:
        shares, k = self._probabilities(output), self.outputs
        mean = shares @ self.contrasts
        squares = np.einsum("ca,cb->cab", self.contrasts, self.contrasts).reshape(-1, k * k)
        return (shares @ squares).reshape(-1, k, k) - mean[:, :, None] * mean[:, None]

    def _probabilities(self, output: np.ndarray) -> np.ndarray:
        if self.outputs == 1:
            return special.expit(np.hstack([-output, output]))
        return special.softmax(output @ self.contrasts.T, axis=1)
