"""Sums by track, playlist or group, at a cost that follows the entries and not the catalogue."""

import numpy as np


class Tally:
    """Gives the distinct `keys` of an array, all below `limit`, a place each in rising order.

    One more place, the last, stands for every other key.

    >>> tally = Tally(100, entries := np.array([70, 5, 70]))
    >>> sums = tally.sums(tally.places(entries), np.array([1.0, 2, 4]))
    >>> tally.keys.tolist(), sums[tally.find(np.array([70, 6, 5]))].tolist()
    ([5, 70], [5.0, 0.0, 2.0])
    """

    def __init__(self, limit: int, entries: np.ndarray) -> None:
        self._present = np.zeros(limit, bool)
        self._present[entries] = True
        self.keys = self._present.nonzero()[0]
        self._places = np.empty(limit, np.intp)  # never written for other keys
        self._places[self.keys] = np.arange(len(self.keys))

    def places(self, keys: np.ndarray) -> np.ndarray:
        """Of keys that it was given."""
        return self._places.take(keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        return np.where(self._present[keys], self._places[keys], len(self.keys))

    def sums(self, places: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(places, weights, len(self.keys) + 1)
