"""What the ranker knows about a candidate. A stored ranker depends on every one of these.

Each function gives [features, candidates]. Sums are scaled to about 1 before their logarithm.
"""

from itertools import accumulate

import numpy as np

from jplcont.eval.baselines import NEIGHBOURS, POPULARITY, RULES
from jplcont.eval.plays import CONTEXT, NEARNESS, REACH, Evidence
from jplcont.models.table import unit

SEQUENCE, SEED = "sequence model", "seed"
# Each source's first feature is the score that it ranks by on its own.
_COUNTS = {SEQUENCE: 4, RULES: 5, NEIGHBOURS: 7, "artist": 7, "album": 7, POPULARITY: 1, SEED: 4}
COLUMNS = {
    name: slice(end - _COUNTS[name], end)
    for name, end in zip(_COUNTS, accumulate(_COUNTS.values()), strict=True)
}
FEATURES = sum(_COUNTS.values())
_SLOW_DECAY = 0.95 ** np.arange(CONTEXT)


def of_sequence(vectors: np.ndarray, recent: np.ndarray, query: np.ndarray) -> np.ndarray:
    logits = vectors @ query
    logits -= logits.max()
    places, cosines = np.empty(len(logits)), unit(recent) @ unit(vectors).T
    places[np.argsort(-logits)] = np.arange(len(logits))
    log_shares = logits - np.log(np.exp(logits).sum())
    return np.array([log_shares, np.log1p(places), cosines.mean(0), cosines.max(0)])


def _sums(numbers: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(numbers.ravel(), weights.ravel(), count + 1)[1:]


def of_rules(evidence: Evidence, rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """`numbers` counts the candidate `rows` from 1, and is 0 for every other track."""
    ages, weights, after = evidence.followers
    last, three = np.searchsorted(ages, [1, 3])
    found, count = numbers[after[:three]], len(rows)
    next_ones = _sums(found[:last, 0], np.ones(last), count)
    of_last = _sums(found[:last], np.outer(weights[:last], NEARNESS), count)
    of_three = _sums(found, np.outer(weights[:three], NEARNESS), count)
    shares = 1e3 * np.array([evidence.rules[rows], of_last, of_three, next_ones / max(last, 1)])
    return np.log1p([*shares, next_ones])


def of_neighbours(evidence: Evidence, rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """High powers stand in for the best single neighbour."""
    tracks, likeness = evidence.neighbour_entries
    found = numbers[tracks]
    hits = np.flatnonzero(found > 0)
    found, likeness, before, after = (one[hits] for one in (found, likeness, *evidence.alignment))
    squares = likeness * likeness
    weights = [1e5 * squares * squares, 10 * before * before * before, 1e2 * before * likeness]
    weights += [1e3 * before * squares, 1e2 * after * likeness, np.ones(len(hits))]
    sums = [_sums(found, one, len(rows)) for one in weights]
    return np.log1p([1e2 * evidence.in_neighbours[rows], *sums])


def of_group(own: np.ndarray, history: np.ndarray, unknown: int) -> np.ndarray:
    """How lately and often the `history`'s groups were each candidate's `own`."""
    context, known = history[: -CONTEXT - 1 : -1], own != unknown
    same = (own[:, None] == context) & known[:, None]
    age = np.where(same.any(1), same.argmax(1), 2 * CONTEXT)
    ever = np.bincount(history, minlength=unknown + 1)[own] * known
    return np.log1p([age, same @ _SLOW_DECAY[: len(context)], ever])


def stickiness(history: np.ndarray, unknown: int) -> float:
    """How often the recent tracks stay with the group of the one before."""
    context = history[-CONTEXT:]
    return np.count_nonzero((context[1:] == context[:-1]) & (context[1:] != unknown)) / len(context)


def of_seed(evidence: Evidence, by_neighbours: np.ndarray) -> np.ndarray:
    """The same for every candidate: it tells the ranker which sources to trust."""
    plays, length = np.log1p(evidence.plays.counts[evidence.context]), len(evidence.history)
    return np.array([np.log(length), plays[0], plays[:REACH].mean(), by_neighbours[2].max()])[
        :, None
    ]
