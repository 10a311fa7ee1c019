"""Reads playlists and track tables in the forms that people have. See docs/data.md."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jplcont.data.catalog import Catalog
from jplcont.data.formats.assemble import cleaned
from jplcont.data.formats.files import locate, opened
from jplcont.data.formats.folders import is_collection, read_collection
from jplcont.data.formats.problems import blaming
from jplcont.data.formats.registry import open_table, playlists_in
from jplcont.data.formats.tables.columns import FLAGS, TIME
from jplcont.data.formats.tables.entries import table_catalog
from jplcont.data.playlists import Playlists
from jplcont.errors import InputError
from jplcont.system.forks import check_not_forked

__all__ = ["read_playlists", "read_times", "read_tracks"]


def read_playlists(path: str | Path, columns: Mapping[str, str] | None = None) -> Playlists:
    """Reads a file, a folder or a zip of playlists; raises InputError if it cannot.

    `columns` names a table's "playlist", "track" and "order" columns when they cannot be told.
    Blank values are ignored.
    """
    return _read(Path(path), _flags(path, columns))


def read_times(path: str | Path, columns: Mapping[str, str], time_column: str | None) -> np.ndarray:
    """In seconds, for each entry of what `read_playlists` gives."""
    times = _read(Path(path), _flags(path, columns) | {TIME: time_column or ""}).times
    if times is None:
        raise InputError(
            f"{path}: --split.protocol=time needs the time of every play, in a column such as "
            "`timestamp`; name another with --split.time_column"
        )
    return times


def _flags(path: str | Path, columns: Mapping[str, str] | None) -> dict[str, str]:
    flags = {flag: str(name) for flag, name in (columns or {}).items() if name}
    if unknown := flags.keys() - set(FLAGS):
        raise InputError(f"{path}: columns are {', '.join(FLAGS)}, not {min(unknown)}")
    return flags


def _read(path: Path, flags: Mapping[str, str]) -> Playlists:
    check_not_forked()
    if is_collection(path):
        playlists = read_collection(path, flags)
    else:
        with opened(locate(path), flags) as file:
            playlists = playlists_in(file)
    playlists = cleaned(playlists)
    # Titles alone are a valid challenge set.
    if not len(playlists.catalog) and (playlists.skipped or not any(playlists.names)):
        reasons = [f"; skipped {why} ({count})" for why, count in playlists.skipped.items()]
        raise InputError(f"{path}: no playlist with a track was found{''.join(reasons[:3])}")
    return playlists


def read_tracks(path: str | Path) -> Catalog:
    """Reads a table of track ids with any of title, artist, album and audio path."""
    table = open_table(Path(path))
    with blaming(path):
        return table_catalog(table)
