"""The federated step, as a mechanism."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from mia_audit._core import _checks
from mia_audit._core._protocols import check_callable
from mia_audit.errors import AuditWarning, InputError
from mia_audit.mechanisms._means import kept_records
from mia_audit.training._data import Examples, Tensors, examples_of

Loss = Callable[[Any, torch.Tensor], torch.Tensor]
Weights = dict[str, torch.Tensor]
_CHUNK_CELLS = 2**25


def check_model(model: Any) -> None:
    if not isinstance(model, nn.Module):
        raise InputError(f"model must be a torch.nn.Module, got {type(model).__name__}.")
    if any(hasattr(module, "autograd_grad_sample_hooks") for module in model.modules()):
        raise InputError(
            "model carries Opacus's hooks. Pass the plain module: make it private inside the "
            "training function, or call to_standard_module() first."
        )


def copy_of(model: nn.Module) -> nn.Module:
    """A deep copy. The older `weight_norm` caches a computed weight, which deepcopy refuses."""
    held = (value for module in model.modules() for value in vars(module).values())
    computed = {id(t): t.detach().clone() for t in held if torch.is_tensor(t) and not t.is_leaf}
    return copy.deepcopy(model, computed)


def _snapshot(model: nn.Module) -> nn.Module:
    """A copy in evaluation mode, in which each example's gradient depends on it alone."""
    check_model(model)
    for name, module in model.named_modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and (
            module.training or not module.track_running_stats
        ):
            raise InputError(
                f"Layer {name!r} is a {type(module).__name__} that uses batch statistics, which "
                "mix examples, so no example has a gradient of its own. Call model.eval() to use "
                "its running statistics, or replace it with GroupNorm."
            )
    if any(isinstance(m, nn.modules.dropout._DropoutNd) and m.training for m in model.modules()):
        message = "The step runs without dropout. Call model.eval() to say that this is meant."
        warnings.warn(message, AuditWarning, stacklevel=4)
    snapshot = copy_of(model).eval()
    snapshot.zero_grad()
    for module in snapshot.modules():
        if isinstance(module, nn.Embedding | nn.EmbeddingBag):
            module.sparse = False  # The same gradient, in a form that can be stacked.
    return snapshot


class FederatedStep:
    """θ′ = θ − lr·(the mean of the clients' updates), from the model's present weights.

    As a mechanism it takes the clients' data as a pair (inputs, targets), and returns the
    weights that the adversary sees: one row before the first step and one after each step.

    Parameters
    ----------
    model : torch.nn.Module
        It is copied, and runs in evaluation mode on its own device. Frozen layers stay frozen.
    loss : callable
        ``loss(model(inputs), targets)``, such as ``torch.nn.CrossEntropyLoss()``.
    lr : float
        The learning rate, of the server and of the clients.
    max_grad_norm, noise_multiplier : float
        Each update is clipped to this norm, and their sum gets Gaussian noise of deviation
        ``noise_multiplier * max_grad_norm``.
    subsample : float
        The share of the clients that takes part in each step.
    local_steps : int
        A client takes this many gradient steps and sends the sum of their gradients.
    grouped : bool
        Whether the data's second axis runs over a client's examples. By default each has one.
    batch_size : int, optional
        Run an epoch: one step for every `batch_size` clients, in the order given.
    layers : sequence of str, optional
        Names of the layers or parameters that the adversary looks at; all by default.

    Examples
    --------
    >>> step = FederatedStep(nn.Linear(4, 3), nn.CrossEntropyLoss(), batch_size=5)
    >>> data = torch.randn(10, 4), torch.arange(10) % 3
    >>> tuple(step(data, np.random.default_rng(0)).shape)
    (3, 15)
    """

    def __init__(
        self,
        model: nn.Module,
        loss: Loss,
        *,
        lr: float = 0.1,
        max_grad_norm: float | None = None,
        noise_multiplier: float = 0.0,
        subsample: float = 1.0,
        local_steps: int = 1,
        grouped: bool = False,
        batch_size: int | None = None,
        layers: Sequence[str] | None = None,
    ) -> None:
        self._engine = StepEngine(
            model,
            loss,
            lr,
            max_grad_norm,
            noise_multiplier,
            subsample,
            local_steps,
            grouped,
            batch_size,
            layers,
        )

    def __repr__(self) -> str:
        return f"<FederatedStep {self._engine.label()}>"

    def __call__(self, data: Examples, rng: np.random.Generator) -> torch.Tensor:
        engine = self._engine
        examples = engine.examples("data", data)
        return engine.run(examples, engine.batch_size or len(examples[0]), rng)[:, engine.seen]

    def updates(self, data: Examples) -> torch.Tensor:
        """What each client sends at the starting weights, after clipping, in the chosen layers."""
        engine = self._engine
        examples = engine.examples("data", data)
        size = len(examples[0]) * engine.width * engine.start.element_size()
        _checks.fits_in_memory(2.0 * size, "Holding every update", "Ask for fewer at a time.")
        return torch.cat([part[:, engine.seen] for part in engine.chunks(engine.start, examples)])


