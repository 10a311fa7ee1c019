"""What the hardware offers, and JAX's compilation cache."""

import os
from pathlib import Path

import jax

from jplcont.presets import Hardware


def hardware() -> Hardware:
    cpu = Path("/proc/cpuinfo")
    return Hardware(
        accelerated=jax.default_backend() != "cpu",
        devices=jax.device_count(),
        native_bfloat16=cpu.exists() and "avx512_bf16" in cpu.read_text(),
    )


def cache_compilations() -> None:
    """Keep compiled programs between commands, unless the user has set JAX's own cache."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "jplcont"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
