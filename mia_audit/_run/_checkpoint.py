"""A folder of finished blocks under a manifest. docs/formats.md describes the layout."""

import contextlib
import errno
import hashlib
import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from mia_audit._core._files import PARTIAL, replacing
from mia_audit._core._payload import Payload
from mia_audit._core._version import versions
from mia_audit._run._blocks import Block
from mia_audit.errors import AuditWarning, CheckpointError

FORMAT, VERSION = "mia_audit.checkpoint", 1
# Raise this when the same seed and code no longer give the same blocks.
REVISION = 2
REPLAYED = f"r{REVISION}"  # Ends the tag of a block that stands in for an earlier revision's.
_MANIFEST, _LOCK = "manifest.json", "lock"


def _encode(header: dict[str, Any], payload: Payload) -> bytes:
    arrays = [[key, array.dtype.str, array.shape] for key, array in payload.items()]
    line = json.dumps({**header, "arrays": arrays}).encode() + b"\n"
    return b"".join([line, *(array.tobytes() for array in payload.values())])


def _decode(header: dict[str, Any], body: bytes) -> Payload:
    offset = body.index(b"\n") + 1
    stored, payload = json.loads(body[:offset]), {}
    for key, dtype, shape in stored.pop("arrays"):
        # frombuffer refuses object types, so nothing here can run code.
        payload[key] = np.frombuffer(body, dtype, int(np.prod(shape)), offset).reshape(shape).copy()
        offset += payload[key].nbytes
    if stored != header:
        raise ValueError("the block belongs to another run")
    return payload


class Checkpoint:
    """Holds the folder's lock from construction until `close`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()  # The mechanism may change directory.
        self.revision = REVISION
        self._lock = FileLock(self.folder / _LOCK, timeout=0, thread_local=False)
        self._run = ""
        with self._explained():
            self.folder.mkdir(parents=True, exist_ok=True)
            names = {path.name for path in self.folder.iterdir() if path.suffix != PARTIAL}
            if _MANIFEST not in names and names - {_LOCK}:
                raise CheckpointError(
                    f"{self.folder} holds other files and no {_MANIFEST}, so it is not a "
                    "checkpoint. Name a new or empty folder."
                )
            try:
                self._lock.acquire()
            except Timeout:
                raise CheckpointError(
                    f"Another run is using the checkpoint {self.folder} (it holds the lock). "
                    "Wait for it to end, or name another folder."
                ) from None

    def close(self) -> None:
        self._lock.release()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            fix = {
                errno.ENOSPC: "The disk is full: free some space",
                errno.EDQUOT: "The disk quota is used up: free some space",
                errno.EEXIST: "A file has that name: name a folder",
            }.get(
                error.errno or 0, "Make sure that it is a folder you can write to, not read-only,"
            )
            raise CheckpointError(
                f"Cannot write the checkpoint {self.folder} ({error.strerror or error}). "
                f"{fix} and run again. Finished blocks are kept."
            ) from error

    def _write(self, name: str, content: bytes, *, durable: bool = False) -> None:
        with self._explained(), replacing(self.folder / name, durable=durable) as file:
            file.write(content)

    def manifest(self) -> dict[str, Any] | None:
        path = self.folder / _MANIFEST
        if not path.exists():
            return None
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] != FORMAT:
                raise ValueError("another format")
            if stored["version"] > VERSION:
                raise CheckpointError(
                    f"The checkpoint {self.folder} has format version {stored['version']}, newer "
                    f"than this release reads ({VERSION}). Upgrade mia_audit to resume it."
                )
            int(stored["seed"]), dict(stored["plan"]), str(stored["state"])
            stored["revision"] = int(stored.get("revision", 1))
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise CheckpointError(
                f"{path} is damaged or is not a checkpoint's manifest ({error!r}). Restore it, "
                "or start again in a new folder."
            ) from error
        return stored

    def adopt(self, seed: int, plan: dict[str, Any], state: str) -> bool:
        """Start the checkpoint or check that it is this run's. Return whether `state` matches."""
        plan, stored = json.loads(json.dumps(plan)), self.manifest()
        if stored is None:
            stored = {"format": FORMAT, "version": VERSION, "seed": seed, "plan": plan}
            stored |= {"state": state, "revision": REVISION, "versions": versions()}
            self._write(_MANIFEST, json.dumps(stored, indent=1).encode(), durable=True)
        then, now = {"seed": stored["seed"], **stored["plan"]}, {"seed": seed, **plan}
        if changed := [key for key in {**then, **now} if then.get(key) != now.get(key)]:
            told = {key: f"{key} ({then.get(key)}, now {now.get(key)})" for key in changed}
            details = [key if len(str(then.get(key))) >= 64 else told[key] for key in changed]
            raise CheckpointError(
                f"The checkpoint {self.folder} was made with another {', '.join(details)}. "
                "Resuming only finishes the same plan: repeat the original call, or name a "
                "new folder."
            )
        self._run = hashlib.sha256(json.dumps(now, sort_keys=True).encode()).hexdigest()
        self.revision = stored["revision"]
        return bool(stored["state"] == state)

    def _place(self, block: Block, tag: str) -> tuple[str, dict[str, Any]]:
        name = "-".join(filter(None, [f"{block.phase:04d}", f"{block.index:06d}", tag])) + ".block"
        return name, {"run": self._run, "name": name, "rounds": block.size}

    def save(self, block: Block, tag: str, payload: Payload) -> None:
        # No fsync: a block that a power cut tears fails its checksum and is played again.
        name, header = self._place(block, tag)
        body = _encode(header, payload)
        self._write(name, hashlib.sha256(body).hexdigest().encode() + b"\n" + body)

    def load(self, block: Block, tag: str) -> Payload | None:
        name, header = self._place(block, tag)
        try:
            checksum, _, body = (self.folder / name).read_bytes().partition(b"\n")
            if hashlib.sha256(body).hexdigest().encode() != checksum:
                raise ValueError("its checksum is wrong")
            return _decode(header, body)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, LookupError, TypeError) as error:
            message = f"The block {self.folder / name} is damaged ({error}) and is played again."
            warnings.warn(message, AuditWarning, stacklevel=2)
            return None
