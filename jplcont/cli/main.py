"""Runs one command, and turns what goes wrong into a message and an exit status."""

import errno
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from jplcont.cli.command_table import LISTING
from jplcont.cli.flags import parse
from jplcont.cli.help_pages import help_page
from jplcont.errors import InputError, first_line, is_out_of_memory


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if page := help_page(arguments):
            print(page, flush=True)
        else:
            with _sigterm_as_ctrl_c():
                _launch(arguments)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would complain as it exits
    except KeyboardInterrupt:
        print("Interrupted. The same command continues from here.", file=sys.stderr)
        return 130
    except Exception as error:
        if (message := _explained(error)) is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        return 2
    return 0


def _explained(error: Exception) -> str | None:
    """What to tell the user, or None if the error is a bug and needs its traceback."""
    if is_out_of_memory(error):
        return (
            f"out of memory ({first_line(error)}). Lower the batch size of the stage that was "
            "running (--train.batch_size, --word2vec.batch_size or --cnn.batch_size), "
            "--train.negatives, --model.length or --model.width, and use --train.loss=sampled."
        )
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk is full ({error}). Make room, and the same command continues from here."
    return str(error) if isinstance(error, InputError | OSError) else None


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """Schedulers send it before they kill, and by default it would skip all cleaning up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _launch(arguments: Sequence[str]) -> None:
    request = parse(arguments)
    # Imported late, so that a mistyped flag is answered at once.
    from jplcont.system import allocator

    allocator.keep_freed_memory()
    from jplcont.cli import commands, output
    from jplcont.system import cluster

    log = logging.getLogger("jplcont")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    with _only_results_on_stdout():
        result = commands.carry_out(request)
    if cluster.leading():
        output.deliver(result, request)


@contextmanager
def _only_results_on_stdout() -> Iterator[None]:
    """Native libraries such as Gloo print there, which would spoil `--json`."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


def script() -> None:
    """`main` in a process of its own, where collecting garbage is a fifth of a short command."""
    if set(sys.argv[1:2]) <= set(LISTING):  # training must not keep its garbage tables
        gc.set_threshold(50_000)
    status = main()
    gc.freeze()
    sys.exit(status)
