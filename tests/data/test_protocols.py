import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from jplcont.data.catalog import Catalog
from jplcont.data.groups import group_means, group_numbers, shared_groups
from jplcont.data.protocols import split_challenge, split_cold
from jplcont.data.ragged import Ragged
from tests.support import random_lists


@given(st.lists(st.lists(st.integers(0, 11), max_size=10), max_size=8))
def test_the_cold_split_matches_a_plain_loop(lists):
    lists, cold = [*lists, [1, 2, 3, 4, 0]], [0, 7]
    split, holdout = split_cold(Ragged.from_lists(lists), 12, np.array(cold))
    train, tested = [], []
    for whole in lists:
        cut = list(whole)
        while cut and cut[-1] not in cold:
            cut.pop()
        long_enough = sum(track not in cold for track in cut) >= 3
        warm = [track for track in (cut if long_enough else whole) if track not in cold]
        train.append(warm[:-2] if len(warm) >= 3 else warm)
        tested += [cut] * long_enough
    assert [split.vocabulary[one].tolist() for one in split.train.to_lists()] == train
    assert holdout.tracks.to_lists() == tested
    assert split.vocabulary[split.pool].tolist() == cold and not split.counts()[split.pool].any()


def test_challenge_playlists_are_in_no_training_or_validation():
    lists = random_lists(200, 30)
    split, holdout = split_challenge(Ragged.from_lists(lists), 30, seed=0)
    assert holdout.tracks.to_lists() == [lists[number] for number in holdout.numbers]
    assert len(holdout.numbers) == 20 and not split.train.lengths[holdout.numbers].any()
    assert sorted([*holdout.numbers, *split.queried]) == list(range(200))


def test_albums_belong_to_their_artist_and_lone_groups_get_no_row():
    artists, albums = ["Ada", "ADA", "Bo", None], ["Hits", "Hits", "Hits", None]
    frame = pl.DataFrame({"track_id": list("wxyz"), "artist": artists, "album": albums})
    numbers = group_numbers(Catalog.from_frame(frame))
    assert numbers.tolist() == [[0, 2], [0, 2], [1, 3], [-1, -1]]
    assert shared_groups(numbers).tolist() == [[0, 1], [0, 1], [-1, -1], [-1, -1]]
    means, places = group_means(
        np.array([[1.0], [2], [7], [9]]), numbers[:, 0], np.array([1, -1, 0, 5])
    )
    assert means[places].ravel().tolist() == [7, 0, 1.5, 0]
