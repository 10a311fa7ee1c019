"""Retrieve, then rerank: the system that answers by default."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.models.ranker import ranker_scores
from jplcont.retrieval.candidates import Candidates, Retriever
from jplcont.retrieval.inverted_index import REACH
from jplcont.retrieval.lists import Spread, Top, stacked
from jplcont.retrieval.queries import BATCH, QueryBatch
from jplcont.retrieval.scorers import DotScorer
from jplcont.retrieval.selection import falling_order, filled
from jplcont.retrieval.sources.base import DEPTH
from jplcont.retrieval.sources.sequence_model import SEQUENCE, sequence_features
from jplcont.system.threads import in_threads

RERANKED = "reranked"
Ranker = dict[str, Any]  # the network's weights, the "features" by name, their "mean" and "scale"
_SEARCHED = 8 * BATCH  # histories that the sequence model takes while the threads count for others
# Candidates in one matrix product. BLAS keeps so small a product on the caller's thread, where a
# larger one would start threads that spin on the cores which the other batches need.
_SCORED = 64


class Searched(NamedTuple):
    """A batch of queries, with what the sequence model makes of them."""

    first: int  # the number of its first query
    queries: QueryBatch
    lists: np.ndarray  # [queries, at least DEPTH rows if there are so many]
    outputs: np.ndarray


def standardised(ranker: Ranker, features: np.ndarray) -> np.ndarray:
    return (features - ranker["mean"]) / ranker["scale"]


@dataclass(frozen=True, eq=False)
class Reranker:
    sequence: DotScorer
    table: np.ndarray  # its rows on the host, as far as the played ones at least
    vectors: Callable[[np.ndarray], np.ndarray]  # of any of its rows
    retriever: Retriever
    ranker: Ranker
    source: str = RERANKED  # or the one source that validated better
    spread: Spread = in_threads

    @property
    def rows(self) -> int:
        return self.sequence.rows

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([self.retriever.features.index(name) for name in self.ranker["features"]])

    def scores(self, features: np.ndarray) -> np.ndarray:
        """[candidates, features] to [candidates]."""
        if self.source != RERANKED:
            return features[:, self.retriever.columns[self.source].start]
        count, width = len(features), len(self._columns)
        inputs = np.zeros((width, count + -count % _SCORED), np.float32).T
        inputs[:count] = standardised(self.ranker, features[:, self._columns])
        return ranker_scores(self.ranker, inputs.reshape(-1, _SCORED, width)).ravel()[:count]

    def searched(
        self,
        histories: Ragged,
        k: int,
        allowed: np.ndarray | None = None,
        ruled_out: Ragged | None = None,
    ) -> Iterator[Searched]:
        """The histories in batches, each with the sequence model's own best `k`."""
        queries = QueryBatch.of(histories, self.rows, allowed, ruled_out)
        for number, some in enumerate(queries.parts(_SEARCHED)):
            lists, _, outputs = self.sequence.search(some.histories, max(k, DEPTH), allowed)
            for start, batch in zip(range(0, len(some), BATCH), some.parts(), strict=True):
                span = slice(start, start + BATCH)
                yield Searched(number * _SEARCHED + start, batch, lists[span], outputs[span])

    def candidates(self, batch: Searched) -> Candidates:
        found = self.retriever.candidates(batch.queries, batch.lists[:, :DEPTH])
        last = batch.queries.contexts.heads(REACH)
        recent = self.vectors(last.values), last.lengths
        own = sequence_features(self.table, found.rows, batch.outputs, *recent)
        found.features[:, self.retriever.columns[SEQUENCE]] = own.T
        if not last.lengths.all():  # without a seed, no feature says anything
            found.features[(last.lengths == 0).repeat(found.rows.lengths)] = 0
        return found

    def top(self, histories: Ragged, k: int, allowed: np.ndarray | None = None) -> Top:
        k = min(k, self.rows)
        return stacked(
            self.spread(partial(self._lists, k), self.searched(histories, k, allowed)), k
        )

    def _lists(self, k: int, batch: Searched) -> Top:
        """The candidates in order, then the rest of the sequence model's own list."""
        rows, features = self.candidates(batch)
        scores, cold = self.scores(features), batch.lists >= self.retriever.index.played
        order = falling_order(scores, rows)
        ranked, rest = Ragged(rows.values[order], rows.offsets), np.where(cold, -1, batch.lists)
        top = filled(ranked, scores[order], rest, batch.queries, k)
        return _with_cold(*top, batch.lists, cold) if cold.any() else top


def _with_cold(rows: np.ndarray, scores: np.ndarray, own: np.ndarray, cold: np.ndarray) -> Top:
    """Puts in the `cold` tracks of the sequence model's `own` lists, at the scores they displace.

    The ranker has never seen a track without plays succeed, so those keep the places that the
    sequence model's calibrated scores give them, or else follow the last of the `rows`.

    >>> own = np.array([[9, 1, 2, 8]])
    >>> _with_cold(np.array([[2, 1, -1, -1]]), np.array([[5, 4, 0, 0]]), own, own > 7)
    (array([[9, 2, 1, 8]]), array([[5, 5, 4, 0]]))
    """
    after_the_last = (rows >= 0).sum(1)[:, None] + cold.cumsum(1) - 1
    lists, places = cold.nonzero()
    inserted = np.full(own.shape, -1, rows.dtype)
    inserted[lists, np.minimum(places, after_the_last[cold])] = own[cold]
    inserted = inserted[:, : rows.shape[1]]
    warm_before = (inserted < 0).cumsum(1) - (inserted < 0)
    rows, scores = (np.take_along_axis(one, warm_before, 1) for one in (rows, scores))
    return np.where(inserted < 0, rows, inserted), scores
