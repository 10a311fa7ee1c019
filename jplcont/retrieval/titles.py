"""Tracks for a playlist that has only a title."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.retrieval.baselines import CountScorer, popularity_scorer
from jplcont.retrieval.lists import Top, stacked
from jplcont.retrieval.sources.base import Votes
from jplcont.retrieval.title_index import TitleIndex

_NAMESAKES = 2000


@dataclass(frozen=True, eq=False)
class TitleScorer:
    titles: Sequence[str | None]  # of the playlists
    playlists: Ragged
    counts: np.ndarray

    @cached_property
    def _index(self) -> TitleIndex:
        return TitleIndex(self.titles)

    @cached_property
    def _popular(self) -> CountScorer:
        return popularity_scorer(self.counts)

    def _votes(self, title: str) -> Votes:
        """They add up to each row's weighted share of the playlists with a like title."""
        numbers, likeness = self._index.similar(title, _NAMESAKES)
        lists = self.playlists.take(np.asarray(numbers, int))
        weights = np.asarray(likeness, float) ** 4 * (lists.lengths > 0)
        return lists.values, (weights / max(weights.sum(), 1e-12)).repeat(lists.lengths)

    def top(self, titles: Sequence[str], k: int, allowed: np.ndarray | None = None) -> Top:
        """After those tracks, which have positive scores, come the most played."""
        nothing = Ragged.from_lists([[]])

        def one(title: str) -> Top:
            scorer = replace(self._popular, votes=(lambda _: self._votes(title)) if title else None)
            rows, scores = scorer.top(nothing, k, allowed)
            return rows[0], scores[0]

        return stacked(list(map(one, titles)), min(k, len(self.counts)))
