import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jplcont import InputError
from jplcont.config.settings import SplitConfig
from jplcont.data.ragged import Ragged
from jplcont.data.splits import Partition, content_partitions, split_playlists

TRACKS = 12
ANCHOR = [0, 1, 2, 3, 0]
playlists = st.lists(st.lists(st.integers(0, TRACKS - 1), max_size=8), max_size=8)


def as_tracks(split, rows):
    return [int(split.vocabulary[row]) if row >= 0 else None for row in rows]


@given(playlists, st.booleans())
def test_the_split_matches_a_plain_loop(lists, cut):
    lists, pool = [*lists, ANCHOR], [0, 7]
    split = split_playlists(Ragged.from_lists(lists), TRACKS, np.array(pool) if cut else None)

    train, held = [], []
    for whole in lists:
        kept = list(whole)
        while cut and kept and kept[-1] not in pool:
            kept.pop()
        train.append(kept[:-2] if len(kept) >= 3 else whole)
        held += [kept] * (len(kept) >= 3)
    known = {track for one in train for track in one} | set(pool * cut)

    assert [as_tracks(split, one) for one in split.train.to_lists()] == train
    assert sorted(split.vocabulary) == sorted(known)
    for queries, back in (split.validation(None, 0), 2), (split.test(None, 0), 1):
        histories = [as_tracks(split, one) for one in queries.histories.to_lists()]
        assert histories == [[t for t in one[:-back] if t in known] for one in held]
        targets = [one[-back] if one[-back] in known else None for one in held]
        assert as_tracks(split, queries.targets) == targets


def test_held_out_tracks_do_not_shape_the_rows():
    one = split_playlists(Ragged.from_lists([[0, 1, 2, 3], [4, 2, 1, 5, 6]]), 7)
    # The same training positions, numbered as a reader would with other targets.
    other = split_playlists(Ragged.from_lists([[0, 1, 6, 6], [2, 3, 1, 0, 0]]), 7)
    assert one.train.to_lists() == other.train.to_lists()


def test_a_sample_is_fixed_and_keeps_histories_with_their_targets():
    lists = [[n, n, n, n] for n in range(50)]
    split = split_playlists(Ragged.from_lists(lists), 50)
    queries = split.test(10, seed=1)
    assert [one[0] for one in queries.histories.to_lists()] == queries.targets.tolist()
    assert len(set(queries.targets)) == 10
    assert queries.targets.tolist() == split.test(10, seed=1).targets.tolist()


def test_sides_follow_the_group_and_not_the_order():
    groups = [f"album {n // 3}" for n in range(3000)]
    partitions = content_partitions(groups, SplitConfig(), 0)
    assert (partitions.reshape(-1, 3) == partitions[::3, None]).all()
    assert (partitions == Partition.TEST).mean() == pytest.approx(0.135, abs=0.03)
    assert content_partitions(groups[::-1], SplitConfig(), 0).tolist() == partitions[::-1].tolist()


@given(st.integers(3, 6), st.integers(0, 99))
def test_every_side_gets_a_group(count, seed):
    assert set(content_partitions(list(map(str, range(count))), SplitConfig(), seed)) == set(
        Partition
    )


def test_a_pool_that_leaves_no_query_is_refused():
    with pytest.raises(InputError, match="too few playlists"):
        split_playlists(Ragged.from_lists([[0, 1, 2, 3]]), 4, np.array([0]))
