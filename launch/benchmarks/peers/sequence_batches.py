"""Training batches for the two PyTorch recipes.

Both hold `inputs`, `positions` and `segments` [rows, length]; `slots`, the flat positions that
predict; their `targets`; and `negatives`. BERT4Rec's also mark the `masked` inputs.
"""

import numpy as np

from launch.benchmarks.peers.harness import Arrays
from launch.benchmarks.peers.playlists import Playlists

MASKED_SHARE = 0.2
PADDING = -1


class Batcher:
    def __init__(
        self,
        playlists: Playlists,
        *,
        tracks: int,
        causal: bool,
        rows: int,
        length: int,
        negatives: int,
    ) -> None:
        self.playlists = playlists.take(np.flatnonzero(playlists.lengths >= 2))
        self.tracks, self.causal, self.negatives = tracks, causal, negatives
        self.rows, self.length = rows, length

    def padded(self, rng: np.random.Generator) -> Arrays:
        """One playlist a row, each with its own uniform negatives; targets are [rows, most]."""
        chosen = self.playlists.take(rng.integers(len(self.playlists), size=self.rows))
        window = chosen.padded(self.length + self.causal, PADDING)
        inputs, labels = window[:, : self.length], window[:, -self.length :]
        real = inputs != PADDING
        predicts = real if self.causal else real & (rng.random(real.shape) < MASKED_SHARE)
        # Each row's targets move to its front, so logits are needed only up to the fullest row.
        columns = np.argsort(~predicts, axis=1, kind="stable")[:, : predicts.sum(1).max()]
        batch = {
            "inputs": np.maximum(inputs, 0),
            "positions": np.arange(self.length)[None],
            "segments": real,
            "slots": columns + self.length * np.arange(self.rows)[:, None],
            "targets": np.take_along_axis(np.where(predicts, labels, PADDING), columns, axis=1),
            "negatives": rng.integers(self.tracks, size=(self.rows, self.negatives)),
        }
        return batch if self.causal else batch | {"masked": predicts}

    def packed(self, rng: np.random.Generator) -> Arrays:
        """Playlists end to end in full rows, with shared negatives; every shape is fixed."""
        shape, size = (self.rows, self.length), self.rows * self.length
        # As many draws as slots always suffice; only those needed are read.
        drawn = rng.integers(len(self.playlists), size=size)
        lengths = self.playlists.lengths[drawn] - self.causal
        needed = np.searchsorted(np.cumsum(lengths), size) + 1
        starts, lengths = self.playlists.offsets[drawn[:needed]], lengths[:needed]
        stream = self.playlists.spans(starts, lengths)
        labels = self.playlists.spans(starts + self.causal, lengths).values

        segments = stream.owners()[:size].reshape(shape)
        flat = np.arange(size).reshape(shape)
        slots = flat.ravel()
        if not self.causal:
            slots = np.sort(rng.choice(size, max(round(MASKED_SHARE * size), 1), replace=False))
        popular = rng.choice(self.playlists.values, self.negatives // 2)
        uniform = rng.integers(self.tracks, size=self.negatives - len(popular))
        batch = {
            "inputs": stream.values[:size].reshape(shape).astype(np.int64),
            "positions": flat - np.maximum(stream.offsets[segments], flat[:, :1]),
            "segments": segments,
            "slots": slots,
            "targets": labels[slots].astype(np.int64),
            "negatives": np.concatenate([popular, uniform]),
        }
        return batch if self.causal else batch | {"masked": np.isin(flat, slots)}

    def log_expected_draws(self) -> np.ndarray:
        """[tracks]: the logQ correction for the negatives of `packed`."""
        values, popular = self.playlists.values, self.negatives // 2
        shares = np.bincount(values, minlength=self.tracks) / len(values)
        draws = popular * shares + (self.negatives - popular) / self.tracks
        return np.log(draws).astype(np.float32)
