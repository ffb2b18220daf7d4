"""A DataFrame as a matrix of numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._moments._table import as_matrix


@dataclass(frozen=True)
class Encoded:
    """`reference` and `candidates` share `columns`; `labels` name the rows being ranked."""

    reference: np.ndarray
    candidates: np.ndarray | None
    columns: list[str] | None
    labels: Any
    decisions: tuple[str, ...] = ()


def encode(reference: Any, candidates: Any = None) -> Encoded:
    ranked = reference if candidates is None else candidates
    return Encoded(
        as_matrix("reference", reference),
        None if candidates is None else as_matrix("candidates", np.atleast_2d(candidates)),
        [str(name) for name in reference.columns] if hasattr(reference, "columns") else None,
        ranked.index if hasattr(ranked, "columns") else None,
    )
