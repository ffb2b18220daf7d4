"""Play the real game on a released regression: refit the user's estimator in every round."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit import theory
from mia_audit._core import _checks
from mia_audit._core._claims import DP
from mia_audit._core._payload import Payload
from mia_audit._core._progress import Progress
from mia_audit._game._play import check_rounds
from mia_audit._run._blocks import Block, Role
from mia_audit._run._runner import Folder
from mia_audit._run._sweep import sweep
from mia_audit.errors import AuditWarning, InputError
from mia_audit.models._estimators import FitFailed, fit, model_name
from mia_audit.models._influence._formula import Attacker, Influence
from mia_audit.models._influence._predict import predict
from mia_audit.models._influence._problem import Problem, problem_of
from mia_audit.models._influence._ranking import equivalent_score
from mia_audit.models._influence._result import ModelLeakage
from mia_audit.stats._roc import power_band
from mia_audit.stats._scores import Scores, game_scores, sides_of

_FPR_GRID = np.array([1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, *np.arange(1, 11) / 10])
_FEWEST_ROUNDS = 40
_FEWEST_PILOT_ROUNDS = 60


@dataclass(frozen=True, eq=False)
class _Refits:
    """The task that plays a block of rounds, and takes both attacks' statistics from each."""

    problem: Problem
    target: int
    noise: float
    weights: np.ndarray

    @property
    def user_code(self) -> Any:
        return self.problem.estimator

    def __call__(self, block: Block) -> Payload:
        problem, rng = self.problem, block.rng(Role.MECHANISM)
        member, draws = block.rng(Role.BIT).random(block.size) < 0.5, block.rng(Role.CRAFTER)
        statistics = np.empty((block.size, len(self.weights)))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for i, bit in enumerate(member):
                rows = draws.integers(len(problem.y) - 1, size=problem.n)
                rows += rows >= self.target
                if bit:
                    rows[draws.integers(problem.n)] = self.target
                statistics[i] = self.weights @ problem.release(
                    self._fit(rows, rng), self.noise, rng
                )
        warned = " ".join(sorted({one.category.__name__ for one in caught}))
        return {"member": member, "statistics": statistics, "warned": np.full(block.size, warned)}

    def _fit(self, rows: np.ndarray, rng: np.random.Generator) -> Any:
        try:
            return fit(self.user_code, self.problem.X[rows], self.problem.y[rows], rng)
        except Exception as error:
            raise FitFailed.because(
                error,
                f"The model failed on a sample of {len(rows):,} rows",
                "If the sample held one class only, raise n.",
            ) from error


def leakage_curves(
    estimator: Any,
    X: Any,
    y: Any,
    target: int,
    *,
    n: int,
    noise: float = 0.0,
    rounds: int = 2000,
    delta: float = 1e-5,
    confidence: float = 0.95,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
) -> ModelLeakage:
    """Measure how much a model's coefficients leak about one row, beside the prediction.

    Each round fits the estimator on `n` rows, drawn with replacement from the table without the
    target. In half of the rounds the target replaces one of them.

    Parameters
    ----------
    estimator, X, y, noise
        As in `models.rank_canaries`.
    target : int
        The row's position, from 0.
    rounds : int
        The rounds that are measured. A quarter as many are played first, to choose the attack.
    delta, confidence, seed, n_jobs, checkpoint, progress
        As in `mia_audit.leakage_curves`.

    Returns
    -------
    LeakageCurves
    """
    noise = _checks.number("noise", noise, at_least=0)
    rounds = check_rounds(_checks.count("rounds", rounds, at_least=_FEWEST_ROUNDS))
    alpha, delta = _checks.error_level(confidence), DP(0, delta).delta
    problem = problem_of(estimator, X, y, _checks.count("n", n, at_least=2))
    target = _checks.count("target, a row's position,", target, at_least=0)
    if target >= len(problem.y):
        raise InputError(
            f"target is a position among {len(problem.y):,} rows, got {target}. For a label, pass "
            "X.index.get_loc(label)."
        )
    influence, row = Influence(problem), np.array([target])
    aim, pilot = Attacker(influence, noise).aim(row), max(rounds // 4, _FEWEST_PILOT_ROUNDS)
    (played,), seed = sweep(
        "refitting",
        [_Refits(problem, target, noise, aim.weights[:, 0])],
        pilot + rounds,
        seed=seed,
        n_jobs=n_jobs,
        checkpoint=checkpoint,
        progress=progress,
        plan={"target": target, "n": problem.n, "noise": noise},
        data={"estimator": problem.estimator, "X": problem.X, "y": problem.y},
    )
    attack, values = _best_on_pilot(played["statistics"], played["member"], pilot)
    scores = game_scores(values[pilot:], played["member"][pilot:], seed=seed)

    # The sweep spans the noise that would cover the target's own move.
    moved = aim.move.reshape(problem.family.outputs, -1) @ problem.from_design.T
    top = max(2 * float(np.linalg.norm(moved)), 2 * noise)
    levels = np.r_[noise, np.linspace(0, 1, 13) ** 2 * top]
    with Progress("predicting", 1.0, progress) as bar:
        found = predict(influence, row, levels.tolist(), seed, bar.advance)
    advantages, curve = found.figures[0], found.first_curve
    m = float(equivalent_score(advantages[0]))
    warned = sorted(set(" ".join(played["warned"]).split()))
    notes = (*found.doubts, *(f"Some refits gave a {name}." for name in warned))
    for note in notes:
        warnings.warn(note, AuditWarning, stacklevel=2)
    fpr = _FPR_GRID[_FPR_GRID * rounds >= 10]
    measured = power_band(sides_of(scores), fpr, alpha)
    return ModelLeakage(
        empirical_advantage=scores.advantage(confidence=confidence),
        predicted_advantage=float(advantages[0]),
        epsilon_lower=scores.epsilon_lower(delta, confidence=confidence),
        predicted_epsilon=theory.epsilon(m, delta),
        leakage_score=m,
        scores=scores,
        n=problem.n,
        noise=noise,
        subsample=1.0,
        sampling="rows",
        delta=delta,
        confidence=float(confidence),
        rounds=rounds,
        seed=seed,
        notes=notes,
        model=model_name(problem.estimator),
        attack=attack,
        _table=np.column_stack([fpr, *measured, np.interp(fpr, *curve)]),
        _sweeps={"noise": np.column_stack([levels, advantages])[np.argsort(levels)]},
        _curve=curve,
    )


def _candidates(
    statistics: np.ndarray, member: np.ndarray, pilot: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Each statistic as it is, and as a ratio of normal laws that are fitted on the pilot."""
    # Training moves θ against the record's gradient, so that statistic falls for members.
    named = {"linear": statistics[:, 0], "output": -statistics[:, 1]}
    for name, values in named.items():
        yield name, values
        sides = values[:pilot][member[:pilot]], values[:pilot][~member[:pilot]]
        least = 1e-9 * values[:pilot].std() + 1e-100
        inside, outside = ((values - side.mean()) / max(side.std(), least) for side in sides)
        yield f"two-sided {name}", outside**2 - inside**2


def _best_on_pilot(
    statistics: np.ndarray, member: np.ndarray, pilot: int
) -> tuple[str, np.ndarray]:
    """The attack with the highest AUC on the first `pilot` rounds, and all of its scores."""
    return max(
        _candidates(statistics, member, pilot),
        key=lambda candidate: Scores(candidate[1][:pilot], member[:pilot]).auc(),
    )
