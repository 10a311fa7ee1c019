"""Sequential rules: the tracks that followed a recent one in other playlists."""

import numpy as np
from numpy.typing import ArrayLike

from jplcont.retrieval.inverted_index import NEARNESS, REACH, InvertedIndex
from jplcont.retrieval.sources.base import (
    RECENCY,
    CandidateSource,
    Proposal,
    Query,
    VoteCount,
    Votes,
    sums_by_candidate,
)

_RULE_CONTEXT = 20


def rule_votes(index: InvertedIndex, query: Query) -> Votes:
    """The REACH tracks after each play of a recent one, weighing 1 / gap."""
    taken, entries = index.latest_plays(query.context[:_RULE_CONTEXT])
    weights = (RECENCY[: len(taken)] / np.maximum(taken, 1))[:, None] * NEARNESS
    after = index.reach(index.places.take(entries) + 1)
    return after.ravel().astype(np.intp), weights.repeat(taken, 0).ravel()


class SequentialRules(CandidateSource):
    name = "sequential rules"
    features = ("score", "after the last", "after the last three", "share next", "times next")

    def propose(self, query: Query) -> Proposal:
        count = VoteCount(rule_votes(self.index, query), query, self.index.rows)
        return Proposal(count.best(count.scores), count)

    def describe(self, query: Query, count: VoteCount, candidates: np.ndarray) -> ArrayLike:
        taken = self.index.plays_taken(query.context[:3])
        last, three = REACH * taken[0], REACH * taken.sum()
        found = count.numbers(candidates).take(count.voted[:three])
        times_next = sums_by_candidate(found[:last:REACH], None, len(candidates))
        shares = [
            count.scores[count.find(candidates)],
            sums_by_candidate(found[:last], count.weights[:last], len(candidates)),
            sums_by_candidate(found, count.weights[:three], len(candidates)),
            times_next / max(taken[0], 1),
        ]
        return np.log1p([*(1e3 * np.array(shares)), times_next])

    def explain(self, query: Query, count: VoteCount, row: int) -> np.ndarray:
        taken = self.index.plays_taken(query.context[:_RULE_CONTEXT])
        ages = np.arange(len(taken)).repeat(REACH * taken)
        return np.bincount(ages, count.weights * (count.tracks == row), len(query.context))
