"""What the hardware offers, and JAX's compilation cache."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import jax

from jplcont.system.files import cache_folder

_log = logging.getLogger(__name__)
_ROOT = Path("/")
_NVIDIA_FILES = ("dev/nvidia[0-9]*", "usr/lib/wsl/lib/libcuda.so*")


class Hardware(NamedTuple):
    accelerated: bool
    devices: int
    native_bfloat16: bool


def hardware() -> Hardware:
    cpu = _ROOT / "proc/cpuinfo"
    return Hardware(
        accelerated=jax.default_backend() != "cpu",
        devices=jax.device_count(),
        native_bfloat16=cpu.exists() and "avx512_bf16" in cpu.read_text(),
    )


def warn_of_unused_gpu() -> None:
    """Say so if this machine has an NVIDIA GPU and JAX is on the CPU without being asked to."""
    asked_for_cpu = (jax.config.values["jax_platforms"] or "").lower().startswith("cpu")
    has_gpu = any(any(_ROOT.glob(pattern)) for pattern in _NVIDIA_FILES)
    if asked_for_cpu or not has_gpu or jax.default_backend() != "cpu":
        return
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    _log.warning(
        "This machine has an NVIDIA GPU, but JAX is using the CPU, which is far slower. %s, or "
        "set JAX_PLATFORMS=cpu to silence this.",
        "Unset CUDA_VISIBLE_DEVICES, which hides it"
        if hidden
        else "Install jplcont with its `cuda` extra (in a checkout: pip install '.[cuda]')",
    )


def memory_limit() -> int | None:
    """The bytes that one device's arrays can take, if known. CPU devices share the host's."""
    if jax.default_backend() != "cpu":
        return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *_cgroup_limits()]) // jax.local_device_count()


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's group and of the groups above it, under cgroup v1 or v2."""
    listing, mounts = _ROOT / "proc/self/cgroup", _ROOT / "sys/fs/cgroup"
    files = {"": "memory.max", "memory": "memory.limit_in_bytes"}
    lines = listing.read_text().splitlines() if listing.exists() else []
    for _, controller, name in (line.split(":", 2) for line in lines):
        group = Path(name.lstrip("/"))
        for level in [group, *group.parents]:
            with suppress(KeyError, OSError, ValueError):  # another kind, not mounted, or "max"
                yield int((mounts / controller / level / files[controller]).read_text())


def cache_compilations() -> None:
    """Keep compiled programs between commands, unless the user has set JAX's own cache."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder()))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
