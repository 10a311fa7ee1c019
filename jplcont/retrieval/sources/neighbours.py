"""Playlist-kNN: the tracks of the playlists that share most with the seed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jplcont.data.ragged import runs
from jplcont.retrieval.inverted_index import NEARNESS, REACH, InvertedIndex
from jplcont.retrieval.lists import best
from jplcont.retrieval.sources.base import (
    CONTEXT,
    RECENCY,
    CandidateSource,
    Proposal,
    Query,
    VoteCount,
    Votes,
    sums_by_candidate,
)
from jplcont.retrieval.tally import Tally

_NEIGHBOURS, _MOST_ENTRIES = 100, 30_000
_DECAY = 0.93 ** np.arange(CONTEXT)
_KERNELS = np.array([NEARNESS[::-1], NEARNESS], np.float32)
_SCALES = np.array([1e2, 1e5, 10, 1e2, 1e3, 1e2, 1])[:, None]


def nearest_playlists(index: InvertedIndex, query: Query) -> tuple[np.ndarray, np.ndarray]:
    """Their numbers, and how much each shares with the context. Rare tracks tell more."""
    taken, entries = index.latest_plays(query.context)
    rarity = np.log1p(len(index.lengths) / np.maximum(index.counts[query.context], 1))
    weights = _DECAY[: len(taken)] * rarity
    owners = index.owners.take(entries).astype(np.intp)
    tally = Tally(len(index.lengths), owners)
    overlaps = tally.sums(tally.places(owners), (weights / weights.sum()).repeat(taken))[:-1]
    likeness = overlaps / np.sqrt(np.sqrt(index.lengths[tally.keys] + 10))
    chosen = best(likeness, _NEIGHBOURS)
    chosen = chosen[(-likeness[chosen]).argsort()]
    lengths = index.lengths[tally.keys[chosen]]
    chosen = chosen[lengths.cumsum() - lengths < _MOST_ENTRIES]
    return tally.keys[chosen], likeness[chosen]


def neighbour_votes(index: InvertedIndex, query: Query) -> Votes:
    """The neighbours' tracks, each list with its blanks after it, weighing likeness squared."""
    playlists, likeness = nearest_playlists(index, query)
    lengths = index.lengths[playlists] + REACH
    tracks = index.flat.take(runs(index.starts[playlists], lengths))
    return np.asarray(tracks, np.intp), (likeness * likeness).repeat(lengths)


class Alignment(NamedTuple):
    """For each vote: its list's likeness, and how much of the context is just before and after."""

    votes: VoteCount
    likeness: np.ndarray
    before: np.ndarray
    after: np.ndarray


class PlaylistKnn(CandidateSource):
    name = "playlist-kNN"
    features = (
        "score",
        "best likeness",
        "best alignment",
        "aligned score",
        "aligned with the most alike",
        "aligned in reverse",
        "neighbours",
    )

    def propose(self, query: Query) -> Proposal:
        count = VoteCount(neighbour_votes(self.index, query), query, self.index.rows)
        recency = np.zeros(len(count.scores), np.float32)
        recency[count.find(query.context[::-1])] = RECENCY[: len(query.context)][::-1]
        hits = np.zeros(len(count.voted) + 2 * REACH, np.float32)
        hits[REACH:-REACH] = recency.take(count.voted)
        before = np.correlate(hits[:-REACH], _KERNELS[0])[:-1]
        after = np.correlate(hits[REACH:], _KERNELS[1])[1:]
        likeness = np.sqrt(count.weights)
        aligned = count.sums(count.voted, before * likeness)
        rows = np.append(count.best(count.scores), count.best(aligned))
        return Proposal(rows, Alignment(count, likeness, before, after))

    def describe(self, query: Query, alignment: Alignment, candidates: np.ndarray) -> ArrayLike:
        """High powers stand in for the best single neighbour."""
        count, numbers = alignment.votes, alignment.votes.numbers(candidates)
        hits = (numbers > 0).take(count.voted).nonzero()[0]
        found = numbers.take(count.voted.take(hits))
        likeness, before, after = (values.take(hits) for values in alignment[1:])
        squares, before = likeness * likeness, before.astype(float)
        weights = squares * squares, before * before * before, before * likeness, before * squares
        every = *weights, after * likeness, None
        sums = [sums_by_candidate(found, one, len(candidates)) for one in every]
        return np.log1p(_SCALES * np.array([count.scores[count.find(candidates)], *sums]))

    def explain(self, query: Query, alignment: Alignment, row: int) -> np.ndarray:
        """The likeness of the neighbours that hold both that track and `row`."""
        tracks, weights = alignment.votes.tracks, np.zeros(len(query.context))
        lists = np.cumsum(tracks == self.index.rows)  # equal between two runs of blanks
        for number in np.unique(lists[tracks == row]):
            own = lists == number
            shared = (query.context[:, None] == tracks[own]).any(1)
            weights += alignment.likeness[own & (tracks == row)][0] * shared
        return weights * RECENCY[: len(weights)]
