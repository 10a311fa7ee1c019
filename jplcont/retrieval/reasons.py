"""Why a track is in an answer: the source that counted most, and the seed tracks behind it."""

from collections.abc import Callable

import numpy as np

from jplcont.data.groups import KINDS
from jplcont.models.table import unit
from jplcont.retrieval.baselines import NEIGHBOURS, POPULARITY, RULES
from jplcont.retrieval.candidates import Candidates
from jplcont.retrieval.features import COLUMNS, SEED, SEQUENCE
from jplcont.retrieval.inverted_index import CONTEXT, REACH, RECENCY, Evidence
from jplcont.retrieval.lists import best
from jplcont.retrieval.reranker import RERANKED, Reranker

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


def ranker_reasons(
    reranker: Reranker, history: np.ndarray, found: Candidates, rows: np.ndarray
) -> list[Reason]:
    retriever, reasons = reranker.retriever, []
    evidence = Evidence(retriever.plays, history)
    context, strongest = evidence.context, _strongest_sources(reranker, found, rows)
    for row in rows.tolist():
        source = strongest.get(row, SEQUENCE)
        weights: np.ndarray = np.zeros(len(context))
        if source == RULES:
            (after, shares), taken = evidence.followers, evidence.followed
            ages = np.arange(len(taken)).repeat(REACH * taken)
            weights = np.bincount(ages, shares * (after == row), len(context))
        elif source == NEIGHBOURS:
            weights = _shared_with_neighbours(evidence, row) * RECENCY[: len(context)]
        elif source in KINDS:
            groups = retriever.groups[source]
            same = (groups[context] == groups[row]) & (groups[row] != retriever.unknown)
            weights = same * RECENCY[: len(context)]
        if weights.any() or source == POPULARITY:
            reasons.append((source, _strongest(context, weights)))
        else:
            reasons.append(model_reason(row, history, reranker.vectors, retriever.played))
    return reasons


def _strongest_sources(reranker: Reranker, found: Candidates, rows: np.ndarray) -> dict[int, str]:
    """A source counts by how far a score falls when its features are made typical."""
    listed, sources = np.isin(found.rows, rows), [name for name in COLUMNS if name != SEED]
    if reranker.source != RERANKED or not listed.any():
        return dict.fromkeys(found.rows[listed].tolist(), reranker.source)
    typical = np.median(found.features, 0)
    without = np.tile(found.features[listed], (len(sources), 1, 1))
    for features, name in zip(without, sources, strict=True):
        features[:, COLUMNS[name]] = typical[COLUMNS[name]]
    strongest = np.array(sources)[reranker.scores(without).argmin(0)]
    return dict(zip(found.rows[listed].tolist(), strongest.tolist(), strict=True))


def _shared_with_neighbours(evidence: Evidence, row: int) -> np.ndarray:
    """For each track of the context, the likeness of the neighbours that hold both it and `row`."""
    tracks, lists, likeness = evidence.neighbour_entries[0], *evidence.neighbours
    ends = np.cumsum(evidence.plays.lengths[lists] + REACH)
    weights = np.zeros(len(evidence.context))
    for number in np.unique(ends.searchsorted(np.flatnonzero(tracks == row), "right")):
        own = tracks[ends[number - 1] if number else 0 : ends[number]]
        weights += likeness[number] * (evidence.context[:, None] == own).any(1)
    return weights


def _strongest(context: np.ndarray, weights: np.ndarray) -> np.ndarray:
    chosen = best(weights, _SEEDS)
    return context[chosen[np.argsort(-weights[chosen])]]
