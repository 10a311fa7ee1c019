"""What the ranker learns from: lists of candidates, of which one is a query's target."""

from typing import NamedTuple

import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.data.splits import Queries
from jplcont.retrieval.candidates import Candidates, Retriever
from jplcont.retrieval.queries import BATCH, QueryBatch
from jplcont.retrieval.reranker import Reranker, Searched
from jplcont.retrieval.selection import falling_order
from jplcont.retrieval.sources.base import DEPTH
from jplcont.system.sharing import Arrays, in_processes

LIST, POSITION_LIST = 96, 48  # a target and a random sample of negatives
_MOST_LEFT_OUT = 100_000_000  # entries, over all positions
_SHORT_SEEDS = (1, 2, 3, 5, 10)


class Hits(NamedTuple):
    """A list for each of those queries of a batch whose target is among their candidates."""

    features: np.ndarray  # of the candidates, list after list, with the target first in each
    sizes: np.ndarray  # of the lists


def count_of(batches: list[Hits]) -> int:
    return sum(len(hits.sizes) for hits in batches)


def held_out_hits(
    reranker: Reranker,
    queries: Queries,
    rng: np.random.Generator,
    most: int | None = LIST,
    ruled_out: Ragged | None = None,
) -> list[Hits]:
    """For targets that no source has seen."""
    seed = int(rng.integers(2**63))

    def hits(batch: Searched) -> Arrays:
        return _sampled(reranker.candidates(batch), queries.targets, batch.first, seed, most)

    batches = reranker.searched(queries.histories, DEPTH, ruled_out=ruled_out)
    return [Hits(*arrays) for arrays in in_processes(hits, batches)]


def short_hits(reranker: Reranker, queries: Queries, rng: np.random.Generator) -> list[Hits]:
    """The same from the last few tracks alone, since people give short seeds.

    The earlier tracks stay ruled out, or the playlist itself would be a misleading neighbour.
    """
    lengths = rng.choice(_SHORT_SEEDS, len(queries.targets))
    cut = np.flatnonzero(lengths < queries.histories.lengths)
    whole = queries.histories.take(cut)
    short = Queries(whole.tails(lengths[cut]), queries.targets[cut])
    return held_out_hits(reranker, short, rng, ruled_out=whole)


def drawn_positions(playlists: Ragged, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct places in `values`, none the first of its playlist, in a random order.

    A playlist is drawn by the root of its length, so that a few long ones do not have all the say.
    Leaving a playlist out of the counts takes as long as it is, so long ones give fewer places.
    """
    weights = np.sqrt(np.maximum(playlists.lengths - 1, 0))
    chosen = rng.choice(len(playlists), draws, p=weights / weights.sum())
    places = rng.integers(playlists.offsets[chosen] + 1, playlists.offsets[chosen + 1])
    places = rng.permutation(np.unique(places))
    lengths = playlists.lengths[playlists.owners_at(places)]
    return places[lengths.cumsum() <= _MOST_LEFT_OUT]


def position_hits(
    retriever: Retriever, playlists: Ragged, places: np.ndarray, rng: np.random.Generator
) -> list[Hits]:
    """For targets at these `places` of the very `playlists` that the retriever counts.

    Each query's own playlist is left out of the counts. The sequence model has trained on the
    targets and cannot forget them, so it proposes nothing, and its features stay blank.
    """
    owners = playlists.owners_at(places)
    histories = playlists.spans(playlists.offsets[owners], places - playlists.offsets[owners])
    queries = QueryBatch.of(histories, retriever.index.rows, left_out=owners)
    targets, seed = playlists.values[places], int(rng.integers(2**63))

    def hits(numbered: tuple[int, QueryBatch]) -> Arrays:
        number, batch = numbered
        found = retriever.candidates(batch, np.zeros((len(batch), 0), np.int32))
        features, sizes = _sampled(found, targets, number * BATCH, seed, POSITION_LIST)
        return features.astype(np.float16), sizes  # there are many of these

    return [Hits(*arrays) for arrays in in_processes(hits, enumerate(queries.parts()))]


def _sampled(
    found: Candidates, targets: np.ndarray, first: int, seed: int, most: int | None
) -> Hits:
    """The batch's targets start at `first`. A list keeps the `most` candidates, at random."""
    rows, features = found
    is_target = rows.values == targets[first + rows.owners()]
    # Seeded by the batch, so that it does not matter which thread or process draws them.
    draws = np.random.default_rng([seed, first]).random(len(is_target), np.float32)
    places = Ragged(falling_order(draws + 2 * is_target, rows), rows.offsets)
    places = places.take(rows.owners()[is_target]).heads(most or len(is_target))
    return Hits(features[places.values], places.lengths)
