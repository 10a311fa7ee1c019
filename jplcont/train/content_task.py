"""Training the content encoder to predict track vectors."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jplcont.config.settings import Config
from jplcont.data.batches import CONTEXTS, ContentBatches, Contexts
from jplcont.data.content import Content
from jplcont.models.content.encoder import ContentEncoder, predictions
from jplcont.models.table import unit
from jplcont.system.mesh import own_rows
from jplcont.train.task import State, Task, adam_training

_SHARPNESS = 10.0  # turns products of unit vectors into logits
_DISTANCE = 0.5  # keeps predictions in Word2Vec's space


@jax.jit
def _ranking_loss(vectors: Any, contexts: Any, weights: Any) -> Array:
    """Each of a track's `contexts` [B, C, D] should score it above the other `vectors` [B, D]."""
    logits = _SHARPNESS * jnp.einsum("bcd,nd->bcn", contexts, vectors, precision="highest")
    own = _SHARPNESS * (contexts * vectors[:, None]).sum(-1)
    return jnp.average((jax.nn.logsumexp(logits, -1) - own).mean(1), weights=weights)


def content_task(
    config: Config,
    model: ContentEncoder,
    content: Content,
    targets: Callable[[np.ndarray], np.ndarray],
    train_tracks: np.ndarray,
    validation_tracks: np.ndarray,
    mesh: Mesh,
    contexts: Contexts | None = None,
) -> Task:
    """Tracks are places in `content`, and `targets` gives their unit vectors.

    With `contexts` it also learns to pick each track out of the batch from where it was played.
    """
    size = config.cnn.batch_size
    frames = model.frames(min(config.cnn.crop_frames, int(content.frames.max())))

    def first_params() -> Any:
        return model.init(jax.random.key(config.seed), *content.read(train_tracks[:1], frames))

    def loss_of(params: Any, batch: Any) -> Array:
        rows, shared = batch
        vectors = model.apply(params, rows["inputs"], rows["lengths"], shared["seed"])
        distance = jnp.square(vectors - rows["targets"]).sum(-1).mean()
        if contexts is None:
            return distance
        return _ranking_loss(vectors, rows["contexts"], rows["weights"]) + _DISTANCE * distance

    def validate(state: State) -> float:
        parts = predictions(model, state["params"], content, validation_tracks, size, mesh)
        vectors = np.concatenate(list(parts))
        if contexts is None:
            return float((unit(vectors) * targets(validation_tracks)).sum(1).mean())
        draws = np.random.default_rng(config.seed).random((len(vectors), CONTEXTS))
        return -float(_ranking_loss(vectors, *contexts(validation_tracks, draws)))

    own = own_rows(size, mesh)
    batches = ContentBatches(content, train_tracks, targets, frames, config, own, contexts)
    start, step = adam_training(first_params, loss_of, config.cnn.learning_rate)
    metric = "cosine" if contexts is None else "log_likelihood"
    return Task(model.front_end, "tracks", mesh, batches, start, step, validate, metric)
