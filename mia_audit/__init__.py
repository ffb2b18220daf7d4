"""Test privacy claims by playing membership inference games.

>>> import mia_audit as mia
>>> def count(data, rng):  # half the noise that epsilon = 1 needs
...     return sum(data) + rng.laplace(scale=0.5)
>>> mia.audit(count, mia.Pair([0, 1], [1, 1]), mia.DP(1.0), rounds=2000, seed=0).verdict
'violated'
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from mia_audit._core import _record
from mia_audit._core._version import __version__

if TYPE_CHECKING:
    from mia_audit import (
        bandits,
        errors,
        local_global,
        mechanisms,
        models,
        neighbours,
        populations,
        scores,
        stats,
        testing,
        theory,
    )
    from mia_audit import training as training
    from mia_audit._audit._job import audit
    from mia_audit._audit._result import AuditResult
    from mia_audit._audit._witness import Witness
    from mia_audit._core._claims import DP, GDP, ZCDP
    from mia_audit._core._protocols import batched
    from mia_audit._game._crafters import RandomDataset
    from mia_audit._game._play import play
    from mia_audit._leakage._calibration import calibrate_noise
    from mia_audit._leakage._job import leakage_curves
    from mia_audit._leakage._ranking import rank_canaries
    from mia_audit._leakage._result import LeakageCurves
    from mia_audit._leakage._sweep import leakage_sweep
    from mia_audit._leakage._sweep_result import LeakageSweep
    from mia_audit._results._archive import load
    from mia_audit._trace._follow._marked import noisy_step
    from mia_audit._trace._job import trace
    from mia_audit._trace._result import Finding, TraceResult
    from mia_audit.neighbours._pair import Pair
    from mia_audit.stats._scores import Scores

# Names load on first use, so that importing the package and `--help` stay quick.
_HOMES = _record.HOMES | {
    "RandomDataset": "_game._crafters",
    "audit": "_audit._job",
    "batched": "_core._protocols",
    "calibrate_noise": "_leakage._calibration",
    "leakage_curves": "_leakage._job",
    "leakage_sweep": "_leakage._sweep",
    "load": "_results._archive",
    "noisy_step": "_trace._follow._marked",
    "play": "_game._play",
    "rank_canaries": "_leakage._ranking",
    "trace": "_trace._job",
}

# `training` is public too, but a star import must work without torch.
__all__ = [
    "DP",
    "GDP",
    "ZCDP",
    "AuditResult",
    "Finding",
    "LeakageCurves",
    "LeakageSweep",
    "Pair",
    "RandomDataset",
    "Scores",
    "TraceResult",
    "Witness",
    "__version__",
    "audit",
    "bandits",
    "batched",
    "calibrate_noise",
    "errors",
    "leakage_curves",
    "leakage_sweep",
    "load",
    "local_global",
    "mechanisms",
    "models",
    "neighbours",
    "noisy_step",
    "play",
    "populations",
    "rank_canaries",
    "scores",
    "stats",
    "testing",
    "theory",
    "trace",
]


def __getattr__(name: str) -> object:
    if name in _HOMES and name in __all__:
        value = getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
    elif name in __all__ or name == "training":
        value = _import_module(f"{__name__}.{name}")
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
