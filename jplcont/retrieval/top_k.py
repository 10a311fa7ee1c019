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


def _scores(queries: Array, shard: Array, seen: Seen, rows: int, offsets: Array | None) -> Array:
    """[B, this shard's rows], with -inf for seen tracks and for the table's padding."""
    # Full precision: an accelerator's default would round close scores into ties.
    scores = jnp.einsum("bd,rd->br", queries, shard, precision="highest")
    if offsets is not None:
        scores += offsets[:, 0]
    # Only the last columns can be padding, and masking those alone saves a pass over the rest.
    start = max(rows - len(shard) * (jax.lax.axis_size(AXIS) - 1), 0)
    real = first_row(shard) + jnp.arange(start, len(shard)) < rows
    ceiling = jnp.where(real, jnp.inf, -jnp.inf)
    scores = scores.at[:, start:].min(ceiling)
    return scores.at[seen[0], local_rows(shard, seen[1])].set(-jnp.inf, mode="drop")


def _best(scores: Array, k: int) -> tuple[Array, Array]:
    """`top_k` that sorts little: the best k lie within the k groups with the highest maxima."""
    queries, rows = scores.shape
    group = 16
    if rows % group or rows // group < 2 * k:
        return jax.lax.top_k(scores, min(k, rows))
    grouped = scores.reshape(queries, -1, group)
    groups = jax.lax.top_k(grouped.max(2), k)[1]
    candidates = jnp.take_along_axis(grouped, groups[..., None], 1).reshape(queries, -1)
    best, places = jax.lax.top_k(candidates, k)
    return best, jnp.take_along_axis(groups, places // group, 1) * group + places % group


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
        best, local = _best(_scores(queries, shard, seen, rows, offsets), k)
        gathered = partial(jax.lax.all_gather, axis_name=AXIS, axis=1, tiled=True, to="invarying")
        best, ids = gathered(best), gathered(local + first_row(shard))
        if mesh.size > 1:
            best, places = jax.lax.top_k(best, k)
            ids = jnp.take_along_axis(ids, places, 1)
        return jnp.where(best > -jnp.inf, ids, -1), best

    return top(queries, table, seen, offsets)
