"""Softmax cross-entropy over a catalogue too large for its logits to exist.

Shapes: T targets, N negatives, D the width.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jplcont.mesh import AXIS, SPLIT, WHOLE
from jplcont.models.layers import matmul
from jplcont.models.table import first_row, take_rows

_EXCLUDED = -1e30  # finite, so that a row with nothing left has a gradient of zero and not NaN


def sampled_softmax(
    outputs: Array,  # [T, D]
    target_vectors: Array,  # [T, D]
    negative_vectors: Array,  # [N, D]
    targets: Array,  # [T]
    negatives: Array,  # [N]
    log_q: Array,  # [N]
    precision: str,
) -> Array:
    """The mean loss, with the softmax's denominator estimated from shared negatives.

    Weighting each negative by 1 / (its expected count) makes the sum over the other tracks
    unbiased. The target is always there, so it needs no weight, and is masked where it was drawn.
    """
    positive = (outputs * target_vectors).sum(-1)
    logits = matmul(outputs, negative_vectors.T, precision) - log_q
    logits = jnp.where(targets[:, None] == negatives, _EXCLUDED, logits)
    return jax.nn.softplus(jax.nn.logsumexp(logits, -1) - positive).mean()


def exact_softmax(
    outputs: Array,  # [T, D]
    table: Array,
    targets: Array,  # [T]
    rows: int,
    mesh: Mesh,
    precision: str,
    chunk: int = 1024,
) -> Array:
    """The mean loss against the table's first `rows`, holding `chunk` rows' logits at a time."""

    @partial(jax.shard_map, mesh=mesh, in_specs=(WHOLE, SPLIT), out_specs=SPLIT)
    def chunk_sums(outputs: Array, shard: Array) -> Array:  # [chunks, T]
        outputs = jax.lax.pcast(outputs, AXIS, to="varying")
        size = min(chunk, len(shard))
        local = jnp.arange(len(shard) + -len(shard) % size)
        real = (local < len(shard)) & (first_row(shard) + local < rows)
        chunks = jnp.pad(shard, ((0, len(local) - len(shard)), (0, 0)))

        @jax.checkpoint  # the backward pass works the logits out again and does not store them
        def one(part: tuple[Array, Array]) -> Array:
            vectors, real = part
            logits = matmul(outputs, vectors.T, precision)
            return jax.nn.logsumexp(jnp.where(real, logits, _EXCLUDED), -1)

        return jax.lax.map(one, (chunks.reshape(-1, size, shard.shape[1]), real.reshape(-1, size)))

    positive = (outputs * take_rows(table, targets, mesh)).sum(-1)
    return (jax.nn.logsumexp(chunk_sums(outputs, table), 0) - positive).mean()
