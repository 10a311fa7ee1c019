"""How the processes of a job that spans hosts keep in step. Alone, none of this touches JAX."""

import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from jplcont.system.interrupts import RETRY_SECONDS, in_background

NO_TIMEOUT_MS = 365 * 24 * 3600 * 1000  # the coordination service needs a number
_barriers = Counter[str]()
_leader_only = ContextVar("leader_only", default=False)


def joined() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def leading() -> bool:
    """Whether this is the one process that writes files and prints."""
    return not joined() or sys.modules["jax"].process_index() == 0


@contextmanager
def leader_only() -> Iterator[None]:
    """Marks work that the others skip. A barrier in it raises, even in a lone process."""
    token = _leader_only.set(True)
    try:
        yield
    finally:
        _leader_only.reset(token)


def highest(value: int) -> int:
    """The largest `value` of any process. Every process must call it."""
    if not _has_peers():
        return value
    from jax.experimental import multihost_utils

    return int(multihost_utils.process_allgather(np.int32(value)).max())


def barrier(thread: str = "main") -> None:
    """Waits for the `thread` of that name in every process, without using the devices."""
    if _has_peers():
        _barriers[thread] += 1
        name, client = f"jplcont/{thread}/{_barriers[thread]}", coordination().client
        passed = in_background(lambda: client.wait_at_barrier(name, NO_TIMEOUT_MS))
        while not passed.done():
            wait([passed], RETRY_SECONDS)
        passed.result()


def coordination() -> Any:
    """JAX's coordination service and its client, which Orbax too reaches by this private name."""
    from jax._src.distributed import global_state

    return global_state


def _has_peers() -> bool:
    if _leader_only.get():
        raise RuntimeError("the leading process would wait for others that skip this work")
    return joined()
