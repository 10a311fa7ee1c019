import itertools

import numpy as np
import pytest

from jplcont.data.ragged import Ragged
from jplcont.pipeline.fitting import Fitting
from jplcont.pipeline.track_vectors import VECTORS, copy_vectors, learn_vectors
from jplcont.train.skip_gram_task import skip_gram_loss, skip_gram_task
from tests.support import assert_trees_close, mesh_of, random_lists, small_config, stepped

# Four genres of ten tracks; the last row is in no playlist.
GENRES = Ragged.from_lists(
    [[10 * (n % 4) + track for track in one] for n, one in enumerate(random_lists(600, 10))]
)


@pytest.mark.parametrize("window", [1, 3])
def test_the_loss_is_word2vecs_averaged_over_window_sizes(window):
    settings = small_config(word2vec__window=window, word2vec__shared_negatives=2).word2vec
    rng, playlist = np.random.default_rng(0), [0, 0, 0, 0, 0, 1, 1]
    centres, contexts = rng.normal(size=(7, 3)), rng.normal(size=(9, 3))
    expected = 0.0
    for size, i, j in itertools.product(range(1, window + 1), range(7), range(7)):
        if 0 < abs(i - j) <= size and playlist[i] == playlist[j]:
            noise = settings.negatives * np.logaddexp(0, contexts[7:] @ centres[i]).mean()
            expected += (np.logaddexp(0, -centres[i] @ contexts[j]) + noise) / window
    positions = np.array([[0, 1, 2, 3, 4, 0, 1]])
    found = skip_gram_loss(centres[None], contexts[None], positions, settings)
    assert found == pytest.approx(expected, rel=1e-4)


def test_four_devices_train_as_one_does():
    tasks = (skip_gram_task(small_config(), GENRES, 300, mesh_of(count)) for count in (1, 4))
    assert_trees_close(*(stepped(task, 4) for task in tasks))


@pytest.mark.parametrize("trainer", ["jax", "gensim"])
def test_tracks_played_together_get_similar_vectors(tmp_path, trainer):
    config = small_config(word2vec__trainer=trainer, word2vec__epochs=20)
    summary = learn_vectors(
        Fitting(config, mesh_of(1), tmp_path, lambda _: tmp_path, tmp_path, None), GENRES, 41
    )
    *vectors, cold = np.load(tmp_path / VECTORS)
    cosines = np.array(vectors) @ np.array(vectors).T
    same = np.arange(40)[:, None] // 10 == np.arange(40) // 10
    assert cosines[same].min() > cosines[~same].max()
    np.testing.assert_allclose(np.diag(cosines), 1, atol=1e-5)
    assert not cold.any() and not summary["out_of_time"]


def test_given_vectors_go_to_the_rows_of_their_tracks(tmp_path):
    fitting = Fitting(
        small_config(model__width=4), mesh_of(1), tmp_path, lambda _: tmp_path, tmp_path, None
    )
    places, vocabulary = np.array([7, -1, 2, 9]), np.array([2, 5, 7])
    copy_vectors(fitting, places, 30 * np.eye(4, dtype="f4"), vocabulary)
    half = 0.5**0.5  # of the two that are used, the mean is taken out
    expected = [[-half, 0, half, 0], [0, 0, 0, 0], [half, 0, -half, 0]]
    np.testing.assert_allclose(np.load(tmp_path / VECTORS), expected, atol=1e-6)
