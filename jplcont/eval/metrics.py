"""Metrics for one held-out track a playlist. Ranks start at 1; a miss is infinite."""

import numpy as np

from jplcont.data.splits import Queries
from jplcont.retrieval.lists import Scorer

CUTOFFS = (1, 5, 10, 20, 50, 100)


def ndcg(ranks: np.ndarray, k: int) -> np.ndarray:
    """1 / log2(1 + rank) within the top k, else 0.

    >>> ndcg(np.array([1, 3, 11, np.inf]), 10).tolist()
    [1.0, 0.5, 0.0, 0.0]
    """
    return (ranks <= k) / np.log2(1 + ranks)


def hit_rate(ranks: np.ndarray, k: int) -> np.ndarray:
    """1 within the top k, else 0.

    >>> hit_rate(np.array([1, 10, 11, np.inf]), 10).tolist()
    [1.0, 1.0, 0.0, 0.0]
    """
    return (ranks <= k).astype(float)


def average_precision(ranks: np.ndarray, k: int) -> np.ndarray:
    """1 / rank within the top k, else 0: with one target, the reciprocal rank.

    >>> average_precision(np.array([1, 4, 11, np.inf]), 10).tolist()
    [1.0, 0.25, 0.0, 0.0]
    """
    return (ranks <= k) / ranks


def per_query(ranks: np.ndarray) -> dict[str, np.ndarray]:
    """Every metric at every cutoff, under names such as "ndcg@10"."""
    metrics = {"ndcg": ndcg, "hr": hit_rate, "map": average_precision}
    return {f"{name}@{k}": of(ranks, k) for name, of in metrics.items() for k in CUTOFFS}


def listed_ranks(lists: np.ndarray, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each target's rank in its list. Ties and NaN count against it.

    >>> lists, scores = np.array([[7, 8, 9]] * 3), np.array([[3.0, 2, 2]] * 3)
    >>> listed_ranks(lists, scores, np.array([7, 8, 6])).tolist()
    [1.0, 3.0, inf]
    """
    found = (lists == targets[:, None]) & (lists >= 0) & ~np.isnan(scores)
    own = np.take_along_axis(scores, found.argmax(1)[:, None], 1)
    return np.where(found.any(1), (~(scores < own)).sum(1), np.inf)


def target_ranks(scorer: Scorer, queries: Queries, k: int) -> np.ndarray:
    """Exact down to rank `k`. The lists are one longer, so that a tie at their end is seen."""
    return listed_ranks(*scorer.top(queries.histories, k + 1), queries.targets)
