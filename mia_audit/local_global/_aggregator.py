"""One aggregator's process, which `run_aggregators` starts.

It prints its port, reads the settings as a line of JSON and then each user's shares as 32-bit
integers, and prints its share of the noisy sum. It ends when its input closes.
"""

import asyncio
import json
import os
import socket
import sys
import threading
from typing import Any

import numpy as np

from mia_audit.mechanisms._counting._secure_histogram import noise_share
from mia_audit.mechanisms._counting._shamir import PRIME

LOOPBACK = "127.0.0.1"


class _LoopbackLoop(asyncio.SelectorEventLoop):
    """MPyC would listen on every interface. This loop gives it a socket on loopback instead."""

    def __init__(self, listener: socket.socket) -> None:
        super().__init__()
        self._listener = listener

    async def create_server(self, protocol_factory: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        return await super().create_server(protocol_factory, sock=self._listener)


def _sum_of_shares(users: int, bins: int) -> np.ndarray:
    total, step = np.zeros(bins, dtype=np.int64), max(1, 2**18 // bins)
    for start in range(0, users, step):
        size = 4 * bins * min(step, users - start)
        if len(message := sys.stdin.buffer.read(size)) < size:
            sys.exit("The users' shares ended early.")
        shares = np.frombuffer(message, dtype="<i4").reshape(-1, bins)
        total = (total + shares.sum(axis=0, dtype=np.int64)) % PRIME
    return total


def _end_with_input() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(0)


async def _add_noise(mpc: Any, shares: np.ndarray, noise: np.ndarray) -> list[int]:
    await mpc.start()
    # Lists of field elements travel as plain integers. MPyC would pickle arrays.
    field = mpc.SecFld(modulus=PRIME)
    total = [field(share) for share in shares.tolist()]
    for dealt in mpc.input([field(draw) for draw in noise.tolist()]):
        total = mpc.vector_add(total, dealt)
    return [share.value for share in await mpc.gather(total)]


def main() -> None:
    listener = socket.create_server((LOOPBACK, 0))
    print(json.dumps(listener.getsockname()[1]), flush=True)
    plan = json.loads(sys.stdin.buffer.readline())
    shares = _sum_of_shares(plan["users"], plan["bins"])
    threading.Thread(target=_end_with_input, daemon=True).start()
    loop = _LoopbackLoop(listener)
    asyncio.set_event_loop(loop)
    # MPyC reads its settings from the command line, on import.
    sys.argv[1:] = [f"-P{LOOPBACK}:{port}" for port in plan["ports"]]
    sys.argv += [
        f"-I{plan['index']}",
        f"-T{plan['corrupt']}",
        "--no-log",
        "--no-prss",
        "--no-uvloop",
    ]
    from mpyc.runtime import mpc

    noise = noise_share(None, len(plan["ports"]) - plan["corrupt"], plan["rate"], shares.shape)
    print(json.dumps(loop.run_until_complete(_add_noise(mpc, shares, noise))), flush=True)
    loop.run_forever()  # The others may still be waiting for messages that are queued here.


if __name__ == "__main__":
    main()
