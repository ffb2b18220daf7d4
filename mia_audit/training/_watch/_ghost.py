"""Input canaries, for ghost clipping, which never holds per-example gradients.

One round a step: copies of one example go through the user's own criterion, with their loss
scaled until the gradient is far above the clipping norm. Plain autograd gives the direction.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from mia_audit.errors import MechanismError
from mia_audit.training._data import to_doubles
from mia_audit.training._watch._planting import Planter, at_least_single, gather, join, overshoot
from mia_audit.training._watch._readings import Premise, StepReading

Draw = Callable[[np.random.Generator], tuple[torch.Tensor, torch.Tensor]]


def _dots(left: Any, right: Any) -> np.ndarray:
    """The scalar product within each tensor."""
    return to_doubles(join([(a * b).sum().reshape(1) for a, b in zip(left, right, strict=True)]))


class InputPlanter(Planter):
    """`draw` gives a batch of one input and its target."""

    def __init__(
        self, params: list[Any], copies: int, rng: np.random.Generator, criterion: Any, draw: Draw
    ) -> None:
        super().__init__(params, copies, rng)
        self._criterion, self._draw, self._hooks = criterion, draw, criterion.module
        self._columns = [
            torch.from_numpy(at).to(p.device) for at, p in zip(self.probes, params, strict=True)
        ]
        self._clipped: int | None = None  # Rows that the criterion clipped since the last step.

    def count(self, get_clipping_coef: Callable[[], torch.Tensor]) -> torch.Tensor:
        factors = get_clipping_coef()
        self._clipped = len(factors)
        self._with_gradient = int(self._hooks.per_sample_gradient_norms.count_nonzero())
        return factors

    def begin(self, premise: Premise, carried: bool) -> None:
        super().begin(premise, carried)
        self._share: list[torch.Tensor] | None = None

    def plant(self, last: bool) -> None:
        rows, self._clipped = self._clipped, None
        if any(p.grad is None for p in self.params):
            raise MechanismError(
                "A trainable parameter has no gradient. Call backward() before step(), and freeze "
                "parameters that the loss does not use."
            )
        if rows is None and any(p.grad.any() for p in self.params):
            raise MechanismError(
                "Clipping was skipped: this step's gradient did not come from the criterion that "
                "make_private returned, and under ghost clipping only that criterion clips. "
                "Compute the loss with it, and pass the same one to watch."
            )
        if rows:
            self.rows, self.examples = self.rows + rows, self.examples + self._with_gradient
        if not last:
            return
        self._others = [
            p.grad.to(at_least_single(p.dtype)) + (0 if p.summed_grad is None else p.summed_grad)
            for p in self.params
        ]
        self.finite = all(bool(part.isfinite().all()) for part in self._others)
        if self.finite and self.rows:
            self._aside(self._add_canary)

    def _aside(self, work: Callable[[], None]) -> None:
        """Run a pass of our own that leaves no trace in the user's gradients or generators."""
        kept = [(p.grad, p.summed_grad) for p in self.params]
        norms = self._hooks._per_sample_gradient_norms
        devices = {p.device for p in self.params if p.device.type == "cuda"}
        try:
            for p in self.params:
                p.grad = None
            with torch.random.fork_rng(devices), torch.enable_grad():
                work()
        finally:
            self._hooks._per_sample_gradient_norms, self._clipped = norms, None
            for i, (p, (grad, summed)) in enumerate(zip(self.params, kept, strict=True)):
                p.grad = grad if self._share is None else grad + self._share[i]
                p.summed_grad = summed

    def _loss(self, outputs: Any, targets: torch.Tensor) -> Any:
        """The criterion's loss per example, called plainly or as Opacus has it for sequences."""
        calls = [lambda: self._criterion(outputs, targets)]
        if torch.is_tensor(outputs) and outputs.ndim == 3 and outputs.shape[:2] == targets.shape:
            flat = outputs.flatten(0, 1), targets.flatten()
            calls.append(lambda: self._criterion(*flat, shape=outputs.shape))
        reduction = self._criterion.criterion.reduction
        for call in calls:
            try:
                if (loss := call()).loss_per_sample.shape == (self.copies,):
                    return loss
                problem = f"gave losses of shape {tuple(loss.loss_per_sample.shape)}"
            except (RuntimeError, ValueError, IndexError, TypeError) as error:
                problem = f"raised {type(error).__name__} ({error})"
            finally:  # Opacus changes it for the length of a call that succeeds.
                self._criterion.criterion.reduction = reduction
        raise MechanismError(
            f"The criterion {problem} for {self.copies} canaries. watch supports ghost clipping "
            "where criterion(model(inputs), targets) has one loss per example, or where logits of "
            "shape (batch, tokens, classes) are flattened and passed with shape=."
        )

    def _add_canary(self) -> None:
        device, hooks = self.params[0].device, self._hooks
        inputs, targets = (
            part.to(device).repeat_interleave(self.copies, 0) for part in self._draw(self.rng)
        )
        if inputs.is_floating_point():
            inputs = inputs.to(self.params[0].dtype)
        if not hooks.batch_first:
            inputs = inputs.transpose(0, 1)
        loss = self._loss(hooks._module(inputs), targets)
        hooks.disable_hooks()
        try:
            plain = torch.autograd.grad(loss.loss_per_sample.sum(), self.params, retain_graph=True)
        finally:
            hooks.enable_hooks()
        parts = [part.to(at_least_single(part.dtype)) for part in plain]
        length = float(np.sqrt(_dots(parts, parts).sum()))
        usable, sign = 1e-12 < length < np.inf, float(self.rng.choice([-1, 1]))
        size = float(overshoot(self.rng, 1)[0]) * self.copies * self.premise.norm
        # The pass runs whatever the coin says: it also releases what the hooks have stored.
        loss.loss_per_sample = loss.loss_per_sample * (sign * size / length if usable else 1.0)
        loss.backward()
        if usable:
            self.planted, self._direction = True, [part * (sign / length) for part in parts]
            if self.rng.random() < 0.5:
                self._share = [p.grad for p in self.params]

    @torch.no_grad()
    def read(self, divisor: float) -> StepReading:
        unit, inside = self.copies * self.premise.norm, self._share is not None
        expected, nothing = self._others, np.zeros(len(self.params))
        if inside:
            expected = [
                a + self.premise.tightening * unit * u
                for a, u in zip(expected, self._direction, strict=True)
            ]
        released = divisor * gather([p.grad for p in self.params], self._columns)
        noise = self._noise(released, gather(expected, self._columns), slice(None))
        step = self.premise, self.rows, self.examples
        if not self.planted:
            none = np.zeros(0)
            return StepReading(*step, none > 0, none, none, nothing, nothing, *noise)
        rest = [divisor * p.grad - a for p, a in zip(self.params, self._others, strict=True)]
        passed = _dots(rest, self._direction) / unit
        summed, mass = 0.0, nothing
        if self._share is not None:
            summed = _dots(self._share, self._direction).sum() / unit
            mass = _dots(self._direction, self._direction)
            for p, part in zip(self.params, self._share, strict=True):
                p.grad -= part / divisor
        rounds = np.array([inside]), np.array([passed.sum()]), np.array([summed])
        return StepReading(*step, *rounds, inside * passed, mass, *noise)

    @torch.no_grad()
    def abandon(self) -> None:
        for p, part in zip(self.params, self._share or (), strict=False):
            if p.summed_grad is not None:
                p.summed_grad -= part
