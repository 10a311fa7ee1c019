"""Kernels: functions that numba compiles on their first call, and that run without the GIL.

numba itself is imported only then, so whatever does no counting starts sooner and does not need it.
"""

import pickle
import shutil
import threading
from collections.abc import Callable
from functools import cached_property, update_wrapper
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from jplcont.system.checksum import checksum_of_stream
from jplcont.system.files import cache_folder

_LOCK = threading.Lock()  # numba's cache folder is a setting of the whole process
_own = threading.local()
# Read at import: by the first call, the files may no longer be the code that is running.
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_SOURCES_DIGEST = checksum_of_stream(map(Path.read_bytes, _SOURCES))[:16]


class Kernel:
    """A decorator. No index is checked, so the caller answers for every array's size."""

    def __init__(self, function: Callable[..., Any], fastmath: bool = False) -> None:
        self._function = function
        self._options: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
        self._options["fastmath"] = {"reassoc", "contract", "nsz"} if fastmath else False
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._entry(*arguments)
        except (OSError, EOFError, pickle.UnpicklingError):  # a damaged cache, or a full disk
            shutil.rmtree(_folder(), ignore_errors=True)
            self._entry = self._jitted(nogil=True)
            return self._entry(*arguments)

    @cached_property
    def _entry(self) -> Any:
        from numba.core import config

        try:
            folder = _folder()
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
        except (OSError, RuntimeError):  # the last for want of a home folder
            return self._jitted(nogil=True)
        with _LOCK:
            usual, vars(config)["CACHE_DIR"] = vars(config)["CACHE_DIR"], str(folder)
            try:
                return self._jitted(nogil=True, cache=True)
            except RuntimeError:  # the function has no source file
                return self._jitted(nogil=True)
            finally:
                vars(config)["CACHE_DIR"] = usual

    @cached_property
    def _numba_type_(self) -> Any:
        """What numba looks for when another kernel calls this one, and so takes in its code."""
        # Kept, since its type refers to it only weakly.
        self._inner = self._jitted(no_cpython_wrapper=True, forceinline=True)
        return self._inner._numba_type_

    def _jitted(self, **options: Any) -> Any:
        import numba

        return numba.njit(**self._options, **options)(self._function)


def reordering_kernel(function: Callable[..., Any]) -> Kernel:
    """A kernel that may add numbers up in any order, which lets it use vector instructions."""
    return Kernel(function, fastmath=True)


def _folder() -> Path:
    """numba notices a change to a kernel's own file, but not to the kernels that it calls."""
    return cache_folder() / "kernels" / _SOURCES_DIGEST


def scratch(size: int, dtype: type) -> np.ndarray:
    """At least `size` zeros, this thread's own. A kernel must leave them as it found them.

    So a query costs what it touches, however large the catalogue is.
    """
    if len(vars(_own).get(dtype.__name__, ())) <= size:
        setattr(_own, dtype.__name__, np.zeros(size + 1, dtype))
    return getattr(_own, dtype.__name__)
