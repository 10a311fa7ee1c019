"""Counting systems that a model has to beat. Rows are in order of plays, which settles ties."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.lists import Spread, Top, stacked
from jplcont.retrieval.queries import QueryBatch
from jplcont.retrieval.selection import filled
from jplcont.retrieval.sources.neighbours import PlaylistKnn, neighbour_tally
from jplcont.retrieval.sources.popularity import Popularity
from jplcont.retrieval.sources.rules import SequentialRules, rule_tally
from jplcont.retrieval.tally import Tally
from jplcont.system.threads import in_threads


@dataclass(frozen=True, eq=False)
class CountScorer:
    """Tracks by their sums in a `tally`, and after them those of a fixed `order`."""

    order: np.ndarray
    rows: int
    tally: Callable[[QueryBatch], Tally] | None = None
    spread: Spread = in_threads

    def top(self, histories: Ragged, k: int, allowed: np.ndarray | None = None) -> Top:
        k, queries = min(k, self.rows), QueryBatch.of(histories, self.rows, allowed)
        order = self.order if allowed is None else self.order[allowed[self.order]]
        return stacked(self.spread(partial(self._lists, k, order), queries.parts()), k)

    def _lists(self, k: int, order: np.ndarray, queries: QueryBatch) -> Top:
        found, scores = Ragged.from_lists([[]] * len(queries)), np.zeros(0)
        if self.tally:
            tally = self.tally(queries)
            found = tally.best(k)
            scores = tally.at(found)
            places = np.lexsort((found.values, -scores, found.owners()))
            found, scores = Ragged(found.values[places], found.offsets), scores[places]
        return filled(found, scores, order[None, : k + queries.ruled_out.lengths.max()], queries, k)


def popularity_scorer(counts: np.ndarray) -> CountScorer:
    played = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return CountScorer(played, len(counts))


def counting_scorers(index: InvertedIndex) -> dict[str, CountScorer]:
    popular = popularity_scorer(index.counts)
    return {
        Popularity.name: popular,
        SequentialRules.name: replace(popular, tally=partial(rule_tally, index)),
        PlaylistKnn.name: replace(popular, tally=partial(neighbour_tally, index)),
    }
