"""The laws of an attack's score without and with the target, and the test between them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

_GRID = np.linspace(-5, 5, 61)


class Laws:
    """Two laws for each of several rows."""

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False- and true-positive rates from 0 to 1, with shape (rows, points)."""
        raise NotImplementedError

    def figures(self) -> np.ndarray:
        """Shape (3, rows): the advantage, the power at 5% false positives, and the AUC."""
        fpr, tpr = self.roc()
        widths, heights = np.diff(fpr), np.diff(tpr)
        used = ((0.05 - fpr[:, :-1]) / np.maximum(widths, 1e-300)).clip(0, 1)
        power, auc = (used * heights).sum(1), (widths * (tpr[:, 1:] - heights / 2)).sum(1)
        return np.array([(tpr - fpr).max(1).clip(0, 1), power.clip(0.05, 1), auc.clip(0.5, 1)])


def _rates(order: np.ndarray, *masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    fpr, tpr = (np.take_along_axis(mass, order, 1).cumsum(1) for mass in masses)
    return np.pad(fpr, [(0, 0), (1, 0)]), np.pad(tpr, [(0, 0), (1, 0)])


@dataclass(frozen=True, eq=False)
class Normals(Laws):
    """N(0, 1) without the target, and N(shift, scale²) with it."""

    shift: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, gap: np.ndarray, without: np.ndarray, with_target: np.ndarray) -> Normals:
        """From the difference of the means, and the two variances."""
        least = 1e-12 * np.maximum(gap**2, np.maximum(without, with_target)) + 1e-200
        without, with_target = np.maximum(without, least), np.maximum(with_target, least)
        return cls(np.abs(gap) / np.sqrt(without), np.sqrt(with_target / without))

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """The line is cut into cells, which are taken in order of their likelihood ratio."""
        shift, scale = self.shift[:, None], self.scale[:, None]
        edges = np.sort(np.hstack(np.broadcast_arrays(_GRID, shift + scale * _GRID)))
        without, with_target = (
            np.diff(special.ndtr(z), prepend=0, append=1) for z in (edges, (edges - shift) / scale)
        )
        return _rates(np.argsort(without / (with_target + without + 1e-300)), without, with_target)

    def or_better(self, other: Normals) -> Normals:
        mine = self.figures()[0] >= other.figures()[0]
        return Normals(
            np.where(mine, self.shift, other.shift), np.where(mine, self.scale, other.scale)
        )


@dataclass(frozen=True, eq=False)
class Samples(Laws):
    """Scores of shape (2 sides, rows, samples). NaN marks a sample that a row cannot use."""

    scores: np.ndarray

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        usable = ~np.isnan(self.scores[0])
        mass, none = usable / usable.sum(1, keepdims=True), np.zeros(usable.shape)
        order = np.argsort(-np.hstack(list(self.scores)), kind="stable")
        return _rates(order, np.hstack([mass, none]), np.hstack([none, mass]))

    def two_sided(self) -> Samples:
        """The log ratio of normal laws that are fitted to the two sides."""
        means, sizes = (f(self.scores, axis=2, keepdims=True) for f in (np.nanmean, np.nanstd))
        without, with_target = (self.scores - means[:, None]) / (sizes[:, None] + 1e-100)
        return Samples(without**2 - with_target**2)

    def or_better(self, other: Samples) -> Samples:
        mine = self.figures()[0] >= other.figures()[0]
        return Samples(np.where(mine[:, None], self.scores, other.scores))
