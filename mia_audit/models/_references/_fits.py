"""Fit models in pairs. A record's coin puts it into one model of a pair and not the other."""

import collections
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mia_audit._core import _checks
from mia_audit._core._payload import Payload
from mia_audit._run._blocks import Block, Role
from mia_audit._run._sweep import sweep
from mia_audit.errors import MechanismError
from mia_audit.models._data import Dataset, take
from mia_audit.models._estimators import FitFailed, failure_name, fit
from mia_audit.models._references._outputs import read_outputs

_ATTEMPTS = 10
_BYTES_PER_READING = 100


@dataclass(frozen=True)
class Design:
    """Which records each of `pairs` pairs is split on.

    A unit, the rows that share a coin, is split in `splits` of the pairs. In the others it is in
    both models or in neither, which makes models larger or smaller than half the table.
    """

    pairs: int
    splits: int
    in_both: bool = False

    @classmethod
    def nearest(cls, pairs: int, share: float) -> "Design":
        """The design whose models come closest to holding this share of the table."""
        return cls(pairs, max(2, round(2 * pairs * min(share, 1 - share))), share > 0.5)

    @property
    def share(self) -> float:
        half = self.splits / self.pairs / 2
        return 1 - half if self.in_both else half

    def training_rows(
        self, units: np.ndarray, pair: int, seed: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Shape (2, rows): whether each model of the pair gets each row."""
        count = units.max() + 1
        turns = np.random.default_rng(seed).permutation(count)  # The same in every pair.
        split = (turns + pair) % self.pairs < self.splits
        coins = rng.random(count) < 0.5
        return np.where(split, [coins, ~coins], self.in_both)[:, units]


@dataclass(frozen=True, eq=False)
class _FitPairs:
    """The task that fits one block of pairs."""

    user_code: Any
    data: Dataset
    units: np.ndarray
    design: Design

    def __call__(self, block: Block) -> Payload:
        coins, rng = block.rng(Role.BIT), block.rng(Role.MECHANISM)
        pairs = range(block.start, block.start + block.size)
        found = [self._pair(pair, block.seed, coins, rng) for pair in pairs]
        return {key: np.array([one[key] for one in found]) for key in found[0]}

    def _pair(
        self, pair: int, seed: int, coins: np.random.Generator, rng: np.random.Generator
    ) -> dict[str, Any]:
        failures = []
        for _ in range(_ATTEMPTS):
            member = self.design.training_rows(self.units, pair, seed, coins)
            try:
                # Warnings are counted, since each would repeat for every model.
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always")
                    outputs = [self._outputs(np.flatnonzero(rows), rng) for rows in member]
            except MechanismError:
                raise
            except (Exception, SystemExit) as error:
                failures.append(error)
                continue
            return {
                "member": member,
                "outputs": np.array(outputs),
                "failures": len(failures),
                "failure": failure_name(failures[0]) if failures else "",
                "warned": " ".join(sorted({one.category.__name__ for one in caught})),
            }
        raise FitFailed.because(
            failures[-1],
            f"The model failed on {_ATTEMPTS} random splits of the table in a row",
            "It must fit on half of the rows and predict on all of them, so look for rare "
            "classes, and for categories that an encoder has not seen (handle_unknown='ignore'). "
            "With a checkpoint, the finished fits are kept.",
        )

    def _outputs(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        model = fit(self.user_code, take(self.data.X, rows), take(self.data.y, rows), rng)
        return read_outputs(model, self.data, rows)


@dataclass(frozen=True, eq=False)
class Fits:
    """`member` has shape (pairs, 2, rows), and `outputs` (pairs, 2, 1 or 2, rows)."""

    member: np.ndarray
    outputs: np.ndarray
    seed: int
    fair: bool  # Whether the coins are as they were first tossed.
    notes: tuple[str, ...]


def fit_pairs(
    estimator: Any, data: Dataset, units: np.ndarray, design: Design, **running: Any
) -> Fits:
    _checks.fits_in_memory(
        2.0 * design.pairs * len(data) * _BYTES_PER_READING,
        f"Keeping the outputs of {2 * design.pairs:,} models on {len(data):,} rows",
        "Use fewer references, or a sample of the rows.",
    )
    X = (data.X.data, data.X.indices, data.X.indptr) if sparse.issparse(data.X) else data.X
    (found,), seed = sweep(
        "fitting models",
        [_FitPairs(estimator, data, units, design)],
        design.pairs,
        plan={"splits": design.splits, "in_both": design.in_both},
        code={"estimator": estimator},
        data={"X": X, "y": data.labels, "groups": units},
        **running,
    )
    notes = []
    if failures := int(found["failures"].sum()):
        notes.append(
            f"The model failed on {failures} split(s) of the table, with "
            f"{next(filter(None, found['failure']))}, and new ones were drawn. Records that it "
            "cannot do without, such as those of a rare class, may be more exposed than shown."
        )
    warned = collections.Counter(" ".join(found["warned"]).split())
    notes += [
        f"The model gave a {name} in {count} of {design.pairs} pairs of fits."
        for name, count in warned.items()
    ]
    outputs = found["outputs"]
    if (outputs == outputs[0, 0]).all():
        notes.append(
            "Every model gave the same outputs, whichever rows it was fitted on, so nothing was "
            "tested. Check that it is trained anew on the X and y that it is given."
        )
    elif outputs.shape[2] == 2 and ((outputs == 0) | (outputs == 1)).all():
        notes.append(
            "The model gives labels, or probabilities of only 0 and 1. If finer scores or the "
            "model itself are released, it can leak more than shown."
        )
    return Fits(found["member"], outputs, seed, not failures, tuple(notes))
