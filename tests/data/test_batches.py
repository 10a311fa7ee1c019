import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jplcont.data.batches import SequenceBatches, SkipGramBatches, prefetched
from jplcont.data.packing import Packing
from jplcont.data.ragged import Ragged
from launch.benchmarks.synthetic import mpd_shaped
from tests.support import random_split, small_config


@given(
    st.lists(st.integers(0, 40), max_size=8),
    st.integers(2, 9),
    st.integers(0, 1),
    st.integers(0, 3),
)
def test_an_epoch_holds_every_entry_in_order(lengths, length, spare, epoch):
    lengths = [*lengths, 2]
    playlists = Ragged.from_lengths(np.arange(sum(lengths)), lengths)
    packing = Packing(playlists, length, spare, seed=0)
    entries, positions = packing.at(np.arange(packing.rows) + epoch * packing.rows)

    usable = [one[: len(one) - spare] for one in playlists.to_lists() if len(one) > 1]
    assert set(entries.ravel()) == {entry for one in usable for entry in one}
    assert entries.size - packing.slots < length
    assert not positions[:, 0].any()
    continues = positions[:, 1:] > 0
    assert (np.diff(entries)[continues] == 1).all() and (np.diff(positions)[continues] == 1).all()
    owners = playlists.owners()[entries]
    assert (owners[:, 1:] == owners[:, :-1])[continues].all()


@pytest.mark.parametrize(
    "batches, objective",
    [(SequenceBatches, ["next"]), (SequenceBatches, ["masked"]), (SkipGramBatches, [])],
)
def test_the_shares_of_two_processes_make_up_the_batch(batches, objective):
    split, config = random_split(), small_config(train__batch_size=8)
    whole, *shares = (
        batches(split.train, config, own, *objective)(37)
        for own in (slice(0, 8), slice(0, 4), slice(4, 8))
    )
    for name, rows in whole.rows.items():
        np.testing.assert_array_equal(rows, np.concatenate([share.rows[name] for share in shares]))
    np.testing.assert_equal(whole.shared, shares[1].shared)


def test_sasrec_targets_are_the_next_tracks_of_the_same_playlist():
    playlists = Ragged.from_lists([list(range(n, n + 5 + n // 10)) for n in range(0, 300, 50)])
    batch = SequenceBatches(playlists, small_config(), slice(None), "next")(0)
    np.testing.assert_array_equal(batch.rows["targets"], batch.rows["inputs"] + 1)


def test_prefetching_keeps_the_order():
    with prefetched(lambda step: step * step, range(3, 40)) as batches:
        assert list(batches) == [step * step for step in range(3, 40)]


def test_generated_playlists_have_the_shape_of_mpd():
    playlists = mpd_shaped(20_000, 45_246)
    counts = np.bincount(playlists.values)
    assert (len(counts), counts.min()) == (45_246, 1)
    assert (playlists.lengths.min(), playlists.lengths.max()) == (5, 250)
    assert playlists.lengths.mean() == pytest.approx(66, abs=2)
    assert (counts == 1).mean() == pytest.approx(0.5, abs=0.05)
