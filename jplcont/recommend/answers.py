"""From seeds to described lists, for one state of a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any

import msgspec
import numpy as np
from jax.sharding import Mesh

from jplcont.data.ragged import Ragged
from jplcont.recommend.bundle import Bundle
from jplcont.recommend.lookup import TrackFinder
from jplcont.recommend.songs import lead_artists, song_numbers
from jplcont.retrieval.lists import Scorer, Top, ordered
from jplcont.retrieval.reasons import model_reason, ranker_reasons
from jplcont.retrieval.reranker import Reranker
from jplcont.retrieval.sources.popularity import Popularity
from jplcont.retrieval.sources.sequence_model import SEQUENCE, lengths
from jplcont.retrieval.titles import TitleScorer

TITLE = "title"
_SPARE_PLACES = 6  # for the songs that a list turns out to hold twice


class Reason(msgspec.Struct, frozen=True):
    source: str
    seeds: list[str]  # ids, the one that counted most first


class Recommendation(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    track_id: str
    score: float
    title: str | None
    artist: str | None
    reason: Reason | None = None

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON or a data frame. It has a "reason" only if one was asked for."""
        return msgspec.to_builtins(self)


class Recommendations(list[Recommendation]):
    """The best first."""

    unknown: Sequence[str] = ()  # seed tracks that the model has no vector for
    popular = False  # neither seed nor title was known: the most played, scored by their share

    def __getitem__(self, place: Any) -> Any:
        found = super().__getitem__(place)
        return Recommendations(found) if isinstance(place, slice) else found

    def to_dicts(self) -> list[dict[str, Any]]:
        return [track.to_dict() for track in self]


@dataclass(frozen=True, eq=False)
class Options:
    k: int
    allowed: np.ndarray | None = None
    per_artist: int | None = None
    explain: bool = False
    distinct: bool = True  # the ids of one song count as one


