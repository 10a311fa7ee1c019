"""Training the ranker: a softmax over each history's candidates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jplcont.data.batches import Batch, Batches
from jplcont.data.packing import Shuffle
from jplcont.models.ranker import first_ranker, ranker_scores
from jplcont.system.mesh import own_rows
from jplcont.train.task import State, Task, adam_training

_LISTS_PER_STEP = 64
_LEARNING_RATE, _FURTHER_RATE = 5e-3, 1.5e-3


class Lists(NamedTuple):
    features: np.ndarray  # of the candidates, list after list, with the target first in each
    sizes: np.ndarray  # of the lists
    inputs: Callable[[np.ndarray], np.ndarray]  # of the network, from such features


class _ListBatches(Batches):
    def __init__(self, lists: Lists, seed: int, mesh: Mesh) -> None:
        self._lists, self._order = lists, Shuffle(len(lists.sizes), seed)
        self._starts = lists.sizes.cumsum() - lists.sizes
        self._places, own = np.arange(lists.sizes.max()), own_rows(_LISTS_PER_STEP, mesh)
        super().__init__(_LISTS_PER_STEP, 1, len(lists.sizes), seed, own)

    def __call__(self, step: int) -> Batch:
        chosen = self._order.at(step * self.size + self._own)[:, None]
        features = self._lists.features.take(self._starts[chosen] + self._places, 0, mode="clip")
        real = self._places < self._lists.sizes[chosen]
        return Batch({"features": self._lists.inputs(features), "real": real}, {})


def _loss(params: Any, batch: Batch) -> Array:
    scores = ranker_scores(params, batch.rows["features"])
    return (jax.nn.logsumexp(scores, 1, where=batch.rows["real"]) - scores[:, 0]).mean()


def ranker_task(
    lists: Lists,
    seed: int,
    mesh: Mesh,
    first: Any = None,  # trained weights to go on from, at a lower rate
    validate: Callable[[State], float] | None = None,
) -> Task:
    def first_params() -> Any:
        return first or first_ranker(jax.random.key(seed), lists.features.shape[-1])

    start, step = adam_training(first_params, _loss, _FURTHER_RATE if first else _LEARNING_RATE)
    batches = _ListBatches(lists, seed, mesh)
    return Task("ranker", "lists", mesh, batches, start, step, validate, metric="ndcg")
