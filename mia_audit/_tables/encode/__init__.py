"""A table as a matrix of numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._core._arrays import is_pandas
from mia_audit._moments._reference import as_matrix


@dataclass(frozen=True)
class Encoded:
    """`reference` and `candidates` share `columns`; `labels` name the rows being ranked.

    The features of a text column all bear that column's name, so that they give no cell away.
    """

    reference: np.ndarray
    candidates: np.ndarray | None
    columns: list[str] | None
    labels: Any
    decisions: tuple[str, ...] = ()


def encode(
    reference: Any, candidates: Any = None, *, ids: Any = None, sparse: bool = False
) -> Encoded:
    """Arrays pass through uncopied. `ids` overrides the guess of which columns label the rows.

    With `sparse`, a large table with categories comes back as a `OneHotMatrix`.
    """
    if isinstance(reference, Encoded) and candidates is None:
        return reference
    if is_pandas(reference) or is_pandas(candidates):
        from mia_audit._tables.encode._frames import encode_frames

        return Encoded(*encode_frames(reference, candidates, ids, sparse))
    others = None if candidates is None else as_matrix("candidates", np.atleast_2d(candidates))
    return Encoded(as_matrix("reference", reference), others, None, None)
