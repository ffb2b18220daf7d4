"""For classifiers, whose curvature changes from sample to sample: add each row to real refits."""

from collections.abc import Callable

import numpy as np

from mia_audit.models._influence._families import Family
from mia_audit.models._influence._formula import Influence, inverse_on_rows
from mia_audit.models._influence._newton import dot, minimise, solve, times
from mia_audit.models._influence._normals import Normals

_SHADOWS = 200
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


def shadow_moments(
    influence: Influence,
    rows: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
    advance: Callable[[float], None],
) -> tuple[np.ndarray, np.ndarray, float]:
    """Both attacks' scores over the refits that lack each row, without it and with it added.

    Return their means and variances, of shape (2 sides, 2 attacks, rows), and the refits' mean
    training loss.
    """
    problem, centre = influence.problem, influence.fit.theta
    sums, squares = np.zeros((2, 2, 2, len(rows)))
    counts, loss, table = np.zeros(len(rows)), 0.0, len(problem.y)
    step = max(1, _CELLS_AT_ONCE // (len(centre) * problem.family.outputs))
    for _ in range(_SHADOWS):
        drawn = np.bincount(rng.integers(table, size=problem.n), minlength=table)
        fit = minimise(problem, drawn.astype(float), centre)
        inverse, absent = np.linalg.inv(fit.hessian), np.flatnonzero(drawn[rows] == 0)
        for start in range(0, len(absent), step):
            part = absent[start : start + step]
            x, y, aimed = problem.design[rows[part]], problem.y[rows[part]], weights[:, part]
            response, leverage = inverse_on_rows(inverse, x)
            residual = _residual_once_added(problem.family, fit.outputs(x), y, leverage)
            move = -times(response.swapaxes(1, 2), residual)
            without = aimed @ (fit.theta - centre)
            scores = np.array([without, without + np.einsum("arp,rp->ar", aimed, move)])
            sums[:, :, part] += scores
            squares[:, :, part] += scores**2
        counts[absent] += 1
        loss += fit.mean_loss / _SHADOWS
        advance(1 / _SHADOWS)
    means = sums / counts
    return means, (squares - sums * means) / (counts - 1), loss


def shadow_laws(means: np.ndarray, variances: np.ndarray, noise_variance: np.ndarray) -> Normals:
    linear, output = map(Normals.of, means[1] - means[0], *(variances + noise_variance))
    return linear.or_better(output)
