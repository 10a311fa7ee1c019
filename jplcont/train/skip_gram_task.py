"""Skip-gram with negative sampling, as small matrix products over packed rows.

Shapes: B rows, L tracks a row, K negatives a row, D the width.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jplcont.config.settings import Config, Word2VecConfig
from jplcont.data.batches import SkipGramBatches
from jplcont.data.ragged import Ragged
from jplcont.models.products import matmul
from jplcont.models.table import random_rows
from jplcont.system.mesh import own_rows, split_over
from jplcont.train.negatives import independent_negatives, sampling_edges
from jplcont.train.resident import Resident
from jplcont.train.tables import first_table, sparse_adagrad, summed_rows, table_shape
from jplcont.train.task import State, Task

_TABLES = ("table", "table_of_contexts")
_DAMPING = 1e-2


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
    weights = jnp.concatenate([pairs, noise.repeat(settings.shared_negatives, -1)], -1)
    signs = jnp.where(jnp.arange(logits.shape[-1]) < length, -1.0, 1.0)
    return (weights * jax.nn.softplus(signs * logits)).sum()


def skip_gram_task(config: Config, playlists: Ragged, rows: int, mesh: Mesh) -> Task:
    settings, width = config.word2vec, config.model.width

    def start() -> State:
        table = jnp.zeros(table_shape(rows, width, mesh))
        squares = {f"{name}_optimizer": jnp.zeros(len(table)) for name in _TABLES}
        return dict.fromkeys(_TABLES, table) | squares

    # These operations are too small for a CPU to share among cores, but it runs several chains
    # side by side.
    on_one_cpu = mesh.size == 1 and mesh.devices.item().platform == "cpu"
    parts = math.gcd(settings.batch_size, 4) if on_one_cpu else 1

    def loss_and_lookups(state: State, batch: dict[str, Array]) -> tuple[Any, ...]:
        tracks, negatives = batch["tracks"][..., None], batch["negatives"][..., None]
        ids = tracks, jnp.concatenate([tracks, negatives], 1)
        vectors = [
            summed_rows(state, {name: some}, width, split_over(mesh))
            for name, some in zip(_TABLES, ids, strict=True)
        ]
        loss, gradients = jax.value_and_grad(skip_gram_loss, (0, 1))(
            *vectors, batch["positions"], settings, config.train.precision
        )
        return loss, *zip(ids, gradients, strict=True)

    def step(state: State, batch: Any) -> tuple[State, Array]:
        shape = settings.batch_size, settings.shared_negatives
        negatives = independent_negatives(batch.shared["edges"], batch.shared["seed"], shape)
        whole = batch.rows | {"negatives": negatives}
        shares = [{n: jnp.split(v, parts)[at] for n, v in whole.items()} for at in range(parts)]
        losses, *lookups = zip(*(loss_and_lookups(state, share) for share in shares), strict=True)
        state, rate, damping = dict(state), settings.learning_rate / width**0.5, _DAMPING / width
        for name, some in zip(_TABLES, lookups, strict=True):
            state[name], state[f"{name}_optimizer"] = sparse_adagrad(
                state[name], state[f"{name}_optimizer"], some, rate, damping, mesh
            )
        return state, sum(losses) / batch.rows["tracks"].size

    def first_rows(span: slice) -> np.ndarray:
        return random_rows(span, width, 0.5 / width, config.seed)

    counts = np.bincount(playlists.values, minlength=rows)
    return Task(
        name="word2vec",
        unit="tokens",
        mesh=mesh,
        batches=SkipGramBatches(playlists, config, own_rows(settings.batch_size, mesh)),
        start=start,
        step=step,
        tables={"table": lambda: first_table(rows, width, first_rows, mesh)},
        resident=Resident(edges=sampling_edges(counts, settings.ns_exponent)),
    )
