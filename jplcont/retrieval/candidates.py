"""Retrieval: a few hundred candidates for a history, with what each source knows about them."""

from typing import NamedTuple

import numpy as np

from jplcont.data.groups import KINDS, members
from jplcont.data.ragged import runs
from jplcont.retrieval import features
from jplcont.retrieval.baselines import NEIGHBOURS, POPULARITY, RULES, eligible
from jplcont.retrieval.features import COLUMNS, FEATURES, SEED
from jplcont.retrieval.inverted_index import RECENCY, Evidence, InvertedIndex, Votes
from jplcont.retrieval.lists import best
from jplcont.retrieval.tally import Tally

DEPTH = 100  # candidates from each source
_GROUP_HITS = 100  # the most played tracks of an artist or album that can be candidates


class Candidates(NamedTuple):
    rows: np.ndarray
    features: np.ndarray  # float32 [rows, features]


class Retriever:
    def __init__(self, plays: InvertedIndex, groups: np.ndarray) -> None:
        self.plays, self.played = plays, int(np.count_nonzero(plays.counts))
        self.unknown = groups.max(initial=-1) + 1  # a last group, with no members
        self._members = members(groups[: self.played], self.unknown + 1)
        self._sizes = self._members.lengths
        numbers = np.where(groups < 0, self.unknown, groups).T.astype(np.intp, "C")
        self.groups = dict(zip(KINDS, numbers, strict=True))
        totals = np.bincount(numbers.ravel(), np.tile(plays.counts, len(KINDS)))
        self._totals = np.append(np.maximum(totals[: self.unknown], 1), 1)

    def candidates(
        self,
        history: np.ndarray,
        favourites: np.ndarray,
        allowed: np.ndarray | None = None,
        ruled_out: np.ndarray | None = None,  # by default, the history
    ) -> Candidates:
        """With the sequence model's `favourites`, but with its features left blank."""
        evidence, blank = Evidence(self.plays, history), self.plays.rows
        votes = {RULES: evidence.followers, NEIGHBOURS: evidence.in_neighbours}
        votes |= self._liked(evidence)
        tally = Tally(blank + 1, *(tracks for tracks, _ in votes.values()))
        places = {source: tally.places(tracks) for source, (tracks, _) in votes.items()}
        scores = {source: tally.sums(places[source], votes[source][1]) for source in votes}
        alignment = evidence.alignment(tally, places[NEIGHBOURS])
        aligned = tally.sums(places[NEIGHBOURS], alignment[0] * evidence.neighbour_entries[1])

        mask = eligible(tally, blank, history if ruled_out is None else ruled_out, allowed)
        found = [tally.keys[best(one * mask, DEPTH)] for one in (*scores.values(), aligned)]
        rows = np.sort(np.concatenate([[-1], *found, favourites[favourites < self.played]]))
        rows = rows[1:][rows[1:] > rows[:-1]]
        known = np.zeros((FEATURES, len(rows)), np.float32)
        if not (len(rows) and len(history)):
            return Candidates(rows, known.T)

        own, numbers = tally.find(rows), np.zeros(len(tally.keys) + 1, np.intp)
        numbers[own] = np.arange(1, len(rows) + 1)
        known[COLUMNS[RULES]] = features.of_rules(
            evidence, scores[RULES][own], places[RULES], numbers
        )
        known[COLUMNS[NEIGHBOURS]] = features.of_neighbours(
            evidence, scores[NEIGHBOURS][own], places[NEIGHBOURS], numbers, alignment
        )
        for kind in filter(scores.__contains__, KINDS):
            known[COLUMNS[kind]] = self._of_group(kind, scores[kind][own], rows, history)
        known[COLUMNS[POPULARITY]] = np.log(self.plays.counts[rows])
        known[COLUMNS[SEED]] = features.of_seed(evidence, known[COLUMNS[NEIGHBOURS]])
        return Candidates(rows, known.T)

    def _liked(self, evidence: Evidence) -> dict[str, Votes]:
        """Tracks of the context's artists and albums, each by its share of that group's plays."""
        liked = {}
        for kind, numbers in self.groups.items():
            groups = numbers[evidence.context]
            if (taken := np.minimum(self._sizes[groups], _GROUP_HITS)).any():
                rows = self._members.values[runs(self._members.offsets[groups], taken)]
                weights = (RECENCY[: len(groups)] / self._totals[groups]).repeat(taken)
                liked[kind] = rows, weights * self.plays.counts.take(rows)
        return liked

    def _of_group(
        self, kind: str, scores: np.ndarray, rows: np.ndarray, history: np.ndarray
    ) -> list[np.ndarray]:
        own, earlier = self.groups[kind][rows], self.groups[kind][history]
        return [
            np.log1p(1e3 * scores),
            *features.of_group(own, earlier, self.unknown),
            np.log(self._totals[own]),
            np.log1p(self._sizes[own]),
            np.full(len(rows), features.stickiness(earlier, self.unknown)),
        ]
