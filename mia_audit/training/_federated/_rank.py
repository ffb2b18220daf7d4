"""Rank canaries by how much a gradient step would expose them."""

from typing import Any

import numpy as np
import torch

from mia_audit._core import _checks
from mia_audit._core._hints import DataFrame
from mia_audit._core._progress import Progress
from mia_audit._leakage._ranking import predicted_columns
from mia_audit.errors import InputError
from mia_audit.mechanisms._means import kept_records
from mia_audit.training._data import Examples, Tensors, check_alike, tensor_of
from mia_audit.training._federated._geometry import Geometry, Updates
from mia_audit.training._federated._step import FederatedStep, StepEngine, engine_of


def batch_of(step: StepEngine, n: int | None) -> tuple[int, int]:
    """How many clients one step draws from, and how many of them it averages."""
    if n is None and step.batch_size is None:
        raise InputError("Pass n, the number of clients, or give the step a batch_size.")
    n = None if n is None else _checks.count("n", n)
    size = min(size for size in (n, step.batch_size) if size is not None)
    return size, kept_records(size, step.rate)


def candidates_of(
    name: str, step: StepEngine, candidates: Any, reference: Tensors
) -> Tensors | torch.Tensor:
    """Check input candidates (a pair) or gradient candidates (one row each)."""
    if not isinstance(candidates, torch.Tensor | np.ndarray):
        examples = step.examples(name, candidates)
        check_alike(name, examples, "reference", reference)
        return examples
    gradients = tensor_of(name, candidates)
    if gradients.ndim != 2 or gradients.shape[1] != step.width or not len(gradients):
        raise InputError(
            f"{name} has shape {tuple(gradients.shape)}. Gradients need one entry for each of the "
            f"{step.width:,} weights in the chosen layers; inputs go in a pair (inputs, targets)."
        )
    return gradients


def rank_canaries(
    step: FederatedStep,
    reference: Examples,
    candidates: Examples | torch.Tensor,
    *,
    n: int | None = None,
    progress: bool | None = None,
) -> DataFrame:
    """Rank candidates by Mahalanobis distance in gradient space, most exposed first.

    Parameters
    ----------
    step : FederatedStep
        Its clipping, noise, sampling and layers all count.
    reference : (inputs, targets)
        A sample of the population, which should not hold the candidates.
    candidates : (inputs, targets), or a tensor with one gradient per row
        Gradients are clipped like any other update.
    n : int, optional
        The number of clients in one step; the step's `batch_size` by default.

    Returns
    -------
    DataFrame
        One row per candidate, under its position. `mahalanobis`, `leakage_score`, `advantage`,
        `power` and `auc` are as in `mia_audit.rank_canaries`; `norm` is the clipped update's.

    Examples
    --------
    >>> step = FederatedStep(torch.nn.Linear(4, 2), torch.nn.CrossEntropyLoss())
    >>> inputs, targets = torch.randn(210, 4), torch.arange(210) % 2
    >>> inputs[:, 0], inputs[203, 0] = 0, 3
    >>> reference, candidates = (inputs[:200], targets[:200]), (inputs[200:], targets[200:])
    >>> rank_canaries(step, reference, candidates, n=32).index[0].item()
    3
    """
    import pandas as pd

    engine = engine_of(step)
    size, kept = batch_of(engine, n)
    known = engine.examples("reference", reference)
    ranked = Updates(engine, engine.start, candidates_of("candidates", engine, candidates, known))
    _checks.fits_in_memory(
        40.0 * len(ranked) * min(len(known[0]), engine.width),
        f"Ranking {len(ranked):,} candidates",
        "Rank them in parts.",
    )
    with Progress("ranking", 3.0, progress) as bar:
        bar.advance(0.0)
        geometry = Geometry(
            Updates(engine, engine.start, known), engine.noise**2 / kept, bar.advance
        )
        found = geometry.exposure(ranked, lambda share: bar.advance(2 * share))
    order = np.argsort(-found.squared_distance, kind="stable")
    m, rate = found.leakage_score(size)[order], kept / size
    columns = predicted_columns(found.squared_distance[order], m, rate)
    ranking = pd.DataFrame(columns | {"norm": found.norm[order]}, index=order)
    ranking.attrs = {"n": size, "subsample": rate}
    return ranking


def gradient_canaries(
    step: FederatedStep,
    count: int,
    *,
    kind: str = "dirac",
    norm: float | None = None,
    seed: int | None = None,
) -> torch.Tensor:
    """Gradients of equal norm for `rank_canaries` and `step_leakage`, one per row.

    Parameters
    ----------
    kind : {"dirac", "random"}
        All of the norm on one weight, another for each canary; or a random direction.
    norm : float, optional
        The step's `max_grad_norm` by default.

    Examples
    --------
    >>> step = FederatedStep(torch.nn.Linear(4, 2), torch.nn.MSELoss(), max_grad_norm=2.0)
    >>> gradient_canaries(step, 3, seed=0).norm(dim=1).tolist()
    [2.0, 2.0, 2.0]
    """
    engine = engine_of(step)
    count, width = _checks.count("count", count), engine.width
    if norm is None and engine.norm is None:
        raise InputError("The step does not clip, so pass the norm that the canaries should have.")
    norm = _checks.number("norm", engine.norm if norm is None else norm, above=0)
    _checks.fits_in_memory(12.0 * count * width, f"{count:,} gradients", "Ask for fewer.")
    rng = np.random.default_rng(_checks.seed_or_fresh(seed))
    if _checks.one_of("kind", kind, ("dirac", "random")) == "random":
        rows = torch.from_numpy(rng.standard_normal((count, width), np.float32)).to(engine.start)
        return rows.mul_(norm / rows.norm(dim=1, keepdim=True))
    if count > width:
        raise InputError(f"There are only {width:,} Dirac canaries, one per weight; got {count:,}.")
    rows = engine.start.new_zeros(count, width)
    rows[np.arange(count), rng.choice(width, count, replace=False)] = norm
    return rows
