"""Tracks for a playlist that has only a title."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.data.titles import TitleIndex
from jplcont.eval.baselines import popularity_scorer, stacked
from jplcont.eval.scorers import Top

_NAMESAKES = 2000


@dataclass(frozen=True, eq=False)
class TitleScorer:
    titles: Sequence[str | None]  # of the playlists
    playlists: Ragged
    counts: np.ndarray

    @cached_property
    def _index(self) -> TitleIndex:
        return TitleIndex(self.titles)

    def shares(self, title: str) -> np.ndarray:
        """Each row's weighted share of the playlists with a like title; zeros if there are none."""
        numbers, likeness = self._index.similar(title, _NAMESAKES)
        lists = self.playlists.take(np.asarray(numbers, int))
        weights = np.asarray(likeness, float) ** 4 * (lists.lengths > 0)
        shares = (weights / max(weights.sum(), 1e-12)).repeat(lists.lengths)
        return np.bincount(lists.values, shares, len(self.counts)).astype(float)

    def top(self, titles: Sequence[str], k: int, allowed: np.ndarray | None = None) -> Top:
        """After those tracks, which have positive scores, come the most played."""
        popular, nothing = popularity_scorer(self.counts), Ragged.from_lists([[]])

        def one(title: str) -> Top:
            scorer = replace(popular, count=lambda _: self.shares(title))
            rows, scores = scorer.top(nothing, k, allowed)
            return rows[0], scores[0]

        return stacked(list(map(one, titles)), min(k, popular.rows))
