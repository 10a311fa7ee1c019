"""What the user can fix."""

import re
from os import PathLike


class InputError(ValueError):
    """A mistake in a file or a setting. The message names it and gives the cause."""


class UnknownTracksWarning(UserWarning):
    """A seed holds tracks that the model has no vector for."""


def check_not_url(place: str | PathLike[str]) -> None:
    """As a path, `gs://bucket` would be a local folder named `gs:`. `Path` leaves it one slash."""
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", str(place)):
        raise InputError(
            f"{place} is a URL, and jplcont uses only files and folders; mount the bucket or share "
            "(as gcsfuse does for gs://) and give its path on this machine"
        )


def is_out_of_memory(error: BaseException) -> bool:
    """XLA has no class for it: it raises a RuntimeError or a ValueError, by where it happens."""
    signs = ("out of memory", "out_of_memory", "failed to allocate", "attempting to allocate")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError | ValueError)
        and not isinstance(error, InputError)
        and any(sign in str(error).lower() for sign in signs)
    )


def first_line(error: BaseException) -> str:
    """A library's error, short enough for a message."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
