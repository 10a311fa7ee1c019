"""Numbers the tracks of each part that was read, and joins the parts.

Parts keep ids as they were spelled. `cleaned` then looks at each distinct id once, rather than at
every entry.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from jplcont.data.catalog import DETAILS, SPOTIFY_PREFIX, SPOTIFY_TRACK, Catalog, numbered
from jplcont.data.formats import limits
from jplcont.data.formats.tables.columns import TIME
from jplcont.data.playlists import Playlists
from jplcont.data.ragged import Ragged
from jplcont.errors import InputError

NO_ID = "entries without a track id"
_NOT_TRACKS = {
    "podcast episodes": r"^(?:spotify:|https?://open\.spotify\.com/(?:[a-z-]+/)?)episode[:/]",
    "local files": r"^(?:spotify:|https?://open\.spotify\.com/)local[:/]",
    NO_ID: r"^$",
}
_ROWS_BETWEEN_JOINS = 1_000_000


def distinct_tracks(rows: pl.DataFrame) -> tuple[np.ndarray, Catalog]:
    """Each row's index in a catalogue that has the first known value of every detail."""
    indices, firsts = numbered(rows["track_id"])

    def first_known(column: pl.Series) -> pl.Series:
        if column.null_count() in (0, len(column)):
            return column.gather(firsts)
        known = np.flatnonzero(column.is_not_null().to_numpy())
        places = np.full(len(firsts), len(column))
        np.minimum.at(places, indices[known], known)
        return column.gather(np.where(places < len(column), places, firsts))

    return indices, Catalog.from_frame(pl.DataFrame([first_known(column) for column in rows]))


def check_lengths(lengths: np.ndarray) -> None:
    if lengths.max(initial=0) > limits.MAX_PLAYLIST_TRACKS:
        raise InputError(
            f"a playlist has {lengths.max():,} tracks; the limit is {limits.MAX_PLAYLIST_TRACKS:,}"
        )


def from_entries(
    entries: pl.DataFrame,
    lengths: np.ndarray,
    names: list[str | None] | None = None,
    skipped: Mapping[str, int] | None = None,
) -> Playlists:
    """`entries` has `track_id`, any details and any time: a row for each entry, in order."""
    check_lengths(lengths)
    times = entries[TIME].to_numpy() if TIME in entries.columns else None
    indices, catalog = distinct_tracks(entries.drop(TIME, strict=False))
    tracks = Ragged.from_lengths(indices, lengths)
    return Playlists(
        tracks, catalog, names or [None] * len(lengths), dict(skipped or {}), times=times
    )


def from_lists(
    lists: Sequence[Sequence[str | dict[str, Any]]],
    names: list[str | None] | None = None,
    folder: Path | None = None,
) -> Playlists:
    """An entry is an id, or a dict of `track_id` and any details. Paths start from `folder`.

    >>> from_lists([["a", {"track_id": "b", "title": "Brume"}], ["a"]], ["Gym", None]).to_lists()
    [['a', 'b'], ['a']]
    """
    rows = [one if isinstance(one, dict) else {"track_id": one} for one in chain(*lists)]
    entries = pl.DataFrame(rows, dict.fromkeys(["track_id", *DETAILS], pl.String))
    playlists = from_entries(entries, np.array(list(map(len, lists)), np.int64), names)
    folders = dict.fromkeys(range(len(lists)), str(folder.resolve())) if folder else {}
    return replace(playlists, folders=folders)


