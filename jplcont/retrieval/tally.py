"""Votes summed by track, at a cost that follows the votes and not the catalogue."""

from typing import NamedTuple, Self

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.retrieval.compiled import Kernel, scratch
from jplcont.retrieval.queries import QueryBatch
from jplcont.retrieval.selection import highest, mark, number


class Tally(NamedTuple):
    """For each query, the tracks that have votes and may be listed, and the sums of those votes.

    >>> queries = QueryBatch.of(Ragged.from_lists([[6]]), rows=100)
    >>> tally = Tally.of(Ragged.from_lists([[70, 5, 6, 70]]), np.array([1, 2, 9, 4]), queries)
    >>> tally.best(1).to_lists(), tally.at(Ragged.from_lists([[70, 6, 5]])).tolist()
    ([[70]], [5.0, 0.0, 2.0])
    """

    tracks: np.ndarray  # uint32, which spares a kernel the test for a negative index
    sums: np.ndarray
    offsets: np.ndarray  # as in `Ragged`
    rows: int

    @classmethod
    def with_room(cls, votes: np.ndarray, rows: int) -> Self:
        """An empty one, for a kernel to fill with up to this many `votes` for each query."""
        size = np.minimum(votes, rows + 1).sum() + 1
        return cls(np.empty(size, np.uint32), np.empty(size), np.zeros(len(votes) + 1, int), rows)

    @classmethod
    def of(cls, votes: Ragged, weights: np.ndarray, queries: QueryBatch) -> Self:
        """From each query's votes, which are rows or blanks, and a positive weight for each."""
        tracks, weights = votes.values.astype(np.uint32), np.array(weights, float)
        if len(votes) != len(queries) or len(weights) != len(tracks) or (weights < 0).any():
            raise ValueError("each query needs a list of votes, and each vote a positive weight")
        if tracks.max(initial=0) > queries.rows:
            raise IndexError(f"a vote is for a track that is not among the {queries.rows} rows")
        tally, sums = cls.with_room(votes.lengths, queries.rows), scratch(queries.rows, float)
        _count(tracks, votes.offsets, weights, queries.rules, sums, *tally[:3])
        return tally

    def best(self, count: int) -> Ragged:
        """Each query's tracks with the highest sums, in no order."""
        lengths = Ragged(self.tracks, self.offsets).lengths
        offsets, room = np.zeros_like(self.offsets), np.empty(lengths.max(initial=0))
        places = np.empty((len(lengths) + 1) * count, int)
        _best(*self[:3], count, room, places, offsets)
        return Ragged(self.tracks[places[: offsets[-1]]].view(np.int32), offsets)

    def at(self, candidates: Ragged) -> np.ndarray:
        """The sum of each entry. A query's candidates are distinct."""
        found, marks = np.zeros(len(candidates.values) + 1), scratch(self.rows, np.int32)
        _look_up(*self[:3], candidates.values, candidates.offsets, marks, found)
        return found[1:]


@Kernel
def vote(track: int, weight: float, sums: np.ndarray, tracks: np.ndarray, end: int) -> int:
    """Adds to the track's sum. Its first vote also appends it to `tracks`, whose `end` it gives."""
    earlier = sums[track]
    sums[track] = earlier + weight
    tracks[np.uint64(end)] = track
    return end + (earlier == 0)


@Kernel
def collect(
    query: int,
    end: int,
    rules: tuple[np.ndarray, ...],
    sums: np.ndarray,
    tracks: np.ndarray,
    totals: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """After a query's last vote: moves the sums of the tracks that it may list to `totals`."""
    ruled_out, edges, allowed = rules
    for row in ruled_out[edges[query] : edges[query + 1]]:
        sums[row] = 0
    kept = np.uint64(offsets[query])
    for track in tracks[offsets[query] : end]:
        total = sums[track]
        tracks[kept], totals[kept], sums[track] = track, total, 0
        kept += np.uint64((total > 0) & allowed[track])
    offsets[query + 1] = kept


@Kernel
def _count(
    votes: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
    rules: tuple[np.ndarray, ...],
    sums: np.ndarray,
    tracks: np.ndarray,
    totals: np.ndarray,
    offsets: np.ndarray,
) -> None:
    for query in range(len(edges) - 1):
        end = offsets[query]
        for i in range(edges[query], edges[query + 1]):
            if weights[i] > 0:
                end = vote(votes[i], weights[i], sums, tracks, end)
        collect(query, end, rules, sums, tracks, totals, offsets)


@Kernel
def _best(
    tracks: np.ndarray,
    sums: np.ndarray,
    edges: np.ndarray,
    count: int,
    room: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
) -> None:
    for query in range(len(edges) - 1):
        start, stop, chosen = edges[query], edges[query + 1], places[offsets[query] :][:count]
        found = highest(tracks[start:stop], sums[start:stop], chosen, room)
        for i in range(found):
            chosen[i] += start
        offsets[query + 1] = offsets[query] + found


@Kernel
def _look_up(
    tracks: np.ndarray,
    sums: np.ndarray,
    edges: np.ndarray,
    candidates: np.ndarray,
    offsets: np.ndarray,
    marks: np.ndarray,
    found: np.ndarray,
) -> None:
    for query in range(len(edges) - 1):
        own, out = candidates[offsets[query] : offsets[query + 1]], found[offsets[query] :]
        voted, totals = tracks[edges[query] : edges[query + 1]], sums[edges[query] :]
        number(marks, own)
        before = out[0]  # tracks that are no candidates land here, which saves a branch
        for i in range(len(voted)):
            out[np.uint32(marks[voted[i]])] = totals[i]
        out[0] = before
        mark(marks, own, 0)
