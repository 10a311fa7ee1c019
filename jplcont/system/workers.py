"""Starts all worker processes: on the usable cores, with one thread each, tied to their parent.

joblib and its loky do so. loky neither forks a process that has threads, as JAX's has, nor runs the
caller's script again. joblib is slow to import, so it is imported only where it is needed.
"""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_QUEUED_PER_WORKER = 8  # Keeps the workers busy while the caller waits for the disk.
_THREAD_LIMITS = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM", "POLARS_MAX")
_ONE_THREAD = {f"{limit}_THREADS": "1" for limit in _THREAD_LIMITS}


def worker_count(most: int) -> int:
    """From 1 to `most`, as affinity and container limits allow."""
    if most <= 1:
        return 1
    from joblib import cpu_count

    return min(cpu_count(), most)


def in_order(work: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Iterator[Result]:
    """Each job's result. Few jobs run ahead of the caller, so few results wait in memory."""
    running: deque[Future[Result]] = deque()
    with _pool(workers) as pool:
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def in_workers(
    work: Callable[[Job], Result], jobs: Iterable[Job], workers: int | None
) -> Generator[tuple[Job, Result | None], None, None]:
    """Each job with its result, as they finish. The result is None if the job kills its worker."""
    waiting = deque(jobs)
    while waiting:
        count = min(workers, len(waiting)) if workers else worker_count(len(waiting))
        queued = count * _QUEUED_PER_WORKER
        suspects = deque((yield from _until_crash(work, waiting, count, queued)))
        while suspects:  # Alone and one at a time, only the guilty job fails again.
            for job in (yield from _until_crash(work, suspects, workers=1, queued=1)):
                yield job, None


def _until_crash(
    work: Callable[[Job], Result], waiting: deque[Job], workers: int, queued: int
) -> Generator[tuple[Job, Result], None, list[Job]]:
    """Works through `waiting`. If a worker dies, returns the jobs that were under way."""
    running: dict[Future, Job] = {}
    with _pool(workers) as pool:
        try:
            while waiting or running:
                while waiting and len(running) < queued:
                    future = pool.submit(work, waiting[0])
                    running[future] = waiting.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running[future], future.result()
                    del running[future]
        except BrokenExecutor:
            pass
    return list(running.values())


@contextmanager
def _pool(workers: int) -> Generator[Executor]:
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        workers, env=_ONE_THREAD, initializer=_follow_parent, initargs=(os.getpid(),)
    )
    try:
        pool.submit(os.getpid).result()  # Workers that cannot start are no file's fault.
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _follow_parent(parent: int) -> None:
    """Ends this worker when its parent is killed, and leaves interrupts to the parent."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    for number in signal.SIGINT, signal.SIGTERM:  # terminals and Slurm signal every process
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
