"""Play one block, here or on a worker."""

import numbers
import pickle
import sys
from collections.abc import Callable

from mia_audit._core._payload import Payload
from mia_audit._run._blocks import Block
from mia_audit._run._inspect import held_generators, unimportable_modules
from mia_audit._run._randomness import block_streams
from mia_audit.errors import InputError, MechanismError

Outcome = Payload | MechanismError


def player(task: Callable[[Block], Payload]) -> Callable[[Block], Outcome]:
    held = held_generators(getattr(task, "user_code", task))

    def play(block: Block) -> Outcome:
        # Errors travel as values, so that the first in block order is raised on any machine.
        try:
            with block_streams(block, held):
                return task(block)
        except MechanismError as error:
            return error

    return play


def play_remotely(frozen: bytes, block: Block) -> tuple[Block, Outcome]:
    try:
        task = pickle.loads(frozen)
    except ImportError as error:
        raise InputError(
            f"A worker cannot import what the mechanism needs ({error}). Install it on every "
            "worker, or pass n_jobs=1."
        ) from error
    return block, player(task)(block)


def freeze(task: object) -> bytes:
    import cloudpickle

    by_value = [
        module
        for module in unimportable_modules(getattr(task, "user_code", task))
        if module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    try:
        for module in by_value:
            cloudpickle.register_pickle_by_value(module)
        return bytes(cloudpickle.dumps(task))
    except Exception as error:
        raise InputError(
            f"The mechanism, game or score cannot be sent to workers ({error}). Create open "
            "files, locks and native handles inside the function, or pass n_jobs=1."
        ) from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)


def worker_count(n_jobs: int | None) -> int:
    """None follows `joblib.parallel_config`, which is how a Dask cluster is chosen."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise InputError(
            f"n_jobs must be a number of workers, or -1 for all cores; got {n_jobs!r}."
        )
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return 1
    import joblib

    backend, configured = joblib.parallel.get_active_backend()
    if "Dask" in type(backend).__name__:  # Use the cluster even when it has one worker.
        return max(2, joblib.effective_n_jobs(-1))
    return int(joblib.effective_n_jobs(n_jobs or configured or 1))
