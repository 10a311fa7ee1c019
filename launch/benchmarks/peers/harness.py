"""What every peer shares: its command line, device, input loader and clock."""

import ctypes
import json
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
import torch

CUDA = torch.cuda.is_available()
DEVICE = torch.device("cuda" if CUDA else "cpu")
CORES = len(os.sched_getaffinity(0))

Arrays = dict[str, np.ndarray]
Tensors = dict[str, torch.Tensor]
Result = dict[str, Any]

_MIN_TIMED_ROUNDS = 3
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def now() -> float:
    """The time at which all the work queued so far has finished."""
    if CUDA:
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch:
    """The median rate over rounds of steps, after a warm-up that starts at construction."""

    def __init__(self, seconds: float, warmup_rounds: int = 2, gpu_round_steps: int = 20) -> None:
        self._seconds = seconds
        self._warmup_rounds = warmup_rounds
        # Waiting for a GPU after every step would stop the host from running ahead of it.
        self._round_steps = gpu_round_steps if CUDA else 1
        self._steps = self._work = 0
        self._rates: list[float] = []
        self._ends = [now()]

    def count(self, work: int) -> None:
        """Records one step that handled `work` targets, clips or playlists."""
        self._steps += 1
        self._work += work
        if self._steps % self._round_steps == 0:
            self._ends.append(now())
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
            "timed_steps": self._steps - self._warmup_rounds * self._round_steps,
        }


def batches(make: Callable[[np.random.Generator], Arrays]) -> Iterator[Tensors]:
    """Endless batches in host memory. Workers feed a GPU; on a CPU they would only steal cores."""

    def batch_of(step: int) -> Tensors:
        arrays = make(np.random.default_rng(step))
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    loader = torch.utils.data.DataLoader(
        range(sys.maxsize),
        batch_size=None,
        collate_fn=batch_of,
        num_workers=CORES // 2 if CUDA else 0,
        multiprocessing_context="fork" if CUDA and CORES > 1 else None,
        pin_memory=CUDA,
    )
    return iter(loader)


def on_device(batch: Tensors) -> Tensors:
    return {name: tensor.to(DEVICE, non_blocking=True) for name, tensor in batch.items()}


def _tune_runtime() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(CORES)
    if CUDA:
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")  # TF32, which is JAX's default too
    elif platform.libc_ver()[0] == "glibc":
        # Reuse freed memory, as the allocators that PyTorch's tuning guide advises do. Otherwise
        # every large tensor is mapped afresh and page faults take much of the step.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


def _peak_gb() -> float:
    if CUDA:
        return torch.cuda.max_memory_allocated() / 1e9
    # Not getrusage, whose peak is inherited from the process that started this one.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e9


def main(settings_type: type, measure: Callable[[Any], Result]) -> None:
    """Runs `measure` on the settings in the first argument and prints its result."""
    settings = settings_type(**json.loads(sys.argv[1]))
    for name, hint in get_type_hints(settings_type).items():
        if get_origin(hint) is Literal and getattr(settings, name) not in get_args(hint):
            sys.exit(f"{name} must be one of {get_args(hint)}, not {getattr(settings, name)!r}")
    _tune_runtime()
    print(json.dumps(measure(settings) | {"peak_gb": _peak_gb()}))
