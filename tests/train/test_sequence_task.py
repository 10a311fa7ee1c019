import math
import re
import warnings

import jax
import numpy as np
import optax
import pytest

from jplcont.data.ragged import Ragged
from jplcont.data.splits import split_playlists
from jplcont.models.sequence import sequence_model
from jplcont.retrieval.top_k import top_rows
from jplcont.system.mesh import split_over, whole_on
from jplcont.train import losses
from jplcont.train.negatives import shared_negatives, unseen
from jplcont.train.sequence_task import Start, sequence_task, track_vectors
from jplcont.train.track_parts import TrackParts, looked_up
from tests.support import assert_trees_close, mesh_of, random_split, small_config, stepped


def parts_of(rows, width=16):
    rng = np.random.default_rng(0)
    groups, clips = rng.integers(-1, 7, (rows, 2), "i4"), rng.integers(-1, 9, rows)
    return TrackParts(groups, rng.normal(size=(9, width)).astype("f4"), clips)


@pytest.mark.parametrize(
    "kind, loss, width",
    [("sasrec", "sampled", 18), ("bert4rec", "sampled", 16), ("sasrec", "exact", 18)],
)
def test_four_devices_train_as_one_does(kind, loss, width):
    config = small_config(model__kind=kind, train__loss=loss, model__width=width)
    split = random_split(400, 900)
    parts = parts_of(len(split.vocabulary), width) if loss == "sampled" else None
    tasks = [sequence_task(config, split, mesh_of(n), None, parts) for n in (1, 4)]
    (one, one_losses), (four, four_losses) = (stepped(task, 4) for task in tasks)
    assert_trees_close(one_losses, four_losses)
    assert_trees_close(one["table"], four["table"][:, :width], atol=1e-4)
    score = tasks[0].validate(one)
    assert score > 0 and tasks[1].validate(four) == pytest.approx(score, rel=0.05)


def test_the_sparse_step_matches_a_dense_one():
    config, split = small_config(), random_split()
    task = sequence_task(config, split, mesh_of(1))
    before, batch = jax.device_get((task.first_state(), task.placed_batch(0)))
    after, (loss,) = stepped(task, 1)
    rows, shared = batch
    targets = rows["targets"].ravel()

    negatives, log_q = shared_negatives(jax.numpy.asarray(shared["edges"]), shared["seed"], 32)
    seen = ~unseen(negatives, rows["inputs"], rows["positions"], rows["earlier"], 50)
    seen = seen.reshape(len(targets), -1)
    assert 0 < seen.mean() < 0.5

    def dense_loss(table):
        model, inputs = sequence_model(config.model), table[rows["inputs"]]
        outputs = model.apply(before["params"], inputs, rows["positions"], None, shared["seed"])
        logits = outputs.reshape(len(targets), -1) @ table.T
        noise = logits[:, negatives] - log_q
        noise -= 1e9 * ((targets[:, None] == negatives) | seen)
        candidates = jax.numpy.column_stack([logits[np.arange(len(targets)), targets], noise])
        return optax.softmax_cross_entropy_with_integer_labels(candidates, 0 * targets).mean()

    expected_loss, gradient = jax.jit(jax.value_and_grad(dense_loss))(before["table"])
    scale = np.sqrt(after["table_optimizer"] + config.train.damping / len(targets) ** 2)[:, None]
    expected = before["table"] - config.train.table_learning_rate * gradient / scale
    assert loss == pytest.approx(float(expected_loss), rel=1e-5)
    assert np.abs(after["table"] - before["table"]).max() > 1e-3
    np.testing.assert_allclose(after["table"], expected, atol=1e-5)


@pytest.mark.parametrize("loss", ["sampled", "exact"])
def test_a_frozen_table_is_the_pretrained_one_after_training(loss):
    config, split = small_config(table__frozen=True, train__loss=loss), random_split()
    vectors = np.random.default_rng(0).normal(size=(50, 16)).astype("f4") / 4
    task = sequence_task(config, split, mesh_of(1), Start(vectors.__getitem__))
    first, (state, _) = jax.device_get(task.first_state()), stepped(task, 3)
    np.testing.assert_array_equal(state["table"][:50], vectors)
    assert (
        state["params"]["params"]["norm"]["bias"] != first["params"]["params"]["norm"]["bias"]
    ).any()


@pytest.mark.parametrize(
    "kind, loss", [("sasrec", "sampled"), ("bert4rec", "sampled"), ("sasrec", "exact")]
)
def test_it_learns_which_track_comes_next(kind, loss):
    lists = [[(start + n) % 40 for n in range(5 + start % 7)] for start in range(200)]
    config = small_config(model__kind=kind, train__loss=loss, model__dropout=0.0)
    task = sequence_task(config, split_playlists(Ragged.from_lists(lists), 40), mesh_of(1))
    assert task.validate(stepped(task, 300)[0]) > 0.6  # chance is 0.13