@dataclass(frozen=True, eq=False)
class Answerer:
    bundle: Bundle
    titles: Callable[[], Sequence[str | None]]  # of its playlists
    mesh: Mesh

    @cached_property
    def scorer(self) -> Scorer:
        sequence = self.bundle.sequence(len(self.bundle.catalog), self.mesh)
        return sequence if self.bundle.source == SEQUENCE else self.bundle.reranker(sequence)

    @cached_property
    def finder(self) -> TrackFinder:
        return TrackFinder(self.bundle.catalog)

    @cached_property
    def songs(self) -> np.ndarray:
        return song_numbers(self.bundle.catalog)

    @cached_property
    def _has_twins(self) -> bool:
        return bool((self.songs >= 0).any())

    @cached_property
    def _lead_artists(self) -> np.ndarray:
        return lead_artists(self.bundle.catalog)

    def with_twins(self, rows: np.ndarray) -> np.ndarray:
        """These rows, and those of their songs' other ids."""
        songs = self.songs[rows]
        return np.append(rows, np.flatnonzero(np.isin(self.songs, songs[songs >= 0])))

    def answers(
        self, seeds: Ragged, titles: Sequence[str | None], options: Options
    ) -> list[Recommendations]:
        seeded = np.flatnonzero(seeds.lengths)
        continued = self._continued(seeds.take(seeded), options)
        return [
            next(continued) if length else self._unseeded(title, options)
            for length, title in zip(seeds.lengths.tolist(), titles, strict=True)
        ]

    def _limited(
        self, top: Callable[[np.ndarray, int], Top], seeds: Ragged, options: Options
    ) -> list[Top]:
        """Each seed's list. One that the rules for songs and artists leave short is asked again."""
        lists: dict[int, Top] = {}
        short, depth = np.arange(len(seeds)), options.k * (4 if options.per_artist else 1)
        once = options.distinct and self._has_twins
        if once:
            depth += max(depth // 4, _SPARE_PLACES)
        while len(short):
            rows, scores = top(short, depth)
            kept = rows >= 0
            exhausted = kept.sum(1) < depth
            if once:
                own = seeds.take(short)
                songs = self.songs[np.append(own.values, rows[kept])]
                owners = np.append(own.owners(), kept.nonzero()[0])
                kept[kept] = _within_limit(owners, songs, 1)[len(own.values) :]
            if options.per_artist:
                artists = self._lead_artists if options.distinct else self.bundle.groups[:, 0]
                kept[kept] = _within_limit(
                    kept.nonzero()[0], artists[rows[kept]], options.per_artist
                )
            done = exhausted | (kept.sum(1) >= options.k)
            kept &= (kept.cumsum(1) <= options.k) & done[:, None]
            edges = pairwise([0, *kept.sum(1)[done].cumsum().tolist()])
            rows, scores = rows[kept], scores[kept]
            for number, (start, stop) in zip(short[done].tolist(), edges, strict=True):
                lists[number] = rows[start:stop], scores[start:stop]
            short = short[~done]
            depth *= 8
        return [lists[number] for number in range(len(seeds))]

    def _continued(self, histories: Ragged, options: Options) -> Iterator[Recommendations]:
        def top(some: np.ndarray, k: int) -> Top:
            return self.scorer.top(histories.take(some), k, options.allowed)

        lists = self._limited(top, histories, options)
        reasons = self._reasons(histories, lists, options) if options.explain else repeat(None)
        yield from (self._described(*one, why) for one, why in zip(lists, reasons, strict=False))

    def _reasons(self, histories: Ragged, lists: list[Top], options: Options) -> list[list[Reason]]:
        scorer, vectors, played, found = self.scorer, self.bundle.vectors, self.bundle.played, []
        if isinstance(scorer, Reranker):
            found = ranker_reasons(scorer, histories, [rows for rows, _ in lists], options.allowed)
        else:
            for n, (rows, _) in enumerate(lists):
                found.append([model_reason(row, histories[n], vectors, played) for row in rows])
        return [
            [Reason(why, self._details[seeds, 0].tolist()) for why, seeds in one] for one in found
        ]

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.pad(self.bundle.counts, (0, len(self.bundle.catalog) - len(self.bundle.counts)))

    @cached_property
    def _by_title(self) -> TitleScorer:
        playlists = self.bundle.playlists or Ragged.from_lists([])
        return TitleScorer(self.titles(), playlists, self._counts)

    def _unseeded(self, title: str | None, options: Options) -> Recommendations:
        def top(_: np.ndarray, k: int) -> Top:
            return self._by_title.top([title or ""], k, options.allowed)

        [(rows, scores)] = self._limited(top, Ragged.from_lists([[]]), options)
        reasons = [Reason(TITLE if score > 0 else Popularity.name, []) for score in scores]
        if popular := not (scores > 0).any():
            scores = self._counts[rows] / self._counts.sum()
        answer = self._described(rows, np.maximum(scores, 0), reasons if options.explain else None)
        answer.popular = popular
        return answer

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.concatenate([lengths(part) for part in self.bundle.tables])

    def nearest(self, row: int, options: Options) -> Recommendations:
        own = self.bundle.vectors(np.array([row]))[0] / self._lengths[row]
        cosines = np.concatenate([part @ own for part in self.bundle.tables]) / self._lengths
        positive = cosines + np.float64(2)
        positive[row] = 0

        def top(_: np.ndarray, k: int) -> Top:
            rows = ordered(positive, k)[None]
            return rows, cosines[rows]

        [(rows, scores)] = self._limited(top, Ragged.from_lists([[row]]), options)
        return self._described(rows, scores)

    @cached_property
    def _details(self) -> np.ndarray:  # Python strings, [tracks, 3]
        return self.bundle.catalog.frame.select("track_id", "title", "artist").to_numpy(order="c")

    def _described(
        self, rows: np.ndarray, scores: np.ndarray, reasons: list[Reason] | None = None
    ) -> Recommendations:
        ids, titles, artists = self._details.take(rows, 0).T.tolist()
        why = reasons or repeat(None)
        return Recommendations(map(Recommendation, ids, scores.tolist(), titles, artists, why))


def _within_limit(owners: np.ndarray, groups: np.ndarray, limit: int) -> np.ndarray:
    """Whether each is among the first `limit` of its artist or song in its list. -1 has no limit.

    >>> _within_limit(np.array([0, 0, 0, 0, 1, 1]), np.array([4, -1, 4, -1, 4, 4]), 1).tolist()
    [True, True, False, True, True, False]
    """
    within, limited = np.ones(len(groups), bool), np.flatnonzero(groups >= 0)
    keys = owners[limited].astype(np.int64) << 32 | groups[limited]
    order = np.argsort(keys, kind="stable")
    within[limited[order[limit:]]] = keys[order[limit:]] != keys[order[:-limit]]
    return within
