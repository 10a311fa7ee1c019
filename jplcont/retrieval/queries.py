"""A batch of seeds, as the candidate sources and their kernels take it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jplcont.data.ragged import Ragged

CONTEXT = 50  # the last tracks of a history, which count most
BATCH = 64  # queries that a thread takes at once


@dataclass(frozen=True, eq=False)
class QueryBatch:
    histories: Ragged
    ruled_out: Ragged  # for each query, the rows that it must not list
    allowed: np.ndarray  # a mask of the rows that any may list, and False for the blank after them
    left_out: np.ndarray  # for each query, a playlist that no count may include, or -1

    @classmethod
    def of(
        cls,
        histories: Ragged,
        rows: int,
        allowed: np.ndarray | None = None,
        ruled_out: Ragged | None = None,  # by default, the histories
        left_out: np.ndarray | None = None,
    ) -> Self:
        mask = np.zeros(rows + 1, bool)
        mask[:rows] = True if allowed is None else allowed
        histories = _checked(histories, rows)
        ruled_out = histories if ruled_out is None else _checked(ruled_out, rows)
        left_out = np.full(len(histories), -1) if left_out is None else left_out
        return cls(histories, ruled_out, mask, left_out.astype(np.int64))

    def __len__(self) -> int:
        return len(self.histories)

    @property
    def rows(self) -> int:
        return len(self.allowed) - 1

    @cached_property
    def contexts(self) -> Ragged:
        """Each history's last tracks, the latest first, so that a track's place is its age."""
        last = self.histories.tails(CONTEXT)
        ends = self.histories.offsets[1:].repeat(last.lengths)
        return Ragged(self.histories.values[ends - 1 - places_in(last)], last.offsets)

    @property
    def rules(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What may be listed, in the form that kernels take."""
        return self.ruled_out.values, self.ruled_out.offsets, self.allowed

    def parts(self, size: int = BATCH) -> Iterator[Self]:
        lists = zip(self.histories.parts(size), self.ruled_out.parts(size), strict=True)
        for start, (histories, ruled_out) in zip(range(0, len(self), size), lists, strict=True):
            yield type(self)(
                histories, ruled_out, self.allowed, self.left_out[start : start + size]
            )


def places_in(lists: Ragged) -> np.ndarray:
    """Each entry's place in its own list.

    >>> places_in(Ragged.from_lists([[7, 7], [], [9]])).tolist()
    [0, 1, 0]
    """
    return np.arange(len(lists.values)) - lists.offsets[:-1].repeat(lists.lengths)


def sums_of(counts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The sum of each list's whole numbers.

    >>> sums_of(np.array([4, 1, 2]), np.array([0, 2, 2, 3])).tolist()
    [5, 0, 2]
    """
    running = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=running[1:])
    return running[offsets[1:]] - running[offsets[:-1]]


def _checked(lists: Ragged, rows: int) -> Ragged:
    """Kernels check no index, and are compiled again for each new type of array."""
    if not 0 <= lists.values.min(initial=0) <= lists.values.max(initial=0) < rows:
        raise IndexError(f"a query has a track that is not among the {rows} rows")
    return Ragged(np.array(lists.values, np.int32), np.array(lists.offsets, np.int64))
