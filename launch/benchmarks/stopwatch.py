"""The clock and the memory gauge of every measurement, ours and the peers'."""

import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Result = dict[str, Any]

_ROUND_SECONDS = 0.5
_MIN_TIMED_ROUNDS = 3


class Stopwatch:
    """The median rate over rounds of steps, after a warm-up that starts at construction.

    `wait` returns once the device has done all the work queued so far. It is called once a round,
    since waiting after every step would keep the host from running ahead.
    """

    def __init__(self, seconds: float, wait: Callable[[], object], warmup_rounds: int = 2) -> None:
        self._seconds, self._wait, self._warmup_rounds = seconds, wait, warmup_rounds
        self._work = 0
        self._rates: list[float] = []
        self._ends = [time.perf_counter()]

    def count(self, work: int) -> None:
        """Records one step that handled `work` targets, clips or playlists."""
        self._work += work
        if time.perf_counter() - self._ends[-1] >= _ROUND_SECONDS:
            self._wait()
            self._ends.append(time.perf_counter())
            self._rates.append(self._work / (self._ends[-1] - self._ends[-2]))
            self._work = 0

    @property
    def done(self) -> bool:
        return (
            len(self._rates) >= self._warmup_rounds + _MIN_TIMED_ROUNDS
            and self._ends[-1] - self._ends[self._warmup_rounds] >= self._seconds
        )

    def result(self) -> Result:
        return {
            "rate": statistics.median(self._rates[self._warmup_rounds :]),
            "warmup_seconds": self._ends[self._warmup_rounds] - self._ends[0],
        }


def repeated(call: Callable[[], object], work: int, seconds: float) -> Result:
    """The rate of a call that returns only when its `work` is done."""
    stopwatch = Stopwatch(seconds, lambda: None, warmup_rounds=1)
    while not stopwatch.done:
        call()
        stopwatch.count(work)
    return stopwatch.result()


def seconds_of(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def host_peak_gb() -> float:
    # Not getrusage, whose peak is inherited from the process that started this one.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e9
