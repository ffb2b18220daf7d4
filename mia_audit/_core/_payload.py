"""What a block of rounds yields: named arrays with one row per round.

Only plain arrays are allowed, so that a payload can be stored without pickle. The key `TEXTS`
is the exception to one row per round: it lists the strings that the other arrays refer to.
"""

from collections.abc import Sequence

import numpy as np

Payload = dict[str, np.ndarray]
TEXTS = "texts"


def length(payload: Payload) -> int:
    return next(len(array) for key, array in payload.items() if key != TEXTS)


def select(payload: Payload, rows: np.ndarray | slice) -> Payload:
    return {key: array if key == TEXTS else array[rows] for key, array in payload.items()}


def concatenate(parts: Sequence[Payload]) -> Payload:
    """Stack payloads. Keys and columns that some parts lack are filled with NaN."""
    if len(parts) == 1:
        return parts[0]
    joined: Payload = {}
    edges = np.cumsum([0, *map(length, parts)])
    for key in dict.fromkeys(key for part in parts for key in part):
        arrays = [part[key] for part in parts if key in part]
        if key == TEXTS:
            joined[key] = np.unique(np.concatenate(arrays))
        elif len(arrays) == len(parts) and len({array.shape[1:] for array in arrays}) == 1:
            joined[key] = np.concatenate(arrays)
        else:
            joined[key] = np.full((edges[-1], max(array.shape[1] for array in arrays)), np.nan)
            for start, part in zip(edges, parts, strict=False):
                if (array := part.get(key)) is not None:
                    joined[key][start : start + len(array), : array.shape[1]] = array
    return joined
