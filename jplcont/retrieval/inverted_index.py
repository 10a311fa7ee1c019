"""Playlists indexed by track.

Nothing is counted beforehand: the pairs of a million playlists would take many times their memory.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from jplcont.data.ragged import Ragged, runs
from jplcont.retrieval.selection import occurrences

REACH = 10  # a rule joins two tracks up to this far apart
NEARNESS = 1 / np.arange(1, REACH + 1)
_MOST_PLAYS = 1000  # a hit's latest plays stand for all of them


class Spans(NamedTuple):
    """For each of some tracks, the run of `places` that has the plays which are looked at."""

    first: np.ndarray
    sizes: np.ndarray  # with any plays of the playlist that is left out, which must be skipped
    taken: np.ndarray  # without them


class InvertedIndex:
    """`flat` holds the playlists end to end, with REACH blanks round each. A blank is `rows`."""

    def __init__(self, playlists: Ragged, rows: int) -> None:
        self.rows, self.lengths, owners = rows, playlists.lengths, playlists.owners()
        self.starts = playlists.offsets[:-1] + REACH * np.arange(1, len(playlists) + 1)
        places = np.arange(len(owners), dtype=np.int32) + REACH * (owners + 1)
        self.flat = np.full(len(owners) + REACH * (len(playlists) + 1), rows, np.int32)
        self.flat[places] = playlists.values
        # Transposing is a counting sort, several times as fast as argsort.
        shape = (len(playlists), rows)
        offsets = playlists.offsets.astype(np.int32)
        by_track = scipy.sparse.csr_array((places, playlists.values, offsets), shape).tocsc()
        self.places, self.owners, self.ends = by_track.data, by_track.indices, by_track.indptr[1:]
        self.counts = np.diff(by_track.indptr)
        self.discounts = np.sqrt(np.sqrt(self.lengths + 10))  # a long playlist shares by chance
        self.played = int(np.count_nonzero(self.counts))

    def reach(self, places: np.ndarray) -> np.ndarray:
        """The REACH tracks from each of these places of `flat` on."""
        # Gathering each window as one value is faster than gathering the rows of a 2-D view.
        shape, window = (len(self.flat) - REACH + 1,), f"V{REACH * self.flat.itemsize}"
        windows = np.ndarray(shape, window, self.flat, strides=self.flat.strides)
        return windows[places[..., None]].view(self.flat.dtype)

    def playlists(self, numbers: np.ndarray) -> Ragged:
        """-1 gives an empty one."""
        lengths = np.where(numbers < 0, 0, self.lengths[numbers])
        return Ragged.from_lengths(self.flat[runs(self.starts[numbers], lengths)], lengths)

    def plays(self, tracks: Ragged, left_out: np.ndarray) -> np.ndarray:
        """How often each entry was played, outside the playlist that its list has `left_out`."""
        counts = self.counts.take(tracks.values).astype(np.int64)
        if left_out.max() >= 0:
            counts -= occurrences(tracks, self.playlists(left_out), self.rows)
        return counts

    def latest_spans(self, tracks: Ragged, left_out: np.ndarray) -> Spans:
        plays, ends = self.plays(tracks, left_out), self.ends[tracks.values]
        sizes = taken = np.minimum(plays, _MOST_PLAYS)
        if left_out.max() >= 0:  # a track's plays in one playlist lie together
            reached = self.owners.take(ends - taken, mode="clip") <= left_out[tracks.owners()]
            sizes = taken + reached * (self.counts[tracks.values] - plays)
        return Spans(ends - sizes, sizes, taken)

    def latest_plays(self, tracks: Ragged, left_out: np.ndarray) -> Ragged:
        """For each entry, the numbers in `places` of the plays that are looked at."""
        first, sizes, _ = self.latest_spans(tracks, left_out)
        plays = Ragged.from_lengths(runs(first, sizes), sizes)
        return plays.keep(self.owners[plays.values] != left_out[tracks.owners()].repeat(sizes))
