"""The adversary who applies a given score."""

import traceback
from typing import Any

import numpy as np

from mia_audit._core._arrays import dense
from mia_audit._core._payload import Payload
from mia_audit._core._protocols import (
    SCORE,
    EventWords,
    Raised,
    Score,
    comparison,
    is_batched,
    name_of,
)
from mia_audit._run._timeout import alarm
from mia_audit.errors import InputError, MechanismError, MiaAuditError


class Scorer:
    """A round in which the mechanism raised has no score, and is marked with NaN."""

    def __init__(self, score: Score) -> None:
        self.score, self._batched = score, is_batched(score)

    def describe(self, threshold: float, above: bool) -> EventWords:
        return comparison("score", threshold, above)

    def _apply(self, output: Any) -> Any:
        try:
            return self.score(output)
        except MiaAuditError:
            raise
        except Exception as error:
            raise MechanismError(
                f"The score {name_of(self.score)} raised on an output of type "
                f"{type(output).__name__}.\n\n{traceback.format_exc()}"
            ) from error

    def take(self, output: Any) -> Any:
        if type(output) is Raised:
            return output
        if self._batched:
            return np.array(dense(output))
        value = self._apply(output)
        if isinstance(value, float):
            return value
        return self._numbers(value, 1)[0]

    def cells(self, taken: Any) -> int:
        return max(1, getattr(taken, "size", 1))

    def finish(self, taken: list[Any]) -> Payload:
        kept = [item for item in taken if type(item) is not Raised]
        if kept and self._batched:
            if len({item.shape for item in kept}) > 1:
                raise InputError("A batched score needs outputs of one shape; drop `batched`.")
            values = self.batch(np.stack(kept))[SCORE]
        else:
            values = self._numbers(kept, len(kept))
        if len(kept) == len(taken):
            return {SCORE: values}
        scores = np.full(len(taken), np.nan)
        scores[[type(item) is not Raised for item in taken]] = values
        return {SCORE: scores}

    def batch(self, outputs: Any) -> Payload:
        size = len(next(iter(outputs.values())) if isinstance(outputs, dict) else outputs)
        if self._batched:
            return {SCORE: self._numbers(alarm.timed(self._apply)(outputs), size)}
        if isinstance(outputs, dict):
            outputs = [{key: column[i] for key, column in outputs.items()} for i in range(size)]
        return self.finish(list(map(alarm.timed(self.take), outputs)))

    def _numbers(self, values: Any, size: int) -> np.ndarray:
        try:
            array = np.array(dense(values))
            if array.size != size or array.dtype.kind in "USc" or values is None:
                raise TypeError
            array = array.astype(np.float64).reshape(size)
        except (TypeError, ValueError):
            raise InputError(
                f"The score {name_of(self.score)} must give one real number per output, but for "
                f"{size} output(s) it gave {values!r:.80}."
            ) from None
        if np.isnan(array).any():
            raise InputError(
                f"The score {name_of(self.score)} gave NaN for {np.isnan(array).sum():,} of a "
                f"batch of {size:,} outputs, the first at position {np.isnan(array).argmax()}. Map "
                "such outputs to a number or to ±inf, or leave `score` out of `audit` to learn one."
            )
        return array
