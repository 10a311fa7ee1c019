from functools import partial

import jax
import numpy as np
import optax
import pytest

from jplcont.models.table import table_from, take_rows
from jplcont.train import losses
from jplcont.train.losses import cross_entropy, exact_log_sum, log_sum
from jplcont.train.negatives import sampling_edges, shared_negatives
from tests.support import assert_trees_close, mesh_of


def problem(rows):
    rng = np.random.default_rng(rows)
    outputs, vectors = rng.normal(size=(12, 5)), rng.normal(size=(rows, 5))
    return outputs.astype("f4"), vectors.astype("f4"), rng.integers(rows, size=12)


def plain_softmax(outputs, table, targets, rows):
    logits = outputs @ table[:rows].T
    return optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean()


def outcome(loss, *arrays):
    return jax.jit(jax.value_and_grad(loss, (0, 1)))(*arrays)


@pytest.mark.parametrize("devices, rows, chunk", [(1, 3, 1024), (1, 1500, 100), (4, 700, 97)])
def test_chunked_loss_and_gradients_match_plain_ones(devices, rows, chunk, monkeypatch):
    monkeypatch.setattr(losses, "EXACT_CHUNK", chunk)
    monkeypatch.setattr(losses, "_MOST_TERMS_KEPT", 15_000)  # the second case recomputes them
    (outputs, vectors, targets), mesh = problem(rows), mesh_of(devices)
    table, shared = table_from(vectors, mesh), {"targets": targets, "rows": rows}

    def chunked(outputs, table):
        negative_sums = exact_log_sum(outputs, table, targets, rows, mesh, "float32")
        return cross_entropy(outputs, take_rows(table, targets, mesh), negative_sums).mean()

    plain = partial(plain_softmax, **shared)
    assert_trees_close(outcome(chunked, outputs, table), outcome(plain, outputs, np.array(table)))


def sampled(outputs, table, targets, negatives, log_q):
    negative_sums = log_sum(
        "float32", outputs, table[negatives], (targets[:, None] != negatives, log_q)
    )
    return cross_entropy(outputs, table[targets], negative_sums).mean()


def test_with_every_track_drawn_once_the_sampled_loss_is_exact():
    outputs, table, targets = problem(30)
    everything = partial(sampled, targets=targets, negatives=np.arange(30), log_q=np.zeros(30))
    plain = partial(plain_softmax, targets=targets, rows=30)
    assert_trees_close(outcome(everything, outputs, table), outcome(plain, outputs, table))


def test_log_q_undoes_the_bias_of_popular_negatives():
    outputs, table, targets = problem(30)
    edges = jax.numpy.asarray(sampling_edges(np.arange(1, 31) ** 2, 1.0, 0.5, 3000))
    negatives, log_q = map(np.asarray, shared_negatives(edges, np.uint32(0), 3000))
    expected = float(plain_softmax(outputs, table, targets, 30))
    assert sampled(outputs, table, targets, negatives, log_q) == pytest.approx(expected, abs=0.02)


def test_a_target_whose_negatives_are_all_itself_has_no_loss_and_no_nan():
    outputs, table, _ = problem(30)
    same = partial(sampled, targets=np.full(12, 4), negatives=np.full(3, 4), log_q=np.zeros(3))
    assert_trees_close(outcome(same, outputs, table), (0, (0 * outputs, 0 * table)))
