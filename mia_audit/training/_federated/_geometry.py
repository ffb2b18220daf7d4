"""Mahalanobis distances between gradients, without a d×d matrix when d is large.

With Y the centred updates of N reference clients, the covariance is YᵀY/N + ridge·I. Unlike a
table's columns, a gradient's coordinates share one unit, and many are zero for all but a few
examples; standardising would blow those up, so the ridge is the same in every direction.

Updates are recomputed in blocks whenever they would not fit in memory together.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from mia_audit._core import _checks
from mia_audit._moments._shrunk import Advance, Exposure, ledoit_wolf
from mia_audit.errors import InputError
from mia_audit.training._data import Tensors, to_doubles
from mia_audit.training._federated._step import StepEngine

_BLOCK_CELLS = 2**28
_DOUBLE_CELLS = 2**25  # Up to here the arithmetic is in double precision.


@dataclass(frozen=True)
class Updates:
    """The clipped updates of some clients, given by their examples or outright, at weights `at`."""

    step: StepEngine
    at: torch.Tensor
    source: Tensors | torch.Tensor

    def __len__(self) -> int:
        return len(self.source if isinstance(self.source, torch.Tensor) else self.source[0])

    def chunks(self, rows: slice = slice(None)) -> Iterator[torch.Tensor]:
        """Fresh tensors, which the caller may overwrite."""
        step, source = self.step, self.source
        if isinstance(source, torch.Tensor):
            for part in source[rows].split(max(1, _DOUBLE_CELLS // step.width)):
                yield step.clip(part.to(self.at, copy=True))
        else:
            for part in step.chunks(self.at, (source[0][rows], source[1][rows])):
                yield part[:, step.seen]


@dataclass(frozen=True)
class GradientExposure(Exposure):
    norm: np.ndarray  # Of the clipped update.

    def leakage_score(self, n: int) -> np.ndarray:
        ratio = self.squared_distance / np.maximum(self.variance, 1e-300)
        with np.errstate(over="ignore"):
            return ratio * self.squared_distance / n


class Geometry:
    """The reference's principal axes. `noise` is the variance per coordinate that one client's
    share of the step's noise adds.
    """

    def __init__(self, reference: Updates, noise: float, advance: Advance = lambda _: None) -> None:
        self._reference, self._noise = reference, noise
        rows, width = len(reference), reference.step.width
        if rows < 3:
            raise InputError(f"reference needs at least 3 examples for a covariance, got {rows}.")
        self._tall = rows > width
        _checks.fits_in_memory(
            48.0 * rows * min(rows, width),
            f"The covariance of {rows:,} gradients of {width:,} weights",
            "Use fewer reference examples, or choose layers.",
        )
        double = rows * width <= _DOUBLE_CELLS and reference.at.device.type != "mps"
        self._dtype = torch.float64 if double else torch.float32
        self._block_rows = rows if self._tall else max(1, _BLOCK_CELLS // width)
        self._held = None
        if self._block_rows >= rows:
            self._held = self._filled(slice(0, rows))
            self.mean = self._held.mean(dim=0)
            self._held -= self.mean
        else:
            sums = (part.to(self._dtype).sum(dim=0) for part in reference.chunks())
            self.mean = sum(sums, torch.zeros_like(reference.at[:width], dtype=self._dtype)) / rows
        # The N×N or d×d algebra is done on the host, in double precision.
        if self._tall:
            assert self._held is not None
            values, self._axes = torch.linalg.eigh((self._held.T @ self._held).cpu().double())
            self._places = self._held.cpu().double() @ self._axes
        else:
            values, vectors = torch.linalg.eigh(self._gram(advance))
            kept = values > values[-1] * torch.finfo(self._dtype).eps * 10
            values, vectors = values[kept], vectors[:, kept]
            self._axes, self._places = vectors / values.sqrt(), vectors * values.sqrt()
        self._values = values.clamp(min=0) / rows
        lengths = self._places.square().sum(dim=1)
        level = float(self._values.sum()) / width
        shrinkage = 1.0
        if level > 0:
            squares = float(values.square().sum()), float(lengths.square().sum())
            shrinkage = ledoit_wolf(rows, width, *(total / level**2 for total in squares))
        self._ridge = shrinkage * level + noise
        if not self._ridge > 0:
            raise InputError(
                "Every reference example has the same gradient in the chosen layers, so there is "
                "no covariance. Use varied examples, or other layers."
            )
        leverage = self._places.square() @ (1 / (self._values + self._ridge)) / rows
        self._kept = (1 - 1 / rows - leverage).clamp(min=1e-12)

    def _filled(self, rows: slice, room: torch.Tensor | None = None) -> torch.Tensor:
        size = rows.stop - rows.start
        if room is None:
            room = self._reference.at.new_empty(size, self._reference.step.width, dtype=self._dtype)
        done = 0
        for part in self._reference.chunks(rows):
            room[done : done + len(part)], done = part, done + len(part)
        return room[:size]

    def _blocks(self) -> Iterator[tuple[slice, torch.Tensor]]:
        """The centred reference, in blocks of rows that overwrite each other."""
        rows, room = len(self._reference), None
        if self._held is not None:
            yield slice(0, rows), self._held
            return
        for first in range(0, rows, self._block_rows):
            part = slice(first, min(first + self._block_rows, rows))
            room = self._filled(part, room).sub_(self.mean)
            yield part, room

    def _centred(self, updates: Updates, rows: slice = slice(None)) -> Iterator[torch.Tensor]:
        return (part.to(self._dtype).sub_(self.mean) for part in updates.chunks(rows))

    def _gram(self, advance: Advance) -> torch.Tensor:
        rows = len(self._reference)
        gram = torch.zeros(rows, rows, dtype=torch.float64)
        for part, block in self._blocks():  # The lower triangle, which is all that eigh reads.
            gram[part, part], done = (block @ block.T).cpu(), part.stop
            for later in self._centred(self._reference, slice(part.stop, rows)):
                gram[done : done + len(later), part] = (later @ block.T).cpu()
                done += len(later)
            advance(len(block) / rows)
        return gram

    def _locate(
        self, candidates: Updates, advance: Advance = lambda _: None
    ) -> tuple[torch.Tensor, torch.Tensor, np.ndarray]:
        """Coordinates on the axes, the squared length outside them, and the updates' norms."""
        columns, lengths, norms = [], [], []
        for part, block in self._blocks():
            products = []
            for offsets in self._centred(candidates):
                products.append((offsets if self._tall else offsets @ block.T).cpu().double())
                if part.start == 0:
                    lengths.append(offsets.square().sum(dim=1).cpu().double())
                    norms.append(to_doubles(torch.linalg.vector_norm(offsets + self.mean, dim=1)))
                advance(len(offsets) / len(candidates) * len(block) / len(self._reference))
            columns.append(torch.cat(products))
        along = torch.cat(columns, dim=1) @ self._axes
        rest = (torch.cat(lengths) - along.square().sum(dim=1)).clamp(min=0)
        return along, rest, np.concatenate(norms)

    def _exposure(
        self, along: torch.Tensor, rest: torch.Tensor, norms: np.ndarray
    ) -> GradientExposure:
        weights = along / (self._values + self._ridge)
        distance = (weights * along).sum(dim=1) + rest / self._ridge
        length = weights.square().sum(dim=1) + rest / self._ridge**2
        # The weights were fitted to the reference, so each row is projected as if left out.
        spread = [
            ((part @ self._places.T + 1) / self._kept).var(dim=1) for part in weights.split(1024)
        ]
        return GradientExposure(
            to_doubles(distance), to_doubles(torch.cat(spread) + self._noise * length), norms
        )

    def exposure(self, candidates: Updates, advance: Advance = lambda _: None) -> GradientExposure:
        return self._exposure(*self._locate(candidates, advance))

    def _solve(self, vectors: torch.Tensor) -> torch.Tensor:
        """Σ⁻¹v for each row v: v/ridge, less a correction within the span of the axes."""
        products = vectors
        if not self._tall:
            products = torch.cat([vectors @ block.T for _, block in self._blocks()], dim=1)
        along = products.cpu().double() @ self._axes
        inside = (along * self._values / (self._values + self._ridge) @ self._axes.T).to(vectors)
        if not self._tall:
            terms = (inside[:, part] @ block for part, block in self._blocks())
            inside = sum(terms, torch.zeros_like(vectors))
        return (vectors - inside) / self._ridge

    def attack(self, candidates: Updates) -> tuple[torch.Tensor, torch.Tensor, GradientExposure]:
        """A few candidates' offsets v, their weights Σ⁻¹v, and their exposure."""
        offsets = torch.cat(list(self._centred(candidates)))
        return offsets, self._solve(offsets), self.exposure(candidates)

    def scores(self, candidates: Updates, release: torch.Tensor) -> np.ndarray:
        """Each candidate's covariance score of one release, over its distance."""
        weights = self._solve(release.to(self.mean)[None])[0]
        raw = np.concatenate([to_doubles(part @ weights) for part in self._centred(candidates)])
        return raw / np.sqrt(np.maximum(self.exposure(candidates).squared_distance, 1e-300))
