"""Ranked lists on the host, and the contract of whatever makes them."""

from typing import Protocol

import numpy as np

from jplcont.data.ragged import Ragged

Top = tuple[np.ndarray, np.ndarray]  # rows, -1 where there are no more, and their scores


class Scorer(Protocol):
    """Ranks its `rows` after a history of them. No track of the history is ever a candidate."""

    @property
    def rows(self) -> int: ...

    def top(self, histories: Ragged, k: int, allowed: np.ndarray | None = None) -> Top:
        """The best first, [histories, min(k, rows)]. `allowed` is a mask over the rows."""
        ...


def best(scores: np.ndarray, count: int) -> np.ndarray:
    """Where the `count` highest positive scores are, in no order."""
    found = (scores > 0).nonzero()[0]
    return found if len(found) <= count else found[scores[found].argpartition(-count)[-count:]]


def ordered(scores: np.ndarray, k: int) -> np.ndarray:
    """Where the `k` highest positive scores are, the best first and equal ones in order."""
    found = np.flatnonzero(scores > 0)
    if len(found) > k:
        found = found[scores[found] >= np.partition(scores[found], -k)[-k]]
    return found[np.argsort(-scores[found], kind="stable")[:k]]


def stacked(lists: list[Top], k: int) -> Top:
    """Lists of up to `k` as one `Top`. They keep their order, as their scores fall strictly."""
    rows, scores = np.full((len(lists), k), -1, np.int32), np.full((len(lists), k), -np.inf)
    for number, (found, values) in enumerate(lists):
        rows[number, : len(found)], scores[number, : len(found)] = found[:k], values[:k]
    return rows, scores - 1e-12 * np.arange(k)
