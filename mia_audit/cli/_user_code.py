"""Load the callable that FILE.py:NAME names."""

import importlib.util
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from mia_audit.errors import InputError


def _run(path: Path) -> Any:
    name = f"_mia_audit_user_{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, os.fspath(path.resolve().parent))  # For its imports, as when it is run.
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed while loading.\n\n{traceback.format_exc()}") from error
    return module


def load_callable(reference: str, *, or_with: str = "__call__") -> Any:
    """`or_with` names a method that makes an object acceptable too."""
    file, _, name = reference.rpartition(":")
    if not file or not name:
        raise InputError(f"Name the code as FILE.py:NAME, got {reference!r}.")
    if not Path(file).is_file():
        raise InputError(f"There is no file {file}.")
    found = module = _run(Path(file))
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found) and not hasattr(found, or_with):
        own = [
            k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        raise InputError(
            f"{file} has no callable named {name!r}. It defines: {', '.join(own) or 'none'}."
        )
    return found
