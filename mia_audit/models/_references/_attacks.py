"""Scores that compare a model's outputs with the references'. Higher means member.

LiRA is from Carlini et al. (arXiv:2112.03570), RMIA from Zarifzadeh et al. (arXiv:2312.03262) and
BASE from arXiv:2505.24089. LiRA-t simplifies the idea of BaVarIA (arXiv:2603.11799).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

_PRIOR_READINGS = 4  # How many readings the variance over all records is worth to one record.
_TINY = 1e-300


@dataclass(frozen=True)
class Scale:
    """Turns outputs into signals: log-odds of the true class, or standardised residuals.

    It is set from the references alone, so that it knows nothing about any target.
    """

    regression: bool
    size: float  # The deviation of non-members' residuals, or what probabilities get added.

    @classmethod
    def of(cls, outputs: np.ndarray, member: np.ndarray) -> Scale:
        if outputs.shape[-2] == 1:
            return cls(True, float(outputs[..., 0, :][~member].std()) or 1.0)
        if outputs.all():
            return cls(False, _TINY)
        # A zero means "below the model's resolution". Making it an enormous log-odds would swamp
        # every variance.
        return cls(False, max(float(outputs.min(where=outputs > 0, initial=1)) / 2, 1e-30))

    def signal(self, outputs: np.ndarray) -> np.ndarray:
        if self.regression:
            return outputs[..., 0, :] / self.size
        return np.log(outputs[..., 0, :] + self.size) - np.log(outputs[..., 1, :] + self.size)

    def log_likelihood(self, signal: np.ndarray) -> np.ndarray:
        return -(signal**2) / 2 if self.regression else special.log_expit(signal)


@dataclass(frozen=True, eq=False)
class Side:
    """Each record's signal on one side, in or out, summarised over `count` references."""

    count: int
    mean: np.ndarray
    variance: np.ndarray
    pooled: float  # The variance's mean over records.
    shrunk: np.ndarray  # A compromise between the two.
    likelihood: np.ndarray

    @classmethod
    def of(cls, signals: np.ndarray, variance: np.ndarray, least: float, scale: Scale) -> Side:
        count, pooled = len(signals), max(float(variance.mean()), least)
        shrunk = ((count - 1) * variance + _PRIOR_READINGS * pooled) / (count - 1 + _PRIOR_READINGS)
        likelihood = np.exp(scale.log_likelihood(signals)).mean(0) + _TINY
        floored = np.maximum(variance, 1e-6 * pooled)
        return cls(count, signals.mean(0), floored, pooled, shrunk, likelihood)

    def log_normal(self, signal: np.ndarray, *, pooled: bool) -> np.ndarray:
        variance = self.pooled if pooled else self.variance
        return -((signal - self.mean) ** 2 / variance + np.log(variance)) / 2

    def log_student(self, signal: np.ndarray) -> np.ndarray:
        """Up to a constant that both sides share."""
        freedom, squared = self.count - 1 + _PRIOR_READINGS, self.shrunk * (1 + 1 / self.count)
        tail = np.log1p((signal - self.mean) ** 2 / (freedom * squared))
        return -((freedom + 1) * tail + np.log(squared)) / 2


class References:
    """What the reference models say. `inside` and `outside` have shape (readings, rows)."""

    def __init__(self, inside: np.ndarray, outside: np.ndarray, scale: Scale) -> None:
        self.signals, self.scale = (inside, outside), scale
        if len(inside) > 1:
            variances = [signals.var(0, ddof=1) for signals in self.signals]
        else:
            variances = [np.full(inside.shape[1], np.var(inside - outside) / 2)] * 2
        # A model that memorises, such as a full tree, has no variance on its members.
        least = max(1e-6 * max(variance.mean() for variance in variances), 1e-24)
        self.inside = Side.of(inside, variances[0], least, scale)
        self.outside = Side.of(outside, variances[1], least, scale)

    @classmethod
    def of(cls, outputs: np.ndarray, member: np.ndarray) -> References:
        """From fitted pairs. Every record must be split in the same number of them."""
        scale = Scale.of(outputs, member)
        signals, split = scale.signal(outputs), member[:, 0] != member[:, 1]
        inside, outside = (
            np.where(member[:, side], signals[:, 0], signals[:, 1]).T[split.T] for side in (0, 1)
        )
        rows = member.shape[-1]
        return cls(inside.reshape(rows, -1).T, outside.reshape(rows, -1).T, scale)

    def without(self, reading: int) -> References:
        inside, outside = (np.delete(signals, reading, axis=0) for signals in self.signals)
        return References(inside, outside, self.scale)

    def separation(self) -> np.ndarray:
        """How far membership moves each record's signal, in standard deviations."""
        gap = self.inside.mean - self.outside.mean
        spread = np.sqrt((self.inside.shrunk + self.outside.shrunk) / 2)
        return (np.abs(gap) if self.scale.regression else gap) / spread

    def lira(self, signal: np.ndarray, *, pooled: bool) -> np.ndarray:
        return self.inside.log_normal(signal, pooled=pooled) - self.outside.log_normal(
            signal, pooled=pooled
        )

    def lira_offline(self, signal: np.ndarray, *, pooled: bool) -> np.ndarray:
        out = self.outside
        excess = (signal - out.mean) / np.sqrt(out.pooled if pooled else out.variance)
        # Training raises a class's log-odds, and pulls a residual toward zero.
        return -np.sign(out.mean) * excess if self.scale.regression else excess

    def lira_t(self, signal: np.ndarray) -> np.ndarray:
        return self.inside.log_student(signal) - self.outside.log_student(signal)

    def base(self, signal: np.ndarray, *, offline: bool = False) -> np.ndarray:
        out = self.outside.likelihood
        usual = 0.65 * out + 0.35 if offline else (self.inside.likelihood + out) / 2
        return self.scale.log_likelihood(signal) - np.log(usual)

    def rmia(self, signal: np.ndarray, member: np.ndarray, *, offline: bool) -> np.ndarray:
        """The share of each model's other non-members whose BASE score is lower.

        If a non-member counted itself, only members could reach 1, and that would give them away.
        """
        models = zip(self.base(signal, offline=offline), member, strict=True)
        lower = [np.sort(scores[~inside]).searchsorted(scores) for scores, inside in models]
        return lower / np.maximum((~member).sum(1, keepdims=True) - ~member, 1)


# Each takes the references, then the signals and memberships of the targets, both (models, rows).
ATTACKS: dict[str, Callable[[References, np.ndarray, np.ndarray], np.ndarray]] = {
    "BASE": lambda known, signal, _: known.base(signal),
    "RMIA": lambda known, signal, member: known.rmia(signal, member, offline=False),
    "RMIA offline": lambda known, signal, member: known.rmia(signal, member, offline=True),
    "LiRA-t": lambda known, signal, _: known.lira_t(signal),
    "LiRA online": lambda known, signal, _: known.lira(signal, pooled=False),
    "LiRA online, pooled": lambda known, signal, _: known.lira(signal, pooled=True),
    "LiRA offline": lambda known, signal, _: known.lira_offline(signal, pooled=False),
    "LiRA offline, pooled": lambda known, signal, _: known.lira_offline(signal, pooled=True),
    "loss": lambda known, signal, _: known.scale.log_likelihood(signal),
}
