"""One song is listed once, whatever its ids."""

from collections import Counter
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jplcont import Recommender
from jplcont.data.catalog import Catalog
from tests.support import STORED, ids, launch

TRACKS = st.integers(0, 199).map("track{:04d}".format)


def song(track_id):
    return int(track_id[-4:]) % 40


@pytest.fixture(scope="module", params=[True, False], ids=["reranked", "alone"])
def model(trained, request, tmp_path_factory):
    """Its 200 tracks are 40 songs. Ten artists lead them, two of each with a guest."""
    bundle = Recommender.load(trained[0], rerank=request.param)._bundle
    songs = list(map(song, bundle.catalog.ids))
    frame = bundle.catalog.frame.with_columns(
        title=pl.Series([f"Song {one}" for one in songs]),
        artist=pl.Series([f"Lead {one % 10}" + f", Guest {one}" * (one > 19) for one in songs]),
    )
    nowhere = tmp_path_factory.mktemp("nothing")
    return Recommender(replace(bundle, catalog=Catalog(frame)), nowhere, nowhere)


@given(
    seed=st.lists(TRACKS, max_size=8),
    block=st.lists(TRACKS, max_size=3),
    k=st.integers(1, 45),
    per_artist=st.sampled_from([None, 1, 2]),
)
def test_lists_are_the_whole_ranking_without_repeats(model, seed, block, k, per_artist):
    taken, led, expected = {*map(song, seed + block)}, Counter(), []
    blocked = [one for one in model.catalog.ids if song(one) in map(song, block)]
    for track in ids(model.recommend(seed, 200, block=blocked, distinct=False)):
        if song(track) not in taken and led[song(track) % 10] != per_artist:
            expected.append(track)
            taken.add(song(track))
            led[song(track) % 10] += 1
    assert ids(model.recommend(seed, k, block=block, per_artist=per_artist)) == expected[:k]


def test_a_name_blocks_every_id_and_similar_skips_the_song_itself(model):
    answer = model.recommend(["track0001"], 200, block=["lead 3 - song 3"])
    assert sorted(map(song, ids(answer))) == [0, 2, *range(4, 40)]
    assert len(model.recommend(["track0001"], 200, block=["track0003"], distinct=False)) == 198
    assert sorted(map(song, ids(model.similar("track0000", 200)))) == list(range(1, 40))
    assert len(model.similar("track0000", 200, distinct=False)) == 199


@pytest.mark.parametrize("command, key", [("recommend", "continuations"), ("similar", "similar")])
def test_the_commands_take_the_option(command, key):
    """Ten of that model's 61 tracks are a second id."""
    for flags, count in ([], 50), (["--nodistinct"], 60):
        [answer] = launch(command, STORED / "release_0.3", "track0000", "--k=99", *flags)[key]
        assert len(answer["recommendations"]) == count
