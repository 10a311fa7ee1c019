"""Tables in training: each device owns some columns of every row, and a step touches few rows.

Tracks are numbered by popularity, so the owner of the first rows would serve most lookups. Split
by columns, every device serves an equal part of each, and receives only the vectors of its own
share of the batch. Columns of zeros pad a width that the devices do not divide.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jplcont.models.table import padded_rows, row_blocks
from jplcont.system.mesh import AXIS, COLUMNS, WHOLE, columns_over, placed, whole_on

# Ids [..., K], and the gradient [..., D] of the sum of each K rows.
Lookup = tuple[Array, Array]


def sharding_of(name: str, dimensions: int, mesh: Mesh) -> NamedSharding:
    """A matrix whose name starts with "table" is split by columns, and any other array is whole."""
    return columns_over(mesh) if name.startswith("table") and dimensions == 2 else whole_on(mesh)


def padded_width(width: int, mesh: Mesh) -> int:
    return width + -width % mesh.size


def table_shape(rows: int, width: int, mesh: Mesh) -> tuple[int, int]:
    return padded_rows(rows, mesh), padded_width(width, mesh)


def _last_split(dimensions: int) -> PartitionSpec:
    return PartitionSpec(*[None] * (dimensions - 1), AXIS)


def _widened(vectors: Array, table: Array) -> Array:
    padding = [(0, 0)] * (vectors.ndim - 1) + [(0, table.shape[1] - vectors.shape[-1])]
    return jnp.pad(vectors, padding)


def _rows_or_zeros(table: Array, ids: Array) -> Array:
    # On a CPU this is several times as fast as a gather that fills.
    rows = table.at[ids].get(mode="clip", wrap_negative_indices=False)
    return rows * ((ids >= 0) & (ids < len(table))).astype(rows.dtype)[..., None]


def summed_rows(
    tables: Mapping[str, Array], ids: Mapping[str, Array], width: int, wanted: NamedSharding
) -> Array:
    """[..., width]: the sum of each table's rows at its `ids` [..., K]. An id of -1 adds 0."""
    by_columns = _last_split(next(iter(ids.values())).ndim)

    @partial(jax.shard_map, mesh=wanted.mesh, in_specs=(COLUMNS, WHOLE), out_specs=by_columns)
    def take(shards: dict[str, Array], ids: dict[str, Array]) -> Array:
        first, *others = (
            _rows_or_zeros(shards[name], some)
            for name in ids
            for some in jnp.unstack(ids[name], axis=-1)
        )
        return sum(others, first)

    taken = take({name: tables[name] for name in ids}, dict(ids))
    return jax.lax.with_sharding_constraint(taken, wanted)[..., :width]


def sparse_adagrad(
    table: Array,
    squares: Array,  # [rows]: each row's running sum of mean squared gradients
    lookups: Sequence[Lookup],
    learning_rate: float | Array,
    damping: float,
    mesh: Mesh,
) -> tuple[Array, Array]:
    """Row-wise Adagrad, in place: `row -= rate * gradient / sqrt(squares + damping)`.

    Its state is one number a row, so there is no table-sized gradient or optimizer state. A row
    looked up twice gets both gradients and both squares, so ids need no sorting or deduplication.
    """
    # A scatter drops an id past the end, but would wrap -1 round to the last row.
    rows = [jnp.where(ids < 0, len(table), ids) for ids, _ in lookups]
    means = [jnp.square(gradient).mean(-1, keepdims=True) for _, gradient in lookups]
    gradients = [_widened(gradient, table) for _, gradient in lookups]
    specs = COLUMNS, WHOLE, WHOLE, WHOLE, [_last_split(one.ndim) for one in gradients], WHOLE

    @partial(jax.shard_map, mesh=mesh, in_specs=specs, out_specs=(COLUMNS, WHOLE))
    def update(
        shard: Array,
        squares: Array,
        rows: list[Array],
        means: list[Array],
        gradients: list[Array],
        rate: Array,
    ) -> tuple[Array, Array]:
        for some, mean in zip(rows, means, strict=True):
            squares = squares.at[some].add(mean, mode="drop")
        for some, gradient in zip(rows, gradients, strict=True):
            steps = -rate * jax.lax.rsqrt(squares.at[some].get(mode="clip") + damping)
            shard = shard.at[some].add(steps[..., None] * gradient[..., None, :], mode="drop")
        return shard, squares

    return update(table, squares, rows, means, gradients, jnp.float32(learning_rate))


@partial(jax.jit, static_argnames="mesh", donate_argnames="table")
def _with_block(table: Array, block: Array, start: int, mesh: Mesh) -> Array:
    filled = jax.lax.dynamic_update_slice_in_dim(table, _widened(block, table), start, 0)
    return jax.lax.with_sharding_constraint(filled, columns_over(mesh))


def first_table(rows: int, width: int, part: Callable[[slice], np.ndarray], mesh: Mesh) -> Array:
    """A table filled a part at a time, so that the host never holds a copy of it."""
    table = jnp.zeros(table_shape(rows, width, mesh), device=columns_over(mesh))
    for span in row_blocks(rows):
        block = placed(np.asarray(part(span), np.float32), whole_on(mesh))
        table = _with_block(table, block, span.start, mesh).block_until_ready()
    return table


@partial(jax.jit, static_argnames=("size", "width", "mesh"))
def _block(table: Array, start: int, size: int, width: int, mesh: Mesh) -> Array:
    block = jax.lax.dynamic_slice_in_dim(table, start, size)
    return jax.lax.with_sharding_constraint(block, whole_on(mesh))[:, :width]


def rows_in(table: Array, width: int, mesh: Mesh, span: slice) -> Array:
    """A span of rows, whole on every device. Every process must call it."""
    return _block(table, span.start, span.stop - span.start, width, mesh)


def read_table(table: Array, rows: int, width: int, out: np.ndarray | None, mesh: Mesh) -> None:
    """Copy the first `rows` into `out`. Every process must call it, with None if unwanted."""
    for span in row_blocks(rows):
        block = np.asarray(rows_in(table, width, mesh, span))
        if out is not None:
            out[span] = block
