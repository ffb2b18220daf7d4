"""Put gradient canaries into an Opacus step, read them off its result, and take them out.

A round is one direction u of unit length. By a fair coin, `copies` identical examples whose
gradient points along u, far above the clipping norm C, join the batch. The directions of one step
share no coordinate, so under the claim their readings are independent normals.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from mia_audit.errors import MechanismError
from mia_audit.training._data import to_doubles
from mia_audit.training._watch._readings import Premise, StepReading

_MOST_WIDTH = 4  # Coordinates per tensor and canary; several expose clipping by value.
_PROBES = 512


def overshoot(rng: np.random.Generator, size: int) -> np.ndarray:
    """Canary norms, as multiples of the clipping norm."""
    return 2 * 100 ** rng.random(size)


def gather(tensors: Sequence[torch.Tensor], columns: Sequence[torch.Tensor]) -> np.ndarray:
    parts = [tensor.take(at) for tensor, at in zip(tensors, columns, strict=True)]
    return to_doubles(join(parts))


def join(parts: Sequence[torch.Tensor], dim: int = 0) -> torch.Tensor:
    return torch.cat([part.to(parts[0].device) for part in parts], dim)


def at_least_single(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def _probes_of(shape: tuple[int, ...], count: int, rng: np.random.Generator) -> np.ndarray:
    """A walk that changes one index at a time, so that noise broadcast along any axis repeats."""
    if math.prod(shape) <= count:
        return np.arange(math.prod(shape))
    found = dict.fromkeys([0, 1])  # Where tensors that restart one generator would agree.
    at = rng.integers(shape)
    for axis in itertools.cycle(np.flatnonzero(np.array(shape) > 1)):
        if len(found) >= count:
            break
        at[axis] = (at[axis] + rng.integers(1, shape[axis])) % shape[axis]
        found[int(np.ravel_multi_index(tuple(at), shape))] = None
    return np.array(list(found))


class Planter:
    """What both kinds of canary share. The noise is read at fixed coordinates, the probes."""

    def __init__(self, params: list[Any], copies: int, rng: np.random.Generator) -> None:
        self.params, self.copies, self.rng = params, copies, rng
        self.rounding = max(torch.finfo(p.dtype).eps for p in params)
        each = int(np.clip(_PROBES // len(params), 7, 64))
        self.probes = [_probes_of(tuple(p.shape), each, rng) for p in params]
        self.rows = self.examples = 0

    def begin(self, premise: Premise, carried: bool) -> None:
        """Start a logical batch. `carried` says that part of it is summed already."""
        self.premise, self.rows, self.planted, self.finite = premise, 0, False, True
        self.examples = 0

    def plant(self, last: bool) -> None:
        """Look at one physical batch just before the optimizer does, and perhaps add canaries."""
        raise NotImplementedError

    def restore(self) -> None:
        """Give the user's per-example gradients back."""

    def read(self, divisor: float) -> StepReading:
        """Read the gradient that the base optimizer is about to use, and remove the canaries."""
        raise NotImplementedError

    def abandon(self) -> None:
        """Remove the canaries from a sum that no step will release while it is watched."""

    def _noise(
        self, released: np.ndarray, expected: np.ndarray, probes: Any
    ) -> tuple[np.ndarray, bool]:
        """The noise at the probes, and whether the gradient looks quantised there."""
        if not np.isfinite(released).all():
            raise MechanismError(
                "The optimizer turned finite per-example gradients into NaN or infinite ones. "
                "Look for a division by a zero norm, or an overflow, in its clipping."
            )
        noise = (released - expected)[probes] / self.premise.noise
        erased = released == 0
        if (erased & (expected != 0)).any():
            # Masking or sparsifying after the noise is harmless, and must not read as no noise.
            noise = np.where(erased[probes], self.rng.standard_normal(len(noise)), noise)
        return noise.astype(np.float32), len(set(released[probes].tolist())) < 0.75 * len(noise)


