"""Why a track is in an answer: the source that counted most, and the seed tracks behind it."""

from collections.abc import Callable

import numpy as np

from jplcont.data.groups import KINDS
from jplcont.eval.baselines import NEIGHBOURS, POPULARITY, RULES
from jplcont.eval.candidates import Candidates
from jplcont.eval.features import COLUMNS, SEED, SEQUENCE
from jplcont.eval.plays import CONTEXT, NEARNESS, RECENCY, best
from jplcont.eval.reranker import RERANKED, Reranker
from jplcont.models.table import unit

CONTENT = "content"
_SEEDS = 3
Reason = tuple[str, np.ndarray]  # the source, and rows of the history


def model_reason(
    row: int, history: np.ndarray, vectors: Callable[[np.ndarray], np.ndarray], played: int
) -> Reason:
    """The recent tracks that the model holds most alike."""
    context = history[: -CONTEXT - 1 : -1]
    likeness = unit(vectors(context)) @ vectors(np.array([row]))[0]
    return SEQUENCE if row < played else CONTENT, _strongest(
        context, likeness * RECENCY[: len(context)]
    )


def ranker_reasons(reranker: Reranker, found: Candidates, rows: np.ndarray) -> list[Reason]:
    """A source counts by how far a score falls when its features are made typical."""
    evidence, retriever, reasons = found.evidence, reranker.retriever, []
    context, sources = evidence.context, [name for name in COLUMNS if name != SEED]
    for row in rows.tolist():
        source = SEQUENCE
        if row in found.rows and (source := reranker.source) == RERANKED:
            without = np.tile(found.features[found.rows == row], (len(sources), 1))
            for features, name in zip(without, sources, strict=True):
                features[COLUMNS[name]] = np.median(found.features[:, COLUMNS[name]], 0)
            source = sources[reranker.scores(without).argmin()]
        weights: np.ndarray = np.zeros(len(context))
        if source == RULES:
            ages, shares, after = evidence.followers
            weights = np.bincount(ages, shares * ((after == row) @ NEARNESS), len(context))
        elif source == NEIGHBOURS:
            weights = _shared_with_neighbours(found, row) * RECENCY[: len(context)]
        elif source in KINDS:
            groups = retriever.groups[source]
            same = (groups[context] == groups[row]) & (groups[row] != retriever.unknown)
            weights = same * RECENCY[: len(context)]
        if weights.any() or source == POPULARITY:
            reasons.append((source, _strongest(context, weights)))
        else:
            reasons.append(model_reason(row, evidence.history, retriever.vectors, retriever.played))
    return reasons


def _shared_with_neighbours(found: Candidates, row: int) -> np.ndarray:
    """For each track of the context, the likeness of the neighbours that hold both it and `row`."""
    evidence, plays = found.evidence, found.evidence.plays
    weights = np.zeros(len(evidence.context))
    for number, likeness in zip(*evidence.neighbours, strict=True):
        tracks = plays.flat[plays.starts[number] :][: plays.lengths[number]]
        if row in tracks:
            weights += likeness * np.isin(evidence.context, tracks)
    return weights


def _strongest(context: np.ndarray, weights: np.ndarray) -> np.ndarray:
    chosen = best(weights, _SEEDS)
    return context[chosen[np.argsort(-weights[chosen])]]
