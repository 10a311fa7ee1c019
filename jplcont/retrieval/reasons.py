"""Why a track is in an answer: the source that counted most, and the seed tracks behind it."""

from collections.abc import Callable

import numpy as np

from jplcont.models.table import unit
from jplcont.retrieval.candidates import SEED, Candidates
from jplcont.retrieval.lists import best
from jplcont.retrieval.reranker import RERANKED, Reranker
from jplcont.retrieval.sources.base import RECENCY, Query
from jplcont.retrieval.sources.sequence_model import SEQUENCE

CONTENT = "content"
_SEEDS = 3
Reason = tuple[str, np.ndarray]  # the source, and rows of the history


def model_reason(
    row: int, history: np.ndarray, vectors: Callable[[np.ndarray], np.ndarray], played: int
) -> Reason:
    """The recent tracks that the model holds most alike."""
    context = Query(history).context
    likeness = unit(vectors(context)) @ vectors(np.array([row]))[0]
    source = SEQUENCE if row < played else CONTENT
    return source, _strongest(context, likeness * RECENCY[: len(context)])


def ranker_reasons(
    reranker: Reranker, history: np.ndarray, found: Candidates, rows: np.ndarray
) -> list[Reason]:
    retriever, query, reasons = reranker.retriever, Query(history), []
    strongest = _strongest_sources(reranker, found, rows)
    sources = {one.name: one for one in retriever.sources if one.name in strongest.values()}
    evidence = {name: source.propose(query).evidence for name, source in sources.items()}
    for row in rows.tolist():
        name = strongest.get(row, SEQUENCE)
        weights: np.ndarray | None = np.zeros(0)
        if name in sources:
            weights = sources[name].explain(query, evidence[name], row)
        if weights is None:
            reasons.append((name, history[:0]))
        elif weights.any():
            reasons.append((name, _strongest(query.context, weights)))
        else:
            reasons.append(model_reason(row, history, reranker.vectors, retriever.index.played))
    return reasons


def _strongest_sources(reranker: Reranker, found: Candidates, rows: np.ndarray) -> dict[int, str]:
    """A source counts by how far a score falls when its features are made typical."""
    listed, columns = np.isin(found.rows, rows), reranker.retriever.columns
    sources = [name for name in columns if name != SEED]
    if reranker.source != RERANKED or not listed.any():
        return dict.fromkeys(found.rows[listed].tolist(), reranker.source)
    typical = np.median(found.features, 0)
    without = np.tile(found.features[listed], (len(sources), 1, 1))
    for features, name in zip(without, sources, strict=True):
        features[:, columns[name]] = typical[columns[name]]
    strongest = np.array(sources)[reranker.scores(without).argmin(0)]
    return dict(zip(found.rows[listed].tolist(), strongest.tolist(), strict=True))


def _strongest(context: np.ndarray, weights: np.ndarray) -> np.ndarray:
    chosen = best(weights, _SEEDS)
    return context[chosen[np.argsort(-weights[chosen])]]
