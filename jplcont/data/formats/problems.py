"""Turns whatever goes wrong with a file into one message that names it."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from jplcont.errors import InputError, first_line


class NoPlaylists(InputError):
    """Refuses a file that was named, but only skips one that was found in a folder or zip."""


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Inside, an InputError gives only the cause; the file's name is added here."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    except FileNotFoundError:
        raise InputError(f"{name}: no such file or folder (it does not exist)") from None
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{name}: the archive is damaged or cut short ({error})") from None
    except OSError as error:
        raise InputError(f"{name}: cannot be read ({error.strerror or error})") from None
    except RecursionError:
        raise InputError(f"{name}: JSON nesting is too deep (the limit is about 1,000)") from None
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        csv.Error,
        UnicodeError,
        NotImplementedError,  # zipfile, for a compression method it lacks
    ) as error:
        raise InputError(f"{name}: cannot be read ({first_line(error)})") from None


def quoted(value: object) -> str:
    """A cell or a line, short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
