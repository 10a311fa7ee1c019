"""What every peer shares: its command line, device, input loader and clock."""

import ctypes
import itertools
import json
import os
import platform
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
import torch

from launch.benchmarks.stopwatch import Result, Stopwatch, host_peak_gb

CUDA = torch.cuda.is_available()
DEVICE = torch.device("cuda" if CUDA else "cpu")
CORES = len(os.sched_getaffinity(0))

Arrays = dict[str, np.ndarray]
Tensors = dict[str, torch.Tensor]

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def now() -> float:
    """The time at which all the work queued so far has finished."""
    if CUDA:
        torch.cuda.synchronize()
    return time.perf_counter()


def stopwatch(seconds: float) -> Stopwatch:
    return Stopwatch(seconds, now)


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


def threaded_batches(make: Callable[[np.random.Generator], Tensors]) -> Iterator[Tensors]:
    """Endless large batches on the device. A DataLoader's workers would copy each twice more."""
    generators = map(np.random.default_rng, itertools.count())
    if not CUDA:
        yield from map(make, generators)
    copying = torch.cuda.Stream()  # beside the step before

    def placed(rng: np.random.Generator) -> Tensors:
        with torch.cuda.stream(copying):
            batch = on_device(make(rng))
            copying.record_event().synchronize()
        return batch

    with ThreadPoolExecutor(max(CORES // 2, 1)) as pool:
        ahead = deque(pool.submit(placed, next(generators)) for _ in range(CORES))
        for rng in generators:
            batch = ahead.popleft().result()
            ahead.append(pool.submit(placed, rng))
            for tensor in batch.values():
                tensor.record_stream(torch.cuda.current_stream())
            yield batch


def on_device(batch: Tensors) -> Tensors:
    return {name: tensor.to(DEVICE, non_blocking=True) for name, tensor in batch.items()}


def _tune_runtime() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(CORES)
    if CUDA:
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")  # TF32, which only the plain recipe uses
    elif platform.libc_ver()[0] == "glibc":
        # Reuse freed memory, as the allocators that PyTorch's tuning guide advises do. Otherwise
        # every large tensor is mapped afresh and page faults take much of the step.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


def _peak_gb() -> float:
    if CUDA:
        return torch.cuda.max_memory_allocated() / 1e9
    return host_peak_gb()


def main(settings_type: type, measure: Callable[[Any], Result]) -> None:
    """Runs `measure` on the settings in the first argument and prints its result."""
    settings = settings_type(**json.loads(sys.argv[1]))
    for name, hint in get_type_hints(settings_type).items():
        if get_origin(hint) is Literal and getattr(settings, name) not in get_args(hint):
            sys.exit(f"{name} must be one of {get_args(hint)}, not {getattr(settings, name)!r}")
    _tune_runtime()
    print(json.dumps(measure(settings) | {"peak_gb": _peak_gb()}))
