"""Predict the game for rows of the table, and say where the prediction is known to fail."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mia_audit._leakage._predictions import DOUBTFUL, FINITE, NORMAL
from mia_audit.models._influence._families import Logistic
from mia_audit.models._influence._formula import Attacker, Influence
from mia_audit.models._influence._problem import Problem
from mia_audit.models._influence._shadows import Shadows

_ROWS_AT_ONCE = 4096
_CELLS_AT_ONCE = 2**21
# Beyond this many draws per row of the table, too few refits lack any given row.
_MOST_DRAWS_PER_ROW = 1.5
_SEPARATED_LOSS = 0.02
_SMALL_TABLE = 400
_FEW_ROWS = 10
_MOST_RARE_ROWS = 500
_MOST_REFIT_WORK = 1e8  # Multiplications for one refit's Hessian.
_RARE_DOUBT = (
    "The prediction can be off by 0.2 for rows with a rare category or value: at this n they "
    "could not be checked on refits. Measure them with models.leakage_curves."
)


@dataclass(frozen=True, eq=False)
class Prediction:
    """One entry for each noise level and row, the rows varying fastest."""

    figures: np.ndarray  # The advantage, the power at 5% and the AUC: shape (3, entries).
    first_curve: np.ndarray  # The first entry's false- and true-positive rates.
    weights: np.ndarray  # Of the linear attack.
    move: np.ndarray
    first_order: np.ndarray
    law: np.ndarray  # FINITE where refits gave it, DOUBTFUL where they were needed and not made.
    doubts: tuple[str, ...]


def predict(
    influence: Influence,
    rows: np.ndarray,
    noises: Sequence[float],
    seed: int,
    advance: Callable[[float], None],
) -> Prediction:
    """The formula for regression, and refits where its laws are known to be wrong.

    That is for classifiers, whose curvature changes from sample to sample, and for rows with a
    value in a rare column, whose scores depend on how many such rows a sample happens to have.
    """
    problem, entries = influence.problem, np.tile(rows, len(noises))
    cells = len(problem.penalty) * problem.family.outputs
    size = min(_ROWS_AT_ONCE, -(-_CELLS_AT_ONCE // cells))
    aims = []
    for noise in noises:
        attacker = Attacker(influence, noise)
        for start in range(0, len(rows), size):
            aims.append(attacker.aim(part := rows[start : start + size]))
            advance(0.2 * len(part) / len(entries))
    weights = np.concatenate([aim.weights for aim in aims], axis=1)
    added = np.hstack([aim.noise_variance for aim in aims])
    laws, loss = [aim.laws for aim in aims], influence.fit.mean_loss

    def shadows(of: np.ndarray | slice) -> Shadows:
        return Shadows(influence, entries[of], weights[:, of], seed, lambda x: advance(0.8 * x))

    can_refit = problem.n <= _MOST_DRAWS_PER_ROW * len(problem.y)
    classifier = isinstance(problem.family, Logistic)
    if classifier and can_refit:
        edges = np.cumsum([0, *(len(aim.move) for aim in aims)])
        refits = shadows(slice(None))
        laws = refits.normals(added, list(map(slice, edges[:-1], edges[1:])))
        loss = float(np.mean(refits.losses))
    figures, curve = np.hstack([part.figures() for part in laws]), np.array(laws[0].roc())[:, 0]
    doubts = list(_doubts(influence, loss, noises[0], can_refit))

    rare = np.flatnonzero(_in_rare_columns(problem)[entries] & (not classifier))
    law = np.full(
        len(entries), (FINITE if can_refit else DOUBTFUL) if classifier else NORMAL, object
    )
    law[rare] = DOUBTFUL
    if len(rare) and can_refit and problem.n * len(problem.penalty) ** 2 <= _MOST_REFIT_WORK:
        rare = np.sort(rare[np.argsort(-figures[0, rare])[:_MOST_RARE_ROWS]])
        sampled = shadows(rare).samples(added[:, rare])
        figures[:, rare], law[rare] = sampled.figures(), FINITE
        curve = np.array(sampled.roc())[:, 0] if rare[0] == 0 else curve
    else:
        advance(0.0 if classifier and can_refit else 0.8)
        doubts += [_RARE_DOUBT] * bool(len(rare))
    move = np.vstack([aim.move for aim in aims])
    first_order = np.concatenate([aim.first_order for aim in aims])
    return Prediction(figures, curve, weights[0], move, first_order, law, tuple(doubts))


def _in_rare_columns(problem: Problem) -> np.ndarray:
    """Which rows differ from the rest in a column where a sample has few that do."""
    differs = np.median(problem.X, axis=0) != problem.X
    share = differs.mean(0)
    return differs[:, (share * problem.n < _FEW_ROWS) & (share < 0.1)].any(1)


def _doubts(influence: Influence, loss: float, noise: float, refit: bool) -> Iterator[str]:
    problem, rows = influence.problem, len(influence.problem.y)
    doubt = "The prediction is doubtful"
    if isinstance(problem.family, Logistic):
        if loss < _SEPARATED_LOSS:
            yield (
                f"{doubt}: the classes are nearly separated, so the fit is not smooth in the "
                "records. Lower C, or measure with models.exposure."
            )
        if not refit:
            yield (
                f"{doubt}: with n far above the table's {rows:,} rows, it could not be checked "
                "on refits, which a classifier needs."
            )
        if noise and problem.family.outputs > 1:
            yield f"{doubt}: it has not been validated with noise and more than two classes."
        if np.bincount(problem.y).min() * problem.n / rows < 3:
            yield f"{doubt}: a class is so rare that samples of {problem.n:,} rows often lack it."
    if influence.freedom > 0.7:
        yield (
            f"{doubt}: the model has nearly as many free parameters as records, or more. "
            "Measure with models.exposure."
        )
    if rows < _SMALL_TABLE:
        yield (
            f"The table's {rows} rows stand for the whole population. For samples from a larger "
            "one the advantage is overstated, by about 0.1 with 100 rows."
        )