@dataclass(frozen=True)
class _Layout:
    """One entry per watched coordinate, tensor by tensor: first the canaries', then the probes."""

    tensor: np.ndarray
    base: np.ndarray
    owner: np.ndarray  # The round that a coordinate belongs to; 0 for probes.
    probe: np.ndarray
    share: np.ndarray  # Of its canary's squared norm within its tensor; 0 for probes.

    @classmethod
    def of(cls, sizes: list[int], probes: list[np.ndarray], rounds: int) -> _Layout:
        parts = []
        for tensor, (size, fixed) in enumerate(zip(sizes, probes, strict=True)):
            width = int(np.clip(size // (2 * rounds), 1, _MOST_WIDTH))
            at = np.arange(min(rounds, size) * width)
            probe = np.arange(len(at) + len(fixed)) >= len(at)
            base = np.r_[at * (size // len(at)), fixed]
            owner = np.r_[at // width, 0 * fixed]
            parts.append((np.full(len(base), tensor), base, owner, probe, ~probe / width))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class GradientPlanter(Planter):
    """Canaries as extra rows of `grad_sample`. Each one spans the model's tensors."""

    def __init__(
        self, params: list[Any], rounds: int, copies: int, rng: np.random.Generator
    ) -> None:
        super().__init__(params, copies, rng)
        self.rounds, self._sizes = rounds, np.array([p.numel() for p in params])
        self._layout = _Layout.of(self._sizes.tolist(), self.probes, rounds)
        edges = np.r_[0, np.bincount(self._layout.tensor).cumsum()].tolist()
        self._parts = list(map(slice, edges, edges[1:]))
        self._originals: list[tuple[Any, Any, torch.Tensor]] = []

    def _split(self, values: np.ndarray) -> list[torch.Tensor]:
        parts = zip(self._parts, self.params, strict=True)
        return [torch.as_tensor(values[..., part], device=p.device) for part, p in parts]

    def _per_round(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._layout.owner, values, self.rounds)

    def begin(self, premise: Premise, carried: bool) -> None:
        super().begin(premise, carried)
        layout, rng = self._layout, self.rng
        start = (rng.random(len(self._sizes)) * self._sizes).astype(np.int64)[layout.tensor]
        moved = (layout.base + start * ~layout.probe) % self._sizes[layout.tensor]
        self._columns = self._split(moved)
        mass = layout.share
        if premise.layer_norms is not None:
            mass = mass * premise.layer_norms[layout.tensor] ** 2
        signs = np.where(rng.random(len(mass)) < 0.5, -1.0, 1.0)
        self._direction = signs * np.sqrt(mass / self._per_round(mass)[layout.owner])
        self._member = np.zeros(self.rounds, dtype=bool)
        self._expected = np.zeros(len(mass))
        if carried:
            self._expected = gather([p.summed_grad for p in self.params], self._columns)

    @torch.no_grad()
    def plant(self, last: bool) -> None:
        held: list[Any] = [getattr(p, "grad_sample", None) for p in self.params]
        if any(batches is None for batches in held):
            raise MechanismError(
                "A trainable parameter has no per-example gradient (`grad_sample`). Call "
                "backward() before step(), on the model that make_private returned and in "
                "training mode, and freeze parameters that the loss does not use."
            )
        lists = [batches if isinstance(batches, list) else [batches] for batches in held]
        rows = sum(map(len, lists[0]))
        self.rows += rows
        # Any physical batch may get the canaries. An empty step stays empty, to be seen as it is.
        now = rows > 0 and not self.planted and (last or self.rng.random() < 0.5)
        member = self.rng.random(self.rounds) < 0.5 if now else np.zeros(self.rounds, dtype=bool)
        if member.any():
            self._widen(lists := [list(batches) for batches in lists], member)
            self.examples -= self.copies * int(member.sum())
        for batch in zip(*lists, strict=True):
            self.rounding = max(self.rounding, *(torch.finfo(part.dtype).eps for part in batch))
            if len(batch[0]):
                self._expected += self._clipped_sum(batch)
        self.finite = bool(np.isfinite(self._expected).all())
        if now and self.finite:
            self.planted, self._member = True, member
            for p, before, batches in zip(self.params, held, lists, strict=True):
                self._originals.append((p, before, batches[-1]))
                # The list keeps its length, which Opacus takes for the number of batches.
                p.grad_sample = batches if isinstance(before, list) else batches[0]

    def _widen(self, lists: list[list[torch.Tensor]], member: np.ndarray) -> None:
        layout, chosen = self._layout, np.flatnonzero(member)
        norms = overshoot(self.rng, len(chosen)) * self.premise.norm
        block = (layout.owner == chosen[:, None]) * self._direction * norms[:, None]
        blocks = self._split(np.repeat(block.astype(np.float32), self.copies, axis=0))
        for batches, columns, values in zip(lists, self._columns, blocks, strict=True):
            real = batches[-1]
            wide = real.new_empty(len(real) + len(values), *real.shape[1:])
            wide[: len(real)] = real
            tail = wide[len(real) :].view(len(values), -1).zero_()
            tail.index_add_(1, columns, values.to(real.dtype))
            vars(wide).update(vars(real))  # Opacus marks gradients that it has used.
            batches[-1] = wide

    def _clipped_sum(self, batch: Sequence[torch.Tensor]) -> np.ndarray:
        """What these examples contribute to the watched coordinates under the claim."""
        flat = [part.reshape(len(part), -1) for part in batch]
        dtype = at_least_single(flat[0].dtype)
        norms = join([torch.linalg.vector_norm(g, 2, 1, True, dtype=dtype) for g in flat], 1)
        picked = [g.index_select(1, at) for g, at in zip(flat, self._columns, strict=True)]
        values = join(picked, 1).to(dtype)
        # Adding 0·norm carries an infinite norm through as NaN.
        norm, tightening = torch.linalg.vector_norm(norms, dim=1), self.premise.tightening
        self.examples += int(norm.count_nonzero())
        if self.premise.layer_norms is None:
            return to_doubles(
                ((tightening * self.premise.norm / norm).clamp(max=1) + 0 * norm) @ values
            )
        limits = norms.new_tensor(tightening * self.premise.layer_norms)
        sums = to_doubles(((limits / norms).clamp(max=1) + 0 * norms).T @ values)
        return sums[self._layout.tensor, np.arange(sums.shape[1])]

    def restore(self) -> None:
        for p, before, wide in self._originals:
            real = before[-1] if isinstance(before, list) else before
            real.__dict__.update(vars(wide))
            if p.grad_sample is not None:
                p.grad_sample = before
        self._originals = []

    @torch.no_grad()
    def read(self, divisor: float) -> StepReading:
        layout, member, unit = self._layout, self._member, self.copies * self.premise.norm
        released = divisor * gather([p.grad for p in self.params], self._columns)
        noise = self._noise(released, self._expected, layout.probe)
        # What is expected holds the canaries at the tightened norm.
        tightening, inside = self.premise.tightening, member[layout.owner]
        terms = (released - self._expected) * self._direction / unit
        mass = np.bincount(layout.tensor, inside * self._direction**2)
        passed = np.bincount(layout.tensor, inside * terms) + tightening * mass
        sums = [getattr(p, "summed_grad", None) for p in self.params]
        summed, share = np.full(self.rounds, np.nan), tightening * member
        scores = share + self._per_round(terms)
        if all(isinstance(part, torch.Tensor) for part in sums):
            off = (gather(sums, self._columns) - self._expected) / unit  # type: ignore[arg-type]
            excess = self._per_round(off * self._direction)
            summed = share + excess
            # Unclipped canaries would wreck the model, so a plain excess goes too. One that could
            # be noise stays: taking that out would take away privacy.
            if len(off) >= 20 and np.abs(excess).max() > 1e-3:
                share += member * excess * (np.abs(excess) > 12 * np.median(np.abs(off)))
        self._remove([p.grad for p in self.params], share / divisor)
        kept = slice(self.rounds if self.planted else 0)
        rounds = member[kept], scores[kept], summed[kept]
        return StepReading(self.premise, self.rows, self.examples, *rounds, passed, mass, *noise)

    def _remove(self, tensors: list[torch.Tensor], share: np.ndarray) -> None:
        amounts = -self.copies * self.premise.norm * share[self._layout.owner] * self._direction
        parts = self._split(amounts.astype(np.float32))
        for tensor, columns, part in zip(tensors, self._columns, parts, strict=True):
            tensor.put_(columns, part.to(tensor.dtype), accumulate=True)

    @torch.no_grad()
    def abandon(self) -> None:
        sums = [p.summed_grad for p in self.params]
        if all(part is not None for part in sums):
            self._remove(sums, self.premise.tightening * self._member)
