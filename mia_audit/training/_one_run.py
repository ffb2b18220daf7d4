"""Audit a final model from one run of any training function."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from mia_audit._audit import _verdict
from mia_audit._audit._result import AuditResult
from mia_audit._audit._witness import Witness, rates
from mia_audit._core import _checks
from mia_audit._core._claims import Claim, check_claim, check_relation, epsilon_claim
from mia_audit._core._protocols import check_callable, name_of
from mia_audit._core._version import versions
from mia_audit._run._blocks import Block, Role
from mia_audit._run._inspect import held_generators
from mia_audit._run._randomness import block_streams
from mia_audit.errors import InputError, MechanismError
from mia_audit.stats._one_run import OneRun, check_one_run_claim, one_run_bound
from mia_audit.training._data import Examples, Tensors, check_alike, stacked, to_doubles
from mia_audit.training._federated._geometry import Geometry, Updates
from mia_audit.training._federated._rank import rank_canaries
from mia_audit.training._federated._step import (
    FederatedStep,
    Loss,
    StepEngine,
    check_model,
    copy_of,
    engine_of,
)

_POOL = 10  # Made-up candidates per canary.
_MOST_REFERENCE = 1000
_FEWEST_CANARIES = 30
_ASSUMPTIONS = (
    "Each canary was included by its own fair coin, and was chosen before the coins were tossed.",
    "The claim is taken to cover the whole training function, including anything that it derives "
    "from the number of examples.",
)
_WEAK = (
    "A final model shows far less than its steps do, so this audit misses most faults of DP-SGD. "
    "For an Opacus loop use training.watch as well."
)


def audit_model(
    train: Callable[[nn.Module, torch.Tensor, torch.Tensor], Any],
    model: nn.Module,
    loss: Loss,
    data: Examples,
    claim: Claim,
    *,
    candidates: Examples | None = None,
    canaries: int = 300,
    choose: str = "mahalanobis",
    max_grad_norm: float | None = 1.0,
    confidence: float = 0.95,
    seed: int | None = None,
    progress: bool | None = None,
) -> AuditResult:
    """Train once with canaries, each included by a fair coin, and bound the final model's leakage.

    A canary's score adds the fall in its loss to the covariance attack on the change of the
    weights. If the trained model has other parameters than `model`, the loss alone is used.

    Parameters
    ----------
    train : callable
        ``train(model, inputs, targets)`` gets a copy of `model`, and returns the trained model or
        trains it in place. Global and captured generators are seeded from `seed`.
    model : torch.nn.Module
        The model before training.
    loss : callable
        ``loss(model(inputs), targets)``.
    data : (inputs, targets)
        The examples that are always trained on.
    claim : DP or GDP
        For the whole run, when one example is added or removed.
    candidates : (inputs, targets), optional
        What the canaries are chosen from; none of `data`. By default, relabelled examples of
        `data` with some entries overwritten by values of up to twice its largest magnitude.
    canaries : int
    choose : {"mahalanobis", "random"}
        Take the candidates that `rank_canaries` puts first at the starting weights, or any.
    max_grad_norm : float or None
        The norm to which gradients are clipped for that ranking.

    Examples
    --------
    >>> from mia_audit import DP
    >>> def train(model, inputs, targets):  # no privacy at all
    ...     optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    ...     for _ in range(50):
    ...         optimizer.zero_grad()
    ...         nn.functional.cross_entropy(model(inputs), targets).backward()
    ...         optimizer.step()
    >>> data = torch.randn(100, 200), torch.arange(100) % 4
    >>> audit_model(train, nn.Linear(200, 4), nn.CrossEntropyLoss(), data, DP(0.2), seed=0).verdict
    'violated'
    """
    check_callable("train", train)
    check_model(model)
    check_one_run_claim(check_claim(claim))
    check_relation(claim, "add-remove")
    alpha, seed = _checks.error_level(confidence), _checks.seed_or_fresh(seed)
    count = _checks.count("canaries", canaries, at_least=_FEWEST_CANARIES)
    _checks.one_of("choose", choose, ("mahalanobis", "random"))
    federated = FederatedStep(copy_of(model).eval(), loss, max_grad_norm=max_grad_norm)
    step = engine_of(federated)
    examples, block = step.examples("data", data), Block(seed, 0, 0, 0, 1)
    rng = block.rng(Role.CRAFTER)
    notes: list[str] = []
    if candidates is None:
        pool = _made_up(examples, _POOL * count, rng)
    else:
        pool = step.examples("candidates", candidates)
        check_alike("candidates", pool, "data", examples)
    if count > len(pool[0]):
        raise InputError(
            f"{count:,} canaries cannot be chosen from {len(pool[0]):,} candidates. Lower canaries."
        )
    if candidates is not None:
        pool = _not_among(examples, pool, count, notes)
    reference = _rows(examples, rng.permutation(len(examples[0]))[:_MOST_REFERENCE])
    if choose == "mahalanobis":
        order = np.array(rank_canaries(federated, reference, pool, n=1, progress=progress).index)
    else:
        order = rng.permutation(len(pool[0]))
    chosen = _rows(pool, order[:count])
    before = _losses("the untrained model", step.model, loss, chosen)

    member = block.rng(Role.BIT).random(count) < 0.5
    joined = stacked(examples, _rows(chosen, np.flatnonzero(member)))
    fresh = copy_of(model)
    with block_streams(block, held_generators(train)):
        trained = train(fresh, *_rows(joined, rng.permutation(len(joined[0]))))
    if trained is not None and not isinstance(trained, nn.Module):
        raise MechanismError(
            f"{name_of(train)} returned a {type(trained).__name__}. It must return the trained "
            "torch.nn.Module, or None after training its first argument in place."
        )
    trained = fresh if trained is None else trained
    fall = before - _losses("the trained model", trained, loss, chosen)
    if not fall.any():
        raise MechanismError(
            f"No canary's loss changed, so {name_of(train)} did not train the model that it was "
            "given. Train its first argument, or return the model that was trained."
        )

    score = _standard(fall)
    if (final := _weights_like(step, trained)) is None:
        notes.append("The trained model has other parameters, so only its losses were attacked.")
    else:
        # The other canaries move the weights too, so they count in the covariance.
        middle = (step.start + final) / 2
        geometry = Geometry(Updates(step, middle, stacked(reference, chosen)), 0.0)
        score += _standard(geometry.scores(Updates(step, middle, chosen), step.start - final))
    scores = OneRun(score, member)
    bounds = {c: one_run_bound(scores, c, alpha) for c in {claim, epsilon_claim(claim)}}
    bound, epsilon = bounds[claim], bounds[epsilon_claim(claim)]
    if bound.value <= claim.value:
        notes.append(_WEAK)
    witness = Witness(
        f"each of {count:,} canaries joins the data of one run",
        "it scores above the median",
        **rates(score > np.median(score), member),
    )
    return AuditResult(
        **_verdict.decide(claim, bound, epsilon, notes=notes),
        confidence=float(confidence),
        relation="add-remove",
        rounds=count,
        witness=witness,
        scores=scores,
        mechanism=name_of(train),
        seed=seed,
        assumptions=_ASSUMPTIONS,
        options={"canaries": count, "choose": choose, "max_grad_norm": max_grad_norm},
        versions=versions("torch"),
    )


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1.0)


def _weights_like(step: StepEngine, trained: nn.Module) -> torch.Tensor | None:
    """The trained weights in the step's order. Wrappers such as Opacus's change only names."""
    before, after = list(step.model.parameters()), list(trained.parameters())
    if [p.shape for p in before] != [p.shape for p in after]:
        return None
    pairs = zip(before, after, strict=True)
    return torch.cat([b.detach().reshape(-1).to(a) for a, b in pairs if a.requires_grad])


def _rows(examples: Tensors, at: np.ndarray) -> Tensors:
    return examples[0][at], examples[1][at]


def _not_among(examples: Tensors, pool: Tensors, count: int, notes: list[str]) -> Tensors:
    """The candidates that are not trained on anyway, whatever their coin says."""

    def keys(pair: Tensors) -> list[bytes]:
        flat = (to_doubles(part).reshape(len(part), -1) + 0.0 for part in pair)
        return [row.tobytes() for row in np.hstack(list(flat))]

    trained = set(keys(examples))
    new = np.flatnonzero([key not in trained for key in keys(pool)])
    if known := len(pool[0]) - len(new):
        found = f"{known:,} of the {len(pool[0]):,} candidates are also in `data`"
        if len(new) < count:
            raise InputError(
                f"{found}, so they are trained on whatever their coin says, and too few are left "
                f"for {count:,} canaries. Hold the candidates out of `data`, or leave out "
                "`candidates` to have some made up."
            )
        notes.append(f"{found}, and were not used as canaries.")
    return _rows(pool, new)


def _made_up(examples: Tensors, count: int, rng: np.random.Generator) -> Tensors:
    """Examples with another's target, each with a random share of its entries overwritten."""
    inputs, targets = (part[rng.integers(len(part), size=count)] for part in examples)

    def uniform(*shape: int) -> torch.Tensor:
        return torch.from_numpy(rng.random(shape, np.float32)).to(inputs.device)

    each = (count, *[1] * (inputs.ndim - 1))
    if inputs.is_floating_point():
        size = (2 * examples[0].abs().max() * uniform(*each)).to(inputs)
        other = torch.where(uniform(*inputs.shape) < 0.5, -size, size)
    else:  # Tokens have no order, so they are shuffled instead.
        other = inputs.flatten()[rng.permutation(inputs.numel())].view(inputs.shape)
    return torch.where(uniform(*inputs.shape) < uniform(*each), other, inputs), targets


@torch.no_grad()
def _losses(name: str, model: nn.Module, loss: Loss, examples: Tensors) -> np.ndarray:
    device = next((p.device for p in model.parameters()), examples[0].device)
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        pairs = zip(*(part.to(device).split(1) for part in examples), strict=True)
        values = np.array([float(loss(model(x), y).mean()) for x, y in pairs])
    finally:
        for module, mode in modes.items():
            module.training = mode
    if bad := int((~np.isfinite(values)).sum()):
        raise MechanismError(
            f"The loss of {name} is NaN or infinite for {bad:,} of {len(values):,} canaries. If "
            "training diverged, lower the learning rate or pass milder candidates."
        )
    return values
