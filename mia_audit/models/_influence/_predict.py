"""Predict the game for rows of the table, and say where the prediction is known to fail."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mia_audit.models._influence._families import Logistic
from mia_audit.models._influence._formula import Attacker, Influence
from mia_audit.models._influence._normals import Normals
from mia_audit.models._influence._shadows import shadow_laws, shadow_moments

_ROWS_AT_ONCE = 4096
_CELLS_AT_ONCE = 2**21
# Beyond this many draws per row of the table, too few refits lack any given row.
_MOST_DRAWS_PER_ROW = 1.5
_SEPARATED_LOSS = 0.02
_SMALL_TABLE = 400


@dataclass(frozen=True, eq=False)
class Prediction:
    """One entry for each noise level and row, the rows varying fastest."""

    parts: list[Normals]  # In pieces, since a row's ROC curve takes memory.
    weights: np.ndarray  # Of the linear and of the output attack: (2, entries, parameters).
    move: np.ndarray
    first_order: np.ndarray
    doubts: tuple[str, ...]

    def advantage(self) -> np.ndarray:
        return np.concatenate([part.advantage() for part in self.parts])


def predict(
    influence: Influence,
    rows: np.ndarray,
    noises: Sequence[float],
    seed: int,
    advance: Callable[[float], None],
) -> Prediction:
    problem = influence.problem
    classifier = isinstance(problem.family, Logistic)
    cells = len(problem.penalty) * problem.family.outputs
    pieces = np.array_split(rows, -(-len(rows) // min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // cells)))
    refit = classifier and problem.n <= _MOST_DRAWS_PER_ROW * len(problem.y)
    aims = []
    for noise in noises:
        attacker = Attacker(influence, noise)
        for piece in pieces:
            aims.append(attacker.aim(piece))
            advance((0.1 if refit else 1) / len(noises) / len(pieces))
    weights = np.concatenate([aim.weights for aim in aims], axis=1)
    parts, loss = [aim.laws for aim in aims], influence.fit.mean_loss
    if refit:
        rng, entries = np.random.default_rng(seed), np.tile(rows, len(noises))
        *moments, loss = shadow_moments(
            influence, entries, weights, rng, lambda share: advance(0.9 * share)
        )
        cuts = np.cumsum([len(aim.move) for aim in aims])[:-1]
        means, variances = (np.split(moment, cuts, axis=-1) for moment in moments)
        parts = list(map(shadow_laws, means, variances, (aim.noise_variance for aim in aims)))
    doubts = tuple(_doubts(influence, loss, noises[0], refit))
    move = np.vstack([aim.move for aim in aims])
    first_order = np.concatenate([aim.first_order for aim in aims])
    return Prediction(parts, weights, move, first_order, doubts)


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
