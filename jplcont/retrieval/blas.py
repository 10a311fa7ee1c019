"""Small matrix products on the host, between calls of XLA."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

# The limit is the process's, so the first thread to enter sets it and the last to leave lifts it.
_LOCK, _LIMIT = threading.Lock(), ExitStack()
_inside = 0


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """More gain nothing on so little, and then spin on the cores that other threads need."""
    global _inside
    with _LOCK:
        if not _inside:
            _LIMIT.enter_context(_libraries().limit(limits=1))
        _inside += 1
    try:
        yield
    finally:
        with _LOCK:
            _inside -= 1
            if not _inside:
                _LIMIT.close()
