"""The best test between two normal laws whose variances may differ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

_GRID = np.linspace(-5, 5, 61)


@dataclass(frozen=True, eq=False)
class Normals:
    """Per row, a score that is N(0, 1) without the target and N(shift, scale²) with it."""

    shift: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, gap: np.ndarray, without: np.ndarray, with_target: np.ndarray) -> Normals:
        """From the difference of the means, and the two variances."""
        least = 1e-12 * np.maximum(gap**2, np.maximum(without, with_target)) + 1e-200
        without, with_target = np.maximum(without, least), np.maximum(with_target, least)
        return cls(np.abs(gap) / np.sqrt(without), np.sqrt(with_target / without))

    def roc(self) -> tuple[np.ndarray, np.ndarray]:
        """False- and true-positive rates, per row: cells of the line in order of their ratio."""
        shift, scale = self.shift[:, None], self.scale[:, None]
        edges = np.sort(np.hstack(np.broadcast_arrays(_GRID, shift + scale * _GRID)))
        without, with_target = (
            np.diff(special.ndtr(z), prepend=0, append=1) for z in (edges, (edges - shift) / scale)
        )
        order = np.argsort(without / (with_target + without + 1e-300))
        fpr, tpr = (np.take_along_axis(p, order, 1).cumsum(1) for p in (without, with_target))
        return np.pad(fpr, [(0, 0), (1, 0)]), np.pad(tpr, [(0, 0), (1, 0)])

    def advantage(self) -> np.ndarray:
        """The total variation distance."""
        fpr, tpr = self.roc()
        return (tpr - fpr).max(1).clip(0, 1)

    def power_and_auc(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        fpr, tpr = self.roc()
        widths, heights = np.diff(fpr), np.diff(tpr)
        used = ((alpha - fpr[:, :-1]) / np.maximum(widths, 1e-300)).clip(0, 1)
        power, auc = (used * heights).sum(1), (widths * (tpr[:, 1:] - heights / 2)).sum(1)
        return power.clip(alpha, 1), auc.clip(0.5, 1)

    def or_better(self, other: Normals) -> Normals:
        mine = self.advantage() >= other.advantage()
        return Normals(
            np.where(mine, self.shift, other.shift), np.where(mine, self.scale, other.scale)
        )
