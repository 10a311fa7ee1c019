"""Retrieve, then rerank: the system that answers by default."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.models.ranker import ranker_scores
from jplcont.retrieval.blas import one_blas_thread
from jplcont.retrieval.candidates import Candidates, Retriever
from jplcont.retrieval.inverted_index import REACH
from jplcont.retrieval.lists import Top, stacked
from jplcont.retrieval.parallel import spreading
from jplcont.retrieval.scorers import DotScorer
from jplcont.retrieval.sources.base import DEPTH
from jplcont.retrieval.sources.sequence_model import SEQUENCE, sequence_features

RERANKED = "reranked"
Ranker = dict[str, Any]  # the network's weights, the "features" by name, their "mean" and "scale"
_AT_ONCE = 2048  # histories, whose features take about 100 MB


def standardised(ranker: Ranker, features: np.ndarray) -> np.ndarray:
    return (features - ranker["mean"]) / ranker["scale"]


@dataclass(frozen=True, eq=False)
class Reranker:
    sequence: DotScorer
    vectors: Callable[[np.ndarray], np.ndarray]  # of its rows, on the host
    retriever: Retriever
    ranker: Ranker
    source: str = RERANKED  # or the one source that validated better

    @property
    def rows(self) -> int:
        return self.sequence.rows

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([self.retriever.features.index(name) for name in self.ranker["features"]])

    @one_blas_thread()
    def scores(self, features: np.ndarray) -> np.ndarray:
        if self.source == RERANKED:
            wanted = features[..., self._columns]
            return ranker_scores(self.ranker, standardised(self.ranker, wanted))
        return features[..., self.retriever.columns[self.source].start]

    def retrieved(
        self, histories: Ragged, k: int, allowed: np.ndarray | None = None
    ) -> Iterator[tuple[Candidates, np.ndarray]]:
        """For each history, its candidates and the sequence model's own best `k`."""
        retrieve = partial(self.retriever.candidates, allowed=allowed)
        with spreading(len(histories)) as for_each:
            for some in histories.parts(_AT_ONCE):
                lists, _, queries = self.sequence.search(some, max(k, DEPTH), allowed)
                for n, found in enumerate(for_each(retrieve, some, lists[:, :DEPTH])):
                    yield self.completed(found, some[n], queries[n]), lists[n][lists[n] >= 0]

    @one_blas_thread()
    def completed(self, found: Candidates, history: np.ndarray, query: np.ndarray) -> Candidates:
        """With the sequence model's features filled in."""
        if len(found.rows) and len(history):
            vectors, recent = self.vectors(found.rows), self.vectors(history[-REACH:])
            own = sequence_features(vectors, recent, query)
            found.features[:, self.retriever.columns[SEQUENCE]] = own.T
        return found

    def top(self, histories: Ragged, k: int, allowed: np.ndarray | None = None) -> Top:
        k = min(k, self.rows)
        return stacked([self.listed(*one, k) for one in self.retrieved(histories, k, allowed)], k)

    def listed(self, found: Candidates, own: np.ndarray, k: int) -> Top:
        """The candidates in order, then the rest of the sequence model's `own` list.

        The ranker has never seen a track without plays succeed, so those keep the places that the
        sequence model's calibrated scores give them.
        """
        scores = self.scores(found.features)
        order = np.argsort(-scores, kind="stable")[:k]
        rows, scores, cold = found.rows[order], scores[order], own >= self.retriever.index.played
        if len(rows) < k:
            rest = own[~cold & ~np.isin(own, rows)]
            rows = np.append(rows, rest)
            scores = np.append(scores, np.full(len(rest), scores.min(initial=0)))
        if not cold.any():
            return rows, scores
        before = np.minimum(np.flatnonzero(cold) - np.arange(cold.sum()), len(rows))
        displaced = np.append(scores, scores.min(initial=0))[before]
        return np.insert(rows, before, own[cold]), np.insert(scores, before, displaced)
