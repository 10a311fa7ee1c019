"""Playlists indexed by track, and what counting in them says about a history.

Nothing is counted beforehand: the pairs of a million playlists would take many times their memory.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from jplcont.data.ragged import Ragged, runs
from jplcont.retrieval.lists import best
from jplcont.retrieval.tally import Tally, totals

REACH = 10  # a rule joins two tracks up to this far apart
NEARNESS = 1 / np.arange(1, REACH + 1)
CONTEXT = 50  # tracks of a history that find its neighbours
RECENCY = 0.85 ** np.arange(CONTEXT)
_RULE_CONTEXT = 20
_KERNELS = np.array([NEARNESS[::-1], NEARNESS], np.float32)
_NEIGHBOUR_DECAY = 0.93 ** np.arange(CONTEXT)
_NEIGHBOURS, _NEIGHBOUR_ENTRIES = 100, 30_000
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

    def reach(self, places: np.ndarray) -> np.ndarray:
        """The REACH tracks from each of these places of `flat` on."""
        # Gathering each window as one value is faster than gathering the rows of a 2-D view.
        shape, window = (len(self.flat) - REACH + 1,), f"V{REACH * self.flat.itemsize}"
        windows = np.ndarray(shape, window, self.flat, strides=self.flat.strides)
        return windows[places[..., None]].view(self.flat.dtype)


Votes = tuple[np.ndarray, np.ndarray]  # tracks, with repeats and blanks, and a weight for each


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each part is worked out when first asked for."""

    plays: InvertedIndex
    history: np.ndarray

    @cached_property
    def context(self) -> np.ndarray:
        """The latest track first, so that a track's place is its age."""
        return self.history[: -CONTEXT - 1 : -1].astype(np.intp)

    @cached_property
    def _found(self) -> tuple[np.ndarray, np.ndarray]:
        """How many plays of each track of the context are looked at, and their index entries."""
        taken = np.minimum(self.plays.counts[self.context], _MOST_PLAYS)
        return taken, runs(self.plays.ends[self.context] - taken, taken)

    @property
    def followed(self) -> np.ndarray:
        """How many plays of each recent track `followers` has."""
        return self._found[0][:_RULE_CONTEXT]

    @cached_property
    def followers(self) -> Votes:
        """Sequential rules: the REACH tracks after each play of a recent one, weighing 1 / gap."""
        taken = self.followed
        weights = (RECENCY[: len(taken)] / np.maximum(taken, 1))[:, None] * NEARNESS
        after = self.plays.reach(self.plays.places.take(self._found[1][: taken.sum()]) + 1)
        return after.ravel().astype(np.intp), weights.repeat(taken, 0).ravel()

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The playlists that share most with the context, and how much. Rare tracks tell more."""
        plays, (taken, entries) = self.plays, self._found
        rarity = np.log1p(len(plays.lengths) / np.maximum(plays.counts[self.context], 1))
        weights = _NEIGHBOUR_DECAY[: len(taken)] * rarity
        shares = (weights / weights.sum()).repeat(taken)
        owners = plays.owners.take(entries).astype(np.intp)
        found, overlaps = totals(owners, shares, len(plays.lengths))
        likeness = overlaps / np.sqrt(np.sqrt(plays.lengths[found] + 10))
        chosen = best(likeness, _NEIGHBOURS)
        chosen = chosen[(-likeness[chosen]).argsort()]
        lengths = plays.lengths[found[chosen]]
        chosen = chosen[lengths.cumsum() - lengths < _NEIGHBOUR_ENTRIES]
        return found[chosen], likeness[chosen]

    @cached_property
    def neighbour_entries(self) -> Votes:
        """The neighbours' tracks, each list with its blanks after it, and their list's likeness."""
        lists, likeness = self.neighbours
        starts, lengths = self.plays.starts[lists], self.plays.lengths[lists] + REACH
        tracks = self.plays.flat.take(runs(starts, lengths))
        return np.asarray(tracks, np.intp), likeness.repeat(lengths)

    @property
    def in_neighbours(self) -> Votes:
        """Playlist-kNN."""
        tracks, likeness = self.neighbour_entries
        return tracks, likeness * likeness

    def alignment(self, tally: Tally, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How much of the context is just before each neighbour entry, and just after.

        `places` are those of the entries in `tally`.
        """
        recency = np.zeros(len(tally.keys) + 1, np.float32)
        recency[tally.find(self.context[::-1])] = RECENCY[: len(self.context)][::-1]
        hits = np.zeros(len(places) + 2 * REACH, np.float32)
        hits[REACH:-REACH] = recency.take(places)
        before = np.correlate(hits[:-REACH], _KERNELS[0])[:-1]
        return before, np.correlate(hits[REACH:], _KERNELS[1])[1:]
