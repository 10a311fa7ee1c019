"""Host work that every process of a cluster needs the results of. Each does a share of it."""

import io
from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np

from jplcont.system import cluster
from jplcont.system.threads import Job, in_threads

Arrays = tuple[np.ndarray, ...]
_PIECE = 1 << 22  # bytes that a process sends at once; they pass through a device's memory


def in_processes(work: Callable[[Job], Arrays], jobs: Iterable[Job]) -> list[Arrays]:
    """What `in_threads` gives. Every process must call it, with the same jobs.

    Every process also draws all the jobs, so making one may take all of the devices.
    """
    if not cluster.joined():
        return in_threads(work, jobs)
    import jax

    count = jax.process_count()
    own = in_threads(work, islice(jobs, jax.process_index(), None, count))
    shares = [_decoded(message) for message in _exchanged(_encoded(own))]
    return [shares[job % count][job // count] for job in range(sum(map(len, shares)))]


def _encoded(results: list[Arrays]) -> bytes:
    """As bytes, because JAX would cut 64-bit numbers down to 32."""
    file = io.BytesIO()
    np.save(file, np.array([len(result) for result in results], int))
    for result in results:
        for array in result:
            np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _decoded(message: bytes) -> list[Arrays]:
    file = io.BytesIO(message)
    return [tuple(np.load(file) for _ in range(arrays)) for arrays in np.load(file)]


def _exchanged(message: bytes) -> list[bytes]:
    """Every process's message, followed by zeros. One size of piece needs one compilation."""
    from jax.experimental.multihost_utils import process_allgather

    pieces = cluster.highest(-(-len(message) // _PIECE))
    padded = np.frombuffer(message.ljust(pieces * _PIECE, b"\0"), np.uint8).reshape(pieces, -1)
    gathered = [process_allgather(piece) for piece in padded]
    return [b"".join(parts) for parts in zip(*gathered, strict=True)]
