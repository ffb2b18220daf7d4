"""Where the formula falls short: refit samples of the table, and add each row to those refits."""

from collections.abc import Callable, Iterator

import numpy as np

from mia_audit.models._influence._families import Family
from mia_audit.models._influence._formula import Influence, inverse_on_rows
from mia_audit.models._influence._laws import Normals, Samples
from mia_audit.models._influence._newton import dot, minimise, solve, times

_SHADOWS = 200
_SHADOWS_WITHOUT_NORMALITY = 1000
_CELLS_AT_ONCE = 2**21


def _residual_once_added(
    family: Family, output: np.ndarray, y: np.ndarray, leverage: np.ndarray
) -> np.ndarray:
    """The residual r at the output that solves η′ = η - leverage·r(η′).

    It minimises loss(η - leverage·r) + rᵀ·leverage·r/2. Newton's steps can cycle where the
    leverage is high, so one that fails is halved.
    """
    pull, size = np.zeros(output.shape), np.ones(len(y))
    best, rows = family.loss(output, y), np.arange(len(y))
    for _ in range(60):
        lever, now = leverage[rows], pull[rows]
        moved = output[rows] - times(lever, now)
        slope = np.eye(family.outputs) + family.curvature(moved) @ lever
        step = solve(slope, (family.residual(moved, y[rows]) - now)[:, :, None])[:, :, 0]
        trial = now + size[rows, None] * step
        shift = times(lever, trial)
        value = family.loss(output[rows] - shift, y[rows]) + dot(trial, shift) / 2
        better = value <= best[rows]
        pull[rows[better]], best[rows[better]] = trial[better], value[better]
        size[rows] = np.where(better, np.minimum(2 * size[rows], 1), size[rows] / 2)
        rows = rows[np.abs(times(lever, step)).max(1) > 1e-3]
        if not len(rows):
            break
    return pull


class Shadows:
    """The scores of both attacks on `rows`, whose `weights` have shape (2, rows, parameters)."""

    def __init__(
        self,
        influence: Influence,
        rows: np.ndarray,
        weights: np.ndarray,
        seed: int,
        advance: Callable[[float], None],
    ) -> None:
        self._influence, self._rows, self._weights = influence, rows, weights
        self._rng, self._advance = np.random.default_rng(seed), advance
        self.losses: list[float] = []  # Each refit's mean training loss.

    def _scores(self, shadows: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """A refit's number, some rows that it lacks, and their scores by side and by attack."""
        problem, centre = self._influence.problem, self._influence.fit.theta
        table = len(problem.y)
        step = max(1, _CELLS_AT_ONCE // (len(centre) * problem.family.outputs))
        for number in range(shadows):
            drawn = np.bincount(self._rng.integers(table, size=problem.n), minlength=table)
            fit = minimise(problem, drawn.astype(float), centre, tolerance=0.1)
            inverse, absent = np.linalg.inv(fit.hessian), np.flatnonzero(drawn[self._rows] == 0)
            for start in range(0, len(absent), step):
                part = absent[start : start + step]
                rows, aimed = self._rows[part], self._weights[:, part]
                x, y = problem.design[rows], problem.y[rows]
                response, leverage = inverse_on_rows(inverse, x)
                residual = _residual_once_added(problem.family, fit.outputs(x), y, leverage)
                move = -(residual[:, None] @ response)[:, 0]
                without = aimed @ (fit.theta - centre)
                yield (
                    number,
                    part,
                    np.array([without, without + np.einsum("arp,rp->ar", aimed, move)]),
                )
            self.losses.append(fit.mean_loss)
            self._advance(1 / shadows)

    def normals(self, noise_variance: np.ndarray, pieces: list[slice]) -> list[Normals]:
        """Normal laws that are fitted to the scores, for each piece of the rows."""
        sums, squares = np.zeros((2, 2, 2, len(self._rows)))
        counts = np.zeros(len(self._rows))
        for _, part, scores in self._scores(_SHADOWS):
            sums[:, :, part] += scores
            squares[:, :, part] += scores**2
            counts[part] += 1
        means = sums / counts
        variances = (squares - sums * means) / (counts - 1) + noise_variance
        moments = np.array([means[1] - means[0], *variances])
        return [
            Normals.of(*moments[:, 0, piece]).or_better(Normals.of(*moments[:, 1, piece]))
            for piece in pieces
        ]

    def samples(self, noise_variance: np.ndarray) -> Samples:
        """The scores as they are, which takes more refits than fitting two moments."""
        found = np.full((2, 2, len(self._rows), _SHADOWS_WITHOUT_NORMALITY), np.nan)
        for number, part, scores in self._scores(found.shape[-1]):
            found[:, :, part, number] = scores
        found += np.sqrt(noise_variance)[:, :, None] * self._rng.normal(size=found.shape[-1])
        return Samples(found[:, 0]).or_better(Samples(found[:, 1]).two_sided())
