"""Which adapters apply to this process."""

import contextlib
import importlib.metadata
import sys
from collections.abc import Iterator
from typing import Any

from mia_audit._trace._follow._patches import Patches
from mia_audit._trace._libraries import _diffprivlib, _opendp, _pandas, _pipeline_dp, _scipy

_PUBLIC = {"pandas": _pandas, "scipy.stats": _scipy}
_VERSIONED = {"diffprivlib": _diffprivlib, "opendp": _opendp, "pipeline_dp": _pipeline_dp}


def _version(name: str) -> str:
    if isinstance(version := getattr(sys.modules[name], "__version__", None), str):
        return version
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return "of an unknown version"


@contextlib.contextmanager
def libraries_used() -> Iterator[set[str]]:
    """Collect the names of the privacy libraries whose code runs meanwhile."""
    used: set[str] = set()

    def note(frame: Any, event: str, argument: Any) -> None:
        if (package := str(frame.f_globals.get("__name__")).partition(".")[0]) in _VERSIONED:
            used.add(package)

    before = sys.gettrace()
    sys.settrace(note)
    try:
        yield used
    finally:
        sys.settrace(before)


def follow_libraries(patches: Patches, used: set[str]) -> list[str]:
    """Patch the libraries that are loaded, and say which of those in use cannot be followed."""
    reasons = []
    for name, adapter in _PUBLIC.items():
        if name in sys.modules:
            adapter.install(patches)
    for name, adapter in _VERSIONED.items():
        if name not in sys.modules:
            continue
        version = _version(name)
        if ".".join(version.split(".")[:2]) in adapter.RELEASES:
            adapter.install(patches)
        elif name in used:
            reasons.append(
                f"The mechanism uses {name} {version}, and trace knows the steps of "
                f"{', '.join(adapter.RELEASES)} only."
            )
    return reasons
