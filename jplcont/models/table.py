"""The table that is searched: a plain array, with its rows split over the devices.

Every access runs inside `shard_map`, so that XLA never brings the table together on one device.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jplcont.system.mesh import AXIS, SPLIT, WHOLE, placed, split_over, whole_on

_ROW_MULTIPLE = 1024
_TRANSFER_ROWS = 1 << 15


def padded_rows(rows: int, mesh: Mesh) -> int:
    multiple = math.lcm(_ROW_MULTIPLE, mesh.size)
    return -(-rows // multiple) * multiple


def first_row(shard: Array) -> Array:
    """Inside `shard_map`: the id of this shard's first row."""
    return jax.lax.axis_index(AXIS) * len(shard)


def local_rows(shard: Array, ids: Array) -> Array:
    """Inside `shard_map`: where `ids` are in this shard, or one past its end if they are not.

    Never a negative index, which would wrap round to a real row.
    """
    local = ids - first_row(shard)
    return jnp.where((local >= 0) & (local < len(shard)), local, len(shard))


def take_rows(table: Array, ids: Array, mesh: Mesh) -> Array:
    """`table[ids]`, with zeros for ids that are not in the table, such as -1."""

    @partial(jax.shard_map, mesh=mesh, in_specs=(SPLIT, WHOLE), out_specs=WHOLE)
    def take(shard: Array, ids: Array) -> Array:
        return jax.lax.psum(shard.at[local_rows(shard, ids)].get(mode="fill", fill_value=0), AXIS)

    if mesh.size == 1:  # a sum over one device would still copy
        return table.at[ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)
    return take(table, ids)


@partial(jax.jit, static_argnames="mesh", donate_argnames="table")
def _with_rows(table: Array, start: int, rows: Array, mesh: Mesh) -> Array:
    @partial(jax.shard_map, mesh=mesh, in_specs=(SPLIT, WHOLE, WHOLE), out_specs=SPLIT)
    def write(shard: Array, ids: Array, rows: Array) -> Array:
        return shard.at[local_rows(shard, ids)].set(rows, mode="drop")

    return write(table, start + jnp.arange(len(rows)), rows)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def row_blocks(rows: int) -> list[slice]:
    """Spans small enough to copy."""
    return [slice(at, min(at + _TRANSFER_ROWS, rows)) for at in range(0, rows, _TRANSFER_ROWS)]


def build_table(
    rows: int, width: int, part: Callable[[slice], np.ndarray | Array], mesh: Mesh
) -> Array:
    """A table filled a part at a time, so that the host never holds a copy of it.

    A part is on the host, or already whole on every device.
    """
    shape = (padded_rows(rows, mesh), width)
    table = jnp.zeros(shape, jnp.float32, device=split_over(mesh))
    for span in row_blocks(rows):
        block = part(span)
        if not isinstance(block, Array):
            block = placed(np.asarray(block, np.float32), whole_on(mesh))
        table = _with_rows(table, span.start, block, mesh).block_until_ready()
    return table


def table_from(vectors: np.ndarray, mesh: Mesh) -> Array:
    return build_table(len(vectors), vectors.shape[1], vectors.__getitem__, mesh)


def random_rows(span: slice, width: int, deviation: float, seed: int) -> np.ndarray:
    """Uniform noise that depends on the rows asked for, and not on the devices."""
    noise = np.random.default_rng([seed, span.start]).random((span.stop - span.start, width), "f4")
    noise -= 0.5
    noise *= deviation * 12**0.5
    return noise
