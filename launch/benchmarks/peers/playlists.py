"""Playlists as two flat arrays, in the format that `Ragged.save` writes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Playlists:
    values: np.ndarray  # [entries]
    offsets: np.ndarray  # [playlists + 1]

    @classmethod
    def load(cls, stem: str) -> Self:
        return cls(np.load(f"{stem}.values.npy"), np.load(f"{stem}.offsets.npy"))

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray) -> Self:
        return cls(values, np.concatenate([[0], np.cumsum(lengths)]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def owners(self) -> np.ndarray:
        """The playlist that each entry belongs to."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def spans(self, starts: np.ndarray, lengths: np.ndarray) -> Self:
        """New playlists, each a run of `lengths[i]` entries from flat position `starts[i]`."""
        shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return self.from_lengths(self.values[shifts + np.arange(len(shifts))], lengths)

    def take(self, indices: np.ndarray) -> Self:
        return self.spans(self.offsets[indices], self.lengths[indices])

    def last(self, length: int) -> Self:
        lengths = np.minimum(self.lengths, length)
        return self.spans(self.offsets[1:] - lengths, lengths)

    def padded(self, length: int, fill: int) -> np.ndarray:
        """[playlists, length]: the end of each playlist, padded on the left."""
        kept = self.last(length)
        rows = np.full((len(self), length), fill, np.int64)
        rows[np.arange(length) >= length - kept.lengths[:, None]] = kept.values
        return rows
