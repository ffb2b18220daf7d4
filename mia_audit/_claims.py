"""Privacy claims, as frozen values."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from mia_audit import _checks
from mia_audit._records import Record
from mia_audit.errors import InputError

RELATIONS = ("replace", "add-remove", "custom")


class _Claim(Record):
    _parameter: ClassVar[str]
    relation: str | None

    def __post_init__(self) -> None:
        value = _checks.number(self._parameter, getattr(self, self._parameter), at_least=0)
        object.__setattr__(self, self._parameter, value)
        if self.relation is not None:
            _checks.one_of("relation", self.relation, RELATIONS)

    @property
    def _value(self) -> float:
        return float(getattr(self, self._parameter))

    @property
    def _delta(self) -> float:
        return float(getattr(self, "delta", 0.0))


@dataclass(frozen=True)
class DP(_Claim):
    """(epsilon, delta)-differential privacy.

    `relation` is "replace", "add-remove" or "custom". When stated, a game played under
    another relation is refused.
    """

    epsilon: float
    delta: float = 0.0
    _: KW_ONLY
    relation: str | None = None
    _parameter: ClassVar[str] = "epsilon"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "delta", _checks.number("delta", self.delta, at_least=0, below=1))

    def __str__(self) -> str:
        return f"({self.epsilon:g}, {self.delta:g})-DP" if self.delta else f"{self.epsilon:g}-DP"


@dataclass(frozen=True)
class GDP(_Claim):
    """Gaussian differential privacy: no easier than telling N(0, 1) from N(mu, 1)."""

    mu: float
    _: KW_ONLY
    relation: str | None = None
    _parameter: ClassVar[str] = "mu"

    def __str__(self) -> str:
        return f"{self.mu:g}-GDP"


@dataclass(frozen=True)
class ZCDP(_Claim):
    """Zero-concentrated differential privacy: Rényi divergence at most rho·a at every order a."""

    rho: float
    _: KW_ONLY
    relation: str | None = None
    _parameter: ClassVar[str] = "rho"

    def __str__(self) -> str:
        return f"{self.rho:g}-zCDP"


Claim = DP | GDP | ZCDP


def check_claim(claim: object) -> Claim:
    if not isinstance(claim, Claim):
        raise InputError(
            f"claim must be DP(epsilon, delta), GDP(mu) or ZCDP(rho), got {claim!r}. "
            "For epsilon = 1 pass mia_audit.DP(1.0)."
        )
    return claim


def check_relation(claim: Claim, relation: str) -> None:
    if claim.relation not in (None, relation):
        raise InputError(
            f"The claim is stated for the {claim.relation!r} relation but the game plays "
            f"{relation!r}. That mismatch alone can double epsilon. Build the game for "
            f"{claim.relation!r} neighbours, or state the claim for {relation!r}."
        )