def test_a_track_is_the_sum_of_its_parts_or_its_content_alone():
    split, parts, mesh = random_split(), parts_of(50), mesh_of(1)
    task = sequence_task(small_config(), split, mesh, None, parts)
    state, _ = stepped(task, 5)
    mapping = state["params"]["content"]
    shared = np.where(parts.groups[..., None] >= 0, state["table_of_groups"][parts.groups], 0).sum(
        1
    )
    reached = parts.content[parts.clips] @ mapping[:-1] * (parts.clips[:, None] >= 0)
    assert shared.any() and reached.any() and state["table_of_inputs"].any()
    expected = state["table"][:50] + shared + reached
    found = track_vectors(state, task.resident, 16, mesh, slice(0, 50))
    np.testing.assert_allclose(found, expected, atol=1e-5)

    @jax.jit
    def lookups(seed):
        tracks, shared = np.tile(np.arange(50), (2, 1)), task.resident.placed(mesh) | {"seed": seed}
        return looked_up(tracks, state, shared, 16, whole_on(mesh), inputs=50, dropout=0.25)

    dropped = []
    for seed in np.arange(200, dtype=np.uint32):
        found = jax.device_get(lookups(seed))
        flags = found.dropped[..., 0]
        assert (flags[0] == flags[1]).all() and not found.learnt[flags].any()
        assert all((rows[flags] == -1).all() for rows in found.ids.values())
        dropped.append(flags[0])
    shares = np.mean(dropped, 0)
    assert not shares[parts.clips < 0].any()
    assert shares[parts.clips >= 0] == pytest.approx(0.25, abs=0.12)


def test_bert4rec_learns_when_the_share_masks_nothing_and_no_row_is_full():
    config = small_config(model__kind="bert4rec", model__mask_share=0.01)
    split = split_playlists(Ragged.from_lists([[0, 1, 2, 3, 4], [], [2]]), 5)
    state, losses = stepped(sequence_task(config, split, mesh_of(1)), 3)
    assert min(losses) > 0 and all(np.isfinite(one).all() for one in jax.tree.leaves(state))


def test_no_compiled_program_holds_a_copy_of_the_table():
    task = sequence_task(small_config(model__width=20), random_split(), mesh_of(1))
    state, setting = task.first_state(), "jax_captured_constants_warn_bytes"
    usual = jax.config.values[setting]
    jax.config.update(setting, state["table"].nbytes // 2)
    try:
        with pytest.warns(UserWarning, match=r"constants|Closed-over constant"):
            jax.jit(lambda ids: state["table"][ids])(np.arange(3))
        with warnings.catch_warnings(action="error", category=UserWarning):
            task.validate(task.compiled_step(state, task.placed_batch(0))[0])
    finally:
        jax.config.update(setting, usual)


def test_later_batches_compile_nothing():
    task = sequence_task(small_config(), random_split(), mesh_of(4))
    state = task.compiled_step(task.first_state(), task.placed_batch(0))[0]
    task.validate(state)
    with jax.no_tracing():
        for step in range(1, 12):  # across an epoch's end
            state, _ = task.compiled_step(state, task.placed_batch(step))
        task.validate(state)
    assert task.compiled_step._cache_size() == 1


def test_a_float32_step_asks_an_accelerator_for_full_precision():
    task = sequence_task(small_config(), random_split(), mesh_of(1), None, parts_of(50))
    traced = task.compiled_step.trace(task.abstract_state, task.placed_batch(0))
    lines = traced.lower(lowering_platforms=("cuda",)).as_text().splitlines()
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert len(products) > 20 and all("HIGHEST" in line for line in products)


def test_the_host_sends_only_integers():
    task = sequence_task(small_config(), random_split(), mesh_of(1), None, parts_of(50))
    assert {one.dtype.kind for one in jax.tree.leaves(task.batches(0))} == {"i", "u"}


def largest_array(compiled):
    """In elements, on any one device."""
    shapes = re.findall(r"f32\[([\d,]+)\]", compiled.as_text())
    return max(math.prod(map(int, shape.split(","))) for shape in shapes)


@pytest.mark.parametrize("loss", ["sampled", "exact"])
def test_no_device_ever_holds_more_than_its_share_of_the_table(loss, monkeypatch):
    monkeypatch.setattr(losses, "_MOST_TERMS_KEPT", 0)  # as with a large table
    rows, mesh = 1 << 17, mesh_of(4)
    playlists = Ragged.from_lists([[*range(rows), 0, 0]])
    task = sequence_task(small_config(train__loss=loss), split_playlists(playlists, rows), mesh)
    step = task.compiled_step.lower(task.abstract_state, task.placed_batch(0)).compile()
    table, share = task.abstract_state["table"], rows * 16 // 4
    assert largest_array(step) == share
    if loss == "sampled":  # nor a second copy of its share
        assert step.memory_analysis().temp_size_in_bytes < 4 * share

    queries, seen = np.zeros((16, 16), "f4"), (np.zeros(8, "i4"), np.zeros(8, "i4"))
    table = jax.ShapeDtypeStruct(table.shape, table.dtype, sharding=split_over(mesh))
    top = top_rows.lower(queries, table, seen, 10, rows, mesh)
    assert largest_array(top.compile()) == share


@pytest.mark.parametrize(
    "devices, kind, loss",
    [(1, "sasrec", "sampled"), (4, "bert4rec", "sampled"), (4, "sasrec", "exact")],
)
def test_bfloat16_follows_float32(devices, kind, loss):
    def losses_in(precision):
        config = small_config(model__kind=kind, train__loss=loss, train__precision=precision)
        return stepped(sequence_task(config, random_split(), mesh_of(devices)), 10)[1]

    rounded, exact = losses_in("bfloat16"), losses_in("float32")
    assert rounded != exact and rounded == pytest.approx(exact, rel=0.01)
