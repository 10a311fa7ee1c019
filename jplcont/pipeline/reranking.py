"""Learning the ranker: first from many training positions, then from the validation positions."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jplcont.data.splits import Split
from jplcont.eval.metrics import ndcg
from jplcont.models.ranker import ignoring
from jplcont.pipeline.fitting import Fitting
from jplcont.pipeline.ranker_lists import (
    Hits,
    count_of,
    drawn_positions,
    held_out_hits,
    position_hits,
    short_hits,
)
from jplcont.retrieval.queries import sums_of
from jplcont.retrieval.reranker import RERANKED, Ranker, Reranker, standardised
from jplcont.retrieval.sources.sequence_model import SEQUENCE
from jplcont.system import cluster
from jplcont.system.manifest import Summary
from jplcont.system.threads import in_threads
from jplcont.train.ranker_task import Lists, ranker_task
from jplcont.train.task import State, Task

_FIRST_CHUNK, _CHUNK = 512, 2048  # queries between looks at the clock
_JUDGED_EVERY, _MOST_JUDGED = 5, 3000  # these playlists only judge the ranker
_ENOUGH_LISTS, _ENOUGH_POSITIONS = 20_000, 100_000
_FEW_LISTS = 2000
_DRAWS_PER_QUERY, _MOST_DRAWS = 3, 1_000_000  # training positions for each of --rerank.queries
_EPOCHS, _EPOCHS_ALONE, _VALIDATIONS = 4, 12, 4  # alone: with no training positions before
_LEAST_STEPS, _LEAST_FURTHER_STEPS = 200, 50
_SCALED = 128  # batches, whose features give the mean and the scale
# The shares of the time after which each step stops.
_VALIDATION_LISTS_UNTIL, _POSITION_LISTS_UNTIL, _FIRST_FIT_UNTIL = 0.7, 0.45, 0.65
_LEAST_SECONDS_FOR_TWO_FITS = 10  # with less, compiling the first leaves the second no time


@dataclass
class _Clock:
    seconds: float | None
    began: float = field(default_factory=time.perf_counter)
    ran_out: bool = False

    @property
    def spent(self) -> float:
        return time.perf_counter() - self.began

    def left(self, share: float = 1) -> float | None:
        return self.seconds and max(share * self.seconds - self.spent, 1e-3)

    def passed(self, share: float) -> bool:
        """All processes get the same answer."""
        passed = bool(cluster.highest(int(self.spent > share * (self.seconds or math.inf))))
        self.ran_out |= passed
        return passed

    def fit(self, fitting: Fitting, task: Task, steps: int, until: float, every: int = 0) -> State:
        """Trains for these steps, or `until` that share of the time."""
        own = replace(fitting, seconds=self.left(until)).afresh("ranker")
        state, summary = own.run(task, steps, every, cooldown=0.5)
        self.ran_out |= summary["out_of_time"]
        return state


def learn_ranker(fitting: Fitting, split: Split, untrained: Reranker) -> tuple[Reranker, Summary]:
    """The reranker, or its best single source if that does better on playlists kept to judge."""
    config, clock = fitting.config, _Clock(fitting.seconds)
    rng = np.random.default_rng(config.seed)
    queries = split.validation(config.rerank.queries, config.seed)
    lists: list[Hits] = []
    judged: list[Hits] = []
    asked = 0
    for number, chunk in enumerate(_chunks(rng.permutation(len(queries.targets)))):
        if count_of(lists) >= _ENOUGH_LISTS or (number and clock.passed(_VALIDATION_LISTS_UNTIL)):
            break
        judges = len(chunk) // _JUDGED_EVERY if asked < _MOST_JUDGED else 0
        asked += judges
        judged += held_out_hits(untrained, queries.take(chunk[:judges]), rng, most=None)
        lists += held_out_hits(untrained, queries.take(chunk[judges:]), rng)
        lists += short_hits(untrained, queries.take(chunk[judges::3]), rng)

    reranker = replace(untrained, source=SEQUENCE)
    summary: Summary = {"lists": count_of(lists), "judged": asked, "position_lists": 0}
    if count_of(lists) and count_of(judged):
        scaling, quality = _scaling(lists), partial(_quality, judged, asked)
        positions = _position_lists(fitting, split, untrained, clock, rng)
        starts = [None]
        if count_of(positions) > count_of(lists):  # fewer would only shorten the second fit
            summary["position_lists"] = count_of(positions)
            first = _first_fit(fitting, untrained, _joined(positions, scaling), clock)
            # Few lists may not overturn the first fit where the sequence model is the best source.
            starts = [first, None] if count_of(lists) < _FEW_LISTS else [first]
        del positions
        held_out = _joined(lists, scaling)
        fit_from = partial(_second_fit, fitting, untrained, held_out, scaling, quality, clock)
        trained = max(map(fit_from, starts), key=quality)
        sources = [SEQUENCE, *(source.name for source in untrained.retriever.sources)]
        systems = {name: replace(trained, source=name) for name in (RERANKED, *sources)}
        summary["validation"] = {name: quality(one) for name, one in systems.items()}
        reranker = systems[max(systems, key=summary["validation"].__getitem__)]
    ending = {"out_of_time": clock.ran_out, "source": reranker.source, "seconds": clock.spent}
    return reranker, summary | ending


def _chunks(order: np.ndarray) -> list[np.ndarray]:
    return np.split(order, range(_FIRST_CHUNK, len(order), _CHUNK))


def _position_lists(
    fitting: Fitting, split: Split, untrained: Reranker, clock: _Clock, rng: np.random.Generator
) -> list[Hits]:
    lists: list[Hits] = []
    if clock.seconds and cluster.highest(int(clock.seconds < _LEAST_SECONDS_FOR_TWO_FITS)):
        clock.ran_out = True
        return lists
    draws = min(_DRAWS_PER_QUERY * fitting.config.rerank.queries, _MOST_DRAWS)
    for chunk in _chunks(drawn_positions(split.train, draws, rng)):
        if count_of(lists) >= _ENOUGH_POSITIONS or clock.passed(_POSITION_LISTS_UNTIL):
            break
        lists += position_hits(untrained.retriever, split.train, chunk, rng)
    return lists


def _scaling(lists: list[Hits]) -> Ranker:
    lists = [hits for hits in lists if len(hits.sizes)]
    some = np.concatenate([hits.features for hits in lists[:: len(lists) // _SCALED + 1]])
    mean, deviations = np.array([some.mean(0, dtype=float), some.std(0, dtype=float)], np.float32)
    # A feature that never varied gets no say: its weights would be untrained.
    return {"mean": mean, "scale": np.where(deviations > 1e-4, deviations, np.inf)}


def _joined(lists: list[Hits], scaling: Ranker) -> Lists:
    """It empties `lists`, so that their features are not held twice."""
    features, sizes = map(np.concatenate, zip(*lists, strict=True))
    lists.clear()
    return Lists(features, sizes, partial(standardised, scaling))


def _steps(task: Task, epochs: int, least: int) -> int:
    return max(math.ceil(epochs * task.batches.steps_per_epoch), least)


def _first_fit(fitting: Fitting, untrained: Reranker, lists: Lists, clock: _Clock) -> Any:
    """Weights that give the sequence model's features no say, since these lists lack them."""
    blank = untrained.retriever.columns[SEQUENCE]

    def inputs(features: np.ndarray) -> np.ndarray:
        found = lists.inputs(features)
        found[..., blank] = 0
        return found

    task = ranker_task(lists._replace(inputs=inputs), fitting.config.seed, fitting.mesh)
    state = clock.fit(fitting, task, _steps(task, _EPOCHS, _LEAST_STEPS), _FIRST_FIT_UNTIL)
    return ignoring(jax.device_get(state["params"]), blank)


