"""Audit DP-SGD from inside the user's own Opacus loop."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from mia_audit._core import _checks
from mia_audit._run._blocks import Block, Role
from mia_audit.errors import AuditWarning, InputError, MechanismError
from mia_audit.training._data import Examples, examples_of
from mia_audit.training._watch._conclude import Log, conclude
from mia_audit.training._watch._ghost import Draw, InputPlanter
from mia_audit.training._watch._patch import wrapped
from mia_audit.training._watch._planting import GradientPlanter, Planter
from mia_audit.training._watch._readings import Premise
from mia_audit.training._watch._result import WatchResult
from mia_audit.training._watch._sampling import Batches

_WATCHED: weakref.WeakSet[Any] = weakref.WeakSet()
_UNSUPPORTED = {
    "AdaClip": "adaptive clipping, which spends privacy on its clipping norm",
    "Adaptive": "adaptive clipping, which spends privacy on its clipping norm",
    "Distributed": "distributed training, where one worker adds the noise for all",
    "FSDP": "sharded training, where one worker adds the noise for all",
}


def watch(
    optimizer: Any,
    *,
    noise_multiplier: float | None = None,
    max_grad_norm: float | Sequence[float] | None = None,
    loader: Any = None,
    sample_rate: float | None = None,
    criterion: Any = None,
    examples: Examples | None = None,
    canaries: int = 64,
    confidence: float = 0.95,
    seed: int | None = None,
) -> Auditor:
    """Test the clipping, noise and sampling of an unchanged Opacus training loop.

    Use it as a context manager around the loop, then call `result()` on what it gave. Canaries
    join each step before the optimizer clips, and are taken out before the weights change.

    Parameters
    ----------
    optimizer : opacus.optimizers.DPOptimizer
        With flat, per-layer or ghost clipping, around any base optimizer.
    noise_multiplier, max_grad_norm : optional
        The claim. Left out, each is read from the optimizer at every step, as the accountant
        does. `max_grad_norm` may hold one norm per parameter.
    loader : DataLoader, optional
        The loader that the loop draws from. Giving it adds the claim of Poisson sampling.
    sample_rate : float, optional
        The claimed rate; by default the one that Opacus's accountant was given.
    criterion, examples : optional
        For ghost clipping only: the criterion that `make_private` returned, and a pair
        (inputs, targets) to use as canaries, by default the loader's own records.
    canaries : int
        The most per-example gradients added to one step; half as many on average.
    confidence : float
        All tests together accuse a correct run at most 1 - confidence of the time.
    seed : int, optional
        Seeds the canaries. The loop's own random numbers are left alone.

    Examples
    --------
    >>> from opacus import GradSampleModule
    >>> from opacus.optimizers import DPOptimizer
    >>> model = GradSampleModule(torch.nn.Linear(20, 5))
    >>> optimizer = DPOptimizer(torch.optim.SGD(model.parameters(), lr=0.1),
    ...     noise_multiplier=0.5, max_grad_norm=1.0, expected_batch_size=8)
    >>> with watch(optimizer, noise_multiplier=1.0, seed=0) as auditor:
    ...     for _ in range(30):
    ...         optimizer.zero_grad()
    ...         model(torch.randn(8, 20, requires_grad=True)).square().mean().backward()
    ...         optimizer.step()
    >>> list(auditor.result().findings)
    ['noise']
    """
    ghost = _check_supported(optimizer, criterion)
    _checks.error_level(confidence)
    if sample_rate is not None:
        sample_rate = _checks.number("sample_rate", sample_rate, above=0, at_most=1)
    if not ghost and (criterion is not None or examples is not None):
        raise InputError(
            "criterion and examples serve ghost clipping only, and this optimizer has per-example "
            "gradients. Leave them out."
        )
    options = {
        "noise_multiplier": noise_multiplier,
        "max_grad_norm": max_grad_norm,
        "sample_rate": sample_rate,
        "canaries": _checks.count("canaries", canaries),
    }
    log = Log(
        f"each step of {type(optimizer).__name__}",
        _checks.seed_or_fresh(seed),
        confidence,
        options,
        None if loader is None else Batches(loader),
        sample_rate or _accounted_rate(optimizer),
    )
    return Auditor(optimizer, log, criterion, _drawer(examples, loader) if ghost else None)


def _check_supported(optimizer: Any, criterion: Any) -> bool:
    """Refuse by name what cannot be watched. Return whether the clipping is ghost clipping."""
    _checks.import_extra("opacus", "torch")
    from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
    from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping

    for kind in (*type(optimizer).__mro__, *type(criterion).__mro__):
        for word, what in _UNSUPPORTED.items():
            if kind.__module__.startswith("opacus.") and word in kind.__name__:
                raise InputError(
                    f"watch does not support {kind.__name__}: {what}. Watch the same loop in one "
                    "process with flat clipping, or use training.audit_model."
                )
    if not isinstance(optimizer, DPOptimizer):
        raise InputError(
            f"watch needs the optimizer that Opacus's make_private returns, got "
            f"{type(optimizer).__name__}. For other training code use training.audit_model."
        )
    ghost = isinstance(optimizer, DPOptimizerFastGradientClipping)
    if ghost and not isinstance(criterion, DPLossFastGradientClipping):
        raise InputError(
            f"{type(optimizer).__name__} uses ghost clipping, which happens in the loss. Pass the "
            "criterion that make_private returned: watch(optimizer, criterion=..., loader=...)."
        )
    return ghost


def _accounted_rate(optimizer: Any) -> float | None:
    """The rate that Opacus's accountant was given, which only its step hook holds."""
    hook = optimizer.step_hook
    if inspect.isfunction(hook) and hook.__module__.startswith("opacus."):
        return inspect.getclosurevars(hook).nonlocals.get("sample_rate")
    return None


