"""Runs one command, and turns what goes wrong into a message and an exit status."""

import gc
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from jplcont.cli.command_table import LISTING
from jplcont.cli.failures import explained
from jplcont.cli.flags import parse
from jplcont.cli.help_pages import help_page
from jplcont.system.interrupts import sigterm_as_ctrl_c


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if page := help_page(arguments):
            print(page, flush=True)
        else:
            with sigterm_as_ctrl_c():
                _launch(arguments)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would complain as it exits
    except (Exception, KeyboardInterrupt) as error:
        if (outcome := explained(error)) is None:
            raise
        status, message = outcome
        print(message, file=sys.stderr)
        return status
    return 0


def _launch(arguments: Sequence[str]) -> None:
    request = parse(arguments)
    # Imported late, so that a mistyped flag is answered at once.
    from jplcont.system import allocator

    allocator.keep_freed_memory()
    from jplcont.cli import commands, output

    log = logging.getLogger("jplcont")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    with _only_results_on_stdout():
        result = commands.carry_out(request)
    if result is not None:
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
