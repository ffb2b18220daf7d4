"""Membership games on gradient steps: federated learning and DP-SGD. Needs the `torch` extra."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from mia_audit._core import _checks

if TYPE_CHECKING:
    from mia_audit.training._federated._leakage import step_leakage as step_leakage
    from mia_audit.training._federated._rank import gradient_canaries as gradient_canaries
    from mia_audit.training._federated._rank import rank_canaries as rank_canaries
    from mia_audit.training._federated._result import StepLeakage as StepLeakage
    from mia_audit.training._federated._step import FederatedStep as FederatedStep
    from mia_audit.training._one_run import audit_model as audit_model
    from mia_audit.training._watch._auditor import watch as watch
    from mia_audit.training._watch._result import WatchResult as WatchResult

# Names load on first use, so that saved results open without torch.
_HOMES = {
    "FederatedStep": "_federated._step",
    "StepLeakage": "_federated._result",
    "WatchResult": "_watch._result",
    "audit_model": "_one_run",
    "gradient_canaries": "_federated._rank",
    "rank_canaries": "_federated._rank",
    "step_leakage": "_federated._leakage",
    "watch": "_watch._auditor",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not _HOMES[name].endswith("_result"):
        _checks.import_extra("torch", "torch")
    value = globals()[name] = getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
