"""Shape handling shared by the scores of a released mean."""

from typing import Any

import numpy as np

from mia_audit.errors import InputError


class MeanScore:
    is_batched = True
    _width: int

    def _of_rows(self, outputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, output: Any) -> Any:
        outputs = np.asarray(output, dtype=np.float64)
        if self._width == 1 and outputs.ndim < 2:
            outputs = outputs[..., None]
        if outputs.ndim not in (1, 2) or outputs.shape[-1] != self._width:
            raise InputError(
                f"{type(self).__name__} scores outputs of {self._width} number(s), "
                f"got shape {outputs.shape}."
            )
        scores = self._of_rows(np.atleast_2d(outputs))
        return scores if outputs.ndim == 2 else float(scores[0])
