"""The clock and the memory gauge of every measurement, ours and the peers'."""

import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Result = dict[str, Any]

TURNS = "JPLCONT_BENCHMARK_TURNS"
_ROUND_SECONDS = 1.0
_MIN_TIMED_ROUNDS = 3


class Stopwatch:
    """The median rate over rounds of steps, after a warm-up that starts at construction.

    `wait` returns once the device has done all the work queued so far. It is called once a round,
    since waiting after every step would keep the host from running ahead.
    """

    def __init__(self, seconds: float, wait: Callable[[], object], warmup_rounds: int = 2) -> None:
        self._seconds, self._wait, self._warmup_rounds = seconds, wait, warmup_rounds
        self._rounds: list[tuple[float, float]] = []  # work and seconds
        self._work, self._began = 0.0, time.perf_counter()

    def count(self, work: float) -> None:
        """Records one step that handled `work` targets, clips or playlists."""
        self._work += work
        if time.perf_counter() - self._began >= _ROUND_SECONDS:
            self._wait()
            self._rounds.append((self._work, time.perf_counter() - self._began))
            if len(self._rounds) >= self._warmup_rounds and not self.done:
                _pass_the_turn()
            self._work, self._began = 0, time.perf_counter()

    @property
    def done(self) -> bool:
        timed = [seconds for _, seconds in self._rounds[self._warmup_rounds :]]
        enough = len(timed) * _ROUND_SECONDS >= self._seconds or sum(timed) >= 2 * self._seconds
        return enough and len(timed) >= _MIN_TIMED_ROUNDS

    def result(self) -> Result:
        rates = [work / seconds for work, seconds in self._rounds[self._warmup_rounds :]]
        warm_up = sum(seconds for _, seconds in self._rounds[: self._warmup_rounds])
        return {"rate": statistics.median(rates), "rates": rates, "warmup_seconds": warm_up}


def _pass_the_turn() -> None:
    """Wait while the other systems of a comparison each do a round."""
    if TURNS in os.environ:
        print(TURNS, flush=True)
        sys.stdin.readline()


def repeated(
    call: Callable[[], object], work: float, seconds: float, warmup_rounds: int = 1
) -> Result:
    """The rate of a call that returns only when its `work` is done."""
    stopwatch = Stopwatch(seconds, lambda: None, warmup_rounds)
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
