"""Retrieval: a few hundred candidates for a history, with what each source knows about them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jplcont.errors import InputError
from jplcont.retrieval.inverted_index import REACH, InvertedIndex
from jplcont.retrieval.sources import SOURCES
from jplcont.retrieval.sources.base import CandidateSource, Query
from jplcont.retrieval.sources.sequence_model import SEQUENCE, SEQUENCE_FEATURES

# These are the same for every candidate, and tell the ranker which sources to trust.
SEED = "seed"
_SEED_FEATURES = ("length", "plays of the last", "plays of the last ten", "best alignment")


class Candidates(NamedTuple):
    rows: np.ndarray
    features: np.ndarray  # float32 [rows, features]


def feature_names(sources: Sequence[CandidateSource | type[CandidateSource]]) -> list[str]:
    """As "source: feature", in the order of a candidate's features."""
    by_source = {source.name: source.features for source in sources}
    groups = {SEQUENCE: SEQUENCE_FEATURES} | by_source | {SEED: _SEED_FEATURES}
    return [f"{name}: {feature}" for name, features in groups.items() for feature in features]


class Retriever:
    """With the sources whose features a stored ranker has `wanted`, or else with all of them."""

    def __init__(
        self, index: InvertedIndex, groups: np.ndarray, wanted: Sequence[str] = ()
    ) -> None:
        used = {feature.partition(": ")[0] for feature in wanted}
        self.index = index
        self.sources = [one(index, groups) for one in SOURCES if one.name in used or not used]
        self.features = feature_names(self.sources)
        owners = [feature.partition(": ")[0] for feature in self.features]
        self.columns = {  # of each source
            name: slice(owners.index(name), owners.index(name) + owners.count(name))
            for name in owners
        }
        self._alignment = np.array(self.features) == "playlist-kNN: best alignment"
        if unknown := set(wanted).difference(self.features):
            raise InputError(
                f"the model's ranker needs the feature {min(unknown)!r}, which this jplcont lacks"
            )

    def candidates(
        self,
        history: np.ndarray,
        favourites: np.ndarray,
        allowed: np.ndarray | None = None,
        ruled_out: np.ndarray | None = None,
    ) -> Candidates:
        """With the sequence model's `favourites`, but with its features left blank."""
        query = Query(history, allowed, ruled_out)
        proposals = [source.propose(query) for source in self.sources]
        rows = self._eligible(query, np.concatenate([favourites, *(one.rows for one in proposals)]))
        known = np.zeros((len(self.features), len(rows)), np.float32)
        if len(rows) and len(history):
            for source, proposal in zip(self.sources, proposals, strict=True):
                known[self.columns[source.name]] = source.describe(query, proposal.evidence, rows)
            plays = np.log1p(self.index.counts[query.context])
            alignment = known[self._alignment].max(initial=0)
            of_seed = np.log(len(history)), plays[0], plays[:REACH].mean(), alignment
            known[self.columns[SEED]] = np.array(of_seed)[:, None]
        return Candidates(rows, known.T)

    def _eligible(self, query: Query, rows: np.ndarray) -> np.ndarray:
        """Each once and in order. The rules hold here, whatever a source has proposed."""
        rows = rows[(rows >= 0) & (rows < self.index.played)]
        rows = np.sort(np.append(rows, -1)).astype(np.intp)
        rows = rows[1:][rows[1:] > rows[:-1]]
        ruled_out = np.sort(np.append(query.ruled_out, self.index.rows))
        rows = rows[ruled_out[ruled_out.searchsorted(rows)] != rows]
        return rows if query.allowed is None else rows[query.allowed[rows]]