def _drawer(examples: Examples | None, loader: Any) -> Draw:
    if examples is not None:
        inputs, targets = examples_of("examples", examples)
        return lambda rng: (inputs[[at := int(rng.integers(len(inputs)))]], targets[[at]])
    if loader is None:
        raise InputError(
            "Ghost clipping is audited through input canaries. Pass loader= or "
            "examples=(inputs, targets) to draw them from."
        )

    def draw(rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        batch = loader.collate_fn([loader.dataset[int(rng.integers(len(loader.dataset)))]])
        return examples_of("Without examples=, each batch of the loader", batch)

    return draw


class Auditor:
    """What `watch` returns: a context manager with a `result()`."""

    def __init__(self, optimizer: Any, log: Log, criterion: Any, draw: Draw | None) -> None:
        self._optimizer, self._log = optimizer, log
        self._params = list(optimizer.params)
        if not self._params:
            raise InputError("The optimizer has no trainable parameter, so nothing is released.")
        if any(p.is_complex() or not p.numel() for p in self._params):
            raise InputError("watch does not support complex or empty parameters.")
        self._checked: tuple[str, Any] = "", None  # The last claim, and its Premise.
        self._criterion = criterion
        self._planter = self._make_planter(criterion, draw)
        log.copies, log.probes = self._planter.copies, [len(at) for at in self._planter.probes]
        log.names = [f"parameter {i} (shape {list(p.shape)})" for i, p in enumerate(self._params)]
        self._exits: contextlib.ExitStack | None = None
        self._inside = self._open = False  # Within a call of the optimizer; within a logical batch.

    def _make_planter(self, criterion: Any, draw: Draw | None) -> Planter:
        premise, budget = self._premise(), self._log.options["canaries"]
        sizes = [p.numel() for p in self._params]
        # Under per-layer clipping a canary reaches the full norm only if it is in every tensor.
        room = 1 if draw else max(sizes) if premise.layer_norms is None else min(sizes)
        # Copies move a reading by two or three deviations of the noise, where it says the most.
        wanted = round(2 * premise.multiplier) if room >= 8 else int(3 * premise.multiplier)
        copies = int(np.clip(wanted, 1, max(1, budget // min(room, 4))))
        rng = Block(self._log.seed, 0, 0, 0, 1).rng(Role.CRAFTER)
        if draw:
            return InputPlanter(self._params, copies, rng, criterion, draw)
        return GradientPlanter(self._params, min(room, budget // copies), copies, rng)

    def _claimed(self, name: str) -> Any:
        stated = self._log.options[name]
        value = getattr(self._optimizer, name) if stated is None else stated
        return value.tolist() if hasattr(value, "tolist") else value

    def _premise(self) -> Premise:
        layers = getattr(self._optimizer, "max_grad_norms", None)
        claimed = [*map(self._claimed, ("noise_multiplier", "max_grad_norm")), layers]
        clipper = self._optimizer if self._criterion is None else self._criterion.module
        own = clipper.max_grad_norm
        if (key := repr([claimed, own])) != self._checked[0]:
            premise = self._check_premise(*claimed)
            # Per-layer clipping does not follow the optimizer's overall norm.
            if premise.layer_norms is None and np.ndim(own) == 0 and 0 < own < premise.norm:
                premise = dataclasses.replace(premise, tightening=float(own) / premise.norm)
            self._checked = key, premise
        return self._checked[1]

    def _check_premise(self, multiplier: Any, norm: Any, layers: Any) -> Premise:
        if np.ndim(multiplier) == 0 and multiplier == 0:
            raise InputError(
                "A noise multiplier of 0 claims no privacy. Pass the noise_multiplier that the "
                "run is said to have."
            )
        multiplier = _checks.number("noise_multiplier", multiplier, above=0)
        layers = norm if np.ndim(norm) else layers
        if layers is None:
            return Premise(multiplier, _checks.number("max_grad_norm", norm, above=0), None)
        layers = _checks.floats("max_grad_norm", layers, ndim=1)
        if len(layers) != len(self._params) or (layers <= 0).any():
            raise InputError(
                "max_grad_norm must be one positive number, or one for each of the "
                f"{len(self._params)} trainable parameters; got {layers.tolist()}."
            )
        whole = float(np.linalg.norm(layers))
        total = whole if np.ndim(norm) else _checks.number("max_grad_norm", norm, above=0)
        return Premise(multiplier, total, layers * total / whole)

    def __enter__(self) -> Auditor:
        optimizer = self._optimizer
        if optimizer in _WATCHED:
            raise InputError("This optimizer is being watched already. Use one watch at a time.")
        with contextlib.ExitStack() as exits:
            _WATCHED.add(optimizer)
            exits.callback(_WATCHED.discard, optimizer)
            exits.callback(self._abandon)
            exits.enter_context(wrapped(optimizer, "step", self._step))
            # A loop may also call the parts of a step itself.
            ghost = isinstance(self._planter, InputPlanter)
            for name in ("pre_step", "accumulate" if ghost else "clip_and_accumulate"):
                exits.enter_context(wrapped(optimizer, name, self._part))
            exits.enter_context(wrapped(optimizer.original_optimizer, "step", self._release))
            if isinstance(self._planter, InputPlanter):
                hooks = self._criterion.module
                exits.enter_context(wrapped(hooks, "get_clipping_coef", self._planter.count))
            if self._log.batches is not None:
                exits.enter_context(self._log.batches.recorded())
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._exits is not None:
            self._exits.close()

    def _abandon(self) -> None:
        if self._open:
            self._open = False
            self._planter.abandon()

    def _plant(self) -> None:
        optimizer, now = self._optimizer, self._optimizer.params
        if list(map(id, now)) != list(map(id, self._params)):
            raise InputError(
                "The optimizer's trainable parameters changed while it was watched. Freeze or "
                "unfreeze layers between two watches."
            )
        summed = all(getattr(p, "summed_grad", None) is not None for p in now)
        if not (self._open and summed):
            self._planter.begin(self._premise(), summed and optimizer._is_last_step_skipped)
        self._open = True
        self._planter.plant(last=not optimizer._check_skip_next_step(pop_next=False))

    def _part(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._inside:
            return method(*args, **kwargs)
        self._inside = True
        try:
            self._plant()
            return method(*args, **kwargs)
        except BaseException:
            self._abandon()
            raise
        finally:
            self._inside = False
            self._planter.restore()

    def _step(self, step: Callable[..., Any], closure: Any = None, **kwargs: Any) -> Any:
        if closure is not None:  # The gradients must exist before canaries can join them.
            with torch.enable_grad():
                loss = closure()
            step = functools.partial(step, lambda: loss)
        value = self._part(step, **kwargs)
        if self._open and not self._optimizer._is_last_step_skipped:
            self._abandon()
            if not self._planter.finite:
                self._log.not_finite += 1
            elif not self._planter.rows:
                self._log.withheld += 1
            else:
                raise MechanismError(
                    f"{type(self._optimizer).__name__}.step() did not call "
                    "original_optimizer.step(), which is where watch reads the noisy gradient. "
                    "For an optimizer that updates the weights itself use training.audit_model."
                )
        return value

    def _release(self, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        optimizer, log = self._optimizer, self._log
        if not self._open:
            raise MechanismError(
                f"The base optimizer ({type(optimizer.original_optimizer).__name__}) was stepped "
                "directly, so its gradient got no clipping and no noise from Opacus. Call step() "
                "on the optimizer that make_private returned."
            )
        self._open = False
        if self._planter.finite:
            passes = optimizer.accumulated_iterations
            mean = optimizer.loss_reduction == "mean"
            log.readings.append(
                self._planter.read(optimizer.expected_batch_size * passes if mean else 1.0)
            )
            log.accumulated, log.rounding = max(log.accumulated, passes), self._planter.rounding
        else:
            log.not_finite += 1
            if log.not_finite == 1:
                message = "A step has NaN or infinite gradients. Such steps are not tested."
                warnings.warn(message, AuditWarning, stacklevel=2)
        return step(*args, **kwargs)

    def result(self) -> WatchResult:
        """The verdict on the steps so far. Its confidence holds for one look, at a planned time."""
        log = self._log
        if not any(len(reading.member) for reading in log.readings):
            why = (
                f"{log.not_finite:,} step(s) had NaN or infinite gradients. Mend those first."
                if log.not_finite
                else "Train inside `with watch(optimizer) as auditor:`, on batches with examples."
            )
            raise InputError(f"No step was tested. {why}")
        return conclude(log)
