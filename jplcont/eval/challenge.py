"""Many-track continuation as in the RecSys 2018 challenge: its seed groups and its metrics."""

from typing import NamedTuple

import numpy as np

from jplcont.data.ragged import Ragged

LIST = 500
GROUP_SIZE = 1000
ARTIST_CREDIT = 0.25


class Group(NamedTuple):
    titled: bool
    seeds: int
    scattered: bool = False

    @property
    def name(self) -> str:
        tracks = f"{self.seeds} random" if self.scattered else f"first {self.seeds}"
        if not self.seeds:
            return "title only"
        return f"title + {tracks}" if self.titled else tracks

    def divided(self, playlists: Ragged, rng: np.random.Generator) -> tuple[Ragged, Ragged]:
        """Each playlist's seed, and the distinct other tracks that are to be found."""
        seeds = [
            one[np.sort(rng.permutation(len(one))[: self.seeds])]
            if self.scattered
            else one[: self.seeds]
            for one in map(playlists.__getitem__, range(len(playlists)))
        ]
        truths = [
            np.setdiff1d(playlists[number], seed).tolist() for number, seed in enumerate(seeds)
        ]
        return Ragged.from_lists([seed.tolist() for seed in seeds]), Ragged.from_lists(truths)


GROUPS = (
    Group(True, 0),
    Group(True, 1),
    Group(True, 5),
    Group(False, 5),
    Group(True, 10),
    Group(False, 10),
    Group(True, 25),
    Group(True, 25, scattered=True),
    Group(True, 100),
    Group(True, 100, scattered=True),
)


def r_precision(listed: np.ndarray, truth: np.ndarray, artists: np.ndarray) -> float:
    """Of the first |truth| listed: (true tracks + 0.25 for each distinct true artist) / |truth|.

    `artists` has each track's number, or -1.

    >>> listed, truth = np.array([0, 3, 1]), np.array([0, 1, 2])
    >>> round(r_precision(listed, truth, np.array([0, 1, 2, 2])), 4)
    0.9167
    >>> round(r_precision(listed, truth, np.full(4, -1)), 4)
    0.6667
    """
    head = listed[: len(truth)]
    shared = np.intersect1d(artists[head], artists[truth])
    return float(np.isin(head, truth).sum() + ARTIST_CREDIT * (shared >= 0).sum()) / len(truth)


def list_ndcg(listed: np.ndarray, truth: np.ndarray) -> float:
    """With the challenge's discounts, 1 and then 1 / log2(place), against a list of only hits.

    >>> round(list_ndcg(np.array([0, 3, 1]), np.array([0, 1, 2])), 4)
    0.6199
    """
    discounts = 1 / np.log2(np.maximum(np.arange(1, LIST + 1), 2))
    return float(discounts[: len(listed)] @ np.isin(listed, truth) / discounts[: len(truth)].sum())


def clicks(listed: np.ndarray, truth: np.ndarray) -> int:
    """Pages of ten that go by before the first hit, or 51.

    >>> clicks(np.arange(500), np.array([9])), clicks(np.arange(500), np.array([10, 99]))
    (0, 1)
    >>> clicks(np.arange(500), np.array([500]))
    51
    """
    hits = np.flatnonzero(np.isin(listed, truth))
    return int(hits[0]) // 10 if len(hits) else LIST // 10 + 1


def list_metrics(lists: np.ndarray, truths: Ragged, artists: np.ndarray) -> dict[str, np.ndarray]:
    pairs = [(listed, truths[number]) for number, listed in enumerate(lists)]
    return {
        "r_precision": np.array([r_precision(*pair, artists) for pair in pairs]),
        "ndcg": np.array([list_ndcg(*pair) for pair in pairs]),
        "clicks": np.array([clicks(*pair) for pair in pairs], float),
    }
