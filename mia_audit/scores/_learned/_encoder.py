"""Outputs of any ordinary type as arrays of numbers, with no schema agreed beforehand.

A payload has one array for each field that `_row` describes, with a row for each output.
"""

from typing import Any

import numpy as np

from mia_audit._core._payload import TEXTS, Payload
from mia_audit.scores._learned._bags import FEWEST_ROWS
from mia_audit.scores._learned._batches import BATCH_READERS, NUMBER, NUMERIC, is_numeric
from mia_audit.scores._learned._readers import READERS
from mia_audit.scores._learned._row import (
    KINDS,
    NUMBER_TYPES,
    ROOT,
    Row,
    array_label,
    floats,
    key_text,
    label_code,
    unreadable,
)
from mia_audit.scores._learned._target import Target

# Names the stored blocks of a pilot. Change it whenever an output would get other fields.
ENCODING = "e2"
_MOST_FIELDS, _MOST_TEXTS = 20_000, 256


def _column(kind: str, cells: list[Any]) -> np.ndarray:
    if kind not in ("numbers", "labels"):
        return np.array([np.nan if cell is None else cell for cell in cells], dtype=float)[:, None]
    sizes = [0 if cell is None else len(cell) for cell in cells]
    if min(sizes) == max(sizes) > 0:
        return np.array(cells, dtype=float)
    array = np.full((len(cells), max(sizes)), np.nan)
    for row, cell, size in zip(array, cells, sizes, strict=True):
        if size:
            row[:size] = cell
    return array


def _labelled(path: str, label: str, size: int, fields: dict[str, Any]) -> Payload:
    """The payload of `size` outputs that share a label. A field may be one number for all."""
    fields = {"label": label_code(label), **fields}
    arrays = {
        f"{kind}|{path}": value if np.ndim(value) else np.full((size, 1), float(value))
        for kind, value in fields.items()
    }
    return {**arrays, TEXTS: np.array([label])}


def _numeric_stack(outputs: np.ndarray, path: str) -> Payload:
    """The quick way for a stack of plain numbers; empty for anything else."""
    if not (is_numeric(outputs) and outputs.size):
        return {}
    values, size = floats(outputs).reshape(len(outputs), -1), len(outputs)
    if outputs.ndim == 1:
        return _labelled(path, NUMBER, size, {"number": values})
    label = array_label(NUMERIC, outputs.shape[1:])
    return _labelled(path, label, size, {"numbers": values, "length": outputs.shape[1]})


def _keyed_stack(outputs: dict[Any, np.ndarray]) -> Payload:
    parts = [_numeric_stack(stack, f"{ROOT}[{key_text(key)}]") for key, stack in outputs.items()]
    if not all(parts):
        return {}
    size = len(next(iter(outputs.values())))
    parts.append(_labelled(ROOT, "a dict", size, {"length": len(outputs)}))
    texts = np.concatenate([part[TEXTS] for part in parts])
    return {key: array for part in parts for key, array in part.items()} | {TEXTS: texts}


class Encoder:
    """The adversary of the pilot, who only records.

    `batched` says that outputs come many to a call, and so are read without their types.
    """

    def __init__(self, target: Target | None = None, *, batched: bool = False) -> None:
        self.target, self.batched = target or Target(), batched

    def _row(self, output: Any) -> Row:
        return Row(output, BATCH_READERS if self.batched else READERS, self.target)

    def take(self, output: Any) -> Any:
        kind = NUMBER_TYPES.get(type(output))
        exact = kind in ("f", "b") or (kind is not None and abs(int(output)) < 2**53)
        return output if exact else self._row(output)

    def cells(self, taken: Any) -> int:
        if type(taken) is not Row:
            return 1
        return sum(len(cell) if hasattr(cell, "__len__") else 1 for cell in taken.fields.values())

    def finish(self, taken: list[Any]) -> Payload:
        kinds = {NUMBER_TYPES.get(kind) for kind in set(map(type, taken))}
        if len(kinds) == 1 and (kind := kinds.pop()):
            label = NUMBER if self.batched else KINDS[kind]
            return _labelled(ROOT, label, len(taken), {"number": floats(taken)[:, None]})
        rows = [item if type(item) is Row else self._row(item) for item in taken]
        keys = dict.fromkeys(key for row in rows for key in row.fields)
        if len(keys) > _MOST_FIELDS:
            raise unreadable(ROOT, f"has over {_MOST_FIELDS // 2:,} different keys or nested parts")
        payload = {
            key: _column(key.partition("|")[0], [row.fields.get(key) for row in rows])
            for key in keys
        }
        texts = dict.fromkeys(text for row in rows for text in row.texts if len(text) <= 200)
        return {**payload, TEXTS: np.array(list(texts)[:_MOST_TEXTS], dtype=str)}

    def batch(self, outputs: Any) -> Payload:
        keyed = isinstance(outputs, dict)
        if self.batched and (
            payload := _keyed_stack(outputs) if keyed else _numeric_stack(outputs, ROOT)
        ):
            return payload
        if keyed:
            rows = zip(*outputs.values(), strict=True)
            outputs = [dict(zip(outputs, row, strict=True)) for row in rows]
        return self.finish([self.take(output) for output in outputs])

    def agrees_with_first_encoding(self, payload: Payload) -> bool:
        """Whether these outputs, stored by the first release, would get the same fields today."""
        labels = set(payload[TEXTS].tolist())
        if self.batched:
            whole = all(key.endswith(f"|{ROOT}") for key in payload if "|" in key)
            return whole and all(label.startswith((NUMBER, NUMERIC)) for label in labels)
        lengths = (array for key, array in payload.items() if key.startswith("length|"))
        tables = ("a DataFrame", "a Series", "a container", "an array", "records")
        return not (
            any((array >= FEWEST_ROWS).any() for array in lengths)
            or any(label in tables or "shape" in label for label in labels)
            or any("(" in key for key in payload)  # Tuples and frozen sets as keys.
        )
