"""Learning the ranker from the validation positions, which none of its sources has seen."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jplcont.data.ragged import Ragged
from jplcont.data.splits import Queries, Split
from jplcont.eval.metrics import ndcg
from jplcont.pipeline.fitting import Fitting
from jplcont.retrieval.queries import sums_of
from jplcont.retrieval.reranker import RERANKED, Reranker, Searched, standardised
from jplcont.retrieval.selection import falling_order
from jplcont.retrieval.sources.base import DEPTH
from jplcont.retrieval.sources.sequence_model import SEQUENCE
from jplcont.system import cluster
from jplcont.system.manifest import Summary
from jplcont.system.sharing import Arrays, in_processes
from jplcont.system.threads import in_threads
from jplcont.train.ranker_task import ranker_task
from jplcont.train.task import State

_FIRST_CHUNK, _CHUNK = 512, 2048  # playlists between looks at the clock
_JUDGED_EVERY, _MOST_JUDGED = 5, 3000  # these playlists only judge the ranker
_LIST = 96  # a target and a random sample of negatives
_ENOUGH_LISTS = 20_000
_SHORT_SEEDS = (1, 2, 3, 5, 10)
_EPOCHS, _VALIDATIONS, _LEAST_STEPS = 12, 4, 200
_SCALED = 128  # batches, whose features give the mean and the scale
_RETRIEVAL_SHARE = 0.7  # of the time


class _Hits(NamedTuple):
    """Those queries of a batch whose target is among their candidates."""

    features: np.ndarray  # of the candidates, list after list, with the target first in each
    sizes: np.ndarray  # of the lists


def learn_ranker(fitting: Fitting, split: Split, untrained: Reranker) -> tuple[Reranker, Summary]:
    """The reranker, or its best single source if that does better on playlists kept to judge."""
    config, began = fitting.config, time.perf_counter()
    rng = np.random.default_rng(config.seed)
    queries = split.validation(config.rerank.queries, config.seed)
    order = rng.permutation(len(queries.targets))
    deadline = began + _RETRIEVAL_SHARE * (fitting.seconds or math.inf)
    lists: list[_Hits] = []
    judged: list[_Hits] = []
    asked, out_of_time = 0, False
    for number, chunk in enumerate(np.split(order, range(_FIRST_CHUNK, len(order), _CHUNK))):
        if _count(lists) >= _ENOUGH_LISTS:
            break
        if out_of_time := bool(number and cluster.highest(int(time.perf_counter() > deadline))):
            break
        judges = len(chunk) // _JUDGED_EVERY if asked < _MOST_JUDGED else 0
        asked += judges
        judged += _hits(untrained, queries.take(chunk[:judges]), rng)
        lists += _hits(untrained, queries.take(chunk[judges:]), rng, _LIST)
        lists += _short_hits(untrained, queries.take(chunk[judges::3]), rng)

    reranker = replace(untrained, source=SEQUENCE)
    summary: Summary = {"lists": _count(lists), "judged": asked, "out_of_time": out_of_time}
    if _count(lists) and _count(judged):
        left = fitting.seconds and max(fitting.seconds - (time.perf_counter() - began), 1e-3)
        quality = partial(_quality, judged, asked)
        trained = _trained(replace(fitting, seconds=left), untrained, lists, quality)
        sources = [SEQUENCE, *(source.name for source in untrained.retriever.sources)]
        systems = {name: replace(trained, source=name) for name in (RERANKED, *sources)}
        summary["validation"] = {name: quality(one) for name, one in systems.items()}
        reranker = systems[max(systems, key=summary["validation"].__getitem__)]
    return reranker, summary | {"source": reranker.source, "seconds": time.perf_counter() - began}


def _count(batches: list[_Hits]) -> int:
    return sum(len(hits.sizes) for hits in batches)


def _hits(
    reranker: Reranker,
    queries: Queries,
    rng: np.random.Generator,
    most: int | None = None,  # candidates of a list; the others are left out at random
    ruled_out: Ragged | None = None,
) -> list[_Hits]:
    seed = int(rng.integers(2**63))

    def hits(batch: Searched) -> Arrays:
        rows, features = reranker.candidates(batch)
        is_target = rows.values == queries.targets[batch.first + rows.owners()]
        # Seeded by the batch, so that it does not matter which thread or process draws them.
        draws = np.random.default_rng([seed, batch.first]).random(len(is_target), np.float32)
        places = Ragged(falling_order(draws + 2 * is_target, rows), rows.offsets)
        places = places.take(rows.owners()[is_target]).heads(most or len(is_target))
        return features[places.values], places.lengths

    batches = reranker.searched(queries.histories, DEPTH, ruled_out=ruled_out)
    return [_Hits(*arrays) for arrays in in_processes(hits, batches)]


def _short_hits(reranker: Reranker, queries: Queries, rng: np.random.Generator) -> list[_Hits]:
    """Lists to learn from for the last few tracks alone, since people give short seeds.

    The earlier tracks stay ruled out, or the playlist itself would be a misleading neighbour.
    """
    lengths = rng.choice(_SHORT_SEEDS, len(queries.targets))
    cut = np.flatnonzero(lengths < queries.histories.lengths)
    whole = queries.histories.take(cut)
    return _hits(
        reranker, Queries(whole.tails(lengths[cut]), queries.targets[cut]), rng, _LIST, whole
    )


def _trained(
    fitting: Fitting, untrained: Reranker, lists: list[_Hits], quality: Callable[[Reranker], float]
) -> Reranker:
    lists = [hits for hits in lists if len(hits.sizes)]
    some = np.concatenate([hits.features for hits in lists[:: len(lists) // _SCALED + 1]])
    deviations = some.std(0, dtype=np.float64).astype(np.float32)
    # A feature that never varied gets no say: its weights would be untrained.
    scaling = {"mean": some.mean(0), "scale": np.where(deviations > 1e-4, deviations, np.inf)}
    sizes = np.concatenate([hits.sizes for hits in lists])
    features = np.zeros((len(sizes), _LIST, some.shape[1]), np.float32)
    edges = np.cumsum([len(hits.sizes) for hits in lists])
    for padded, hits in zip(np.split(features, edges[:-1]), lists, strict=True):
        padded[np.arange(_LIST) < hits.sizes[:, None]] = standardised(scaling, hits.features)

    def reranker(state: State) -> Reranker:
        names = {"features": np.array(untrained.retriever.features)}
        ranker = jax.device_get(state["params"]) | scaling | names
        return replace(untrained, ranker=ranker, source=RERANKED)

    def validate(state: State) -> float:
        return quality(reranker(state))

    task = ranker_task(features, sizes, validate, fitting.config.seed, fitting.mesh)
    steps = max(math.ceil(_EPOCHS * task.batches.steps_per_epoch), _LEAST_STEPS)
    every = math.ceil(steps / _VALIDATIONS)
    return reranker(fitting.afresh("ranker").run(task, steps, every, cooldown=0.5)[0])


def _quality(judged: list[_Hits], asked: int, reranker: Reranker) -> float:
    """The mean of NDCG@10 and NDCG@100, which is steadier than the first alone."""

    def target_ranks(hits: _Hits) -> np.ndarray:
        scores, offsets = reranker.scores(hits.features), np.append(0, hits.sizes.cumsum())
        return sums_of(~(scores < scores[offsets[:-1]].repeat(hits.sizes)), offsets)

    ranks = np.concatenate(in_threads(target_ranks, judged))
    return float((ndcg(ranks, 10) + ndcg(ranks, 100)).sum() / (2 * asked))
