"""Works through jobs in other processes, so that a file that crashes a decoder costs one job."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_QUEUED_PER_WORKER = 8  # Keeps the workers busy while the caller waits for the disk.
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)


def in_workers(
    work: Callable[[Job], Result], jobs: Iterable[Job], workers: int | None
) -> Generator[tuple[Job, Result | None], None, None]:
    """Each job with its result, as they finish. The result is None if the job kills its worker."""
    from joblib import cpu_count  # Respects affinity and container limits.

    waiting = deque(jobs)
    while waiting:
        count = min(workers or cpu_count(), len(waiting))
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
    # loky neither forks a process that has threads nor runs the caller's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        workers, initializer=follow_parent, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    try:
        pool.submit(os.getpid).result()  # Workers that cannot start are no file's fault.
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def follow_parent(parent: int) -> None:
    """Ends this worker when its parent is killed, and leaves Ctrl-C to the parent."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
