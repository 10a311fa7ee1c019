"""Retrieval: a few hundred candidates for a history, with what each source knows about them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jplcont.data.groups import KINDS, members
from jplcont.data.ragged import runs
from jplcont.eval.baselines import NEIGHBOURS, POPULARITY, RULES
from jplcont.eval.plays import CONTEXT, NEARNESS, REACH, Evidence, Plays, best

SEQUENCE, SEED = "sequence model", "seed"
DEPTH = 100  # candidates from each source
_GROUP_HITS = 100  # the most played tracks of an artist or album that can be candidates
_RECENCY = 0.85 ** np.arange(CONTEXT)
_WIDE = 0.95 ** np.arange(CONTEXT)
# The features' order. Each source's first is the score that it ranks by on its own.
FEATURES = {SEQUENCE: 4, RULES: 5, NEIGHBOURS: 7, "artist": 7, "album": 7, POPULARITY: 1, SEED: 4}
_ENDS = np.cumsum(list(FEATURES.values())).tolist()
COLUMNS = {
    name: slice(end - FEATURES[name], end) for name, end in zip(FEATURES, _ENDS, strict=True)
}


class Counted(NamedTuple):
    evidence: Evidence
    votes: list[np.ndarray]
    liked: list[np.ndarray | None]  # by kind of group
    found: list[np.ndarray]  # each source's best rows


@dataclass(frozen=True, eq=False)
class Candidates:
    evidence: Evidence
    rows: np.ndarray
    features: np.ndarray  # float32 [rows, features]


class Retriever:
    def __init__(
        self, plays: Plays, groups: np.ndarray, vectors: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.plays, self.vectors, self.played = plays, vectors, int(np.count_nonzero(plays.counts))
        # A last group stands for the unknown ones, and has no members.
        self.unknown = groups.max(initial=-1) + 1
        self._members = members(groups[: self.played], self.unknown + 1)
        self._sizes = self._members.lengths
        self.groups = np.where(groups < 0, self.unknown, groups).T.copy()
        totals = np.bincount(self.groups.ravel(), np.tile(plays.counts, len(KINDS)))
        self._totals = np.append(np.maximum(totals, 1), 1)

    def counted(self, history: np.ndarray, ruled_out: np.ndarray) -> Counted:
        """All that needs no sequence model. `ruled_out` are rows, or a mask."""
        evidence = Evidence(self.plays, history)
        votes = self._neighbour_votes(evidence)
        tracks, likeness = evidence.neighbour_entries
        aligned = evidence.tally(tracks, votes[0] * likeness)
        sources = [scores[:-1] for scores in (evidence.rules, evidence.in_neighbours, aligned)]
        liked, found = [self._liked(evidence, kind) for kind in range(len(KINDS))], []
        for scores in sources + [one for one in liked if one is not None]:
            scores[ruled_out] = 0
            found.append(best(scores, DEPTH))
        return Counted(evidence, votes, liked, found)

    def candidates(
        self, counted: Counted, vector: np.ndarray, favourites: np.ndarray
    ) -> Candidates:
        """`vector` and `favourites` are the sequence model's."""
        evidence, votes, liked, found = counted
        favourites = favourites[(favourites >= 0) & (favourites < self.played)]
        rows = np.sort(np.concatenate([*found, favourites]))
        rows = rows[np.diff(rows, prepend=-1) > 0]
        features = np.zeros((_ENDS[-1], len(rows)), np.float32)
        if len(rows) and len(evidence.history):
            numbers = np.zeros(self.plays.rows + 1, np.int16)  # 0 for all that are no candidates
            numbers[rows] = np.arange(1, len(rows) + 1)
            features[COLUMNS[SEQUENCE]] = self._of_sequence(evidence, rows, vector)
            features[COLUMNS[RULES]] = _of_rules(evidence, rows, numbers)
            features[COLUMNS[NEIGHBOURS]] = _of_neighbours(evidence, rows, numbers, votes)
            for kind, name in enumerate(KINDS):
                if (own := liked[kind]) is not None:
                    features[COLUMNS[name]] = self._of_group(evidence, rows, kind, own)
            features[COLUMNS[POPULARITY]] = np.log(self.plays.counts[rows])
            features[COLUMNS[SEED]] = self._of_seed(evidence, features)[:, None]
        return Candidates(evidence, rows, features.T)

    def _neighbour_votes(self, evidence: Evidence) -> list[np.ndarray]:
        """For each entry of the neighbours, how much of the context is just before and after it."""
        recency = np.zeros(self.plays.rows + 1, np.float32)
        recency[evidence.context[::-1]] = _RECENCY[: len(evidence.context)][::-1]
        hits, kernel = (
            np.append(recency[evidence.neighbour_entries[0]], np.zeros(REACH, "f4")),
            NEARNESS.astype("f4"),
        )
        before = np.convolve(hits, np.append(np.float32(0), kernel))[: len(hits) - REACH]
        return [before, np.correlate(hits, kernel)[1:]]

    def _liked(self, evidence: Evidence, kind: int) -> np.ndarray | None:
        """Tracks of the context's artists or albums, each by its share of that group's plays."""
        if not self.unknown:
            return None
        groups = self.groups[kind, evidence.context]
        taken = np.minimum(self._sizes[groups], _GROUP_HITS)
        if not taken.any():
            return None
        rows = self._members.values[runs(self._members.offsets[groups], taken)]
        weights = (_RECENCY[: len(groups)] / self._totals[groups]).repeat(taken)
        return evidence.tally(rows, weights * self.plays.counts[rows])[:-1]

    def _of_sequence(self, evidence: Evidence, rows: np.ndarray, vector: np.ndarray) -> list:
        vectors, recent = self.vectors(rows), self.vectors(evidence.context[:REACH])
        logits = vectors @ vector
        logits -= logits.max()
        recent = recent / (np.linalg.norm(recent, axis=1, keepdims=True) + 1e-9)
        cosines = recent @ vectors.T / (np.linalg.norm(vectors, axis=1) + 1e-9)
        places = np.empty(len(rows))
        places[np.argsort(-logits)] = np.arange(len(rows))
        return [
            logits - np.log(np.exp(logits).sum()),
            np.log1p(places),
            cosines.mean(0),
            cosines.max(0),
        ]

    def _of_group(self, evidence: Evidence, rows: np.ndarray, kind: int, liked: np.ndarray) -> list:
        own, context = self.groups[kind, rows], self.groups[kind, evidence.context]
        known = own != self.unknown
        same = ((own[:, None] == context) & known[:, None]).astype(np.float32)
        age = np.where(same.any(1), same.argmax(1), 2 * CONTEXT)
        whole = np.bincount(self.groups[kind, evidence.history], minlength=self.unknown + 1)
        return [
            np.log1p(1e3 * liked[rows]),
            np.log1p(age),
            np.log1p(same @ _WIDE[: len(context)]),
            np.log1p(whole[own] * known),
            np.log(self._totals[own]) * known,
            np.log1p(self._sizes[own]),
            # How much this playlist sticks to a group at all.
            np.full(
                len(rows),
                np.sum((context[1:] == context[:-1]) & (context[1:] != self.unknown))
                / len(context),
            ),
        ]

    def _of_seed(self, evidence: Evidence, features: np.ndarray) -> np.ndarray:
        plays = np.log1p(self.plays.counts[evidence.context])
        strongest = features[COLUMNS[NEIGHBOURS].start + 2].max()
        return np.array([np.log(len(evidence.history)), plays[0], plays[:REACH].mean(), strongest])


