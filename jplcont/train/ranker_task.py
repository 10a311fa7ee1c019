"""Training the ranker: a softmax over each history's candidates."""

from collections.abc import Callable
from typing import Any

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
_LEARNING_RATE = 5e-3


class _ListBatches(Batches):
    def __init__(self, features: np.ndarray, sizes: np.ndarray, seed: int, mesh: Mesh) -> None:
        self._features, self._sizes, self._order = features, sizes, Shuffle(len(sizes), seed)
        super().__init__(_LISTS_PER_STEP, 1, len(sizes), seed, own_rows(_LISTS_PER_STEP, mesh))

    def __call__(self, step: int) -> Batch:
        lists = self._order.at(step * self.size + self._own)
        real = np.arange(self._features.shape[1]) < self._sizes[lists, None]
        return Batch({"features": self._features[lists], "real": real}, {})


def _loss(params: Any, batch: Batch) -> Array:
    scores = ranker_scores(params, batch.rows["features"])
    return (jax.nn.logsumexp(scores, 1, where=batch.rows["real"]) - scores[:, 0]).mean()


def ranker_task(
    features: np.ndarray,  # [lists, candidates, features], with the target first in each list
    sizes: np.ndarray,  # how many candidates of each list are real
    validate: Callable[[State], float],
    seed: int,
    mesh: Mesh,
) -> Task:
    def first_params() -> Any:
        return first_ranker(jax.random.key(seed), features.shape[-1])

    start, step = adam_training(first_params, _loss, _LEARNING_RATE)
    batches = _ListBatches(features, sizes, seed, mesh)
    return Task("ranker", "lists", mesh, batches, start, step, validate, metric="ndcg")
