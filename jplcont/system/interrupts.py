"""Ctrl-C and SIGTERM. Python lets only the main thread handle them."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

# A signal that comes just before a thread starts to wait does not wake it.
RETRY_SECONDS = 0.1


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """Schedulers send it before they kill, and by default it would skip all cleaning up."""

    def interrupt() -> None:
        if not is_interrupt(sys.exception()):  # a second one would cut the cleaning up short
            raise KeyboardInterrupt

    def retry(lost: Any) -> None:
        # Python drops what is raised in a finalizer, or in JAX's garbage collection callback.
        if isinstance(lost.exc_value, KeyboardInterrupt):
            threading.Timer(RETRY_SECONDS, interrupt_main_thread).start()
        else:
            earlier(lost)

    earlier, sys.unraisablehook = sys.unraisablehook, retry
    try:
        with _handling([signal.SIGTERM], interrupt):
            yield
    finally:
        sys.unraisablehook = earlier


@contextmanager
def deferred() -> Iterator[threading.Event]:
    """An interrupt sets the event, and is raised only when the block has ended."""
    event = threading.Event()
    with _handling([signal.SIGINT, signal.SIGTERM], event.set):
        yield event
    if event.is_set():
        raise KeyboardInterrupt


def is_interrupt(error: BaseException | None) -> bool:
    """Also if a library has made another error of it, as an interrupted import can."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def interrupt_main_thread() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def in_background(call: Callable[[], Any]) -> Future[Any]:
    """Waiting for the future can be interrupted, which waiting in native code cannot."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@contextmanager
def _handling(signals: list[signal.Signals], handler: Callable[[], None]) -> Iterator[None]:
    earlier = {}
    if threading.current_thread() is threading.main_thread():
        earlier = {number: signal.signal(number, lambda *_: handler()) for number in signals}
    try:
        yield
    finally:
        for number, one in earlier.items():
            signal.signal(number, one)
