"""Lays track vectors out in the plane, and divides the plane into regions."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

_PERPLEXITY = 30
_FEWEST_FOR_TSNE = 3 * _PERPLEXITY + 2  # It fits each point to three times as many neighbours.
_MOST_REGIONS = 10
_TRACKS_A_REGION = 8


class Region(NamedTuple):
    members: np.ndarray  # indices of points
    artists: list[tuple[str, int]]  # the most frequent, with their counts


def embed(vectors: np.ndarray) -> tuple[np.ndarray, str]:
    """Points [n, 2] and their method: seeded t-SNE of the directions, or PCA if they are few."""
    vectors = np.nan_to_num(np.asarray(vectors, float), posinf=0, neginf=0)
    directions = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    if len(np.unique(directions.round(6), axis=0)) < _FEWEST_FOR_TSNE:
        left, scales, _ = np.linalg.svd(directions - directions.mean(0), full_matrices=False)
        return np.pad(left * scales, [(0, 0), (0, 1)])[:, :2], "PCA"

    from sklearn.manifold import TSNE  # Takes a second to import.

    tsne = TSNE(perplexity=_PERPLEXITY, max_iter=500, angle=0.7, random_state=0)
    with threadpool_limits(1):  # Threads would change the order of sums, and so the map.
        return tsne.fit_transform(directions), "t-SNE"


def regions(points: np.ndarray, artists: list[str | None]) -> list[Region]:
    """k-means in the plane, so that each region is one patch of the map. From the top down."""
    from scipy.cluster.vq import kmeans, vq

    distinct = len(np.unique(points, axis=0))
    count = min(max(distinct // _TRACKS_A_REGION, 1), _MOST_REGIONS)
    centres, _ = kmeans(points, count, iter=30, seed=0)
    nearest, _ = vq(points, centres[np.argsort(-centres[:, 1])])
    groups = [np.flatnonzero(nearest == region) for region in np.unique(nearest)]
    return [
        Region(members, Counter(filter(None, (artists[n] for n in members))).most_common(3))
        for members in groups
    ]
