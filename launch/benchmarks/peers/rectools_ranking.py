"""Top-k from a RecTools model's public parts, skipping the data frames of `model.recommend`."""

import numpy as np
import torch
from rectools.models import SASRecModel
from rectools.models.rank import Distance, ImplicitRanker, TorchRanker
from scipy import sparse

from launch.benchmarks.peers.harness import DEVICE
from launch.benchmarks.peers.playlists import Playlists

_ENCODING_BATCH = 128


class DirectRanker:
    """Holds the item vectors of a model's current weights, as a server would."""

    @torch.no_grad()
    def __init__(self, model: SASRecModel, tracks: int, implicit: bool) -> None:
        self.network = model.torch_model.to(DEVICE).eval()
        self.length, self.implicit = model.session_max_len, implicit
        self.items = self.network.item_model.get_all_embeddings()  # row 0 is padding
        self.track_of_column = model.data_preparator.get_known_item_ids().astype(np.int64)
        self.column_of_track = np.full(tracks, -1)
        self.column_of_track[self.track_of_column] = np.arange(len(self.track_of_column))
        # Built once, because the implicit ranker copies the item vectors.
        candidates = self.items[1:]
        self.ranker = (
            ImplicitRanker(Distance.DOT, np.zeros(0), candidates.cpu().numpy())
            if implicit
            else TorchRanker(Distance.DOT, DEVICE, torch.zeros(0), candidates)
        )

    @torch.inference_mode()
    def top(self, playlists: Playlists, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Flat (playlist, track) pairs, each playlist's best first and without its own tracks."""
        columns = self.column_of_track[playlists.values]
        known = np.flatnonzero(columns >= 0)
        seen = Playlists(columns[known], np.searchsorted(known, playlists.offsets))
        rows = torch.from_numpy(seen.padded(self.length, -1) + 1).to(DEVICE)
        states = torch.empty(len(rows), self.items.shape[1], device=DEVICE)
        for part, out in zip(
            rows.split(_ENCODING_BATCH), states.split(_ENCODING_BATCH), strict=True
        ):
            out.copy_(self.network.encode_sessions({"x": part}, self.items)[:, -1])
        viewed = sparse.csr_matrix(
            (np.ones(len(known), bool), seen.values, seen.offsets),
            shape=(len(seen), len(self.track_of_column)),
        )
        self.ranker.subjects_factors = states.cpu().numpy() if self.implicit else states
        owners, best, _ = self.ranker.rank(np.arange(len(seen)), k, viewed)
        return np.asarray(owners), self.track_of_column[best]

    def ndcg(self, histories: Playlists, targets: np.ndarray, k: int) -> float:
        owners, tracks = self.top(histories, k)
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
        return float((1 / np.log2(ranks[tracks == targets[owners]] + 2)).sum() / len(targets))
