"""Result files: a zip of `result.json` and `.npy` arrays. docs/formats.md describes them."""

import dataclasses
import json
import os
import zipfile
import zlib
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._files import writing
from mia_audit._core._record import Record
from mia_audit._results._codec import Packer, Unpacker
from mia_audit.errors import InputError

FORMAT, VERSION = "mia_audit.result", 1
_INDEX = "result.json"


def save(result: Record, path: str | os.PathLike[str]) -> None:
    packer = Packer()
    index = {"format": FORMAT, "version": VERSION, "result": packer.pack(result)}
    with writing(path, "the result") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_INDEX, json.dumps(index, indent=1, allow_nan=False))
        for name, array in packer.arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file written by a result's `save`. Loading never runs code from the file."""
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
