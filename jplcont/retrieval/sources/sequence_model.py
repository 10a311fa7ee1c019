"""The sequence model as a source. It stands apart because it proposes on the device, in batches."""

import numpy as np

SEQUENCE = "sequence model"
SEQUENCE_FEATURES = ("score", "rank", "mean cosine", "best cosine")


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-30)


def sequence_features(candidates: np.ndarray, recent: np.ndarray, output: np.ndarray) -> np.ndarray:
    """From the vectors of the candidates and of the recent tracks, and the model's `output`."""
    products = np.concatenate([output[None], recent]) @ candidates.T
    cosines = products[1:] / lengths(candidates) / lengths(recent)[:, None]
    logits, places = products[0] - products[0].max(), np.empty(len(candidates))
    places[(-logits).argsort()] = np.arange(len(logits))
    log_shares = logits - np.log(np.exp(logits).sum())
    return np.array([log_shares, np.log1p(places), cosines.sum(0) / len(recent), cosines.max(0)])