def _sums(numbers: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(numbers.ravel(), weights.ravel(), count + 1)[1:]


def _of_rules(evidence: Evidence, rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    ages, weights, after = evidence.followers
    last, three = np.searchsorted(ages, [1, 3])
    found, count = numbers[after[:three]], len(rows)
    next_ones = _sums(found[:last, 0], np.ones(last), count)
    of_last = _sums(found[:last], np.outer(weights[:last], NEARNESS), count)
    of_three = _sums(found, np.outer(weights[:three], NEARNESS), count)
    shares = 1e3 * np.array([evidence.rules[rows], of_last, of_three, next_ones / max(last, 1)])
    return np.log1p([*shares, next_ones])


def _of_neighbours(
    evidence: Evidence, rows: np.ndarray, numbers: np.ndarray, votes: list[np.ndarray]
) -> np.ndarray:
    tracks, likeness = evidence.neighbour_entries
    found = numbers[tracks]
    hits = np.flatnonzero(found > 0)
    found, likeness, before, after = (one[hits] for one in (found, likeness, *votes))
    squares = likeness * likeness
    weights = [1e5 * squares * squares, 10 * before**3, 1e2 * before * likeness]
    weights += [1e3 * before * squares, 1e2 * after * likeness, np.ones(len(hits))]
    sums = [_sums(found, one, len(rows)) for one in weights]
    return np.log1p([1e2 * evidence.in_neighbours[rows], *sums])
