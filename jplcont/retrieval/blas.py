"""Small matrix products on the host, between calls of XLA."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_LOCK = threading.Lock()  # the limit is the process's, and two threads could leave it in place


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """More gain nothing on so little, and then spin on the cores that XLA needs."""
    with _LOCK, _libraries().limit(limits=1):
        yield
