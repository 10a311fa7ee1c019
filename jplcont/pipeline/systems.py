"""What is compared: a bundle's own systems, and the baselines. Each is built in its turn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from jax.sharding import Mesh

from jplcont.data.groups import group_means, group_numbers
from jplcont.data.playlists import Playlists
from jplcont.data.splits import Split
from jplcont.eval.tasks import System
from jplcont.models.table import unit
from jplcont.pipeline.cold_start import Predicted, with_test_rows
from jplcont.recommend.bundle import Bundle
from jplcont.retrieval.baselines import CountScorer, counting_scorers
from jplcont.retrieval.inverted_index import InvertedIndex
from jplcont.retrieval.reranker import RERANKED
from jplcont.retrieval.scorers import mean_vector_scorer
from jplcont.retrieval.sources.sequence_model import SEQUENCE
from jplcont.retrieval.titles import TitleScorer
from jplcont.system.sharing import in_processes

Named = Iterator[tuple[str, System]]


def model_systems(bundle: Bundle, names: Sequence[str | None], mesh: Mesh) -> Named:
    """The system that answers first, and then the sequence model if that is another."""
    config, rows = bundle.config, len(bundle.counts)
    uses_content = config.table.swapped or config.table.content_dropout
    if config.split.protocol == "cold" and not uses_content:
        rows = bundle.played
    sequence, by_title = bundle.sequence(rows, mesh), None
    if bundle.playlists is not None:
        by_title = TitleScorer(names, bundle.playlists, bundle.counts).top
    if bundle.source != SEQUENCE:
        yield RERANKED, System(replace(bundle.reranker(sequence), spread=in_processes), by_title)
    yield config.model.kind, System(sequence, by_title)


def baselines(
    split: Split,
    playlists: Playlists,
    vectors: np.ndarray | None,
    predicted: Predicted | None,
    content: str,
    mesh: Mesh,
) -> Named:
    """Those that average Word2Vec `vectors` are left out if there are none."""
    rows, counts = len(split.vocabulary), split.counts()
    for name, counting in counting_scorers(InvertedIndex(split.train, rows)).items():
        yield name, System(replace(counting, spread=in_processes) if counting.tally else counting)
    pooled = np.isin(np.arange(rows), split.pool)
    if len(split.pool):  # every target is in the pool, and a baseline can know that much
        order = np.lexsort((-counts, ~pooled))
        yield "popularity in the target pool", System(CountScorer(order, rows))
    if vectors is None:
        return

    def averaging(candidates: Callable[[slice], np.ndarray]) -> System:
        return System(mean_vector_scorer(vectors, candidates, mesh))

    yield "mean word2vec", averaging(vectors.__getitem__)
    artists = group_numbers(playlists.catalog.take(split.vocabulary))[:, 0]
    if artists.max() >= 0:
        means, places = group_means(vectors, np.where(pooled, -1, artists), artists)
        means, own = unit(means), ~pooled & pooled.any()

        def own_or_mean(span: slice) -> np.ndarray:
            return np.where(own[span, None], vectors[span], means[places[span]])

        yield "artist mean", averaging(own_or_mean)
    if predicted and len(split.pool):
        yield f"mean word2vec + {content}", averaging(with_test_rows(vectors, predicted))
        shuffled = with_test_rows(vectors, predicted, np.random.default_rng(0))
        yield f"shuffled {content}", averaging(shuffled)
