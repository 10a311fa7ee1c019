"""How often each candidate was played. It proposes none of its own."""

import numpy as np
from numpy.typing import ArrayLike

from jplcont.data.ragged import Ragged
from jplcont.retrieval.queries import QueryBatch
from jplcont.retrieval.sources.base import CandidateSource


class Popularity(CandidateSource):
    name = "popularity"
    features = ("plays",)

    def describe(self, queries: QueryBatch, evidence: None, candidates: Ragged) -> ArrayLike:
        return np.log(self.index.plays(candidates, queries.left_out), dtype=np.float32)