def engine_of(step: Any) -> StepEngine:
    if not isinstance(step, FederatedStep):
        raise InputError(
            f"step must be a FederatedStep, got {type(step).__name__}. Build one with "
            "training.FederatedStep(model, loss)."
        )
    return step._engine


class StepEngine:
    """The checked settings and the arithmetic of a `FederatedStep`."""

    def __init__(
        self,
        model: nn.Module,
        loss: Loss,
        lr: float,
        max_grad_norm: float | None,
        noise_multiplier: float,
        subsample: float,
        local_steps: int,
        grouped: bool,
        batch_size: int | None,
        layers: Sequence[str] | None,
    ) -> None:
        check_callable("loss", loss)
        self.model, self._loss, self._grouped = _snapshot(model), loss, bool(grouped)
        self.lr = _checks.number("lr", lr, above=0)
        self.norm = max_grad_norm
        if max_grad_norm is not None:
            self.norm = _checks.number("max_grad_norm", max_grad_norm, above=0)
        self._multiplier = _checks.number("noise_multiplier", noise_multiplier, at_least=0)
        if self._multiplier and max_grad_norm is None:
            raise InputError("noise_multiplier is a multiple of max_grad_norm; pass that too.")
        self.noise = self._multiplier * (self.norm or 0.0)
        self.rate = _checks.number("subsample", subsample, above=0, at_most=1)
        self._local_steps = _checks.count("local_steps", local_steps)
        self.batch_size = None if batch_size is None else _checks.count("batch_size", batch_size)
        trained = {k: p.detach() for k, p in self.model.named_parameters() if p.requires_grad}
        if not trained:
            raise InputError("model has no trainable parameter: every layer is frozen.")
        if len({(p.device, p.dtype) for p in trained.values()}) > 1:
            raise InputError("The trainable parameters must share one device and one dtype.")
        self._shapes = {name: tuple(p.shape) for name, p in trained.items()}
        self.start = torch.cat([p.reshape(-1) for p in trained.values()])
        self.seen = self._columns(trained, layers)
        self.width = len(self.start[self.seen])

    def _columns(self, trained: Weights, layers: Sequence[str] | None) -> Any:
        if layers is None:
            return slice(None)
        names, chosen = [layers] if isinstance(layers, str) else list(layers), set()
        for name in names or [""]:
            found = {key for key in trained if key == name or key.startswith(f"{name}.")}
            if not found:
                raise InputError(
                    f"layers names {name!r}, which is frozen or not in the model. The trainable "
                    f"parameters are {', '.join(trained)}."
                )
            chosen |= found
        mask = torch.cat([torch.full((p.numel(),), key in chosen) for key, p in trained.items()])
        return mask.nonzero()[:, 0].to(self.start.device)

    def label(self) -> str:
        parts = [f"seen in {self.width:,} of {len(self.start):,} weights"]
        if self.norm:
            parts.append(f"clipped to {self.norm:g}, noise multiplier {self._multiplier:g}")
        if self.rate < 1:
            parts.append(f"{100 * self.rate:.3g}% of the clients sampled")
        if self._local_steps > 1:
            parts.append(f"{self._local_steps} local steps")
        return ", ".join(parts)

    def examples(self, name: str, data: Any) -> Tensors:
        start = self.start
        inputs, targets = (
            part.to(start) if part.is_floating_point() else part.to(start.device)
            for part in examples_of(name, data)
        )
        return inputs, targets

    def run(
        self,
        examples: Tensors,
        size: int,
        rng: np.random.Generator,
        forged: tuple[int, torch.Tensor] | None = None,
    ) -> torch.Tensor:
        """All weights after each step. `forged` is a client and the update that it sends."""
        path, clients = [self.start], len(examples[0])
        for first in range(0, clients, size):
            chosen = np.arange(first, min(first + size, clients))
            if self.rate < 1:
                chosen = rng.choice(chosen, kept_records(len(chosen), self.rate), replace=False)
            total, honest = torch.zeros_like(self.start), chosen
            if forged is not None and forged[0] in chosen:
                total[self.seen], honest = forged[1], chosen[chosen != forged[0]]
            for part in self.chunks(path[-1], (examples[0][honest], examples[1][honest])):
                total += part.sum(dim=0)
            if self.noise:
                total += self.noise * torch.from_numpy(rng.standard_normal(len(total))).to(total)
            path.append(path[-1] - self.lr / len(chosen) * total)
        return torch.stack(path)

    def clip(self, updates: torch.Tensor) -> torch.Tensor:
        norms = torch.linalg.vector_norm(updates, dim=1, keepdim=True)
        if not norms.isfinite().all():
            raise InputError(
                "An example has a NaN or infinite gradient. Check the data and the loss, or lower "
                "lr if the weights diverge."
            )
        return updates if self.norm is None else updates.mul_((self.norm / norms).clamp(max=1))

    def chunks(self, at: torch.Tensor, examples: Tensors) -> Iterator[torch.Tensor]:
        """The clipped updates at the weights `at`, a few clients at a time."""
        parts = at.split([int(np.prod(shape)) for shape in self._shapes.values()])
        weights = {k: p.view(self._shapes[k]) for k, p in zip(self._shapes, parts, strict=True)}
        rows = int(np.clip(_CHUNK_CELLS // len(at), 1, 1024))
        for first in range(0, len(examples[0]), rows):
            inputs, targets = (part[first : first + rows] for part in examples)
            if not self._grouped:
                inputs, targets = inputs[:, None], targets[:, None]
            yield self.clip(self._sent(weights, inputs, targets))

    def _sent(self, weights: Weights, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        def update(gradient: Callable[..., Weights], x: torch.Tensor, y: torch.Tensor) -> Weights:
            total = gradient(weights, x, y)
            for _ in range(self._local_steps - 1):
                more = gradient({k: weights[k] - self.lr * total[k] for k in weights}, x, y)
                total = {k: total[k] + more[k] for k in weights}
            return total

        try:
            gradient = torch.func.grad(self._value)
            sent = torch.func.vmap(lambda x, y: update(gradient, x, y))(inputs, targets)
        except (RuntimeError, ValueError, IndexError):
            # Recurrent layers and branches on the data cannot be vectorised.
            each = [update(self._plain_gradient, *one) for one in zip(inputs, targets, strict=True)]
            sent = {k: torch.stack([one[k] for one in each]) for k in weights}
        return torch.cat([part.reshape(len(inputs), -1) for part in sent.values()], dim=1)

    def _value(self, weights: Weights, inputs: torch.Tensor, targets: torch.Tensor) -> Any:
        outputs = torch.func.functional_call(self.model, weights, (inputs,))
        return self._loss(outputs, targets).mean()

    @torch.enable_grad()
    def _plain_gradient(self, weights: Weights, x: torch.Tensor, y: torch.Tensor) -> Weights:
        leaves = {name: value.detach().requires_grad_() for name, value in weights.items()}
        try:
            value = self._value(leaves, x, y)
            found = torch.autograd.grad(value, list(leaves.values()), materialize_grads=True)
        except (RuntimeError, ValueError, IndexError) as error:
            raise InputError(
                f"loss(model(inputs), targets) has no gradient for one client's inputs of shape "
                f"{tuple(x.shape)} and targets of shape {tuple(y.shape)} ({y.dtype}): {error}"
            ) from error
        return dict(zip(leaves, found, strict=True))
