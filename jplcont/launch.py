"""The command line's entry point: `python -m jplcont.launch --help`."""

import json
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from jplcont.errors import InputError
from jplcont.flags import help_page, parse


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if not arguments or {"--help", "-h", "--helpfull"} & set(arguments):
            print(help_page(), flush=True)
        else:
            _launch(arguments)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would complain as it exits
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. The same command continues from here.", file=sys.stderr)
        return 130
    return 0


def _launch(arguments: Sequence[str]) -> None:
    request = parse(arguments)
    # Imported late, so that a mistyped flag is answered at once.
    from jplcont import allocator

    allocator.keep_freed_memory()
    from jplcont import cluster, commands, display

    log = logging.getLogger("jplcont")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    with _only_results_on_stdout():
        result = commands.carry_out(request)
    if cluster.leading():
        print(json.dumps(result) if request.json else display.as_text(result), flush=True)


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


if __name__ == "__main__":
    sys.exit(main())
