"""Training the content encoder to predict track vectors, and predicting with it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jplcont.config.settings import Config
from jplcont.data.batches import CONTEXTS, ContentBatches, Contexts, prefetched
from jplcont.data.content import Content
from jplcont.models.content.cnn import ContentEncoder, FrontEnd, receptive_field
from jplcont.models.table import unit
from jplcont.system.mesh import own_rows, placed, split_over, whole_on
from jplcont.train.task import State, Task, adam, descended

_SHARPNESS = 10.0  # turns products of unit vectors into logits
_DISTANCE = 0.5  # keeps predictions in Word2Vec's space


@jax.jit
def _ranking_loss(vectors: Any, contexts: Any, weights: Any) -> Array:
    """Each of a track's `contexts` [B, C, D] should score it above the other `vectors` [B, D]."""
    logits = _SHARPNESS * jnp.einsum("bcd,nd->bcn", contexts, vectors)
    own = _SHARPNESS * (contexts * vectors[:, None]).sum(-1)
    return jnp.average((jax.nn.logsumexp(logits, -1) - own).mean(1), weights=weights)


def content_encoder(config: Config, front_end: FrontEnd) -> ContentEncoder:
    cnn, precision = config.cnn, config.train.precision
    return ContentEncoder(front_end, config.model.width, cnn.dropout, precision, cnn.hidden)


def _frames(model: ContentEncoder, wanted: int) -> int:
    return 1 if model.front_end == "features" else max(wanted, receptive_field(model.front_end))


@partial(jax.jit, static_argnames=("model", "mesh"))
def _encoded(params: Any, batch: tuple[Array, Array], model: ContentEncoder, mesh: Mesh) -> Any:
    return jax.lax.with_sharding_constraint(model.apply(params, *batch), whole_on(mesh))


def predictions(
    model: ContentEncoder, params: Any, content: Content, tracks: np.ndarray, size: int, mesh: Mesh
) -> Iterator[np.ndarray]:
    """Vectors from the whole clips of `tracks`, `size` at a time."""
    frames = _frames(model, int(content.frames.max()))

    def batch(number: int) -> Any:
        chosen = np.resize(tracks[number * size : (number + 1) * size], size)
        return placed(content.read(chosen[own_rows(size, mesh)], frames), split_over(mesh))

    with prefetched(batch, range(-(-len(tracks) // size))) as batches:
        for number, inputs in enumerate(batches):
            real = min(size, len(tracks) - number * size)
            yield np.asarray(_encoded(params, inputs, model, mesh))[:real]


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
    frames = _frames(model, min(config.cnn.crop_frames, int(content.frames.max())))
    optimizer = adam(config.cnn.learning_rate)

    def start() -> State:
        params = model.init(jax.random.key(config.seed), *content.read(train_tracks[:1], frames))
        return {"params": params, "optimizer": optimizer.init(params)}

    def step(state: State, batch: Any) -> tuple[State, Array]:
        def loss_of(params: Any) -> Array:
            rows = batch.rows
            vectors = model.apply(params, rows["inputs"], rows["lengths"], batch.shared["seed"])
            distance = jnp.square(vectors - rows["targets"]).sum(-1).mean()
            if contexts is None:
                return distance
            return _ranking_loss(vectors, rows["contexts"], rows["weights"]) + _DISTANCE * distance

        loss, gradient = jax.value_and_grad(loss_of)(state["params"])
        params, kept = descended(optimizer, state["params"], state["optimizer"], gradient)
        return {"params": params, "optimizer": kept}, loss

    def validate(state: State) -> float:
        parts = predictions(model, state["params"], content, validation_tracks, size, mesh)
        vectors = np.concatenate(list(parts))
        if contexts is None:
            return float((unit(vectors) * targets(validation_tracks)).sum(1).mean())
        draws = np.random.default_rng(config.seed).random((len(vectors), CONTEXTS))
        return -float(_ranking_loss(vectors, *contexts(validation_tracks, draws)))

    return Task(
        name=model.front_end,
        unit="tracks",
        mesh=mesh,
        batches=ContentBatches(
            content, train_tracks, targets, frames, config, own_rows(size, mesh), contexts
        ),
        start=start,
        step=step,
        validate=validate,
        metric="cosine" if contexts is None else "log_likelihood",
    )
