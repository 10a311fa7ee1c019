"""Every stored format has a version, and a release refuses one that it does not know yet."""

from pathlib import Path

from jplcont.errors import InputError


def check_version(stored: int, newest: int, place: Path) -> None:
    if stored > newest:
        raise InputError(f"{place} was written by a newer jplcont; upgrade to open it")
