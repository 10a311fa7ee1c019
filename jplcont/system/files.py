"""Writing a file whole or not at all, and loading stored files that may be damaged."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jplcont.errors import InputError, first_line, is_out_of_memory

_REMEDY = "delete it, and the command that made it makes it again"


def cache_folder() -> Path:
    """For what can be made again, and is shared by all workdirs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jplcont"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    if path.exists() and not path.is_file():  # a device such as /dev/null would be replaced too
        raise InputError(f"{path}: cannot be written, since it is not a file")
    # The name is unique because several machines may write the same file at once.
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def flush_to_disk(folder: Path) -> None:
    for path in [*folder.rglob("*"), folder]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some file systems cannot flush a folder
                raise
        finally:
            os.close(descriptor)


@contextmanager
def reporting_damage(folder: Path, remedy: str = _REMEDY) -> Iterator[None]:
    """Wraps the loading of a stage's files. Libraries raise almost anything for a damaged one."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{folder} is damaged ({first_line(error)}); {remedy}") from error


def load_array(path: Path) -> np.ndarray:
    """Memory-mapped and read-only."""
    with reporting_damage(path.parent):
        return np.asarray(np.load(path, mmap_mode="r"))


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    with reporting_damage(path.parent), np.load(path) as arrays:
        return dict(arrays)
