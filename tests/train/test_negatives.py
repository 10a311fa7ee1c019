import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jplcont.data.batches import SequenceBatches
from jplcont.data.packing import Packing
from jplcont.data.ragged import Ragged
from jplcont.train.negatives import independent_negatives, sampling_edges, shared_negatives, unseen
from tests.support import small_config

tracks = st.integers(0, 40)
compiled_unseen = jax.jit(unseen, static_argnames="tracks")


@given(
    st.lists(st.lists(tracks, max_size=90)),
    st.lists(tracks, min_size=12, max_size=12),
    st.sampled_from([2, 31, 32, 70]),
)
def test_unseen_matches_a_plain_loop(lists, negatives, length):
    playlists = Ragged.from_lists([*lists, [n * n % 41 for n in range(90)]])
    config = small_config(model__length=length, train__batch_size=8)
    rows = SequenceBatches(playlists, config, slice(None), "next")(0).rows
    entries, _ = Packing(playlists, length, 1, config.seed).at(np.arange(8))
    arguments = np.array(negatives), rows["inputs"], rows["positions"], rows["earlier"]
    found, owners = np.asarray(compiled_unseen(*arguments, tracks=41)), playlists.owners()
    for place, entry in np.ndenumerate(entries):
        played = playlists.values[playlists.offsets[owners[entry]] : entry + 1]
        assert found[place].tolist() == [one not in played for one in negatives]


def test_negatives_are_drawn_as_often_as_log_q_says():
    edges = jax.numpy.asarray(sampling_edges(np.array([90, 0, 9, 1, 0]), 1.0, 0.5, strata=10))
    seeds = np.arange(2000, dtype=np.uint32)
    rows, log_q = jax.vmap(lambda seed: shared_negatives(edges, seed, 10))(seeds)
    expected = 10 * (0.5 * np.array([0.9, 0, 0.09, 0.01]) + np.array([1, 0, 1, 1]) / 6)
    np.testing.assert_allclose(np.bincount(rows.ravel()) / 2000, expected, rtol=0.02)
    np.testing.assert_allclose(np.exp(log_q), expected[rows], rtol=1e-5)


def test_independent_negatives_follow_the_counts_to_the_exponent():
    edges = jax.numpy.asarray(sampling_edges(np.array([0, 81, 0, 16, 1]), 0.75))
    rows = independent_negatives(edges, np.uint32(3), (10_000, 8))
    expected = np.array([0, 27, 0, 8, 1]) / 36
    np.testing.assert_allclose(np.bincount(rows.ravel()) / rows.size, expected, rtol=0.05)
    both = np.mean((rows[:, 0] == 1) & (rows[:, 1] == 1))
    assert both == pytest.approx(expected[1] ** 2, rel=0.03)


def test_each_of_millions_of_rare_tracks_keeps_its_chance():
    counts = np.append(np.full(1000, 60_000), np.ones(2_000_000))
    widths = np.diff(sampling_edges(counts, 1.0, strata=3000))
    np.testing.assert_allclose(widths / widths.sum(), counts / counts.sum(), rtol=0.02)
