"""Counting systems that a model has to beat. Rows are in order of plays, which settles ties."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.lists import Top, ordered, stacked
from jplcont.retrieval.parallel import spreading
from jplcont.retrieval.sources.base import Query, VoteCount, Votes
from jplcont.retrieval.sources.neighbours import PlaylistKnn, neighbour_votes
from jplcont.retrieval.sources.popularity import Popularity
from jplcont.retrieval.sources.rules import SequentialRules, rule_votes


@dataclass(frozen=True, eq=False)
class CountScorer:
    """Tracks by the sum of their `votes`, and after them those of a fixed `order`."""

    order: np.ndarray
    rows: int
    votes: Callable[[Query], Votes] | None = None

    def top(self, histories: Ragged, k: int, allowed: np.ndarray | None = None) -> Top:
        k = min(k, self.rows)
        order = self.order if allowed is None else self.order[allowed[self.order]]
        with spreading(len(histories) if self.votes else 0) as for_each:
            return stacked(for_each(partial(self._list, k, order, allowed), histories), k)

    def _list(
        self, k: int, order: np.ndarray, allowed: np.ndarray | None, history: np.ndarray
    ) -> Top:
        found, scores = order[:0], np.zeros(0)
        if self.votes:
            query = Query(history, allowed)
            count = VoteCount(self.votes(query), query, self.rows)
            chosen = ordered(count.scores * count.eligible, k)
            found, scores = count.keys[chosen], count.scores[chosen]
        if len(found) == k:
            return found, scores
        rest = order[: k + len(history)]
        rest = rest[~np.isin(rest, np.append(history, found))]
        return np.append(found, rest), np.append(scores, np.zeros(len(rest)))


def popularity_scorer(counts: np.ndarray) -> CountScorer:
    played = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return CountScorer(played, len(counts))


def counting_scorers(index: InvertedIndex) -> dict[str, CountScorer]:
    popular = popularity_scorer(index.counts)
    return {
        Popularity.name: popular,
        SequentialRules.name: replace(popular, votes=partial(rule_votes, index)),
        PlaylistKnn.name: replace(popular, votes=partial(neighbour_votes, index)),
    }
