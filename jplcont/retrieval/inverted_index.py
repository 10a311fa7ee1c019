"""Playlists indexed by track.

Nothing is counted beforehand: the pairs of a million playlists would take many times their memory.
"""

import numpy as np
import scipy.sparse

from jplcont.data.ragged import Ragged

REACH = 10  # a rule joins two tracks up to this far apart
NEARNESS = 1 / np.arange(1, REACH + 1)
_MOST_PLAYS = 1000  # a hit's latest plays stand for all of them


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

    def latest_spans(self, tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where in `places` the plays of each track start that are looked at, and their number."""
        taken = np.minimum(self.counts[tracks], _MOST_PLAYS).astype(np.int64)
        return self.ends[tracks] - taken, taken
