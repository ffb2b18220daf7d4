"""Digits, two small models, and Opacus loops with and without faults."""

from __future__ import annotations

import functools
import itertools
import types
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from opacus import PrivacyEngine
from opacus.schedulers import StepGradClip
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from mia_audit import training

LOSS = nn.CrossEntropyLoss()
SIGMA = 1.5
GHOST = {"grad_sample_mode": "ghost"}
PER_LAYER = {"clipping": "per_layer", "max_grad_norm": [0.8, 0.6]}


@functools.cache
def _digits() -> tuple[torch.Tensor, torch.Tensor]:
    inputs, targets = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(inputs))
    return torch.tensor(inputs[order] / 16, dtype=torch.float32), torch.tensor(targets[order])


def digits(start: int = 0, stop: int | None = None) -> tuple[torch.Tensor, torch.Tensor]:
    inputs, targets = _digits()
    return inputs[start:stop], targets[start:stop]


def logistic() -> nn.Module:
    return nn.Linear(64, 10)


def cnn() -> nn.Module:
    return nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)),
        nn.Conv2d(1, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(256, 10),
    )


def mlp(width: int = 128) -> nn.Module:
    return nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 10))


class _Batched(TensorDataset):
    """Fetches a batch by one indexing, which is far quicker than row by row."""

    def __getitems__(self, indices: list[int]) -> Any:
        return [tuple(part[indices] for part in self.tensors)]


def _collate(items: list[Any]) -> Any:
    return items[0] if items[0][1].ndim else torch.utils.data.default_collate(items)


@dataclass
class Run:
    model: Any
    optimizer: Any
    criterion: Any
    loader: Any

    def train(self, steps: int, loader: Any = None) -> None:
        epochs = itertools.chain.from_iterable(itertools.repeat(loader or self.loader))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Full backward hook")
            for inputs, targets in itertools.islice(epochs, steps):
                self.optimizer.zero_grad()
                self.criterion(self.model(inputs), targets).backward()
                self.optimizer.step()

    def watch(self, **options: Any) -> Any:
        ghost = {} if isinstance(self.criterion, nn.Module) else {"criterion": self.criterion}
        return training.watch(self.optimizer, **{"loader": self.loader, **ghost, **options})

    def audit(self, steps: int, seed: int = 0, **options: Any) -> training.WatchResult:
        claim = {"noise_multiplier": SIGMA, "max_grad_norm": 1.0}
        with self.watch(seed=seed, **{**claim, **options}) as auditor:
            self.train(steps)
        return auditor.result()


