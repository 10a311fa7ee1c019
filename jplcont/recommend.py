"""Continuing playlists with a trained model."""

import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Self

import jax
import msgspec
import numpy as np

from jplcont.bundle import DESCRIPTION, Bundle
from jplcont.data.ragged import Ragged
from jplcont.errors import InputError, UnknownTracksWarning
from jplcont.mesh import device_mesh
from jplcont.workdir import Workdir

_PART, _THREADS = 256, 3


class Recommendation(msgspec.Struct, frozen=True, gc=False):
    track_id: str
    score: float
    title: str | None
    artist: str | None


class Recommendations(list[Recommendation]):
    """The best first."""

    unknown: Sequence[str] = ()  # seed tracks that the model has no vector for
    popular = False  # no seed track was known, so these are the most played, scored by their share


class Recommender:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self.config = bundle, bundle.config
        mesh = device_mesh(jax.local_devices()[:1])  # threads may not share several devices
        self._scorer = bundle.scorer(len(bundle.table), mesh)

    @classmethod
    def load(cls, workdir: str | Path) -> Self:
        """From a workdir, or from a copy of its model folder."""
        if (Path(workdir) / DESCRIPTION).is_file():
            return cls(Bundle.load(Path(workdir)))
        return cls(Bundle.load(Workdir(workdir).model().folder))

    def recommend(self, playlist: Iterable[str], k: int = 10) -> Recommendations:
        """The `k` best tracks to follow these ids, and never one of them."""
        return self._recommend([playlist], k)[0]

    def recommend_batch(
        self, playlists: Iterable[Iterable[str]], k: int = 10
    ) -> list[Recommendations]:
        """What `recommend` gives for each playlist, but faster."""
        return self._recommend(playlists, k)

    def _recommend(self, playlists: Iterable[Iterable[str]], k: int) -> list[Recommendations]:
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"k must be a whole number from 1, not {k!r}")
        seeds = [_as_list(playlist) for playlist in playlists]
        parts = [seeds[at : at + _PART] for at in range(0, len(seeds), _PART)]
        # Looking up ids, sorting and describing tracks each use one core, so parts overlap.
        with ThreadPoolExecutor(_THREADS) as pool:
            each = pool.map if len(parts) > 1 else map
            answers = list(chain.from_iterable(each(partial(self._answers, k=int(k)), parts)))
        if unknown := list(dict.fromkeys(chain.from_iterable(one.unknown for one in answers))):
            names = ", ".join(map(repr, unknown[:5])) + ", ..." * (len(unknown) > 5)
            message = f"left out {len(unknown):,} seed track(s) that the model does not know: "
            warnings.warn(message + names, UnknownTracksWarning, stacklevel=3)
        return answers

    def _answers(self, seeds: list[list[str]], k: int) -> list[Recommendations]:
        ids = list(chain.from_iterable(seeds))
        found = Ragged.from_lengths(self._bundle.catalog.indices(ids), list(map(len, seeds)))
        histories = found.keep(found.values >= 0)
        answers = list(map(self._described, *self._scorer.top(histories, k)))
        for number in np.flatnonzero(histories.lengths == 0).tolist():
            answers[number] = self._described(*(column[:k] for column in self._most_played))
            answers[number].popular = True
        for number in np.flatnonzero(histories.lengths < found.lengths).tolist():
            answers[number].unknown = [seeds[number][i] for i in np.flatnonzero(found[number] < 0)]
        return answers

    @cached_property
    def _most_played(self) -> tuple[np.ndarray, np.ndarray]:
        counts = self._bundle.counts
        rows = np.argsort(-counts, kind="stable")
        return rows, counts[rows] / counts.sum()

    @cached_property
    def _details(self) -> np.ndarray:  # Python strings, [tracks, 3]
        return self._bundle.catalog.frame.select("track_id", "title", "artist").to_numpy(order="c")

    def _described(self, rows: np.ndarray, scores: np.ndarray) -> Recommendations:
        if rows[-1] < 0:  # fewer than k tracks are left
            rows = rows[rows >= 0]
        ids, titles, artists = self._details.take(rows, 0).T.tolist()
        return Recommendations(map(Recommendation, ids, scores.tolist(), titles, artists))


def _as_list(playlist: Iterable[str]) -> list[str]:
    if isinstance(playlist, str | bytes):
        raise InputError(f"a playlist is a list of track ids, not one string such as {playlist!r}")
    return list(playlist)
