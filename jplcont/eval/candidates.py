"""Retrieval: a few hundred candidates for a history, with what each source knows about them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jplcont.data.groups import KINDS, members
from jplcont.data.ragged import runs
from jplcont.eval import features
from jplcont.eval.baselines import NEIGHBOURS, POPULARITY, RULES
from jplcont.eval.features import COLUMNS, FEATURES, SEED, SEQUENCE
from jplcont.eval.plays import REACH, RECENCY, Evidence, Plays, best

DEPTH = 100  # candidates from each source
_GROUP_HITS = 100  # the most played tracks of an artist or album that can be candidates


class Counted(NamedTuple):
    evidence: Evidence
    liked: dict[str, np.ndarray]  # each row's score, by the kinds of group that the context has
    found: list[np.ndarray]  # each source's best rows


class Candidates(NamedTuple):
    evidence: Evidence
    rows: np.ndarray
    features: np.ndarray  # float32 [rows, features]


class Retriever:
    def __init__(
        self, plays: Plays, groups: np.ndarray, vectors: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.plays, self.vectors, self.played = plays, vectors, int(np.count_nonzero(plays.counts))
        self.unknown = groups.max(initial=-1) + 1  # a last group, with no members
        self._members = members(groups[: self.played], self.unknown + 1)
        self._sizes = self._members.lengths
        numbers = np.where(groups < 0, self.unknown, groups).T.copy()
        self.groups = dict(zip(KINDS, numbers, strict=True))
        totals = np.bincount(numbers.ravel(), np.tile(plays.counts, len(KINDS)))
        self._totals = np.append(np.maximum(totals[: self.unknown], 1), 1)

    def counted(self, history: np.ndarray, ruled_out: np.ndarray) -> Counted:
        """All that needs no sequence model. `ruled_out` are rows, or a mask."""
        evidence = Evidence(self.plays, history)
        tracks, likeness = evidence.neighbour_entries
        aligned = evidence.tally(tracks, evidence.alignment[0] * likeness)
        liked, found = self._liked(evidence), []
        for scores in evidence.rules, evidence.in_neighbours, aligned, *liked.values():
            scores[:-1][ruled_out] = 0
            found.append(best(scores[:-1], DEPTH))
        return Counted(evidence, liked, found)

    def _liked(self, evidence: Evidence) -> dict[str, np.ndarray]:
        """Tracks of the context's artists and albums, each by its share of that group's plays."""
        liked = {}
        for kind, numbers in self.groups.items():
            groups = numbers[evidence.context]
            if (taken := np.minimum(self._sizes[groups], _GROUP_HITS)).any():
                rows = self._members.values[runs(self._members.offsets[groups], taken)]
                weights = (RECENCY[: len(groups)] / self._totals[groups]).repeat(taken)
                liked[kind] = evidence.tally(rows, weights * self.plays.counts[rows])
        return liked

    def candidates(
        self, counted: Counted, vector: np.ndarray, favourites: np.ndarray
    ) -> Candidates:
        """`vector` and `favourites` are the sequence model's."""
        evidence, liked, found = counted
        favourites = favourites[(favourites >= 0) & (favourites < self.played)]
        rows = np.sort(np.concatenate([*found, favourites]))
        rows = rows[np.diff(rows, prepend=-1) > 0]
        known = np.zeros((FEATURES, len(rows)), np.float32)
        if not (len(rows) and len(evidence.history)):
            return Candidates(evidence, rows, known.T)

        numbers = np.zeros(self.plays.rows + 1, np.int16)
        numbers[rows] = np.arange(1, len(rows) + 1)
        recent = self.vectors(evidence.context[:REACH])
        known[COLUMNS[SEQUENCE]] = features.of_sequence(self.vectors(rows), recent, vector)
        known[COLUMNS[RULES]] = features.of_rules(evidence, rows, numbers)
        known[COLUMNS[NEIGHBOURS]] = features.of_neighbours(evidence, rows, numbers)
        for kind, scores in liked.items():
            own, history = self.groups[kind][rows], self.groups[kind][evidence.history]
            known[COLUMNS[kind]] = [
                np.log1p(1e3 * scores[rows]),
                *features.of_group(own, history, self.unknown),
                np.log(self._totals[own]),
                np.log1p(self._sizes[own]),
                np.full(len(rows), features.stickiness(history, self.unknown)),
            ]
        known[COLUMNS[POPULARITY]] = np.log(self.plays.counts[rows])
        known[COLUMNS[SEED]] = features.of_seed(evidence, known[COLUMNS[NEIGHBOURS]])
        return Candidates(evidence, rows, known.T)
