"""Retrieve, then rerank: the system that answers by default."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.eval.baselines import stacked
from jplcont.eval.candidates import DEPTH, Candidates, Retriever
from jplcont.eval.features import COLUMNS
from jplcont.eval.scorers import DotScorer, Top
from jplcont.models.ranker import ranker_scores

RERANKED = "reranked"
Ranker = dict[str, Any]  # the network's weights, and the features' "mean" and "scale"


def standardised(ranker: Ranker, features: np.ndarray) -> np.ndarray:
    return (features - ranker["mean"]) / ranker["scale"]


@dataclass(frozen=True, eq=False)
class Reranker:
    sequence: DotScorer
    retriever: Retriever
    ranker: Ranker
    source: str = RERANKED  # or the one source that validated better

    @property
    def rows(self) -> int:
        return self.sequence.rows

    def scores(self, features: np.ndarray) -> np.ndarray:
        if self.source == RERANKED:
            return ranker_scores(self.ranker, standardised(self.ranker, features))
        return features[..., COLUMNS[self.source].start]

    def retrieved(
        self, histories: Ragged, k: int, allowed: np.ndarray | None = None
    ) -> Iterator[tuple[Candidates, np.ndarray]]:
        """For each history, its candidates and the sequence model's own best `k`."""
        numbers = iter(range(len(histories)))
        for lists, _, vectors in self.sequence.searches(histories, max(k, DEPTH), allowed):
            for place, number in zip(range(len(lists)), numbers, strict=False):
                ruled_out = history = histories[number]
                if allowed is not None:
                    ruled_out = ~allowed
                    ruled_out[history] = True
                counted = self.retriever.counted(history, ruled_out)  # while the device works
                own, vector = np.asarray(lists)[place], np.asarray(vectors)[place]
                yield self.retriever.candidates(counted, vector, own[:DEPTH]), own[own >= 0]

    def top(self, histories: Ragged, k: int, allowed: np.ndarray | None = None) -> Top:
        k = min(k, self.rows)
        return stacked([self._list(*one, k) for one in self.retrieved(histories, k, allowed)], k)

    def _list(self, found: Candidates, own: np.ndarray, k: int) -> Top:
        """The candidates in order, then the rest of the sequence model's `own` list.

        The ranker has never seen a track without plays succeed, so those keep the places that the
        sequence model's calibrated scores give them.
        """
        scores = self.scores(found.features)
        order = np.argsort(-scores, kind="stable")[:k]
        rows, scores, cold = found.rows[order], scores[order], own >= self.retriever.played
        if len(rows) < k:
            rest = own[~cold & ~np.isin(own, rows)]
            rows = np.append(rows, rest)
            scores = np.append(scores, np.full(len(rest), scores.min(initial=0)))
        if not cold.any():
            return rows, scores
        before = np.minimum(np.flatnonzero(cold) - np.arange(cold.sum()), len(rows))
        displaced = np.append(scores, scores.min(initial=0))[before]
        return np.insert(rows, before, own[cold]), np.insert(scores, before, displaced)
