"""Training the content encoder to predict track vectors, and predicting with it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh

from jplcont.config import Config
from jplcont.data.batches import ContentBatches, prefetched
from jplcont.data.content import Content
from jplcont.mesh import own_rows, placed, split_over, whole_on
from jplcont.models.cnn import ContentEncoder, FrontEnd, receptive_field
from jplcont.train.task import State, Task, adam


def content_encoder(config: Config, front_end: FrontEnd) -> ContentEncoder:
    return ContentEncoder(front_end, config.model.width, config.cnn.dropout, config.train.precision)


def _frames(model: ContentEncoder, wanted: int) -> int:
    return 1 if model.front_end == "features" else max(wanted, receptive_field(model.front_end))


@partial(jax.jit, static_argnames=("model", "mesh"))
def _directions(
    params: Any, batch: tuple[Array, Array], model: ContentEncoder, mesh: Mesh
) -> Array:
    # Regression shrinks a prediction towards the mean; only its direction is kept.
    vectors: Any = model.apply(params, *batch)
    vectors /= jnp.maximum(jnp.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return jax.lax.with_sharding_constraint(vectors, whole_on(mesh))


def predictions(
    model: ContentEncoder, params: Any, content: Content, tracks: np.ndarray, size: int, mesh: Mesh
) -> Iterator[np.ndarray]:
    """Unit vectors from the whole clips of `tracks`, `size` at a time."""
    frames = _frames(model, int(content.frames.max()))

    def batch(number: int) -> Any:
        chosen = np.resize(tracks[number * size : (number + 1) * size], size)
        return placed(content.read(chosen[own_rows(size)], frames), split_over(mesh))

    with prefetched(batch, range(-(-len(tracks) // size))) as batches:
        for number, inputs in enumerate(batches):
            yield np.asarray(_directions(params, inputs, model, mesh))[
                : len(tracks) - number * size
            ]


def content_task(
    config: Config,
    model: ContentEncoder,
    content: Content,
    targets: Callable[[np.ndarray], np.ndarray],
    train_tracks: np.ndarray,
    validation_tracks: np.ndarray,
    mesh: Mesh,
) -> Task:
    """Tracks are places in `content`, and `targets` gives their unit vectors."""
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
            return jnp.square(vectors - rows["targets"]).sum(-1).mean()

        loss, gradient = jax.value_and_grad(loss_of)(state["params"])
        updates, optimizer_state = optimizer.update(gradient, state["optimizer"])
        params = optax.apply_updates(state["params"], updates)
        return {"params": params, "optimizer": optimizer_state}, loss

    def validate(state: State) -> float:
        parts = predictions(model, state["params"], content, validation_tracks, size, mesh)
        return float((np.concatenate(list(parts)) * targets(validation_tracks)).sum(1).mean())

    return Task(
        name=model.front_end,
        unit="tracks",
        mesh=mesh,
        batches=ContentBatches(content, train_tracks, targets, frames, config, own_rows(size)),
        start=start,
        step=step,
        validate=validate,
        metric="cosine",
    )
