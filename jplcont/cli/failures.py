"""What went wrong, as a message and an exit status."""

import errno
import traceback

from jplcont.errors import InputError, first_line, is_out_of_memory
from jplcont.system.interrupts import is_interrupt


def explained(error: BaseException) -> tuple[int, str] | None:
    """None if the error is a bug and needs its traceback."""
    if (cause := _cause(error)) is not None:
        return 2, f"error: {cause}"
    if is_interrupt(error):
        return 130, "Interrupted. The same command continues from here."
    return None


def outcome_of(error: BaseException) -> tuple[int, str]:
    return explained(error) or (1, "".join(traceback.format_exception(error)).rstrip())


def _cause(error: BaseException) -> str | None:
    if is_out_of_memory(error):
        return (
            f"out of memory ({first_line(error)}). Lower the batch size of the stage that was "
            "running (--train.batch_size, --word2vec.batch_size or --cnn.batch_size), "
            "--train.negatives, --model.length or --model.width, and use --train.loss=sampled."
        )
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk is full ({error}). Make room, and the same command continues from here."
    return str(error) if isinstance(error, InputError | OSError) else None
