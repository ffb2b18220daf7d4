"""The versions of this package, and of what a seeded result depends on."""

import functools
import platform
from importlib import metadata

__version__ = "0.1.0"

_installed = functools.cache(metadata.version)


def versions(*extra: str) -> dict[str, str]:
    """The versions that can change a seeded result."""
    packages = {name: _installed(name) for name in ("numpy", "scipy", "scikit-learn", *extra)}
    return {"mia_audit": __version__, "python": platform.python_version(), **packages}
