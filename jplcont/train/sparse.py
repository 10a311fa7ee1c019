"""Row-wise Adagrad that touches only the rows a step looked up.

Its state is one number a row, so the table has no table-sized gradient or optimizer state.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import Mesh

from jplcont.models.table import local_rows
from jplcont.system.mesh import SPLIT, WHOLE

Lookup = tuple[Array, Array]  # ids [...] and the gradient [..., D] of the rows taken at them


def sparse_adagrad(
    table: Array,
    squares: Array,  # [rows]: each row's running sum of mean squared gradients
    lookups: Sequence[Lookup],
    learning_rate: float | Array,
    damping: float,
    mesh: Mesh,
) -> tuple[Array, Array]:
    """`row -= rate * gradient / sqrt(squares + damping)`, in place.

    A row looked up twice gets both gradients and both squares, so ids need no sorting or
    deduplication, on the host or between processes.
    """

    @partial(jax.shard_map, mesh=mesh, in_specs=(SPLIT, SPLIT, WHOLE, WHOLE), out_specs=SPLIT)
    def update(
        shard: Array, squares: Array, lookups: Sequence[Lookup], rate: Array
    ) -> tuple[Array, Array]:
        local = [(local_rows(shard, ids), gradient) for ids, gradient in lookups]
        for rows, gradient in local:
            squares = squares.at[rows].add(jnp.square(gradient).mean(-1), mode="drop")
        for rows, gradient in local:
            steps = -rate * jax.lax.rsqrt(squares.at[rows].get(mode="clip") + damping)
            shard = shard.at[rows].add(steps[..., None] * gradient, mode="drop")
        return shard, squares

    return update(table, squares, lookups, jnp.float32(learning_rate))
