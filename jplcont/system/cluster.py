"""The processes of a job that spans hosts. Alone, none of this touches JAX."""

import sys
from collections import Counter
from typing import Any

import numpy as np

from jplcont.config.settings import ClusterConfig
from jplcont.errors import InputError

_A_WEEK_IN_MS = 7 * 24 * 3600 * 1000  # one process may decode audio for that long
_barriers = Counter[str]()


def join(config: ClusterConfig) -> None:
    """Connect to the other processes, if the settings ask for it."""
    by_hand = (config.coordinator, config.processes, config.process)
    if not config.join and by_hand == (None, None, None):
        return
    import jax

    if by_hand == (None, None, None):
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise InputError(f"--cluster.join found no Slurm job or TPU pod: {error}") from error
    elif None in by_hand:
        raise InputError("--cluster.coordinator, .processes and .process go together")
    else:
        jax.distributed.initialize(
            *by_hand,
            coordinator_bind_address=config.coordinator,
            cluster_detection_method="deactivate",
        )


def joined() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def leading() -> bool:
    """Whether this is the one process that writes files and prints."""
    return not joined() or sys.modules["jax"].process_index() == 0


def highest(value: int) -> int:
    """The largest `value` of any process. Every process must call it."""
    if not joined():
        return value
    from jax.experimental import multihost_utils

    return int(multihost_utils.process_allgather(np.int32(value)).max())


def barrier(thread: str = "main") -> None:
    """Waits, without the devices, for the `thread` of that name in every process."""
    if joined():
        _barriers[thread] += 1
        coordinator().wait_at_barrier(f"jplcont/{thread}/{_barriers[thread]}", _A_WEEK_IN_MS)


def coordinator() -> Any:
    """The client of JAX's coordination service. It has no public name; Orbax reaches it so too."""
    from jax._src.distributed import global_state

    return global_state.client
