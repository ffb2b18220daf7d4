"""Play the membership game on federated steps, and predict the same leakage."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from mia_audit import theory
from mia_audit._core import _checks
from mia_audit._core._payload import Payload
from mia_audit._core._protocols import MEMBER
from mia_audit._core._version import versions
from mia_audit._game._crafters import RandomDataset
from mia_audit._game._play import check_rounds
from mia_audit._game._rounds import Rounds
from mia_audit._run._blocks import Block
from mia_audit._run._runner import Folder
from mia_audit._run._sweep import sweep
from mia_audit.errors import AuditWarning, InputError
from mia_audit.stats._scores import Scores, game_scores
from mia_audit.training._data import Examples, Tensors, check_alike, one_thread, stacked, tensor_of
from mia_audit.training._federated._geometry import Geometry, Updates
from mia_audit.training._federated._rank import batch_of, candidates_of
from mia_audit.training._federated._result import StepLeakage
from mia_audit.training._federated._step import FederatedStep, StepEngine, engine_of

_FEWEST_ROUNDS = 40
_CANARY = -1  # The game's records are positions in the population, with the canary last.


@dataclass(frozen=True, eq=False)
class _Server:
    """The step as a mechanism on positions. It also tells the referee which step had the canary."""

    step: StepEngine
    examples: Tensors
    forged: torch.Tensor | None
    size: int

    def __call__(self, data: np.ndarray, rng: np.random.Generator) -> tuple[torch.Tensor, int]:
        positions = data[:, 0].astype(np.int64)
        place = int(np.argmax(positions == _CANARY)) if _CANARY in positions else -1
        forged = None if self.forged is None or place < 0 else (place, self.forged)
        clients = self.examples[0][positions], self.examples[1][positions]
        return self.step.run(clients, self.size, rng, forged), place // self.size


@dataclass(frozen=True, eq=False)
class _Aim:
    """Both attacks at one point of training."""

    mean: torch.Tensor
    weights: torch.Tensor  # The covariance attack's, then the scalar product's.
    signal: float
    variance: float


class _StepAttacks:
    """Scores every step from the weights before and after it."""

    def __init__(
        self, step: StepEngine, reference: Tensors, canary: Any, kept: int, refresh: int | None
    ) -> None:
        self._step, self._reference, self._canary = step, reference, canary
        self._kept, self._refresh = kept, refresh
        self._first = self._aim(step.start)

    def _aim(self, at: torch.Tensor) -> _Aim:
        step = self._step
        geometry = Geometry(Updates(step, at, self._reference), step.noise**2 / self._kept)
        offset, weights, found = geometry.attack(Updates(step, at, self._canary))
        both = torch.cat([weights, offset])
        return _Aim(geometry.mean, both, found.squared_distance[0], found.variance[0])

    def take(self, output: tuple[torch.Tensor, int]) -> np.ndarray:
        path, aim, rows = output[0], self._first, []
        seen = path[:, self._step.seen].to(aim.mean.dtype)
        for t, released in enumerate((seen[:-1] - seen[1:]) / self._step.lr):
            if t and self._refresh and t % self._refresh == 0:
                aim = self._aim(path[t])
            attack, baseline = (aim.weights * (released - aim.mean)).sum(dim=1).tolist()
            attack -= aim.signal / self._kept / 2
            rows.append([attack, baseline, aim.signal, aim.variance, t == output[1]])
        return np.array(rows)

    def cells(self, taken: np.ndarray) -> int:
        return taken.size

    def finish(self, taken: list[Any]) -> Payload:
        return {"steps": np.stack(taken)}

    def batch(self, outputs: Any) -> Payload:
        return self.finish([self.take(output) for output in outputs])


class _OnOneThread(Rounds):
    def __call__(self, block: Block) -> Payload:
        with one_thread():
            return super().__call__(block)


def _as_batch(canary: Any) -> Any:
    if isinstance(canary, tuple | list):
        return tuple(tensor_of("canary", part)[None] for part in canary)
    return tensor_of("canary", canary)[None]


def step_leakage(
    step: FederatedStep,
    population: Examples,
    canary: Examples | torch.Tensor,
    *,
    reference: Examples,
    n: int | None = None,
    refresh: int | None = None,
    rounds: int = 1000,
    confidence: float = 0.95,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
) -> StepLeakage:
    """Measure how much federated steps leak about `canary`, beside the prediction.

    Each round draws `n` clients from `population`, lets the canary replace one of them by a fair
    coin, and runs the real step. The attacks see the weights only.

    Parameters
    ----------
    step : FederatedStep
        With a `batch_size` below `n`, a round is an epoch and the steps' scores are added.
    population : (inputs, targets)
    canary : (input, target), or a gradient of shape (weights,)
    reference : (inputs, targets)
        The adversary's own sample, for the gradients' moments. Keep it apart from `population`.
    n : int, optional
        Clients per round; the step's `batch_size` by default.
    refresh : int, optional
        Estimate the moments again every so many steps. By default the first step's serve for all.
    rounds, confidence, seed, n_jobs, checkpoint, progress
        As in `mia_audit.audit`.

    Examples
    --------
    >>> step = FederatedStep(torch.nn.Linear(4, 2), torch.nn.CrossEntropyLoss())
    >>> inputs, targets = torch.randn(400, 4), torch.arange(400) % 2
    >>> inputs[:, 0] = 0
    >>> population, reference = (inputs[:200], targets[:200]), (inputs[200:], targets[200:])
    >>> canary = torch.ones(4), 1
    >>> found = step_leakage(step, population, canary, reference=reference, n=16, rounds=60, seed=0)
    >>> found.auc > 0.9
    True
    """
    engine = engine_of(step)
    size, kept = batch_of(engine, n)
    n = size if n is None else int(n)
    if n % size:
        raise InputError(f"n must be a multiple of the step's batch_size ({size}), got {n}.")
    rounds = check_rounds(_checks.count("rounds", rounds, at_least=_FEWEST_ROUNDS))
    refresh = None if refresh is None else _checks.count("refresh", refresh)
    _checks.error_level(confidence)
    known, drawn = (
        engine.examples("reference", reference),
        engine.examples("population", population),
    )
    check_alike("population", drawn, "reference", known)
    target = candidates_of("canary", engine, _as_batch(canary), known)
    game = RandomDataset(np.arange(len(drawn[0]))[:, None], [_CANARY], n=n)
    with one_thread():
        adversary = _StepAttacks(engine, known, target, kept, refresh)
        if isinstance(target, torch.Tensor):
            forged = next(Updates(engine, engine.start, target).chunks())[0]
            server = _Server(engine, drawn, forged, size)
        else:
            server = _Server(engine, stacked(drawn, target), None, size)
    (played,), seed = sweep(
        "step_leakage",
        [_OnOneThread(server, game, adversary)],
        rounds,
        seed=seed,
        n_jobs=n_jobs,
        checkpoint=checkpoint,
        progress=progress,
        plan={"n": n, "refresh": refresh},
        code={"step": step},
        data={"weights": engine.start, "population": drawn, "reference": known, "canary": target},
    )

    member, rate = played[MEMBER], kept / size
    attack, baseline, signal, variance, holds = np.moveaxis(played["steps"], 2, 0)
    signal, variance = signal.mean(axis=0), np.maximum(variance.mean(axis=0), 1e-100)
    table = np.full((len(signal), 4), np.nan)
    table[:, 3] = theory.auc(signal**2 / variance / size, subsample=rate)
    for t in np.flatnonzero(holds.any(axis=0)):
        used = ~member | (holds[:, t] > 0)
        auc = Scores(attack[used, t], member[used]).auc(confidence=confidence)
        table[t, :3] = auc, auc.low, auc.high
    # One step holds the canary, and every step adds its variance to the sum.
    m = float(signal.mean() ** 2 / variance.sum() / size)
    scores, plain = (
        game_scores(part.sum(axis=1), member, seed=seed) for part in (attack, baseline)
    )
    measured, predicted = scores.auc(confidence=confidence), float(theory.auc(m, subsample=rate))
    notes = []
    if not measured.low - 0.03 < predicted < measured.high + 0.03:
        drift = " Or the moments drift as the weights move: lower `refresh`." * (n > size)
        notes.append(
            "The prediction misses the measurement; trust the measurement. The reference may be "
            f"small or unlike the population, or a few clients may carry the variance.{drift}"
        )
        warnings.warn(notes[0], AuditWarning, stacklevel=2)
    return StepLeakage(
        auc=measured,
        baseline_auc=plain.auc(confidence=confidence),
        predicted_auc=predicted,
        leakage_score=m,
        scores=scores,
        baseline=plain,
        n=size,
        steps=n // size,
        subsample=rate,
        confidence=float(confidence),
        rounds=rounds,
        seed=seed,
        mechanism=engine.label(),
        notes=tuple(notes),
        versions=versions("torch"),
        _table=table,
    )
