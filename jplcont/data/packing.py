"""Playlists packed into full rows, as a pure function of (seed, step)."""

from collections.abc import Callable
from functools import lru_cache
from threading import Lock
from typing import Generic, TypeVar

import numpy as np

from jplcont.data.ragged import Ragged, runs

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
        """Each playlist's first entry, and the slots at which the playlists meet."""
        laps = -(-self.rows * self._length // self.slots)
        order = rng.permutation(len(self._sizes))
        order = np.append(order, np.tile(order[: self._length], laps - 1))
        return self._starts[order], np.append(0, self._sizes[order].cumsum())

    def at(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For these rows of the stream: each slot's flat entry, and its position. Both [B, L]."""
        begins, epochs = self._row_order.at(places) * self._length, places // self.rows
        entries = np.empty((len(places), self._length), np.int64)
        positions = np.empty(entries.shape, np.int32)
        for epoch in np.unique(epochs).tolist():
            here = epochs == epoch
            firsts, sizes = self._pieces(begins[here], *self._layouts[epoch])
            entries[here] = runs(firsts, sizes).reshape(-1, self._length)
            positions[here] = runs(np.zeros_like(sizes), sizes).reshape(-1, self._length)
        return entries, positions

    def _pieces(
        self, begins: np.ndarray, starts: np.ndarray, edges: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The first entry and the size of each piece of a playlist, in the rows at `begins`."""
        first = np.searchsorted(edges, begins, "right") - 1
        counts = np.searchsorted(edges, begins + self._length) - first
        owners, begins = runs(first, counts), begins.repeat(counts)
        low = np.maximum(edges[owners], begins)
        high = np.minimum(edges[owners + 1], begins + self._length)
        return starts[owners] + low - edges[owners], high - low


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
