"""Drawing negatives."""

import numpy as np


class Sampler:
    """Draws rows by `count ** exponent`, mixed with a uniform share. Never one with no count."""

    def __init__(self, counts: np.ndarray, exponent: float, uniform_share: float = 0.0) -> None:
        played = counts > 0
        weights = np.where(played, np.maximum(counts, 1.0) ** exponent, 0)
        self.probabilities = (1 - uniform_share) * weights / weights.sum()
        self.probabilities += uniform_share * played / played.sum()
        self._cumulative = np.cumsum(self.probabilities)
        self._cumulative /= self._cumulative[-1]

    def rows_at(self, quantiles: np.ndarray) -> np.ndarray:
        """The rows at these uniform draws from [0, 1)."""
        return np.searchsorted(self._cumulative, quantiles, "right").astype(np.int32)

    def shared(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`count` rows, and the log of how often each is expected among them (logQ).

        One draw from each of `count` equal slices of the distribution: the expectation is that of
        independent draws, with less noise and fewer repeats.
        """
        quantiles = np.minimum((np.arange(count) + rng.random(count)) / count, np.nextafter(1, 0))
        rows = self.rows_at(quantiles)
        return rows, np.log(self.probabilities[rows] * count).astype(np.float32)
