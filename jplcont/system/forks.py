"""A forked child lacks the threads of JAX and polars, and would wait for them for ever."""

import os

from jplcont.errors import InputError

_first_process: int | None = None


def check_not_forked() -> None:
    """Whatever users call that starts those threads, or needs them, calls this first."""
    global _first_process
    _first_process = _first_process or os.getpid()
    if _first_process != os.getpid():
        raise InputError(
            "jplcont cannot work in a process that was forked after its parent had used it. Load "
            "the model only after the fork (with gunicorn, leave out --preload), or start workers "
            "with multiprocessing.get_context('spawn') and load it in each"
        )
