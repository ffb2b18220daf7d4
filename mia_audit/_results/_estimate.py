"""A number with its confidence interval."""

from __future__ import annotations

from typing import Any


class Estimate(float):
    """A float that also carries its confidence interval, as `low` and `high`."""

    low: float
    high: float

    def __new__(cls, value: float, low: float, high: float) -> Estimate:
        self = super().__new__(cls, value)
        self.low, self.high = float(min(low, value)), float(max(high, value))
        return self

    def __getnewargs__(self) -> Any:
        return float(self), self.low, self.high

    def __repr__(self) -> str:
        return f"{self:.3f} [{self.low:.3f}, {self.high:.3f}]"

    def __str__(self) -> str:
        return float.__repr__(self)
