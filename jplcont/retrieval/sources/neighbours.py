"""What the ranker knows about a candidate. A stored ranker depends on every one of these.

Each function gives [features, candidates]. Sums are scaled to about 1 before their logarithm.
"""

from itertools import accumulate

import numpy as np

from jplcont.retrieval.baselines import NEIGHBOURS, POPULARITY, RULES
from jplcont.retrieval.inverted_index import CONTEXT, REACH, Evidence
from jplcont.retrieval.tally import Tally

SEQUENCE, SEED = "sequence model", "seed"
# Each source's first feature is the score that it ranks by on its own.
_COUNTS = {SEQUENCE: 4, RULES: 5, NEIGHBOURS: 7, "artist": 7, "album": 7, POPULARITY: 1, SEED: 4}
COLUMNS = {
    name: slice(end - _COUNTS[name], end)
    for name, end in zip(_COUNTS, accumulate(_COUNTS.values()), strict=True)
}
FEATURES = sum(_COUNTS.values())
_SLOW_DECAY = 0.95 ** np.arange(CONTEXT)
_NEIGHBOUR_SCALES = np.array([1e2, 1e5, 10, 1e2, 1e3, 1e2, 1])[:, None]


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-30)


def of_sequence(vectors: np.ndarray, recent: np.ndarray, query: np.ndarray) -> np.ndarray:
    products = np.concatenate([query[None], recent]) @ vectors.T
    cosines = products[1:] / lengths(vectors) / lengths(recent)[:, None]
    logits, places = products[0] - products[0].max(), np.empty(len(vectors))
    places[(-logits).argsort()] = np.arange(len(logits))
    log_shares = logits - np.log(np.exp(logits).sum())
    return np.array([log_shares, np.log1p(places), cosines.sum(0) / len(recent), cosines.max(0)])


def _sums(numbers: np.ndarray, weights: np.ndarray | None, count: int) -> np.ndarray:
    return np.bincount(numbers, weights, count + 1)[1:]


def of_rules(
    evidence: Evidence, scores: np.ndarray, places: np.ndarray, numbers: np.ndarray
) -> np.ndarray:
    """`numbers[places]` counts the candidates among the followers from 1, and is 0 for others."""
    weights, count = evidence.followers[1], len(scores)
    last, three = REACH * evidence.followed[0], REACH * evidence.followed[:3].sum()
    found = numbers.take(places[:three])
    next_ones = _sums(found[:last:REACH], None, count)
    of_last, of_three = (_sums(found[:end], weights[:end], count) for end in (last, three))
    shares = 1e3 * np.array([scores, of_last, of_three, next_ones / max(last // REACH, 1)])
    return np.log1p([*shares, next_ones])


def of_neighbours(
    evidence: Evidence,
    scores: np.ndarray,
    places: np.ndarray,
    numbers: np.ndarray,
    alignment: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """The same for the neighbours' entries. High powers stand in for the best single neighbour."""
    hits = (numbers > 0).take(places).nonzero()[0]
    found = numbers.take(places.take(hits))
    likeness, before, after = (
        one.take(hits) for one in (evidence.neighbour_entries[1], *alignment)
    )
    squares, before = likeness * likeness, before.astype(float)
    weights = squares * squares, before * before * before, before * likeness, before * squares
    sums = (_sums(found, one, len(scores)) for one in (*weights, after * likeness, None))
    return np.log1p(_NEIGHBOUR_SCALES * np.array([scores, *sums]))


def of_group(own: np.ndarray, history: np.ndarray, unknown: int) -> np.ndarray:
    """How lately and often the `history`'s groups were each candidate's `own`."""
    tally = Tally(unknown + 1, history[history != unknown])
    places = tally.find(history)
    context = places[: -CONTEXT - 1 : -1]
    lately = tally.sums(context, _SLOW_DECAY[: len(context)])
    by_place = np.array([np.full(len(lately), 2 * CONTEXT), lately, tally.sums(places)])
    by_place[0, context[::-1]] = np.arange(len(context))[::-1]
    by_place[:, -1] = 2 * CONTEXT, 0, 0
    return np.log1p(by_place).take(tally.find(own), 1)


def stickiness(history: np.ndarray, unknown: int) -> float:
    """How often the recent tracks stay with the group of the one before."""
    context = history[-CONTEXT:]
    return np.count_nonzero((context[1:] == context[:-1]) & (context[1:] != unknown)) / len(context)


def of_seed(evidence: Evidence, by_neighbours: np.ndarray) -> np.ndarray:
    """The same for every candidate: it tells the ranker which sources to trust."""
    plays, length = np.log1p(evidence.plays.counts[evidence.context]), len(evidence.history)
    values = np.log(length), plays[0], plays[:REACH].mean(), by_neighbours[2].max()
    return np.array(values)[:, None]