def private(
    model: nn.Module | Callable[[], nn.Module] = logistic,
    *,
    seed: int | None = 0,
    data: Any = None,
    batch: int = 64,
    base: Any = torch.optim.SGD,
    lr: float = 0.1,
    **options: Any,
) -> Run:
    if seed is not None:
        torch.manual_seed(seed)
    module = model if isinstance(model, nn.Module) else model()
    loader = DataLoader(_Batched(*(data or digits())), batch, shuffle=True, collate_fn=_collate)
    criterion = nn.CrossEntropyLoss(reduction=options.get("loss_reduction", "mean"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Secure RNG")
        made = PrivacyEngine().make_private(
            module=module,
            optimizer=base(module.parameters(), lr=lr),
            criterion=criterion,
            data_loader=loader,
            **{"noise_multiplier": SIGMA, "max_grad_norm": 1.0, **options},
        )
    return Run(*made) if len(made) == 4 else Run(made[0], made[1], criterion, made[2])


def with_noise(run: Run, noise: Callable[[torch.Tensor], torch.Tensor]) -> Run:
    """Replace the noise. `noise(p)` is in units of the claimed deviation."""

    def add_noise(self: Any) -> None:
        for p in self.params:
            p.grad = p.summed_grad + self.noise_multiplier * self.max_grad_norm * noise(p)

    run.optimizer.add_noise = types.MethodType(add_noise, run.optimizer)
    return run


def with_clipping_at(run: Run, norm: float) -> Run:
    """Clip at another norm, and leave the noise as claimed."""
    clip = run.optimizer.clip_and_accumulate

    def clip_and_accumulate() -> None:
        claimed, run.optimizer.max_grad_norm = run.optimizer.max_grad_norm, norm
        clip()
        run.optimizer.max_grad_norm = claimed

    run.optimizer.clip_and_accumulate = clip_and_accumulate
    return run


def with_one_noise(run: Run) -> Run:
    return with_noise(run, functools.cache(torch.randn_like))


# Each fault's finding, and how to build a run that has it.
FAULTS: dict[str, tuple[str, Callable[..., Run]]] = {
    "20% too little noise": ("noise", lambda **o: private(noise_multiplier=0.8 * SIGMA, **o)),
    "noise divided by the batch size": (
        "noise",
        lambda **o: with_noise(private(**o), lambda p: torch.randn_like(p) / 64),
    ),
    "clipping skipped": ("clipping", lambda **o: with_clipping_at(private(**o), np.inf)),
    "clipping at 1.1 times the norm": ("clipping", lambda **o: with_clipping_at(private(**o), 1.1)),
    "the same noise at every step": ("fresh noise", lambda **o: with_one_noise(private(**o))),
    "shuffled batches": ("sampling", lambda **o: private(poisson_sampling=False, **o)),
}


def autoregressive(weight: float) -> Callable[[torch.Tensor], torch.Tensor]:
    """Noise of unit variance, with this correlation between one step and the next."""
    last: dict[torch.Tensor, torch.Tensor] = {}

    def noise(p: torch.Tensor) -> torch.Tensor:
        fresh = torch.randn_like(p)
        last[p] = weight * last[p] + (1 - weight**2) ** 0.5 * fresh if p in last else fresh
        return last[p]

    return noise


def _laplace(p: torch.Tensor) -> torch.Tensor:
    return torch.distributions.Laplace(0, 0.5**0.5).sample(p.shape)


def _broadcast(seed: int) -> Run:
    data = torch.randn(256, 4096, generator=torch.Generator().manual_seed(0)), torch.arange(256) % 2
    run = private(lambda: nn.Linear(4096, 2), seed=seed, data=data, batch=8)
    return with_noise(run, lambda p: torch.randn(p.shape[-1]))


class _Detour(Run):
    """Draws from the watched loader, but trains on what `batches(loader)` makes of it."""

    batches: Callable[[Any], Any]

    def train(self, steps: int, loader: Any = None) -> None:
        epochs = (self.batches(self.loader) for _ in itertools.count())
        super().train(steps, list(itertools.islice(itertools.chain.from_iterable(epochs), steps)))


def with_batches(run: Run, batches: Callable[[Any], Any]) -> Run:
    detour = _Detour(**vars(run))
    detour.batches = batches
    return detour


def _only_evaluated(loader: Any) -> Any:
    list(loader), list(loader)
    return DataLoader(loader.dataset, 64, shuffle=True, collate_fn=_collate)


def _merged(loader: Any) -> Any:
    drawn = iter(loader)
    return [tuple(map(torch.cat, zip(*four, strict=True))) for four in zip(*[drawn] * 4)]  # noqa: B905


def _noisy(noise: Callable[[], Any]) -> Callable[..., Run]:
    return lambda **o: with_noise(private(**o), noise())


# Faults that keep the noise's variance, and the loader's own batches, as claimed.
HIDDEN_FAULTS: dict[str, tuple[str, Callable[..., Run]]] = {
    "noise that flips its sign each step": ("fresh noise", _noisy(lambda: autoregressive(-1))),
    "AR(1) noise at 0.8": ("fresh noise", _noisy(lambda: autoregressive(0.8))),
    "noise broadcast over two rows of 4,096": ("fresh noise", _broadcast),
    "Laplace noise of the right variance": ("noise law", _noisy(lambda: _laplace)),
    "training on a shuffled loader, evaluating on the Poisson one": (
        "sampling",
        lambda **o: with_batches(private(**o), _only_evaluated),
    ),
    "four Poisson batches merged into a step": (
        "sampling",
        lambda **o: with_batches(private(**o), _merged),
    ),
}


def tightening_audit(sigma: float, seed: int, steps: int = 24, **options: Any) -> Any:
    """A correct run that halves its clipping norm five times, against the starting norm."""
    run = private(noise_multiplier=sigma, seed=seed, **options)
    schedule = StepGradClip(run.optimizer, step_size=1, gamma=0.5)
    with run.watch(noise_multiplier=sigma, max_grad_norm=1.0, seed=seed) as auditor:
        for _ in range(6):
            run.train(steps)
            schedule.step()
    return auditor.result()


def plain_sgd(model: nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(200):
        batch = torch.randint(len(inputs), (128,))
        optimizer.zero_grad()
        LOSS(model(inputs[batch]), targets[batch]).backward()
        optimizer.step()


def dp_sgd(model: nn.Module, *data: torch.Tensor, sigma: float = 1.0, steps: int = 200) -> None:
    options = {"noise_multiplier": sigma, "grad_sample_mode": "ghost"}
    private(model, seed=None, data=data, batch=128, lr=1.0, **options).train(steps)
