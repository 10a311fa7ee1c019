"""The most played tracks of the seed's artists, and of its albums."""

import numpy as np
from numpy.typing import ArrayLike

from jplcont.data.groups import KINDS, members
from jplcont.data.ragged import Ragged
from jplcont.retrieval.compiled import Kernel, scratch
from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.queries import CONTEXT, QueryBatch, places_in, sums_of
from jplcont.retrieval.selection import mark, occurrences
from jplcont.retrieval.sources.base import DEPTH, RECENCY, CandidateSource, Proposal
from jplcont.retrieval.tally import Tally

_GROUP_HITS = 100  # the most played tracks of a group that can be candidates
_SLOW_DECAY = 0.95 ** np.arange(CONTEXT)


class SameArtist(CandidateSource):
    name = "artist"
    features = ("score", "age", "lately", "times", "plays", "tracks", "stickiness")

    def __init__(self, index: InvertedIndex, groups: np.ndarray) -> None:
        self.index, own = index, groups[:, KINDS.index(self.name)]
        self._unknown = int(own.max(initial=-1)) + 1  # a last group, with no members
        self._groups = np.where(own < 0, self._unknown, own).astype(np.int32)
        self._members = members(own[: index.played, None], self._unknown + 1)
        self._sizes = self._members.lengths
        plays = np.bincount(self._groups, index.counts, self._unknown)[: self._unknown]
        self._plays = np.append(plays, 0).astype(np.int64)

    def _totals(self, groups: Ragged, left_out: np.ndarray) -> np.ndarray:
        """[2, entries]: each group's plays and played tracks, outside the playlist `left_out`."""
        totals = np.array([self._plays.take(groups.values), self._sizes.take(groups.values)])
        if left_out.max() >= 0:
            own = self.index.playlists(left_out)
            # A track that is played nowhere else counts once, however often it is repeated there.
            once = np.zeros(len(own.values), bool)
            keys = own.owners().astype(np.int64) << 32 | own.values
            once[np.unique(keys, return_index=True)[1]] = True
            gone = own.keep(once & (self.index.plays(own, left_out) == 0))
            for total, tracks in zip(totals, (own, gone), strict=True):
                theirs = Ragged(self._groups[tracks.values], tracks.offsets)
                total -= occurrences(groups, theirs, self._unknown)
        return totals.clip([[1], [0]])

    def propose(self, queries: QueryBatch) -> Proposal:
        """Each track counts by its share of its group's plays."""
        contexts = queries.contexts
        groups = self._groups.take(contexts.values)
        taken = np.minimum(self._sizes[groups], _GROUP_HITS)
        if not taken.any():
            return super().propose(queries)
        plays, sizes = self._totals(Ragged(groups, contexts.offsets), queries.left_out)
        rows = self._members.spans(self._members.offsets[groups], taken)
        votes = Ragged(rows.values, rows.offsets[contexts.offsets])
        weights = (RECENCY[places_in(contexts)] / plays).repeat(taken)
        tally = Tally.of(votes, weights * self.index.plays(votes, queries.left_out), queries)
        return Proposal([tally.best(DEPTH)], (tally, sums_of(sizes, contexts.offsets) > 0))

    def describe(
        self, queries: QueryBatch, evidence: tuple[Tally, np.ndarray] | None, candidates: Ragged
    ) -> ArrayLike:
        """All are 0 for a query whose context has no group with a played track."""
        if evidence is None:
            return 0
        (tally, voted), contexts, histories = evidence, queries.contexts, queries.histories
        found = np.empty((len(self.features), len(candidates.values)), np.float32)
        own, earlier = self._groups.take(candidates.values), self._groups.take(histories.values)
        marks = scratch(self._unknown, np.int32)
        room = np.empty((histories.lengths.max() + 1, 3), np.float32)
        lists = own, candidates.offsets, earlier, histories.offsets
        _in_history(*lists, self._unknown, marks, room, found[1:4])
        found[0] = 1e3 * tally.at(candidates)
        found[4:6] = self._totals(Ragged(own, candidates.offsets), queries.left_out) - [[1], [0]]
        np.log1p(found[:6], out=found[:6])
        recent = self._groups[contexts.values]
        stays = (recent != self._unknown) & (places_in(contexts) > 0)
        stays[1:] &= recent[1:] == recent[:-1]
        stickiness = sums_of(stays, contexts.offsets) / np.maximum(contexts.lengths, 1)
        found[6] = stickiness.repeat(candidates.lengths)
        return found if voted.all() else found * voted.repeat(candidates.lengths)

    def explain(self, query: QueryBatch, rows: np.ndarray) -> np.ndarray:
        groups = self._groups[query.contexts[0]]
        same = (groups == self._groups[rows, None]) & (groups != self._unknown)
        return same * RECENCY[: len(groups)]


class SameAlbum(SameArtist):
    name = "album"


@Kernel
def _in_history(
    own: np.ndarray,
    offsets: np.ndarray,
    earlier: np.ndarray,
    edges: np.ndarray,
    unknown: int,
    marks: np.ndarray,
    room: np.ndarray,
    found: np.ndarray,
) -> None:
    """How long ago, how lately and how often a history had each candidate's `own` group."""
    room[0, 0], room[0, 1], room[0, 2] = 2 * CONTEXT, 0, 0  # for the groups that it never had
    for query in range(len(edges) - 1):
        history = earlier[edges[query] : edges[query + 1]]
        for age in range(len(history)):
            group = history[len(history) - 1 - age]
            if group == unknown:
                continue
            if not marks[group]:
                marks[group] = new = age + 1
                room[new, 0] = age if age < CONTEXT else 2 * CONTEXT
                room[new, 1] = room[new, 2] = 0
            room[marks[group], 1] += _SLOW_DECAY[age] if age < CONTEXT else 0.0
            room[marks[group], 2] += 1
        for i in range(offsets[query], offsets[query + 1]):
            for feature in range(3):
                found[feature, i] = room[marks[own[i]], feature]
        mark(marks, history, 0)
