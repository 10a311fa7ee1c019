"""Finds the tracks that a person means: by id, by "artist - title" or by their audio file."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher
from functools import cache, cached_property

import numpy as np
import polars as pl

from jplcont.data.audio.files import NameIndex, is_audio_name, is_unicode
from jplcont.data.audio.spellings import located
from jplcont.data.catalog import SPOTIFY_PREFIX, SPOTIFY_TRACK, Catalog
from jplcont.data.playlists import Playlists

_NEAR_ENOUGH = 0.7  # of difflib's ratio
_SHORTLIST = 100
_PIECES = 12  # Each costs a pass over the catalogue.


def _name(artist: pl.Expr) -> pl.Expr:
    """The artist and title, the title alone, or an id that reads like a name; else null."""
    title, track_id = pl.col("title"), pl.col("track_id")
    like_a_name = pl.when(track_id.str.contains(" - ", literal=True)).then(track_id)
    return pl.coalesce(pl.concat_str(artist, title, separator=" - "), title, like_a_name)


def name_key(text: pl.Expr) -> pl.Expr:
    """The same for spellings that differ in case, composition, dashes, apostrophes or spaces."""
    same = {"ß": "ss", "ς": "\N{GREEK SMALL LETTER SIGMA}", "\u2019": "'", "\N{MINUS SIGN}": "-"}
    text = text.str.normalize("NFKC").str.to_lowercase().str.replace_many(same)
    text = text.str.replace_all(r"\s*\p{Pd}+\s*", "-")
    return text.str.replace_all(r"\s+", " ").str.strip_chars()


def _unaccented(key: pl.Expr) -> pl.Expr:
    return key.str.normalize("NFD").str.replace_all("[\u0300-\u036f]", "")


def _loose_key(text: pl.Expr) -> pl.Expr:
    return _unaccented(name_key(text))


def _file_name(path: pl.Expr) -> pl.Expr:
    last = path.str.replace_all("\\", "/", literal=True).str.split("/").list.last()
    return last.str.normalize("NFC").str.to_lowercase()


def _applied(function: Callable[[pl.Expr], pl.Expr], texts: pl.Series) -> pl.Series:
    return texts.to_frame("text").lazy().select(function(pl.col("text"))).collect().to_series()


def _series(texts: Sequence[str]) -> pl.Series:
    """Bytes of an argument that were not Unicode match nothing."""
    return pl.Series([text if is_unicode(text) else None for text in texts], dtype=pl.String)


class TrackFinder:
    """Where several tracks fit equally, the first in the catalogue is meant.

    >>> frame = pl.DataFrame({"track_id": ["7"], "title": ["Été"], "artist": ["Zoé"]})
    >>> finder = TrackFinder(Catalog.from_frame(frame))
    >>> finder.indices(["7", "ZOÉ  - été", "Zoe - Ete"]).tolist(), finder.near("Zoe - Été")
    ([0, 0, -1], ['Zoé - Été'])
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def indices(self, names: Sequence[str]) -> np.ndarray:
        """The index of each id, Spotify link, "artist - title" or audio path, or -1."""
        found = self._catalog.indices(names)
        if (found < 0).any():
            texts = _series([str(name) for name in names])
            _complete(found, texts, self._by_name)
            _complete(found, texts, self._by_path)
        return found

    def indices_of(self, catalog: Catalog) -> np.ndarray:
        """The index of each track of another catalogue, by its id or else its details, or -1."""
        found, artist = self.indices(catalog.ids), pl.col("artist")
        _complete(found, catalog.frame["audio_path"], self._by_path)
        # Exports list every artist of a track, where other files give only the first.
        for credit in artist, artist.str.replace(r"[,;].*", ""):
            _complete(found, catalog.frame.select(_name(credit)).to_series(), self._by_name)
        return found

    def entries_of(self, playlists: Playlists, found: np.ndarray) -> np.ndarray:
        """The index of each entry or -1, given those that were `found` for its catalogue.

        "01.mp3" is the file beside its playlist, if there is one.
        """
        entries = found[playlists.tracks.values]
        for number in playlists.folders:
            paths, first = located(playlists, number), playlists.tracks.offsets[number]
            for place, row in zip(paths, self.at_files(paths.values()), strict=True):
                if row >= 0:
                    entries[first + place] = row
        return entries

    def at_files(self, paths: Iterable[str]) -> list[int]:
        """The index of the track whose audio is at each absolute path, or -1."""
        return [self._of_file.get(path, -1) for path in paths]

    @cached_property
    def _of_file(self) -> dict[str, int]:
        files = self._catalog.frame.with_row_index().drop_nulls("audio_path").reverse()
        resolved = cache(os.path.realpath)
        paths = map(os.path.split, files["audio_path"])
        return {
            f"{resolved(folder)}/{name}": row
            for (folder, name), row in zip(paths, files["index"], strict=True)
        }

    def near(self, name: str, limit: int = 3) -> list[str]:
        """Names or ids that `indices` accepts and that resemble `name`, the closest first."""
        wanted = _applied(_loose_key, _series([name]))[0]
        if not wanted or re.match(SPOTIFY_TRACK, name.strip()):  # such ids resemble only by chance
            return []
        frame, (names, ids), scored = self._catalog.frame, self._loose_keys, []
        rows = _shortlist(names, wanted)
        parts = _loose_key(pl.col("artist", "title"))
        details = frame[rows].select(_name(pl.col("artist")).alias("label"), parts)
        for row, (label, artist, title) in zip(rows, details.iter_rows(), strict=True):
            spellings = filter(None, [names[row], title, artist, artist and f"{title}-{artist}"])
            likeness = max(_likeness(wanted, spelling) for spelling in spellings)
            scored.append((likeness, self._keys[row], label))
        for row in _shortlist(ids, wanted):
            scored.append((_likeness(wanted, ids[row]), self._keys[row], frame["track_id"][row]))

        labels: dict[str, str] = {}  # one for each name
        for likeness, key, label in sorted(scored, key=lambda one: -one[0]):
            if likeness >= _NEAR_ENOUGH:
                labels.setdefault(key or label, label)
        return list(labels.values())[:limit]

    @cached_property
    def _keys(self) -> pl.Series:
        keys = name_key(_name(pl.col("artist")))
        return self._catalog.frame.lazy().select(keys).collect().to_series()

    @cached_property
    def _loose_keys(self) -> tuple[pl.Series, pl.Series]:
        """Of the names, and of the ids that a person might type."""
        ids = self._catalog.frame["track_id"]
        typed = ids.set(ids.str.starts_with(SPOTIFY_PREFIX), None)
        return _applied(_unaccented, self._keys), _applied(_loose_key, typed)

    @cached_property
    def _paths(self) -> list[pl.DataFrame]:
        """The tracks' files, from the folder that holds them all, and then their ids."""
        files, ids = self._catalog.frame["audio_path"], self._catalog.frame["track_id"]
        shared = os.path.commonprefix([str(files.min()), str(files.max())])  # noqa: RUF071
        files = files.str.strip_prefix(shared[: shared.rfind("/") + 1])
        return [
            pl.DataFrame({"path": paths, "name": _applied(_file_name, paths)}).with_row_index()
            for paths in (files, ids)
        ]

    def _by_name(self, names: pl.Series) -> list[int]:
        wanted = _applied(name_key, names)
        rows = self._keys.is_in(wanted.implode()).arg_true().reverse()
        first = dict(zip(self._keys.gather(rows), rows, strict=True))
        return [first.get(key, -1) for key in wanted]

    def _by_path(self, paths: pl.Series) -> list[int]:
        """By the rules that match ids to the files of an audio folder."""
        found = [-1] * len(paths)
        stripped = (path.strip() for path in paths)
        asked = {place: path for place, path in enumerate(stripped) if is_audio_name(path)}
        if not asked:
            return found
        names = _applied(_file_name, _series(list(asked.values()))).implode()
        for known in self._paths:
            namesakes = known.filter(pl.col("name").is_in(names)).reverse()
            first = dict(zip(namesakes["path"], namesakes["index"], strict=True))
            index = NameIndex(first)
            for place, path in asked.items():
                if found[place] < 0 and len(fitting := index.fit(path).names) == 1:
                    found[place] = first[fitting[0]]
        return found


def _complete(found: np.ndarray, texts: pl.Series, find: Callable[[pl.Series], list[int]]) -> None:
    """Looks up, in place, the entries that are still -1."""
    places = np.flatnonzero((found < 0) & texts.is_not_null().to_numpy())
    if len(places):
        found[places] = find(texts.gather(places))


def _shortlist(keys: pl.Series, wanted: str) -> list[int]:
    """In their own order, the rows that hold the most pieces of `wanted`, the shortest first."""
    starts = np.linspace(0, max(len(wanted) - 3, 0), _PIECES).round().astype(int)
    pieces = {wanted[start : start + 3] for start in starts}
    key = pl.col("key")
    hits = pl.sum_horizontal(key.str.contains(piece, literal=True) for piece in pieces)
    rows = keys.to_frame("key").lazy().with_row_index().with_columns(hits=hits)
    best = rows.filter(pl.col("hits") > 0).top_k(
        _SHORTLIST, by=["hits", key.str.len_bytes(), "index"], reverse=[False, True, True]
    )
    return sorted(best.collect()["index"])


def _likeness(wanted: str, other: str) -> float:
    return SequenceMatcher(None, wanted, other).ratio()
