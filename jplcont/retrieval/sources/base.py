"""What every candidate source takes and gives. docs/extending.md shows how to write one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.lists import best
from jplcont.retrieval.tally import Tally

DEPTH = 100  # candidates from each source
CONTEXT = 50  # the last tracks of a history, which count most
RECENCY = 0.85 ** np.arange(CONTEXT)
Votes = tuple[np.ndarray, np.ndarray]  # tracks, with repeats and blanks, and a weight for each


class Query:
    def __init__(
        self,
        history: np.ndarray,
        allowed: np.ndarray | None = None,  # a mask of the rows that may be listed
        ruled_out: np.ndarray | None = None,  # by default, the history
    ) -> None:
        self.history, self.allowed = history, allowed
        self.ruled_out = history if ruled_out is None else ruled_out
        self.context = history[: -CONTEXT - 1 : -1].astype(np.intp)  # a track's place is its age


class Proposal(NamedTuple):
    rows: np.ndarray
    evidence: Any = None  # whatever the source wants back in `describe` and `explain`


class CandidateSource:
    """It proposes tracks, and then describes the candidates of all sources to the ranker."""

    name: str
    features: tuple[str, ...]  # the first is the score that it ranks by on its own

    def __init__(self, index: InvertedIndex, groups: np.ndarray) -> None:
        """`groups` has the number of each row's artist and album, or -1."""
        self.index = index

    def propose(self, query: Query) -> Proposal:
        return Proposal(np.zeros(0, np.intp))

    def describe(self, query: Query, evidence: Any, candidates: np.ndarray) -> ArrayLike:
        """[features, candidates]. Scale a sum to about 1 before taking its logarithm."""
        raise NotImplementedError

    def explain(self, query: Query, evidence: Any, row: int) -> np.ndarray | None:
        """How much each track of the context speaks for `row`; None if the seed plays no part."""
        return None


class VoteCount(Tally):
    """Votes summed by track, among the first `rows`."""

    def __init__(self, votes: Votes, query: Query, rows: int) -> None:
        self.tracks, self.weights = votes
        super().__init__(rows + 1, self.tracks)
        self.voted = self.places(self.tracks)
        self.scores = self.sums(self.voted, self.weights)
        self.eligible, real = np.zeros(len(self.scores), bool), self.keys.searchsorted(rows)
        self.eligible[:real] = True if query.allowed is None else query.allowed[self.keys[:real]]
        self.eligible[self.find(query.ruled_out)] = False

    def best(self, scores: np.ndarray) -> np.ndarray:
        return self.keys[best(scores * self.eligible, DEPTH)]

    def numbers(self, candidates: np.ndarray) -> np.ndarray:
        """For each place, which of the `candidates` it holds, counting from 1, or else 0."""
        numbers = np.zeros(len(self.scores), np.intp)
        numbers[self.find(candidates)] = np.arange(1, len(candidates) + 1)
        return numbers


def sums_by_candidate(numbers: np.ndarray, weights: np.ndarray | None, count: int) -> np.ndarray:
    return np.bincount(numbers, weights, count + 1)[1:]
