"""Skip-gram with negative sampling, as small matrix products over packed rows.

The table holds every track's own vector, and after them every track's context vector.
Shapes: B rows, L tracks a row, K negatives a row, D the width.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jplcont.config import Config, Word2VecConfig
from jplcont.data.batches import SkipGramBatches
from jplcont.data.ragged import Ragged
from jplcont.mesh import own_rows, split_over
from jplcont.models.products import matmul
from jplcont.models.table import build_table, padded_rows, random_rows, take_rows
from jplcont.train.sparse import sparse_adagrad
from jplcont.train.task import State, Task

DAMPING = 1e-2


def skip_gram_loss(
    centres: Array,  # [B, L, D]
    contexts: Array,  # [B, L + K, D]: of the same tracks, and then of the negatives
    positions: Array,  # [B, L]
    settings: Word2VecConfig,
    precision: str = "float32",
) -> Array:
    """The summed loss that word2vec has in expectation over its random window sizes."""
    length = positions.shape[1]
    slots = jnp.arange(length)
    segments = slots - positions
    gaps = jnp.abs(slots[:, None] - slots)
    nearness = jnp.where(gaps > 0, jnp.maximum(1 - (gaps - 1) / settings.window, 0), 0)
    pairs = nearness * (segments[:, :, None] == segments[:, None, :])  # [B, L, L]
    noise = pairs.sum(-1, keepdims=True) * (settings.negatives / settings.shared_negatives)

    logits = matmul(centres, contexts, precision, by_rows=True)
    pulled = pairs * jax.nn.softplus(-logits[..., :length])
    pushed = noise * jax.nn.softplus(logits[..., length:])
    return pulled.sum() + pushed.sum()


def skip_gram_task(config: Config, playlists: Ragged, rows: int, mesh: Mesh) -> Task:
    settings, width = config.word2vec, config.model.width

    def start() -> State:
        table = jnp.zeros((padded_rows(2 * rows, mesh), width))
        return {"table": table, "table_optimizer": jnp.zeros(len(table))}

    def step(state: State, batch: Any) -> tuple[State, Array]:
        tracks = batch.rows["tracks"]
        ids = (tracks, rows + jnp.concatenate([tracks, batch.rows["negatives"]], 1))
        vectors = [take_rows(state["table"], some, mesh) for some in ids]
        vectors = jax.lax.with_sharding_constraint(vectors, split_over(mesh))
        loss, gradients = jax.value_and_grad(skip_gram_loss, (0, 1))(
            *vectors, batch.rows["positions"], settings, config.train.precision
        )
        table, squares = sparse_adagrad(
            state["table"],
            state["table_optimizer"],
            list(zip(ids, gradients, strict=True)),
            settings.learning_rate / width**0.5,
            DAMPING / width,
            mesh,
        )
        return {"table": table, "table_optimizer": squares}, loss / tracks.size

    def first_rows(span: slice) -> np.ndarray:
        return random_rows(span, width, 0.5 / width, config.seed)

    counts = np.bincount(playlists.values, minlength=rows)
    return Task(
        name="word2vec",
        unit="tokens",
        mesh=mesh,
        batches=SkipGramBatches(playlists, counts, config, own_rows(settings.batch_size)),
        start=start,
        step=step,
        table=lambda: build_table(2 * rows, width, first_rows, mesh),
    )
