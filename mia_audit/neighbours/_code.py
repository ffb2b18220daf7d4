"""A pair as Python source, for a regression test."""

import dataclasses
import datetime
import decimal
import itertools
import uuid
from typing import Any

import numpy as np

from mia_audit._core._arrays import is_pandas, is_tensor, to_numpy
from mia_audit.neighbours._pair import Pair

_FEWEST_REPEATS = 8


class _Writer:
    def __init__(self) -> None:
        self.imports: set[str] = set()

    def _using(self, module: str, text: str) -> str:
        self.imports.add({"np": "numpy as np", "pd": "pandas as pd"}.get(module, module))
        return text

    def items(self, values: Any) -> str:
        """A list, with a long run of one value as a product."""
        entries = []
        for text, group in itertools.groupby(map(self.source, values)):
            if (count := len(list(group))) < _FEWEST_REPEATS:
                entries += [text] * count
            elif text.startswith(("[", "{", "np.array")):  # A product would make them one object.
                entries.append(f"*[{text} for _ in range({count})]")
            else:
                entries.append(f"*[{text}] * {count}")
        return f"[{', '.join(entries)}]"

    def source(self, value: Any) -> str:
        if is_pandas(value):
            return self._pandas(value)
        if is_tensor(value):
            array = self.source(to_numpy(value))
            return self._using("torch", f"torch.tensor({array}, dtype={value.dtype})")
        if isinstance(value, np.ndarray | np.generic):
            return self._numpy(value)
        if isinstance(value, float) and not np.isfinite(value):
            return f"float('{value}')"
        if isinstance(value, dict):
            return (
                f"{{{', '.join(f'{self.source(k)}: {self.source(v)}' for k, v in value.items())}}}"
            )
        if isinstance(value, list):
            return self.items(value)
        if type(value) is tuple:
            return f"({', '.join(map(self.source, value))}{',' * (len(value) == 1)})"
        return self._object(value)

    def _object(self, value: Any) -> str:
        kind = type(value).__name__
        if kind in ("NAType", "NaTType"):
            return self._using("pd", f"pd.{kind.removesuffix('Type')}")
        if kind in ("Timestamp", "Timedelta", "Interval", "Period"):
            return self._using("pd", f"pd.{value!r}")
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            return self._using("datetime", repr(value))
        if isinstance(value, decimal.Decimal | uuid.UUID):
            return self._using(type(value).__module__, f"{type(value).__module__}.{value!r}")
        if dataclasses.is_dataclass(value) or isinstance(value, tuple):  # The user's own class.
            names = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]  # type: ignore[arg-type]
            return f"{kind}({', '.join(f'{n}={self.source(getattr(value, n))}' for n in names)})"
        return repr(value)

    def _numpy(self, value: Any) -> str:
        cells = value.astype(str) if value.dtype.kind == "M" else value
        dtype = value.dtype.descr if value.dtype.names else str(value.dtype)
        text = f"np.array({self.source(cells.tolist())}, dtype={dtype!r})"
        if isinstance(value, np.generic):
            text += "[()]"
        elif value.ndim > 1 and not value.size:
            text += f".reshape{value.shape}"
        return self._using("np", text)

    def _series(self, column: Any, extra: str = "") -> str:
        dtype = repr(str(column.dtype))
        if hasattr(column.dtype, "categories"):
            categories = self.items(column.dtype.categories.tolist())
            dtype = f"pd.CategoricalDtype({categories}, ordered={column.dtype.ordered})"
        return self._using("pd", f"pd.Series({self.items(column.tolist())}, dtype={dtype}{extra})")

    def _pandas(self, table: Any) -> str:
        if table.ndim == 1:
            text = self._series(table, f", name={self.source(table.name)}")
        else:
            unique = table.columns.is_unique
            lines = (
                f"    {self.source(name if unique else j)}: {self._series(column)},\n"
                for j, (name, column) in enumerate(table.items())
            )
            text = self._using("pd", f"pd.DataFrame({{\n{''.join(lines)}}})")
            text += "" if unique else f".set_axis({self.items(table.columns.tolist())}, axis=1)"
        labels = table.index.tolist()
        return text + ("" if labels == [*range(len(table))] else f".set_axis({self.items(labels)})")


def code_of(pair: Pair) -> str:
    """Statements that leave the pair in a variable named `pair`."""
    writer = _Writer()
    lines = [
        f"{name} = {writer.source(getattr(pair, name))}" for name in ("without", "with_target")
    ]
    options = {"relation": pair.relation, "user": pair.user, "label": pair.label}
    arguments = [f"{k}={writer.source(v)}" for k, v in options.items() if v is not None]
    arguments += ["in_range=False"] * (not pair.in_range)
    imports = [f"import {module}" for module in (*sorted(writer.imports), "mia_audit as mia")]
    call = ["pair = mia.Pair(", *(f"    {a}," for a in ("without", "with_target", *arguments)), ")"]
    return "\n".join([*imports, "", *lines, *call, ""])
