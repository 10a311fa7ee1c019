"""How often each candidate was played. It proposes none of its own."""

import numpy as np
from numpy.typing import ArrayLike

from jplcont.retrieval.sources.base import CandidateSource, Query


class Popularity(CandidateSource):
    name = "popularity"
    features = ("plays",)

    def describe(self, query: Query, evidence: None, candidates: np.ndarray) -> ArrayLike:
        return np.log(self.index.counts[candidates])
