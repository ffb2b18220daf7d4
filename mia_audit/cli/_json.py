"""Results as the plain JSON that the command line prints."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mia_audit._audit._witness import Witness
from mia_audit._core._claims import Claim
from mia_audit._results._estimate import Estimate
from mia_audit.neighbours._pair import Pair
from mia_audit.stats._one_run import OneRun
from mia_audit.stats._scores import Scores


def plain_form(value: Any) -> Any:
    """One step toward JSON's own types."""
    if isinstance(value, Scores | OneRun):  # Millions of scores belong in a saved result.
        members = int(value.member.sum())
        return {"members": members, "non_members": len(value) - members}
    if isinstance(value, Pair):  # Its records may be real people's.
        return {"relation": value.relation, "label": value.label}
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
        if isinstance(value, Witness) and value.lower_bound is None:  # Not from `audit`, or old.
            names.remove("lower_bound")
        names += [name for name in ("violated", "flagged", "table") if hasattr(value, name)]
        kind = {"kind": type(value).__name__} if isinstance(value, Claim) else {}
        return kind | {name: getattr(value, name) for name in names}
    if hasattr(value, "columns"):
        return value.to_dict("records")
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value


def to_json(value: Any) -> str:
    """Strict JSON: infinity is written 1e999, which parsers read as infinity, and NaN as null.

    An estimate `x` is a number, with its interval beside it as `x_low` and `x_high`.
    """
    value = plain_form(value)
    if isinstance(value, Mapping):
        items = []
        for key, item in value.items():
            items.append((str(key), item))
            if isinstance(item, Estimate):
                items += [(f"{key}_low", item.low), (f"{key}_high", item.high)]
        return "{" + ", ".join(f"{json.dumps(key)}: {to_json(item)}" for key, item in items) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return "null" if math.isnan(value) else "1e999" if value > 0 else "-1e999"
    return json.dumps(value, default=str)
