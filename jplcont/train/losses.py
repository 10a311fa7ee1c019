"""Softmax cross-entropy over a catalogue too large for its logits to exist.

Shapes: T targets, N negatives, D the width.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jplcont.mesh import AXIS, SPLIT, WHOLE
from jplcont.models.products import matmul, product, transposed
from jplcont.models.table import first_row, take_rows

# With these, a row with nothing left has a gradient of zero and not NaN.
_EXCLUDED, _TINY = -1e30, 1e-30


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
    noise = _log_sum(precision, outputs, negative_vectors, (targets, negatives, log_q))
    return jax.nn.softplus(noise - positive).mean()


def _log_sum_forward(
    precision: str, outputs: Array, vectors: Array, drawn: Any
) -> tuple[Array, Any]:
    """logsumexp over the negatives, [T]. The [T, N] terms are made once and kept in `precision`."""
    targets, negatives, log_q = drawn
    rounded = vectors.astype(precision)
    logits = product(outputs.astype(precision), rounded, by_rows=True)
    shifts = logits.max(1, keepdims=True)  # logQ is too small to overflow anything
    terms = jnp.exp(logits - shifts - log_q) * (targets[:, None] != negatives)
    terms = terms.astype(precision)
    # One product gives the sums and, but for a scale, the outputs' gradient.
    weighted = product(terms, jnp.pad(rounded, ((0, 0), (0, 1)), constant_values=1))
    sums = weighted[:, -1:] + _TINY
    return (jnp.log(sums) + shifts)[:, 0], (outputs, weighted[:, :-1], terms, sums)


def _log_sum_backward(precision: str, kept: Any, gradient: Array) -> tuple[Array, Array, None]:
    outputs, weighted, terms, sums = kept
    scales = gradient[:, None] / sums  # applied to the small operands, not to the terms
    by_vector = product(transposed((scales * outputs).astype(precision)), terms).T
    return scales * weighted, by_vector, None


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _log_sum(precision: str, outputs: Array, vectors: Array, drawn: Any) -> Array:
    return _log_sum_forward(precision, outputs, vectors, drawn)[0]


_log_sum.defvjp(_log_sum_forward, _log_sum_backward)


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
            logits = matmul(outputs, vectors, precision, by_rows=True)
            return jax.nn.logsumexp(jnp.where(real, logits, _EXCLUDED), -1)

        return jax.lax.map(one, (chunks.reshape(-1, size, shard.shape[1]), real.reshape(-1, size)))

    positive = (outputs * take_rows(table, targets, mesh)).sum(-1)
    return (jax.nn.logsumexp(chunk_sums(outputs, table), 0) - positive).mean()
