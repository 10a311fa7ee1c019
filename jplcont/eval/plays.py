"""Playlists indexed by track, and what counting in them says about a history.

Nothing is counted beforehand: the pairs of a million playlists would take many times their memory.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view

from jplcont.data.ragged import Ragged, runs

REACH = 10  # a rule joins two tracks up to this far apart
NEARNESS = 1 / np.arange(1, REACH + 1)
CONTEXT = 50  # tracks of a history that find its neighbours
RECENCY = 0.85 ** np.arange(CONTEXT)
_RULE_CONTEXT = 20
_NEIGHBOUR_DECAY, _NEIGHBOURS, _NEIGHBOUR_ENTRIES = 0.93, 100, 30_000
_MOST_PLAYS = 1000  # a hit's latest plays stand for all of them


class Plays:
    """`flat` holds the playlists end to end, with REACH blanks round each. A blank is `rows`."""

    def __init__(self, playlists: Ragged, rows: int) -> None:
        self.rows, self.lengths, owners = rows, playlists.lengths, playlists.owners()
        self.starts = playlists.offsets[:-1] + REACH * np.arange(1, len(playlists) + 1)
        places = np.arange(len(owners), dtype=np.int32) + REACH * (owners + 1)
        self.flat = np.full(len(owners) + REACH * (len(playlists) + 1), rows, np.int32)
        self.flat[places] = playlists.values
        self.windows = sliding_window_view(self.flat, REACH)
        # Transposing is a counting sort, several times as fast as argsort.
        shape = (len(playlists), rows)
        offsets = playlists.offsets.astype(np.int32)
        by_track = scipy.sparse.csr_array((places, playlists.values, offsets), shape).tocsc()
        self.places, self.owners, self.ends = by_track.data, by_track.indices, by_track.indptr[1:]
        self.counts = np.diff(by_track.indptr)


def best(scores: np.ndarray, count: int) -> np.ndarray:
    """Where the `count` highest positive scores are, in no order."""
    found = np.flatnonzero(scores > 0)
    return found if len(found) <= count else found[np.argpartition(scores[found], -count)[-count:]]


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each part is worked out when first asked for. Scores are over the rows and the blank."""

    plays: Plays
    history: np.ndarray

    @cached_property
    def context(self) -> np.ndarray:
        """The latest track first, so that a track's place is its age."""
        return self.history[: -CONTEXT - 1 : -1]

    @cached_property
    def _found(self) -> tuple[np.ndarray, np.ndarray]:
        """How many plays of each track of the context are looked at, and their index entries."""
        taken = np.minimum(self.plays.counts[self.context], _MOST_PLAYS)
        return taken, runs(self.plays.ends[self.context] - taken, taken)

    def tally(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(rows.ravel(), weights.ravel(), self.plays.rows + 1)

    @cached_property
    def followers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each play of a recent track: its age, its weight and the REACH tracks after it."""
        taken, entries = self._found
        taken = taken[:_RULE_CONTEXT]
        ages = np.arange(len(taken))
        weights = RECENCY[ages] / np.maximum(taken, 1)
        after = self.plays.windows[self.plays.places[entries[: taken.sum()]] + 1]
        return ages.repeat(taken), weights.repeat(taken), after

    @cached_property
    def rules(self) -> np.ndarray:
        """Sequential rules: how often a track soon follows each recent one, weighted by 1 / gap."""
        _, weights, after = self.followers
        return self.tally(after, np.outer(weights, NEARNESS))

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The playlists that share most with the context, and how much. Rare tracks tell more."""
        plays, (taken, entries) = self.plays, self._found
        rarity = np.log1p(len(plays.lengths) / np.maximum(plays.counts[self.context], 1))
        weights = _NEIGHBOUR_DECAY ** np.arange(len(taken)) * rarity
        shares = (weights / weights.sum()).repeat(taken)
        overlaps = np.bincount(plays.owners[entries], shares, len(plays.lengths))
        found = np.flatnonzero(overlaps > 0)
        likeness = overlaps[found] / (plays.lengths[found] + 10) ** 0.25
        chosen = best(likeness, _NEIGHBOURS)
        chosen = chosen[np.argsort(-likeness[chosen])]
        lengths = plays.lengths[found[chosen]]
        chosen = chosen[np.cumsum(lengths) - lengths < _NEIGHBOUR_ENTRIES]
        return found[chosen], likeness[chosen]

    @cached_property
    def neighbour_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The neighbours' tracks, each list with its blanks after it, and their list's likeness."""
        lists, likeness = self.neighbours
        lengths = self.plays.lengths[lists] + REACH
        return self.plays.flat[runs(self.plays.starts[lists], lengths)], likeness.repeat(lengths)

    @cached_property
    def alignment(self) -> tuple[np.ndarray, np.ndarray]:
        """For each of those entries, how much of the context is just before it, and just after."""
        recency, kernel = np.zeros(self.plays.rows + 1, np.float32), NEARNESS.astype(np.float32)
        recency[self.context[::-1]] = RECENCY[: len(self.context)][::-1]
        blanks = recency[-1:].repeat(REACH)
        hits = np.concatenate([blanks, recency[self.neighbour_entries[0]], blanks])
        before = np.correlate(hits[:-REACH], kernel[::-1].copy())[:-1]
        return before, np.correlate(hits[REACH:], kernel)[1:]

    @cached_property
    def in_neighbours(self) -> np.ndarray:
        """Playlist-kNN."""
        tracks, likeness = self.neighbour_entries
        return self.tally(tracks, likeness * likeness)
