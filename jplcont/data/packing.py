"""Playlists packed into full rows, as a pure function of (seed, step)."""

from collections.abc import Callable
from functools import lru_cache
from threading import Lock
from typing import Generic, TypeVar

import numpy as np

from jplcont.data.ragged import Ragged

Plan = TypeVar("Plan")


class Epochs(Generic[Plan]):
    """Each epoch's plan, made once however many threads ask for it."""

    def __init__(self, make: Callable[[np.random.Generator], Plan], seed: int) -> None:
        self._lock = Lock()
        self._plan = lru_cache(4)(lambda epoch: make(np.random.default_rng([seed, 0, epoch])))

    def __getitem__(self, epoch: int) -> Plan:
        with self._lock:
            return self._plan(epoch)


class Shuffle:
    """An endless stream of `range(count)`, in a new order each epoch."""

    def __init__(self, count: int, seed: int) -> None:
        self._count = count
        self._orders = Epochs(lambda rng: rng.permutation(count), seed)

    def at(self, places: np.ndarray) -> np.ndarray:
        epochs, within = np.divmod(places, self._count)
        drawn = np.empty_like(places)
        for epoch in np.unique(epochs).tolist():
            drawn[epochs == epoch] = self._orders[epoch][within[epochs == epoch]]
        return drawn


class Packing:
    """An endless stream of rows with no padding, which holds every entry once an epoch.

    An epoch lays the shuffled playlists end to end and cuts that into rows, so a long playlist is
    cut in new places each time. Its last row is filled up from its start. `spare` entries at the
    end of each playlist get no slot: SASRec's last track is a target but never an input.
    """

    def __init__(self, playlists: Ragged, length: int, spare: int, seed: int) -> None:
        usable = playlists.lengths >= 2  # a lone track has no context
        self._starts = playlists.offsets[:-1][usable]
        self._sizes = playlists.lengths[usable] - spare
        self._length = length
        self.slots = int(self._sizes.sum())
        self.rows = -(-self.slots // length)
        self._layouts = Epochs(self._layout, seed)
        # Shuffled again, or the rows of one long playlist would all land in one batch.
        self._row_order = Shuffle(self.rows, seed + 1)

    def _layout(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        order = rng.permutation(len(self._sizes))
        return self._starts[order], np.cumsum(self._sizes[order]) - self._sizes[order]

    def at(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For these rows of the stream: each slot's flat entry, and its position. Both [B, L]."""
        column = np.arange(self._length)
        slots = (self._row_order.at(places)[:, None] * self._length + column) % self.slots
        epochs = places // self.rows
        entries, positions = np.empty_like(slots), np.empty(slots.shape, np.int32)
        for epoch in np.unique(epochs).tolist():
            starts, first_slots = self._layouts[epoch]
            here = epochs == epoch
            owners = np.searchsorted(first_slots, slots[here], "right") - 1
            within = slots[here] - first_slots[owners]
            entries[here] = starts[owners] + within
            positions[here] = np.minimum(within, column)
        return entries, positions


def last_windows(
    histories: Ragged, length: int, blanks: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each history's last tracks and then `blanks` empty slots, one history a row.

    Gives ids (-1 where empty) and positions, both [B, L], and the last slot in use, [B, 1]. Every
    padding slot is a playlist of its own, so nothing attends to it.
    """
    column = np.arange(length, dtype=np.int32)
    kept = np.minimum(histories.lengths, length - blanks)[:, None]
    ids = np.full((len(histories), length), -1, np.int32)
    ids[column < kept] = histories.tails(length - blanks).values
    positions = np.where(column < kept + blanks, column, 0)
    return ids, positions, np.maximum(kept + blanks - 1, 0).astype(np.int32)
