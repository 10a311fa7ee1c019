"""Tracks for a playlist that has only a title."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.retrieval.baselines import CountScorer, popularity_scorer
from jplcont.retrieval.lists import Top, stacked
from jplcont.retrieval.queries import QueryBatch
from jplcont.retrieval.tally import Tally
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

    def _tally(self, title: str, query: QueryBatch) -> Tally:
        """Each row's weighted share of the playlists with a like title."""
        numbers, likeness = self._index.similar(title, _NAMESAKES)
        lists = self.playlists.take(np.asarray(numbers, int))
        weights = np.asarray(likeness, float) ** 4 * (lists.lengths > 0)
        shares = (weights / max(weights.sum(), 1e-12)).repeat(lists.lengths)
        return Tally.of(Ragged.from_lengths(lists.values, [len(shares)]), shares, query)

    def top(self, titles: Sequence[str], k: int, allowed: np.ndarray | None = None) -> Top:
        """After those tracks, which have positive scores, come the most played."""
        nothing = Ragged.from_lists([[]])

        def one(title: str) -> Top:
            tally = partial(self._tally, title) if title else None
            return replace(self._popular, tally=tally).top(nothing, k, allowed)

        return stacked(list(map(one, titles)), min(k, len(self.counts)))
