"""The table of playlist formats. A new format is a file in playlists/ and a line in `FORMATS`."""

from pathlib import Path
from typing import Protocol

from jplcont.data.formats.files import InputFile, locate, opened
from jplcont.data.formats.playlists import delimited, json, lines, m3u, mpd, parquet
from jplcont.data.formats.problems import NoPlaylists
from jplcont.data.formats.tables.table import Table
from jplcont.data.playlists import Playlists


class Format(Protocol):
    """A module with these two names."""

    suffixes: frozenset[str]  # in lower case, with the dot; folders and zips are searched for them

    def read(self, file: InputFile) -> Playlists | None:
        """None if the file is of another format. Every file is offered, whatever its suffix."""


# Tried in turn. `json` and those below it ask for the text, which refuses XML and binary data.
FORMATS: list[Format] = [
    mpd,
    parquet,
    json,
    m3u,
    delimited,
    lines,  # takes any text
]

# Files with these suffixes may hold other things than playlists.
TABLE_SUFFIXES = parquet.suffixes | json.suffixes | delimited.suffixes | lines.suffixes


def is_playlist_suffix(suffix: str) -> bool:
    return any(suffix.lower() in one.suffixes for one in FORMATS)


def playlists_in(file: InputFile) -> Playlists:
    for one in FORMATS:
        if (playlists := one.read(file)) is not None:
            return playlists
    raise NoPlaylists("is in no known format")


def open_table(path: Path) -> Table:
    """A file that can only be a table."""
    with opened(locate(path), {}) as file:
        return parquet.table_in(file) or json.table_in(file) or delimited.table_in(file)