def _second_fit(
    fitting: Fitting,
    untrained: Reranker,
    lists: Lists,
    scaling: Ranker,
    quality: Callable[[Reranker], float],
    clock: _Clock,
    first: Any,
) -> Reranker:
    def reranker(state: State) -> Reranker:
        names = {"features": np.array(untrained.retriever.features)}
        ranker = jax.device_get(state["params"]) | scaling | names
        return replace(untrained, ranker=ranker, source=RERANKED)

    def validate(state: State) -> float:
        return quality(reranker(state))

    task = ranker_task(lists, fitting.config.seed, fitting.mesh, first, validate)
    length = (_EPOCHS, _LEAST_FURTHER_STEPS) if first else (_EPOCHS_ALONE, _LEAST_STEPS)
    steps = _steps(task, *length)
    every = math.ceil(steps / _VALIDATIONS)
    return reranker(clock.fit(fitting, task, steps, 1, every))


def _quality(judged: list[Hits], asked: int, reranker: Reranker) -> float:
    """The mean of NDCG@10 and NDCG@100, which is steadier than the first alone."""

    def target_ranks(hits: Hits) -> np.ndarray:
        scores, offsets = reranker.scores(hits.features), np.append(0, hits.sizes.cumsum())
        return sums_of(~(scores < scores[offsets[:-1]].repeat(hits.sizes)), offsets)

    ranks = np.concatenate(in_threads(target_ranks, judged))
    return float((ndcg(ranks, 10) + ndcg(ranks, 100)).sum() / (2 * asked))
