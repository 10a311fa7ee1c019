"""The fast path: slices of the Million Playlist Dataset, and its challenge set."""

import re
from itertools import chain
from operator import attrgetter

import msgspec
import numpy as np
import polars as pl

from jplcont.data.catalog import Catalog, numbered
from jplcont.data.formats import limits
from jplcont.data.formats.assemble import check_lengths
from jplcont.data.formats.files import InputFile
from jplcont.data.playlists import Playlists
from jplcont.data.ragged import Ragged

suffixes = frozenset({".json"})
_NO_POSITION = -1


class _Entry(msgspec.Struct, gc=False):
    # In the files' own order, which msgspec tries first.
    pos: int = _NO_POSITION
    artist_name: str | None = None
    track_uri: str = ""
    track_name: str | None = None
    album_name: str | None = None


class _Playlist(msgspec.Struct, gc=False):
    tracks: list[_Entry]
    name: str | None = None
    pid: int | str | None = None


class _Slice(msgspec.Struct):
    playlists: list[_Playlist]


_decode = msgspec.json.Decoder(_Slice).decode
_DETAILS = {"title": "track_name", "artist": "artist_name", "album": "album_name"}
_details_of = attrgetter(*_DETAILS.values())
_FIRST_ENTRY = re.compile(rb'"tracks"\s*:\s*\[\s*\{([^}]*)')
_MPD_KEYS = {*_Entry.__struct_fields__, "artist_uri", "album_uri", "duration_ms"}


def read(file: InputFile) -> Playlists | None:
    """None unless the file is a sound slice: the JSON format then takes it or says why not."""
    first = _FIRST_ENTRY.search(file.buffer, 0, limits.MIB)
    keys = {key.decode() for key in re.findall(rb'"(\w+)"\s*:', first[1])} if first else set()
    if file.flags or "track_uri" not in keys or not keys <= _MPD_KEYS:
        return None
    try:
        playlists = _decode(file.buffer).playlists
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    lengths = np.array([len(playlist.tracks) for playlist in playlists], np.int64)
    check_lengths(lengths)
    entries = list(chain.from_iterable(playlist.tracks for playlist in playlists))
    try:
        positions = np.fromiter([entry.pos for entry in entries], np.int32, len(entries))
    except OverflowError:
        return None
    if 0 < np.count_nonzero(positions == _NO_POSITION) < len(entries):
        return None
    owners = np.repeat(np.arange(len(lengths)), lengths)
    if np.any((positions[1:] < positions[:-1]) & (owners[1:] == owners[:-1])):
        entries = [entries[place] for place in np.lexsort((positions, owners)).tolist()]

    ids = pl.Series([entry.track_uri for entry in entries], dtype=pl.String)
    indices, firsts = numbered(ids)
    # In one pass, because every visit to an entry is a cache miss.
    distinct = map(entries.__getitem__, firsts.tolist())
    details = pl.Series(list(chain.from_iterable(map(_details_of, distinct))), dtype=pl.String)
    columns = {"track_id": ids.gather(firsts)}
    columns |= {name: details.gather_every(3, at) for at, name in enumerate(_DETAILS)}
    names = [playlist.name for playlist in playlists]
    pids = [None if playlist.pid is None else str(playlist.pid) for playlist in playlists]
    catalog = Catalog.from_frame(pl.DataFrame(columns))
    return Playlists(Ragged.from_lengths(indices, lengths), catalog, names, keys=pids)
