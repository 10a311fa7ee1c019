"""Softmax cross-entropy over a catalogue too large for its logits to exist.

Shapes: T targets, N negatives, D the width.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jplcont.models.products import product, transposed_product
from jplcont.models.table import first_row
from jplcont.system.mesh import AXIS, SPLIT, WHOLE

EXACT_CHUNK = 1024  # rows whose logits the exact softmax holds at a time
_TINY = 1e-30  # with this, a target with no negative left has a gradient of zero and not NaN
_ALIGNMENT = 8  # a GPU multiplies matrices quickly only if their rows are a multiple of this
_MOST_TERMS_KEPT = 1 << 28


def cross_entropy(outputs: Array, target_vectors: Array, negative_sums: Array) -> Array:
    """Each target's loss, given the logsumexp of its negatives' logits."""
    return jax.nn.softplus(negative_sums - (outputs * target_vectors).sum(-1))


def _log_sum_forward(
    precision: str, outputs: Array, vectors: Array, drawn: Any
) -> tuple[Array, Any]:
    kept, log_q = drawn
    rounded = vectors.astype(precision)
    logits = product(outputs.astype(precision), rounded, by_rows=True)
    shifts = logits.max(1, keepdims=True)  # logQ is too small to overflow anything
    terms = (jnp.exp(logits - shifts - log_q) * kept).astype(precision)
    # One product gives the sums and, but for a scale, the outputs' gradient.
    width = vectors.shape[1]
    ones = _ALIGNMENT - width % _ALIGNMENT
    with_ones = jnp.pad(rounded, ((0, 0), (0, ones)), constant_values=1)
    weighted = product(terms, with_ones, rounded=False)
    sums = weighted[:, -1:] + _TINY
    return (jnp.log(sums) + shifts)[:, 0], (outputs, weighted[:, :width], terms, sums)


def _log_sum_backward(precision: str, kept: Any, gradient: Array) -> tuple[Array, Array, None]:
    outputs, weighted, terms, sums = kept
    scales = gradient[:, None] / sums  # applied to the small operands, not to the terms
    by_vector = transposed_product((scales * outputs).astype(precision), terms).T
    return scales * weighted, by_vector, None


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def log_sum(precision: str, outputs: Array, vectors: Array, drawn: Any) -> Array:
    """logsumexp of each of `outputs` [T, D] against shared negative `vectors` [N, D].

    `drawn` is which pairs count, [T, N], and the log of each negative's expected count, [N].
    Weighting by the inverse of that makes the sum an unbiased estimate of the whole catalogue's.
    The [T, N] terms are made once and kept in `precision`.
    """
    return _log_sum_forward(precision, outputs, vectors, drawn)[0]


log_sum.defvjp(_log_sum_forward, _log_sum_backward)


def exact_log_sum(
    outputs: Array,  # [T, D]
    table: Array,
    targets: Array,  # [T]
    rows: int,
    mesh: Mesh,
    precision: str,
) -> Array:
    """logsumexp over the table's first `rows` but the target, EXACT_CHUNK rows at a time."""

    @partial(jax.shard_map, mesh=mesh, in_specs=(WHOLE, SPLIT, WHOLE), out_specs=SPLIT)
    def chunk_sums(outputs: Array, shard: Array, targets: Array) -> Array:  # [chunks, T]
        outputs = jax.lax.pcast(outputs, AXIS, to="varying")
        size = min(EXACT_CHUNK, len(shard))
        local = jnp.arange(len(shard) + -len(shard) % size).reshape(-1, size)
        ids = first_row(shard) + local
        chunks = jnp.pad(shard, ((0, local.size - len(shard)), (0, 0))).reshape(*ids.shape, -1)

        def one(part: tuple[Array, Array, Array]) -> Array:
            vectors, ids, real = part
            kept = real & (targets[:, None] != ids)
            return log_sum(precision, outputs, vectors, (kept, 0.0))

        if len(targets) * len(shard) > _MOST_TERMS_KEPT:  # work them out again going backward
            one = jax.checkpoint(one)
        return jax.lax.map(one, (chunks, ids, (local < len(shard)) & (ids < rows)))

    return jax.nn.logsumexp(chunk_sums(outputs, table, targets), 0)
