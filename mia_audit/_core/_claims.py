"""Privacy claims, as frozen values."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from mia_audit._core import _checks
from mia_audit._core._record import Record
from mia_audit.errors import InputError

RELATIONS = ("replace", "add-remove", "custom")


_RENYI_ORDERS = 1 + np.geomspace(1e-3, 1e3, 120)


class _Claim(Record):
    parameter: ClassVar[str]  # The name of the field that an audit bounds.
    relation: str | None

    def __post_init__(self) -> None:
        value = _checks.number(self.parameter, getattr(self, self.parameter), at_least=0)
        object.__setattr__(self, self.parameter, value)
        if self.relation is not None:
            _checks.one_of("relation", self.relation, RELATIONS)

    @property
    def value(self) -> float:
        """The claimed epsilon, mu or rho."""
        return float(getattr(self, self.parameter))

    def _tradeoff(self, fpr: np.ndarray) -> Any:
        raise NotImplementedError

    def _implied(self, tpr: np.ndarray, fpr: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def tradeoff(self, alpha: ArrayLike) -> Any:
        """The highest true-positive rate that the claim allows at false-positive rate `alpha`."""
        return self._tradeoff(_checks.within("alpha", alpha, 1))

    def implied(self, tpr: ArrayLike, fpr: ArrayLike) -> np.ndarray:
        """The least `value` that allows a test with these exact rates.

        It is negative for a test that is no better than guessing, so weak tests can be ranked.
        """
        return self._implied(*(np.clip(np.asarray(p), 1e-300, 1 - 1e-16) for p in (tpr, fpr)))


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
    parameter: ClassVar[str] = "epsilon"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "delta", _checks.number("delta", self.delta, at_least=0, below=1))

    def __str__(self) -> str:
        return f"({self.epsilon:g}, {self.delta:g})-DP" if self.delta else f"{self.epsilon:g}-DP"

    def _tradeoff(self, fpr: np.ndarray) -> Any:
        ratio, delta = np.exp(min(self.epsilon, 700)), self.delta
        return np.minimum(1, np.minimum(ratio * fpr + delta, 1 - (1 - fpr - delta) / ratio))

    def _implied(self, tpr: np.ndarray, fpr: np.ndarray) -> np.ndarray:
        ratio = np.maximum((tpr - self.delta) / fpr, (1 - fpr - self.delta) / (1 - tpr))
        return np.log(np.maximum(ratio, 1e-300))


@dataclass(frozen=True)
class GDP(_Claim):
    """Gaussian differential privacy: no easier than telling N(0, 1) from N(mu, 1)."""

    mu: float
    _: KW_ONLY
    relation: str | None = None
    parameter: ClassVar[str] = "mu"

    def __str__(self) -> str:
        return f"{self.mu:g}-GDP"

    def _tradeoff(self, fpr: np.ndarray) -> Any:
        return special.ndtr(special.ndtri(fpr) + self.mu)

    def _implied(self, tpr: np.ndarray, fpr: np.ndarray) -> np.ndarray:
        return special.ndtri(tpr) - special.ndtri(fpr)


@dataclass(frozen=True)
class ZCDP(_Claim):
    """Zero-concentrated differential privacy: Rényi divergence at most rho·a at every order a."""

    rho: float
    _: KW_ONLY
    relation: str | None = None
    parameter: ClassVar[str] = "rho"

    def __str__(self) -> str:
        return f"{self.rho:g}-zCDP"

    def _tradeoff(self, fpr: np.ndarray) -> Any:
        low, high = np.clip(fpr, 1e-300, 1), np.ones_like(fpr)
        for _ in range(45):
            middle = (low + high) / 2
            allowed = self.implied(middle, fpr) <= self.rho
            low, high = np.where(allowed, middle, low), np.where(allowed, high, middle)
        return low[()]

    def _implied(self, tpr: np.ndarray, fpr: np.ndarray) -> np.ndarray:
        rho = np.maximum(_least_rho(tpr, fpr), _least_rho(fpr, tpr))
        return np.where(tpr > fpr, rho, tpr - fpr)


def _least_rho(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Largest D_a(Bernoulli(p) || Bernoulli(q)) / a over orders a >= 1."""
    a = _RENYI_ORDERS.reshape(-1, *[1] * np.ndim(p))
    renyi = np.logaddexp(
        a * np.log(p) + (1 - a) * np.log(q), a * np.log1p(-p) + (1 - a) * np.log1p(-q)
    ) / (a - 1)
    kl = special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)
    return np.maximum(kl, (renyi / a).max(axis=0))


Claim = DP | GDP | ZCDP


def epsilon_claim(claim: Claim) -> DP:
    """The claim at whose delta an epsilon is reported: itself, or one with no delta."""
    return claim if isinstance(claim, DP) else DP(0)


def pure_epsilon(claim: Claim | None) -> float | None:
    """The epsilon of a DP claim that has no delta, and None for any other."""
    return claim.epsilon if isinstance(claim, DP) and not claim.delta else None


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
