"""Retrieval: a few hundred candidates for a history, with what each source knows about them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jplcont.errors import InputError
from jplcont.retrieval.inverted_index import REACH, InvertedIndex
from jplcont.retrieval.sources import SOURCES
from jplcont.retrieval.sources.base import Query
from jplcont.retrieval.sources.sequence_model import SEQUENCE, SEQUENCE_FEATURES

# These are the same for every candidate, and tell the ranker which sources to trust.
SEED = "seed"
_SEED_FEATURES = ("length", "plays of the last", "plays of the last ten", "best alignment")


class Candidates(NamedTuple):
    rows: np.ndarray
    features: np.ndarray  # float32 [rows, features]


class Retriever:
    """With the sources whose features a stored ranker has `wanted`, or else with all of them."""

    def __init__(
        self, index: InvertedIndex, groups: np.ndarray, wanted: Sequence[str] = ()
    ) -> None:
        used = {feature.partition(": ")[0] for feature in wanted}
        self.index = index
        self.sources = [one(index, groups) for one in SOURCES if one.name in used or not used]
        self.features: list[str] = []  # as "source: feature"
        self.columns: dict[str, slice] = {}  # of each source
        by_source = {source.name: source.features for source in self.sources}
        for name, own in (
            {SEQUENCE: SEQUENCE_FEATURES} | by_source | {SEED: _SEED_FEATURES}
        ).items():
            self.columns[name] = slice(len(self.features), len(self.features) + len(own))
            self.features += [f"{name}: {feature}" for feature in own]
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
        played = favourites[favourites < self.index.played]
        rows = np.sort(np.concatenate([[-1], played, *(one.rows for one in proposals)]))
        rows = rows[1:][rows[1:] > rows[:-1]]
        known = np.zeros((len(self.features), len(rows)), np.float32)
        if len(rows) and len(history):
            for source, proposal in zip(self.sources, proposals, strict=True):
                known[self.columns[source.name]] = source.describe(query, proposal.evidence, rows)
            plays = np.log1p(self.index.counts[query.context])
            alignment = known[self.features.index("playlist-kNN: best alignment")].max()
            of_seed = np.log(len(history)), plays[0], plays[:REACH].mean(), alignment
            known[self.columns[SEED]] = np.array(of_seed)[:, None]
        return Candidates(rows, known.T)
