import jax
import numpy as np
import pytest

from jplcont.data.content import FeatureStore
from jplcont.data.ragged import Ragged
from jplcont.models.content.encoder import content_encoder
from jplcont.models.table import unit
from jplcont.train.content_task import content_task, play_contexts
from tests.support import mesh_of, random_lists, small_config, stepped


def test_a_context_is_the_tracks_before_a_play_in_its_own_playlist():
    playlists = Ragged.from_lists([[0, 1, 2, 3, 4, 5, 6], [7, 8]])
    contexts = play_contexts(playlists, 9, np.arange(9))
    rows, _ = contexts(np.array([6, 8, 7]), np.zeros((3, 1)))
    assert rows[:, 0].tolist() == [[1, 2, 3, 4, 5], [-1, -1, -1, -1, 7], [-1] * 5]


@pytest.mark.parametrize("devices", [1, 4])
def test_the_loss_matches_one_worked_out_on_the_host(tmp_path, devices):
    rng, config = np.random.default_rng(0), small_config(model__width=6, cnn__dropout=0.0)
    FeatureStore.write(tmp_path, list(map(str, range(20))), rng.random((20, 3), "f4"), [])
    table, targets = unit(rng.normal(size=(30, 6)).astype("f4")), rng.permutation(30)[:20]
    contexts = play_contexts(Ragged.from_lists(random_lists(60, 30)), 30, targets)
    model, clips, mesh = content_encoder(config, "features"), np.arange(20), mesh_of(devices)
    content = FeatureStore(tmp_path)
    task = content_task(config, model, content, table, targets, clips, clips, mesh, contexts)
    state, rows = stepped(task, 30)[0], task.batches(30).rows

    vectors = np.asarray(model.apply(state["params"], rows["inputs"], rows["lengths"]))
    around = unit((table[rows["contexts"]] * (rows["contexts"] >= 0)[..., None]).sum(-2))
    logits = 10 * around @ vectors.T  # [tracks, contexts, tracks]
    each = np.asarray(jax.nn.logsumexp(logits, -1)) - np.einsum("bcb->bc", logits)
    distance = np.square(vectors - table[rows["targets"]]).sum(-1).mean()
    expected = np.average(each.mean(1), weights=rows["weights"]) + distance / 2
    assert task.compiled_step(state, task.placed_batch(30))[1] == pytest.approx(expected, rel=1e-4)
