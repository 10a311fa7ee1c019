"""What every candidate source takes and gives. docs/extending.md shows how to write one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jplcont.data.ragged import Ragged
from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.queries import CONTEXT, QueryBatch

DEPTH = 100  # candidates from each source
RECENCY = 0.85 ** np.arange(CONTEXT)


class Proposal(NamedTuple):
    lists: list[Ragged]  # any number of them, each with some rows for every query
    evidence: Any = None  # whatever the source wants back in `describe`


class CandidateSource:
    """It proposes tracks, and then describes the candidates of all sources to the ranker.

    Several threads call it at once, each with a batch of its own.
    """

    name: str
    features: tuple[str, ...]  # the first is the score that it ranks by on its own

    def __init__(self, index: InvertedIndex, groups: np.ndarray) -> None:
        """`groups` has the number of each row's artist and album, or -1."""
        self.index = index

    def propose(self, queries: QueryBatch) -> Proposal:
        return Proposal([])

    def describe(self, queries: QueryBatch, evidence: Any, candidates: Ragged) -> ArrayLike:
        """[features, all queries' candidates]. Scale a sum to about 1 before its logarithm."""
        raise NotImplementedError

    def explain(self, query: QueryBatch, rows: np.ndarray) -> np.ndarray | None:
        """For a batch of one: how much each track of the context speaks for each of `rows`.

        [rows, context], or None if the seed plays no part.
        """
        return None
