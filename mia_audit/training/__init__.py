"""Membership games on gradient steps: federated learning and DP-SGD. Needs the `torch` extra."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from mia_audit import _checks

if TYPE_CHECKING:
    from mia_audit.training._leakage import step_leakage
    from mia_audit.training._one_run import audit_model
    from mia_audit.training._rank import gradient_canaries, rank_canaries
    from mia_audit.training._result import StepLeakage, WatchResult
    from mia_audit.training._step import FederatedStep
    from mia_audit.training._watch import watch

# Names load on first use, so that saved results open without torch.
_HOMES = {
    "FederatedStep": "_step",
    "StepLeakage": "_result",
    "WatchResult": "_result",
    "audit_model": "_one_run",
    "gradient_canaries": "_rank",
    "rank_canaries": "_rank",
    "step_leakage": "_leakage",
    "watch": "_watch",
}

__all__ = [
    "FederatedStep",
    "StepLeakage",
    "WatchResult",
    "audit_model",
    "gradient_canaries",
    "rank_canaries",
    "step_leakage",
    "watch",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _HOMES[name] != "_result":
        _checks.import_extra("torch", "torch")
    value = globals()[name] = getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