def joined(parts: Iterable[Playlists]) -> Playlists:
    """All the parts' playlists over one catalogue, holding few of their catalogues at a time."""
    catalogs = [Catalog.from_ids([])]  # the joined one, then those of the waiting parts
    waiting: list[np.ndarray] = []
    waiting_rows = 0
    values, lengths = [np.zeros(0, np.int32)], [np.zeros(0, np.int64)]
    names: list[str | None] = []
    skipped: Counter[str] = Counter()
    folders: dict[int, str] = {}
    times: list[np.ndarray] = []
    keys: list[str | None] = []

    def join_waiting() -> None:
        if len(waiting) == 1 and not len(catalogs[0]):
            values.append(waiting.pop())
            del catalogs[0]
        elif waiting:
            indices, catalog = distinct_tracks(pl.concat(one.frame for one in catalogs))
            starts = np.cumsum([len(one) for one in catalogs[:-1]])
            values.extend(indices[start:][own] for start, own in zip(starts, waiting, strict=True))
            catalogs[:] = [catalog]
            waiting.clear()

    for part in parts:
        catalogs.append(part.catalog)
        waiting.append(part.tracks.values)
        lengths.append(part.tracks.lengths)
        folders |= {len(names) + number: folder for number, folder in part.folders.items()}
        names += part.names
        keys += part.keys or [None] * len(part)
        if part.times is not None:
            times.append(part.times)
        skipped.update(part.skipped)
        waiting_rows += len(part.catalog)
        # A join reads the whole catalogue again, so waiting for as many rows keeps time linear.
        if waiting_rows > max(len(catalogs[0]), _ROWS_BETWEEN_JOINS):
            join_waiting()
            waiting_rows = 0
    join_waiting()
    tracks = Ragged.from_lengths(np.concatenate(values), np.concatenate(lengths))
    whole = Playlists(tracks, catalogs[0], names, dict(skipped), folders)
    if times and sum(map(len, times)) == len(tracks.values):
        whole = replace(whole, times=np.concatenate(times))
    return replace(whole, keys=keys) if any(keys) else whole


def _tidied(details: pl.Series) -> pl.Series:
    """Trimmed, with composed accents, and null where blank. Most values need nothing."""
    rows = details.str.contains(r"^$|^\s|\s$|[^\x00-\x{2ff}]").arg_true()
    if rows.is_empty():
        return details
    tidy = details.gather(rows).str.strip_chars().str.normalize("NFC").replace("", None)
    return details.clone().scatter(rows, tidy)


def cleaned_catalog(catalog: Catalog) -> tuple[np.ndarray, Catalog, dict[str, np.ndarray]]:
    """One spelling for each track, and nothing that is not a track.

    Returns each old row's new index (-1 if dropped), the new catalogue, and the rows dropped for
    each reason.
    """
    spelled = catalog.frame["track_id"].fill_null("")
    ids = spelled
    if not spelled.str.contains(f"^{SPOTIFY_PREFIX}[0-9A-Za-z]+$").all():
        ids = spelled.str.strip_chars().str.replace(SPOTIFY_TRACK, SPOTIFY_PREFIX + "$1")
    frame = pl.DataFrame([ids, *(_tidied(catalog.frame[name]) for name in DETAILS)])
    dropped = {why: ids.str.contains(pattern).to_numpy() for why, pattern in _NOT_TRACKS.items()}
    kept = ~np.any(list(dropped.values()), axis=0)
    indices = np.arange(len(catalog), dtype=np.int32)
    if kept.all() and ids.equals(spelled):
        return indices, Catalog(frame), {}
    indices[~kept] = -1
    indices[kept], catalog = distinct_tracks(frame.filter(kept))
    return indices, catalog, dropped


def cleaned(playlists: Playlists) -> Playlists:
    indices, catalog, dropped = cleaned_catalog(playlists.catalog)
    tracks, times, skipped = playlists.tracks, playlists.times, Counter(playlists.skipped)
    if dropped:
        skipped.update({why: int(rows[tracks.values].sum()) for why, rows in dropped.items()})
        tracks = Ragged(indices[tracks.values], tracks.offsets)
        if indices.min() < 0:
            times = None if times is None else times[tracks.values >= 0]
            tracks = tracks.keep(tracks.values >= 0)
    return replace(playlists, tracks=tracks, catalog=catalog, skipped=dict(+skipped), times=times)
