from functools import cache, partial

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jplcont.models.table import table_from, take_rows
from jplcont.system.mesh import whole_on
from jplcont.train.tables import first_table, read_table, sparse_adagrad, summed_rows
from tests.support import mesh_of

ROWS = 1024
# Both ends of the table, both sides of a border between devices, and ids outside it.
ids = st.lists(st.sampled_from([-1, 0, 1, 255, 256, 700, ROWS - 1, ROWS]), min_size=6, max_size=6)
devices = st.sampled_from([1, 4])
VECTORS = np.random.default_rng(0).normal(size=(ROWS, 5)).astype("f4")  # four devices pad them


@cache
def compiled(function, **settings):
    return jax.jit(partial(function, **settings))


def training_table(vectors, mesh):
    return first_table(*vectors.shape, vectors.__getitem__, mesh)


@given(ids, devices)
def test_rows_outside_the_table_read_as_zeros(ids, count):
    expected, mesh = np.array([VECTORS[i % ROWS] * (0 <= i < ROWS) for i in ids]), mesh_of(count)
    taken = compiled(take_rows, mesh=mesh)(table_from(VECTORS, mesh), np.array(ids))
    np.testing.assert_array_equal(taken, expected)
    pairs, tables = {"a": np.reshape(ids, (3, 2))}, {"a": training_table(VECTORS, mesh)}
    sums = compiled(summed_rows, width=5, wanted=whole_on(mesh))(tables, pairs)
    np.testing.assert_array_equal(sums, expected.reshape(3, 2, 5).sum(1))


@given(ids, ids, devices)
def test_the_update_matches_a_dense_one(first, second, count):
    rng, mesh = np.random.default_rng(1), mesh_of(count)
    chosen = np.reshape(first, (6, 1)), np.reshape(second, (3, 2))
    lookups = [(some, rng.normal(size=(len(some), 5)).astype("f4")) for some in chosen]
    squares = rng.random(ROWS, "f4")
    update = compiled(sparse_adagrad, mesh=mesh, learning_rate=0.1, damping=0.5)
    table, found_squares = update(training_table(VECTORS, mesh), squares, lookups)

    gradient, squares = np.zeros_like(VECTORS), squares.copy()
    for some, gradients in lookups:
        selection = (some[..., None] == np.arange(ROWS)).sum(1)
        gradient += selection.T @ gradients
        squares += selection.T @ np.square(gradients).mean(1)
    expected = VECTORS - 0.1 * gradient / np.sqrt(squares + 0.5)[:, None]
    np.testing.assert_allclose(table[:, :5], expected, atol=1e-5)
    np.testing.assert_allclose(found_squares, squares, atol=1e-5)
    assert not table[:, 5:].any()


def test_a_table_of_several_blocks_comes_back_whole():
    vectors, mesh = np.arange(140_000, dtype="f4").reshape(-1, 2), mesh_of(4)
    out = np.empty_like(vectors)
    read_table(training_table(vectors, mesh), len(vectors), 2, out, mesh)
    np.testing.assert_array_equal(out, vectors)
    np.testing.assert_array_equal(np.asarray(table_from(vectors, mesh))[: len(vectors)], vectors)
