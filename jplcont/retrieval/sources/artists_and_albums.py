"""The most played tracks of the seed's artists, and of its albums."""

import numpy as np
from numpy.typing import ArrayLike

from jplcont.data.groups import KINDS, members
from jplcont.data.ragged import runs
from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.sources.base import (
    CONTEXT,
    RECENCY,
    CandidateSource,
    Proposal,
    Query,
    VoteCount,
)
from jplcont.retrieval.tally import Tally

_GROUP_HITS = 100  # the most played tracks of a group that can be candidates
_SLOW_DECAY = 0.95 ** np.arange(CONTEXT)


class SameArtist(CandidateSource):
    name = "artist"
    features = ("score", "age", "lately", "times", "plays", "tracks", "stickiness")

    def __init__(self, index: InvertedIndex, groups: np.ndarray) -> None:
        self.index, own = index, groups[:, KINDS.index(self.name)]
        self._unknown = own.max(initial=-1) + 1  # a last group, with no members
        self._groups = np.where(own < 0, self._unknown, own).astype(np.intp)
        self._members = members(own[: index.played, None], self._unknown + 1)
        self._sizes = self._members.lengths
        plays = np.bincount(self._groups, index.counts)[: self._unknown]
        self._plays = np.append(np.maximum(plays, 1), 1)

    def propose(self, query: Query) -> Proposal:
        """Each track counts by its share of its group's plays."""
        groups = self._groups[query.context]
        taken = np.minimum(self._sizes[groups], _GROUP_HITS)
        if not taken.any():
            return super().propose(query)
        rows = self._members.values[runs(self._members.offsets[groups], taken)]
        weights = (RECENCY[: len(groups)] / self._plays[groups]).repeat(taken)
        count = VoteCount((rows, weights * self.index.counts.take(rows)), query, self.index.rows)
        return Proposal(count.best(count.scores), count)

    def describe(self, query: Query, count: VoteCount | None, candidates: np.ndarray) -> ArrayLike:
        if count is None:
            return 0
        own, earlier = self._groups[candidates], self._groups[query.history]
        recent = earlier[-CONTEXT:]
        stays = (recent[1:] == recent[:-1]) & (recent[1:] != self._unknown)
        return [
            np.log1p(1e3 * count.scores[count.find(candidates)]),
            *in_history(own, earlier, self._unknown),
            np.log(self._plays[own]),
            np.log1p(self._sizes[own]),
            np.full(len(own), np.count_nonzero(stays) / len(recent)),
        ]

    def explain(self, query: Query, count: VoteCount | None, row: int) -> np.ndarray:
        groups = self._groups[query.context]
        return ((groups == self._groups[row]) & (groups != self._unknown)) * RECENCY[: len(groups)]


class SameAlbum(SameArtist):
    name = "album"


def in_history(own: np.ndarray, history: np.ndarray, unknown: int) -> np.ndarray:
    """How lately and often the `history`'s groups were each candidate's `own`."""
    tally = Tally(unknown + 1, history[history != unknown])
    places = tally.find(history)
    context = places[: -CONTEXT - 1 : -1]
    lately = tally.sums(context, _SLOW_DECAY[: len(context)])
    by_place = np.array([np.full(len(lately), 2 * CONTEXT), lately, tally.sums(places)])
    by_place[0, context[::-1]] = np.arange(len(context))[::-1]
    by_place[:, -1] = 2 * CONTEXT, 0, 0
    return np.log1p(by_place).take(tally.find(own), 1)
