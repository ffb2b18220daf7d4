"""The output that a pilot saw most often, which tells whether anything was released at all."""

from typing import NamedTuple

import numpy as np

from mia_audit._core._payload import TEXTS, Payload, length
from mia_audit._core._protocols import MEMBER, RAISED
from mia_audit._core._text import shorten
from mia_audit.scores._learned._row import NAN, label_code
from mia_audit.scores._learned._simple import row_hashes

_MOST_CELLS = 2**20


class Commonest(NamedTuple):
    share: float = 0.0
    words: str = "the same"  # They complete "The output was ...".


def commonest_output(encoded: Payload) -> Commonest:
    arrays = {key: array for key, array in encoded.items() if key not in (TEXTS, MEMBER, RAISED)}
    width = sum(array.shape[1] for array in arrays.values())
    rows = min(length(encoded), 4000, max(20, _MOST_CELLS // max(width, 1)))
    hashes = row_hashes(np.hstack([array[:rows] for array in arrays.values()]).astype(float))
    _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    row = firsts[counts.argmax()]
    cells = {key: array[row] for key, array in arrays.items() if not np.isnan(array[row]).all()}
    numbers = np.concatenate([[], *(v for key, v in cells.items() if key.startswith("number"))])
    texts = {label_code(text): text for text in encoded[TEXTS].tolist()}
    words = "the same"
    if cells.get("length|output", [1])[0] == 0:
        words = "empty"
    elif len(numbers) and (numbers == NAN).all():
        words = "NaN"
    elif "number|output" in cells:
        words = f"{cells['number|output'][0]:.6g}"
    elif list(cells) == ["label|output"]:
        words = shorten(texts.get(cells["label|output"][0], words), 40)
    return Commonest(counts.max() / rows, words)
