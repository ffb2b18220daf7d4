"""Result files: a zip of `result.json` and `.npy` arrays. docs/formats.md describes them."""

from __future__ import annotations

import dataclasses
import importlib
import json
import os
import secrets
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from mia_audit import _checks
from mia_audit._records import Record
from mia_audit.errors import InputError
from mia_audit.files._codec import Packer, Unpacker

FORMAT, VERSION = "mia_audit.result", 1
_INDEX = "result.json"
# Importing these defines every class that a file may name. A file never names a module.
_HOMES = ("_audit", "_leakage", "bandits", "local_global", "training")


def save(result: Record, path: str | os.PathLike[str]) -> None:
    packer, target = Packer(), Path(path)
    index = {"format": FORMAT, "version": VERSION, "result": packer.pack(result)}
    # An earlier file of this name survives until the new one is whole.
    part = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        with zipfile.ZipFile(part, "w") as archive:
            archive.writestr(_INDEX, json.dumps(index, indent=1, allow_nan=False))
            for name, array in packer.arrays.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        os.replace(part, target)
    except OSError as error:
        raise InputError(
            f"Cannot save to {target} ({error.strerror or error}). Check that the folder exists, "
            "is writable and has space."
        ) from error
    finally:
        if part.exists():
            part.unlink()


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file written by a result's `save`. Loading never runs code from the file."""
    for home in _HOMES:
        importlib.import_module(f"mia_audit.{home}._result")
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            _checks.fits_in_memory(size, f"Loading {path}", "Open it on a larger machine.")
            index = json.loads(archive.read(_INDEX))
            if index["format"] != FORMAT:
                raise ValueError(f"its format is {index['format']!r}")
            if index["version"] > VERSION:
                raise InputError(
                    f"{path} has format version {index['version']}, newer than this release "
                    f"reads ({VERSION}). Upgrade mia_audit to open it."
                )

            def read_array(name: str) -> np.ndarray:
                with archive.open(name) as member:
                    return np.lib.format.read_array(member, allow_pickle=False)

            result = Unpacker(read_array).unpack(index["result"])
            if not dataclasses.is_dataclass(result):
                raise ValueError("it holds no result")
            return result
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from error
    except (
        zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, LookupError, TypeError,
        AttributeError, RuntimeError, MemoryError,
    ) as error:  # fmt: skip
        raise InputError(
            f"{path} is damaged, or is not a result saved by mia_audit ({error})."
        ) from error
