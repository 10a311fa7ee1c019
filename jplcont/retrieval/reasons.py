"""Why a track is in an answer: the source that counted most, and the seed tracks behind it."""

from collections.abc import Callable

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.models.table import unit
from jplcont.retrieval.candidates import SEED
from jplcont.retrieval.lists import ordered
from jplcont.retrieval.queries import CONTEXT, QueryBatch
from jplcont.retrieval.reranker import RERANKED, Reranker
from jplcont.retrieval.sources.base import RECENCY
from jplcont.retrieval.sources.sequence_model import SEQUENCE

CONTENT = "content"
_SEEDS = 3
Reason = tuple[str, np.ndarray]  # the source, and rows of the history


def model_reason(
    row: int, history: np.ndarray, vectors: Callable[[np.ndarray], np.ndarray], played: int
) -> Reason:
    """The recent tracks that the model holds most alike."""
    context = history[: -CONTEXT - 1 : -1]
    likeness = unit(vectors(context)) @ vectors(np.array([row]))[0]
    source = SEQUENCE if row < played else CONTENT
    return source, _strongest(context, likeness * RECENCY[: len(context)])


def ranker_reasons(
    reranker: Reranker, histories: Ragged, lists: list[np.ndarray], allowed: np.ndarray | None
) -> list[list[Reason]]:
    """For each row of each history's list."""
    reasons: list[list[Reason]] = []
    for batch in reranker.searched(histories, 1, allowed):
        candidates, features = reranker.candidates(batch)
        each = np.split(features, candidates.offsets[1:-1])
        for number, query in enumerate(batch.queries.parts(1)):
            rows = lists[batch.first + number]
            strongest = _strongest_sources(reranker, candidates[number], each[number], rows)
            names = np.array([strongest.get(row, SEQUENCE) for row in rows.tolist()], str)
            reasons.append(_reasons(reranker, query, rows, names))
    return reasons


def _reasons(
    reranker: Reranker, query: QueryBatch, rows: np.ndarray, names: np.ndarray
) -> list[Reason]:
    """`names` has the source of each row."""
    context, played, found = query.contexts[0], reranker.retriever.index.played, {}
    for source in reranker.retriever.sources:
        if len(own := rows[names == source.name]):
            weights = source.explain(query, own)
            for number, row in enumerate(own):
                if weights is None:
                    found[row] = source.name, context[:0]
                elif weights[number].any():
                    found[row] = source.name, _strongest(context, weights[number])
    history = query.histories[0]
    return [found.get(row) or model_reason(row, history, reranker.vectors, played) for row in rows]


def _strongest_sources(
    reranker: Reranker, candidates: np.ndarray, features: np.ndarray, rows: np.ndarray
) -> dict[int, str]:
    """A source counts by how far a score falls when its features are made typical."""
    listed, columns = np.isin(candidates, rows), reranker.retriever.columns
    sources = [name for name in columns if name != SEED]
    if reranker.source != RERANKED or not listed.any():
        return dict.fromkeys(candidates[listed].tolist(), reranker.source)
    typical = np.median(features, 0)
    without = np.tile(features[listed], (len(sources), 1, 1))
    for changed, name in zip(without, sources, strict=True):
        changed[:, columns[name]] = typical[columns[name]]
    strongest = np.array(sources)[np.argmin([reranker.scores(one) for one in without], 0)]
    return dict(zip(candidates[listed].tolist(), strongest.tolist(), strict=True))


def _strongest(context: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return context[ordered(weights, _SEEDS)]
