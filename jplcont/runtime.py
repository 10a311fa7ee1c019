"""What the hardware offers, and the process-wide settings that make it fast."""

import ctypes
import os
import platform
from pathlib import Path

import jax

from jplcont.presets import Hardware

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def hardware() -> Hardware:
    cpu = Path("/proc/cpuinfo")
    return Hardware(
        accelerated=jax.default_backend() != "cpu",
        devices=jax.device_count(),
        native_bfloat16=cpu.exists() and "avx512_bf16" in cpu.read_text(),
    )


def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks of up to 1 GiB. Call it before JAX starts its threads.

    XLA's CPU backend allocates a step's scratch space anew each time. By default glibc hands it
    back to the kernel, and every step then pays a page fault for each 4 KiB of it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 1 << 30)
        libc.mallopt(_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(_ARENA_MAX, 1)  # other arenas cannot hold a block over 64 MiB


def cache_compilations() -> None:
    """Keep compiled programs between commands, unless the user has set JAX's own cache."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "jplcont"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
