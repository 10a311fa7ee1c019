"""The tracks that a model knows: one row each, with an id and whatever else is known."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from jplcont.data.ragged import Ragged
from jplcont.system.files import replacing, reporting_damage

DETAILS = ("title", "artist", "album", "audio_path")

SPOTIFY_PREFIX = "spotify:track:"
SPOTIFY_ID = "[0-9A-Za-z]{22}"
# Both Python and polars run this pattern, so it keeps to the syntax they share.
SPOTIFY_TRACK = (
    r"^(?i:spotify:track:|(?:https?://)?(?:open|play)\.spotify\.com/(?:[a-z-]+/)?track/)"
    r"([0-9A-Za-z]+)(?:[/?#].*)?$"
)
_match_spotify_track = re.compile(SPOTIFY_TRACK).match


def numbered(keys: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each key's number in order of first appearance, and the row where each number is first.

    >>> numbered(pl.Series(["b", "a", "b", "c"]))
    (array([0, 1, 0, 2], dtype=int32), array([0, 1, 3]))
    """
    rows = keys.to_frame("key").with_row_index()
    first = rows.select(pl.col("index").min().over("key")).to_series().to_numpy()
    is_first = first == np.arange(len(first), dtype=first.dtype)
    return np.cumsum(is_first, dtype=np.int32)[first] - 1, np.flatnonzero(is_first)


def save_frame(frame: pl.DataFrame, path: Path) -> None:
    """Through memory, because polars does not always report a full disk as an OSError."""
    parquet = io.BytesIO()
    frame.write_parquet(parquet)
    with replacing(path) as file:
        file.write(parquet.getbuffer())


@dataclass(frozen=True, eq=False)
class Catalog:
    """Row `i` of `frame` describes the track with index `i`. Unknown details are null.

    >>> catalog = Catalog.from_ids(["007", "spotify:track:abc"])
    >>> catalog.indices(["https://open.spotify.com/track/abc?si=1", "7", "007"]).tolist()
    [1, -1, 0]
    """

    frame: pl.DataFrame  # String columns: track_id, then DETAILS

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        """From `track_id` and any of the other columns."""
        missing = [pl.lit(None).alias(name) for name in DETAILS if name not in frame.columns]
        return cls(frame.with_columns(missing).select("track_id", *DETAILS).cast(pl.String))

    @classmethod
    def from_ids(cls, ids: Sequence[str]) -> Self:
        return cls.from_frame(pl.DataFrame(pl.Series("track_id", ids, pl.String)))

    @classmethod
    def load(cls, path: Path) -> Self:
        with reporting_damage(path.parent):
            return cls(pl.read_parquet(path, glob=False))

    def save(self, path: Path) -> None:
        save_frame(self.frame, path)

    def __len__(self) -> int:
        return self.frame.height

    @cached_property
    def ids(self) -> list[str]:
        return self.frame["track_id"].to_list()

    @cached_property
    def _index_of(self) -> dict[str, int]:
        return dict(zip(self.ids, range(len(self)), strict=True))

    def indices(self, ids: Sequence[str]) -> np.ndarray:
        """The index of each id, or -1. A Spotify track is found by URI, link or bare id."""
        found = np.fromiter(map(self._index_of.get, ids, repeat(-1)), np.int32, len(ids))
        for place in np.flatnonzero(found < 0).tolist():
            found[place] = self._index_of_other_spelling(str(ids[place]).strip())
        return found

    def _index_of_other_spelling(self, track_id: str) -> int:
        spotify = _match_spotify_track(track_id)
        bare = spotify[1] if spotify else track_id
        return self._index_of.get(bare, self._index_of.get(SPOTIFY_PREFIX + bare, -1))

    def id_lists(self, lists: Ragged) -> list[list[str]]:
        """These lists of indices, with each track's id in place of its index."""
        ids = self.ids
        return [[ids[index] for index in lists[number].tolist()] for number in range(len(lists))]

    def take(self, indices: np.ndarray | Sequence[int]) -> Self:
        return type(self)(self.frame[np.asarray(indices, np.int64)])

    def sorted_by_id(self, indices: np.ndarray) -> np.ndarray:
        """An order that, unlike the catalogue's own, does not depend on held-out positions."""
        return indices[self.frame["track_id"].gather(indices).arg_sort().to_numpy()]

    def merged(self, other: Self) -> Self:
        """With `other`'s details where it has any, and its new tracks at the end."""
        places = self.indices(other.ids)
        other_rows = np.full(len(self), -1)
        other_rows[places[places >= 0]] = np.flatnonzero(places >= 0)
        rows = pl.Series(other_rows).replace(-1, None)
        updated = self.frame.with_columns(
            other.frame[name].gather(rows).fill_null(self.frame[name]) for name in DETAILS
        )
        return type(self)(pl.concat([updated, other.frame.filter(places < 0)], rechunk=True))
