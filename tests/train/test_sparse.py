from functools import cache, partial

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jplcont.models.table import read_table, table_from, take_rows
from jplcont.system.mesh import split_over
from jplcont.train.sparse import sparse_adagrad
from tests.support import mesh_of

ROWS = 1024
# Both ends of the table, both sides of a border between devices, and ids outside it.
ids = st.lists(st.sampled_from([-1, 0, 1, 255, 256, 700, ROWS - 1, ROWS]), min_size=6, max_size=6)
devices = st.sampled_from([1, 4])
VECTORS = np.random.default_rng(0).normal(size=(ROWS, 3)).astype("f4")


@cache
def compiled(function, count, **settings):
    return jax.jit(partial(function, mesh=mesh_of(count), **settings))


@given(ids, devices)
def test_rows_outside_the_table_read_as_zeros(ids, count):
    taken = compiled(take_rows, count)(table_from(VECTORS, mesh_of(count)), np.array(ids))
    np.testing.assert_array_equal(taken, [VECTORS[i] if 0 <= i < ROWS else [0] * 3 for i in ids])


@given(ids, ids, devices)
def test_the_update_matches_a_dense_one(first, second, count):
    rng, mesh = np.random.default_rng(1), mesh_of(count)
    lookups = [(np.array(some), rng.normal(size=(6, 3)).astype("f4")) for some in (first, second)]
    squares = rng.random(ROWS, "f4")
    update = compiled(sparse_adagrad, count, learning_rate=0.1, damping=0.5)
    found = update(table_from(VECTORS, mesh), jax.device_put(squares, split_over(mesh)), lookups)

    gradient, squares = np.zeros_like(VECTORS), squares.copy()
    for some, gradients in lookups:
        selection = some[:, None] == np.arange(ROWS)
        gradient += selection.T @ gradients
        squares += selection.T @ np.square(gradients).mean(1)
    expected = VECTORS - 0.1 * gradient / np.sqrt(squares + 0.5)[:, None]
    np.testing.assert_allclose(found[0], expected, atol=1e-5)
    np.testing.assert_allclose(found[1], squares, atol=1e-5)


def test_a_table_of_several_blocks_comes_back_whole():
    vectors, mesh = np.arange(140_000, dtype="f4").reshape(-1, 2), mesh_of(4)
    out = np.empty_like(vectors)
    read_table(table_from(vectors, mesh), len(vectors), out, mesh)
    np.testing.assert_array_equal(out, vectors)
