"""Exact ranking of a whole table for a block of queries, each device on its own rows.

Shapes: B queries, D the width, S pairs of (query, row) that are ruled out.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jplcont.models.table import first_row, local_rows
from jplcont.system.mesh import AXIS, SPLIT, WHOLE

Seen = tuple[Array, Array]  # queries [S] and rows [S]; a row of -1 is padding
_GROUP = 16


def _full_precision(mesh: Mesh) -> str:
    """An accelerator's default would round close scores into ties.

    Three bfloat16 numbers hold a float32's bits, and six products of them keep its accuracy. A TPU
    always works so, and it lets a GPU of Ampere's generation or later use its matrix units.
    """
    device = mesh.devices.flat[0]
    is_nvidia = device.platform == "gpu" and "NVIDIA" in device.device_kind
    return "BF16_BF16_F32_X6" if is_nvidia and float(device.compute_capability) >= 8 else "highest"


def _ruled_out(scores: Array, shard: Array, seen: Seen, rows: int, offsets: Array | None) -> Array:
    """[B, this shard's rows], with -inf for seen tracks and for the table's padding."""
    if offsets is not None:
        scores += offsets[:, 0]
    # Only the last columns can be padding, and masking those alone saves a pass over the rest.
    start = max(rows - len(shard) * (jax.lax.axis_size(AXIS) - 1), 0)
    real = first_row(shard) + jnp.arange(start, len(shard)) < rows
    ceiling = jnp.where(real, jnp.inf, -jnp.inf)
    scores = scores.at[:, start:].min(ceiling)
    return scores.at[seen[0], local_rows(shard, seen[1])].set(-jnp.inf, mode="drop")


def _best(scores: Array, k: int) -> tuple[Array, Array]:
    """`top_k` that sorts little: the best k lie within the k groups with the highest maxima.

    Those groups are found in the same way, so no sort is longer than 32 k.
    """
    queries, rows = scores.shape
    if rows < 2 * _GROUP * k:
        return jax.lax.top_k(scores, min(k, rows))
    padded = jnp.pad(scores, ((0, 0), (0, -rows % _GROUP)), constant_values=-jnp.inf)
    grouped = padded.reshape(queries, -1, _GROUP)
    groups = _best(grouped.max(2), k)[1]
    # Where fewer than k scores are finite, a group may be padding.
    candidates = jnp.take_along_axis(grouped, groups[..., None], 1, fill_value=-jnp.inf)
    best, places = jax.lax.top_k(candidates.reshape(queries, -1), k)
    return best, jnp.take_along_axis(groups, places // _GROUP, 1) * _GROUP + places % _GROUP


@partial(jax.jit, static_argnames=("k", "rows", "mesh"))
def top_rows(
    queries: Array,
    table: Array,
    seen: Seen,
    k: int,
    rows: int,
    mesh: Mesh,
    offsets: Array | None = None,  # a table of width 1, added to the scores
) -> tuple[Array, Array]:
    """The best k rows and their scores, [B, k] each. Where there are fewer, the row is -1."""

    @partial(jax.shard_map, mesh=mesh, in_specs=(WHOLE, SPLIT, WHOLE, SPLIT), out_specs=WHOLE)
    def top(queries: Array, shard: Array, seen: Seen, offsets: Array | None) -> tuple[Array, Array]:
        scores = jnp.einsum("bd,rd->br", queries, shard, precision=_full_precision(mesh))
        best, local = _best(_ruled_out(scores, shard, seen, rows, offsets), k)
        gathered = partial(jax.lax.all_gather, axis_name=AXIS, axis=1, tiled=True, to="invarying")
        best, ids = gathered(best), gathered(local + first_row(shard))
        if mesh.size > 1:
            best, places = jax.lax.top_k(best, k)
            ids = jnp.take_along_axis(ids, places, 1)
        return jnp.where(best > -jnp.inf, ids, -1), best

    return top(queries, table, seen, offsets)
