"""Counting systems that a model has to beat. Rows are in order of plays, which settles ties."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.retrieval.inverted_index import Evidence, InvertedIndex, Votes
from jplcont.retrieval.lists import Top, ordered, stacked
from jplcont.retrieval.spreading import spreading
from jplcont.retrieval.tally import Tally

POPULARITY, RULES, NEIGHBOURS = "popularity", "sequential rules", "playlist-kNN"


def eligible(
    tally: Tally, rows: int, history: np.ndarray, allowed: np.ndarray | None
) -> np.ndarray:
    """For each of the tally's places, whether its track may be listed. Blanks may not."""
    mask, real = np.zeros(len(tally.keys) + 1, bool), tally.keys.searchsorted(rows)
    mask[:real] = True if allowed is None else allowed[tally.keys[:real]]
    mask[tally.find(history)] = False
    return mask


@dataclass(frozen=True, eq=False)
class CountScorer:
    """Tracks by the sum of their `votes`, and after them those of a fixed `order`."""

    order: np.ndarray
    rows: int
    votes: Callable[[np.ndarray], Votes] | None = None

    def top(self, histories: Ragged, k: int, allowed: np.ndarray | None = None) -> Top:
        k = min(k, self.rows)
        order = self.order if allowed is None else self.order[allowed[self.order]]
        with spreading(len(histories) if self.votes else 0) as for_each:
            return stacked(for_each(partial(self._list, k, order, allowed), histories), k)

    def _list(
        self, k: int, order: np.ndarray, allowed: np.ndarray | None, history: np.ndarray
    ) -> Top:
        found, scores = order[:0], np.zeros(0)
        if self.votes:
            tracks, weights = self.votes(history)
            tally = Tally(self.rows + 1, tracks)
            scores = tally.sums(tally.places(tracks), weights)
            chosen = ordered(scores * eligible(tally, self.rows, history, allowed), k)
            found, scores = tally.keys[chosen], scores[chosen]
        if len(found) == k:
            return found, scores
        rest = order[: k + len(history)]
        rest = rest[~np.isin(rest, np.append(history, found))]
        return np.append(found, rest), np.append(scores, np.zeros(len(rest)))


def popularity_scorer(counts: np.ndarray) -> CountScorer:
    played = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return CountScorer(played, len(counts))


def counting_scorers(plays: InvertedIndex) -> dict[str, CountScorer]:
    popular = popularity_scorer(plays.counts)
    order, rows = popular.order, plays.rows
    return {
        POPULARITY: popular,
        RULES: CountScorer(order, rows, lambda history: Evidence(plays, history).followers),
        NEIGHBOURS: CountScorer(
            order, rows, lambda history: Evidence(plays, history).in_neighbours
        ),
    }
