"""Lists of integers of different lengths, held in two flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from jplcont.system.files import load_array


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """
    >>> runs(np.array([7, 2]), np.array([2, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    positions = (starts + lengths - lengths.cumsum()).repeat(lengths)
    positions += np.arange(len(positions))
    return positions


@dataclass(frozen=True, eq=False)
class Ragged:
    """List `i` is `values[offsets[i]:offsets[i + 1]]`.

    >>> lists = Ragged.from_lists([[5, 6, 7], [], [8]])
    >>> lists.take(np.array([2, 0])).to_lists()
    [[8], [5, 6, 7]]
    >>> lists.keep(lists.values != 6).to_lists()
    [[5, 7], [], [8]]
    """

    values: np.ndarray  # int32 [entries]
    offsets: np.ndarray  # int64 [lists + 1]

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray | Sequence[int]) -> Self:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(np.asarray(values, np.int32), offsets)

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> Self:
        values = np.fromiter(chain.from_iterable(lists), np.int32)
        return cls.from_lengths(values, [len(one) for one in lists])

    @classmethod
    def load(cls, stem: Path) -> Self:
        return cls(*(load_array(Path(f"{stem}.{part}.npy")) for part in ("values", "offsets")))

    def save(self, stem: Path) -> None:
        np.save(f"{stem}.values.npy", self.values)
        np.save(f"{stem}.offsets.npy", self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]  # several times as fast as np.diff on few

    def owners(self) -> np.ndarray:
        """The list that each entry belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def owners_at(self, places: np.ndarray) -> np.ndarray:
        """The list that holds each of these flat positions.

        >>> Ragged.from_lists([[5, 6], [], [8]]).owners_at(np.array([1, 2])).tolist()
        [0, 2]
        """
        return self.offsets.searchsorted(places, "right") - 1

    def to_lists(self) -> list[list[int]]:
        return [self[index].tolist() for index in range(len(self))]

    def spans(self, starts: np.ndarray, lengths: np.ndarray) -> Self:
        """New lists, each a run of `lengths[i]` entries from flat position `starts[i]`."""
        return self.from_lengths(self.values[runs(starts, lengths)], lengths)

    def take(self, indices: np.ndarray) -> Self:
        starts = self.offsets[indices]
        return self.spans(starts, self.offsets[indices + 1] - starts)

    def parts(self, size: int) -> Iterator[Self]:
        """These lists, `size` at a time."""
        for start in range(0, len(self), size):
            edges = self.offsets[start : start + size + 1]
            yield type(self)(self.values[edges[0] : edges[-1]], edges - edges[0])

    def heads(self, lengths: np.ndarray | int) -> Self:
        """The first entries of each list, up to these `lengths`."""
        return self.spans(self.offsets[:-1], np.minimum(self.lengths, lengths))

    def tails(self, lengths: np.ndarray | int) -> Self:
        kept = np.minimum(self.lengths, lengths)
        return self.spans(self.offsets[1:] - kept, kept)

    def keep(self, mask: np.ndarray) -> Self:
        """The same lists with only the entries where the flat `mask` is true."""
        offsets = np.searchsorted(np.flatnonzero(mask), self.offsets)
        return type(self)(self.values[mask], offsets.astype(np.int64))
