"""One pool of threads for work that releases the GIL, shared by all callers."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from typing import TypeVar

from jplcont.system.workers import worker_count

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_THREADS = 16  # more would wait for the GIL
_AHEAD = 64  # jobs


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count(_MOST_THREADS), "jplcont")


if hasattr(os, "register_at_fork"):  # a child has none of the pool's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_threads(work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """Each job's result, in order. The caller's thread draws further jobs while the first run."""
    jobs = iter(jobs)
    first = list(islice(jobs, 2))
    if len(first) < 2:
        return list(map(work, first))
    results: list[Result] = []
    running: deque[Future[Result]] = deque()
    try:
        for job in chain(first, jobs):
            running.append(_pool().submit(work, job))
            if len(running) > _AHEAD:
                results.append(running.popleft().result())
        return results + [future.result() for future in running]
    finally:
        for future in running:
            future.cancel()
