"""Retrieval: a few hundred candidates for each query, with what each source knows about them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.errors import InputError
from jplcont.retrieval.compiled import Kernel, scratch
from jplcont.retrieval.inverted_index import REACH, InvertedIndex
from jplcont.retrieval.queries import QueryBatch
from jplcont.retrieval.selection import mark
from jplcont.retrieval.sources import SOURCES
from jplcont.retrieval.sources.base import CandidateSource
from jplcont.retrieval.sources.sequence_model import SEQUENCE, SEQUENCE_FEATURES

# These are the same for every candidate, and tell the ranker which sources to trust.
SEED = "seed"
_SEED_FEATURES = ("length", "plays of the last", "plays of the last ten", "best alignment")


class Candidates(NamedTuple):
    rows: Ragged  # each query's, in rising order
    features: np.ndarray  # float32 [all of those rows, features]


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

    def candidates(self, queries: QueryBatch, favourites: np.ndarray) -> Candidates:
        """With the sequence model's `favourites`, [queries, any], but with its features blank."""
        proposals = [source.propose(queries) for source in self.sources]
        own = Ragged.from_lengths(favourites.ravel(), [favourites.shape[1]] * len(queries))
        rows = self._eligible(queries, [own, *(some for one in proposals for some in one.lists)])
        known = np.zeros((len(self.features), len(rows.values)), np.float32)
        if len(rows.values):
            for source, (_, evidence) in zip(self.sources, proposals, strict=True):
                known[self.columns[source.name]] = source.describe(queries, evidence, rows)
            known[self.columns[SEED]] = self._of_seeds(queries, rows, known).repeat(rows.lengths, 1)
        return Candidates(rows, known.T)

    def _eligible(self, queries: QueryBatch, proposed: list[Ragged]) -> Ragged:
        """Each once and in order. The rules hold here, whatever a source has proposed."""
        if any(len(lists) != len(queries) for lists in proposed):
            raise ValueError("a source must propose a list for each query")
        rows = np.concatenate([lists.values for lists in proposed], dtype=np.int64)
        owners = np.concatenate([lists.owners() for lists in proposed], dtype=np.int64)
        keys = np.sort((owners << 32 | rows)[(rows >= 0) & (rows < self.index.played)])
        kept, offsets = np.empty(len(keys), np.int32), np.zeros(len(queries) + 1, np.int64)
        _keep_eligible(keys, queries.rules, scratch(queries.rows, np.int32), kept, offsets)
        found = Ragged(kept[: offsets[-1]], offsets)
        played = self.index.plays(found, queries.left_out) > 0
        return found if played.all() else found.keep(played)

    def _of_seeds(self, queries: QueryBatch, rows: Ragged, known: np.ndarray) -> np.ndarray:
        """[features, queries]."""
        found = np.zeros((len(_SEED_FEATURES), len(queries)), np.float32)
        found[0] = np.log(np.maximum(queries.histories.lengths, 1))
        for feature, count in (1, 1), (2, REACH):
            last = queries.contexts.heads(count)
            plays = np.log1p(self.index.plays(last, queries.left_out))
            found[feature] = np.bincount(last.owners(), plays, len(last)) / np.maximum(
                last.lengths, 1
            )
        alignment, some = known[self._alignment].max(0, initial=0), rows.lengths > 0
        found[3, some] = np.maximum.reduceat(alignment, rows.offsets[:-1][some])
        return found


@Kernel
def _keep_eligible(
    keys: np.ndarray,  # rising, each with a query in its upper half and a row in its lower
    rules: tuple[np.ndarray, ...],
    marks: np.ndarray,
    kept: np.ndarray,
    offsets: np.ndarray,
) -> None:
    ruled_out, edges, allowed = rules
    i = count = 0
    for query in range(len(edges) - 1):
        own, previous = ruled_out[edges[query] : edges[query + 1]], -1
        mark(marks, own, 1)
        while i < len(keys) and keys[i] >> 32 == query:
            kept[count] = row = keys[i] & 0xFFFFFFFF
            count += (row != previous) & allowed[row] & (marks[row] == 0)
            i, previous = i + 1, row
        mark(marks, own, 0)
        offsets[query + 1] = count
