"""Write a file so that an earlier one of that name survives until the new one is whole."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mia_audit.errors import InputError

PARTIAL = ".part"


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], *, durable: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once closed. A `durable` one survives a power cut."""
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device, such as /dev/null.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    part = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        with part.open("wb") as file:
            if target.exists():  # A report may have been made readable to few on purpose.
                part.chmod(target.stat().st_mode)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(part, target)
    finally:
        with contextlib.suppress(OSError):
            part.unlink()


@contextlib.contextmanager
def writing(path: str | os.PathLike[str], what: str) -> Iterator[BinaryIO]:
    """`replacing`, for a file that the user asked for."""
    try:
        with replacing(path) as file:
            yield file
    except OSError as error:
        raise InputError(
            f"Cannot write {what} {path} ({error.strerror or error}). Check that the folder "
            "exists, is writable and has space."
        ) from error
