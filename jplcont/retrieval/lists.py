"""Ranked lists on the host, and the contract of whatever makes them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from jplcont.data.ragged import Ragged

Top = tuple[np.ndarray, np.ndarray]  # rows, -1 where there are no more, and their scores
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]  # a `map` over batches


class Scorer(Protocol):
    """Ranks its `rows` after a history of them. No track of the history is ever a candidate."""

    @property
    def rows(self) -> int: ...

    def top(self, histories: Ragged, k: int, allowed: np.ndarray | None = None) -> Top:
        """The best first, [histories, min(k, rows)]. `allowed` is a mask over the rows."""
        ...


def ordered(scores: np.ndarray, k: int) -> np.ndarray:
    """Where the `k` highest positive scores are, the best first and equal ones in order."""
    found = np.flatnonzero(scores > 0)
    if len(found) > k:
        found = found[scores[found] >= np.partition(scores[found], -k)[-k]]
    return found[np.argsort(-scores[found], kind="stable")[:k]]


def stacked(parts: Sequence[tuple[np.ndarray, ...]], k: int) -> Top:
    """Batches of lists as one `Top`. They keep their order, as their scores fall strictly."""
    nothing = np.zeros((0, k), np.int32), np.zeros((0, k))
    rows, scores = map(np.concatenate, zip(nothing, *parts, strict=True))
    return rows, np.where(rows < 0, -np.inf, scores - 1e-12 * np.arange(k))
