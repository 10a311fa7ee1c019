"""One track for each audio file, where playlists name files by their paths.

Players spell one file in several ways, and `01.mp3` is another file in each album's own playlist.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from jplcont.data.audio.files import is_audio_name, is_unicode
from jplcont.data.catalog import Catalog
from jplcont.data.formats.assemble import distinct_tracks
from jplcont.data.playlists import Playlists
from jplcont.data.ragged import Ragged


def located(playlists: Playlists, number: int) -> dict[int, str]:
    """Where each path of a playlist leads from its file's folder, by the entry's place in it."""
    folder, ids = playlists.folders.get(number), playlists.catalog.ids
    if not folder:
        return {}
    return {
        place: os.path.normpath(os.path.join(folder, ids[track]))  # noqa: PTH118
        for place, track in enumerate(playlists.tracks[number].tolist())
        if is_audio_name(ids[track])
    }


def told_apart(playlists: Playlists, folder: Path, files: Mapping[str, Path]) -> Playlists:
    """An entry that leads elsewhere in `folder` than its id does in `files` becomes that path."""
    root, ids, lists = f"{folder.resolve()}/", playlists.catalog.ids, playlists.tracks
    given = playlists.catalog.frame["audio_path"].is_not_null().to_numpy()
    moved: dict[int, str] = {}  # by entry
    for number in playlists.folders:
        inside = {
            int(lists.offsets[number]) + place: path.removeprefix(root)
            for place, path in located(playlists, number).items()
            if path.startswith(root) and is_unicode(path.removeprefix(root))
        }
        there = {entry for entry, name in inside.items() if os.path.isfile(root + name)}  # noqa: PTH113
        if not there:  # the playlist has been moved
            continue
        for entry, name in inside.items():
            file = files.get(ids[track := lists.values[entry]])
            if file != folder.absolute() / name and (file or entry in there) and not given[track]:
                moved[entry] = name
    if not moved:
        return playlists

    entries, values = np.array(list(moved)), lists.values.copy()
    old, names = values[entries], pl.Series("track_id", moved.values())
    values[entries] = len(ids) + np.arange(len(moved))
    # The details under an id may be those of any of its files.
    frame = pl.concat([playlists.catalog.frame, Catalog.from_frame(names.to_frame()).frame])
    gone = np.setdiff1d(old, values)
    kept = np.setdiff1d(np.arange(len(frame)), gone)
    return _renumbered(playlists, kept.searchsorted(values), frame[kept])


def unified(playlists: Playlists, folder: Path, files: Mapping[str, Path]) -> Playlists:
    """Paths that fit one file become one track, under the file's path within `folder`."""
    if len(set(files.values())) == len(files):
        return playlists
    frame = playlists.catalog.frame
    spelled: dict[Path, list[int]] = {}
    for row, (track_id, path) in enumerate(frame.select("track_id", "audio_path").iter_rows()):
        if track_id in files and is_audio_name(track_id) and path in (None, track_id):
            spelled.setdefault(files[track_id], []).append(row)
    ids = list(playlists.catalog.ids)
    for file, rows in spelled.items():
        name = str(file).removeprefix(f"{folder.absolute()}/")
        if len(rows) > 1:
            for row in rows:
                ids[row] = name if is_unicode(name) else playlists.catalog.ids[rows[0]]
    if ids == playlists.catalog.ids:
        return playlists

    frame = frame.with_columns(track_id=pl.Series(ids))
    merged = _renumbered(playlists, playlists.tracks.values, frame)
    # A row that no playlist has is from the table of tracks, whose details come first.
    listed = frame.filter(np.bincount(playlists.tracks.values, minlength=len(frame)) == 0)
    return replace(merged, catalog=merged.catalog.merged(distinct_tracks(listed)[1]))


def _renumbered(playlists: Playlists, rows: np.ndarray, frame: pl.DataFrame) -> Playlists:
    """With these `rows` of `frame` as its entries, and one track for each id."""
    indices, catalog = distinct_tracks(frame)
    tracks = Ragged(indices[rows], playlists.tracks.offsets)
    return replace(playlists, tracks=tracks, catalog=catalog)
