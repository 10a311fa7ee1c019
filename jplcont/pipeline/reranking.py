"""Learning the ranker from the validation positions, which none of its sources has seen."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np

from jplcont.data.splits import Queries, Split
from jplcont.eval.metrics import ndcg
from jplcont.pipeline.fitting import Fitting
from jplcont.retrieval.candidates import Candidates
from jplcont.retrieval.reranker import RERANKED, Reranker, standardised
from jplcont.retrieval.sources.base import DEPTH
from jplcont.retrieval.sources.sequence_model import SEQUENCE
from jplcont.system import cluster
from jplcont.system.manifest import Summary
from jplcont.train.ranker_task import ranker_task
from jplcont.train.task import State

_FIRST_CHUNK, _CHUNK = 512, 2048  # playlists between looks at the clock
_JUDGED_EVERY, _MOST_JUDGED = 5, 3000  # these playlists only judge the ranker
_LIST = 96  # a target and a random sample of negatives
_ENOUGH_LISTS = 20_000
_SHORT_SEEDS = (1, 2, 3, 5, 10)
_EPOCHS, _VALIDATIONS, _LEAST_STEPS = 12, 4, 200
_RETRIEVAL_SHARE = 0.7  # of the time
_Hit = tuple[np.ndarray, int]  # the candidates' features, and which of them is the target


def learn_ranker(fitting: Fitting, split: Split, untrained: Reranker) -> tuple[Reranker, Summary]:
    """The reranker, or its best single source if that does better on playlists kept to judge."""
    config, began = fitting.config, time.perf_counter()
    rng = np.random.default_rng(config.seed)
    queries = split.validation(config.rerank.queries, config.seed)
    order = rng.permutation(len(queries.targets))
    deadline = began + _RETRIEVAL_SHARE * (fitting.seconds or math.inf)
    lists: list[np.ndarray] = []
    judged: list[_Hit | None] = []
    out_of_time = False
    for number, chunk in enumerate(np.split(order, range(_FIRST_CHUNK, len(order), _CHUNK))):
        if len(lists) >= _ENOUGH_LISTS:
            break
        if out_of_time := bool(number and cluster.highest(int(time.perf_counter() > deadline))):
            break
        judges = len(chunk) // _JUDGED_EVERY if len(judged) < _MOST_JUDGED else 0
        hits = _hits(untrained, queries.take(chunk))
        judged += hits[:judges]
        hits += _short_hits(untrained, queries.take(chunk[judges::3]), rng)
        lists += [_sampled(*hit, rng) for hit in hits[judges:] if hit]

    reranker = replace(untrained, source=SEQUENCE)
    summary: Summary = {"lists": len(lists), "judged": len(judged), "out_of_time": out_of_time}
    if lists and any(judged):
        left = fitting.seconds and max(fitting.seconds - (time.perf_counter() - began), 1e-3)
        trained = _trained(replace(fitting, seconds=left), untrained, lists, judged)
        sources = [SEQUENCE, *(source.name for source in untrained.retriever.sources)]
        systems = {name: replace(trained, source=name) for name in (RERANKED, *sources)}
        summary["validation"] = {name: _quality(one, judged) for name, one in systems.items()}
        reranker = systems[max(systems, key=summary["validation"].__getitem__)]
    return reranker, summary | {"source": reranker.source, "seconds": time.perf_counter() - began}


def _hit(found: Candidates, target: int) -> _Hit | None:
    places = np.flatnonzero(found.rows == target)
    return (found.features, int(places[0])) if len(places) else None


def _hits(reranker: Reranker, queries: Queries) -> list[_Hit | None]:
    retrieved = zip(reranker.retrieved(queries.histories, DEPTH), queries.targets, strict=True)
    return [_hit(found, target) for (found, _), target in retrieved]


def _short_hits(
    reranker: Reranker, queries: Queries, rng: np.random.Generator
) -> Iterator[_Hit | None]:
    """The same from the last few tracks alone, since people give short seeds.

    The earlier tracks stay ruled out, or the playlist itself would be a misleading neighbour.
    """
    whole = queries.histories
    seeds = whole.tails(rng.choice(_SHORT_SEEDS, len(whole)))
    lists, _, vectors = reranker.sequence.search(seeds, DEPTH)
    for number in np.flatnonzero(seeds.lengths < whole.lengths).tolist():
        own = lists[number][~np.isin(lists[number], whole[number])]
        found = reranker.retriever.candidates(seeds[number], own, ruled_out=whole[number])
        found = reranker.completed(found, seeds[number], vectors[number])
        yield _hit(found, queries.targets[number])


def _sampled(features: np.ndarray, target: int, rng: np.random.Generator) -> np.ndarray:
    negatives = rng.permutation(len(features))
    return features[np.append(target, negatives[negatives != target][: _LIST - 1])]


def _trained(
    fitting: Fitting, untrained: Reranker, lists: list[np.ndarray], judged: list[_Hit | None]
) -> Reranker:
    some = np.concatenate(lists[:2000])
    deviations = some.std(0, dtype=np.float64).astype(np.float32)
    # A feature that never varied gets no say: its weights would be untrained.
    scaling = {"mean": some.mean(0), "scale": np.where(deviations > 1e-4, deviations, np.inf)}
    features = np.zeros((len(lists), _LIST, some.shape[1]), np.float32)
    for padded, one in zip(features, lists, strict=True):
        padded[: len(one)] = standardised(scaling, one)

    def reranker(state: State) -> Reranker:
        names = {"features": np.array(untrained.retriever.features)}
        ranker = jax.device_get(state["params"]) | scaling | names
        return replace(untrained, ranker=ranker, source=RERANKED)

    def validate(state: State) -> float:
        return _quality(reranker(state), judged)

    sizes = np.array([len(one) for one in lists])
    task = ranker_task(features, sizes, validate, fitting.config.seed, fitting.mesh)
    steps = max(math.ceil(_EPOCHS * task.batches.steps_per_epoch), _LEAST_STEPS)
    every = math.ceil(steps / _VALIDATIONS)
    return reranker(fitting.afresh("ranker").run(task, steps, every, cooldown=0.5)[0])


def _quality(reranker: Reranker, judged: list[_Hit | None]) -> float:
    """The mean of NDCG@10 and NDCG@100, which is steadier than the first alone."""
    ranks = np.full(len(judged), np.inf)
    for number, hit in enumerate(judged):
        if hit:
            scores = reranker.scores(hit[0])
            ranks[number] = np.sum(~(scores < scores[hit[1]]))
    return float((ndcg(ranks, 10) + ndcg(ranks, 100)).mean() / 2)
