"""Counting for many histories, spread over processes: on threads it would hold the GIL.

The modules that the workers import need no JAX, so they start quickly.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.system.workers import sharing_arrays, worker_count

FEWEST = 1000  # histories; below that, starting the workers takes longer than they save
_MOST_WORKERS = 8  # more would wait for the process that feeds them
_PARTS_PER_WORKER = 4


def _for_each(work: Callable[..., Any], histories: Ragged, *columns: np.ndarray) -> list[Any]:
    return [work(histories[n], *(one[n] for one in columns)) for n in range(len(histories))]


@contextmanager
def spreading(count: int) -> Iterator[Callable[..., list[Any]]]:
    """A function like `_for_each`, for `count` histories in all.

    The arrays that its `work` refers to are copied once, into memory that the workers share.
    """
    if count < FEWEST:
        yield _for_each
        return
    workers = worker_count(_MOST_WORKERS)
    with sharing_arrays(workers) as starmap:

        def for_each(work: Callable[..., Any], lists: Ragged, *columns: np.ndarray) -> list[Any]:
            parts = np.array_split(np.arange(len(lists)), workers * _PARTS_PER_WORKER)
            jobs = ((work, lists.take(part), *(one[part] for one in columns)) for part in parts)
            return list(chain.from_iterable(starmap(_for_each, jobs)))

        yield for_each
